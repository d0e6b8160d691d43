"""The hosts that run a project's Python. `inside/host/` is their code."""
