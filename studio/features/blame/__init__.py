"""Finds the changed lines that broke a case."""
