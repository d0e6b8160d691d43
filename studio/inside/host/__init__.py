"""Runs inside the process that hosts users' Python. It imports little, so that it starts fast."""
