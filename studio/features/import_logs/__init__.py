"""Writes recorded conversations as suites whose checks hold an agent to what was recorded."""
