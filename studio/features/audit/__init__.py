"""Asks of each passing fixture whether it would notice an agent that went wrong."""
