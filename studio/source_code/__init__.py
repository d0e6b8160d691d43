"""Reads and rewrites users' Python, TypeScript and JavaScript, without running it."""
