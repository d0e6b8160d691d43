"""Loaded into an agent's own process, through PYTHONPATH or NODE_OPTIONS, to tell the studio what it uses."""
