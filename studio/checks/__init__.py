"""Checks, judges and verdicts."""
