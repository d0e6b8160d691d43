"""Has a fresh process ready sooner than one could start. The rest of the studio takes one, and gives it back.

`sources.py` does that for an agent in Python, and `spares.py` for a `command` in Node.
"""
