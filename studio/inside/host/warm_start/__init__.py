"""Lets a host start from imports that were done before, and checks that this made no difference.

`agents/warm_start/` is the studio's half. `serve_agent` is the way in. Shared code uses `forking` and `randomness`.
"""
