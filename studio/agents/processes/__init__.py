"""The processes that run users' code: how they start and end, what they are given, and what they are seen to do."""
