"""Rewrites the failing checks of a fixture so that they expect what happened."""
