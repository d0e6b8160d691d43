"""Stored replies and run history."""
