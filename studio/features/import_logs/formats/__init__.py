"""Reads the logs of models and frameworks into one form, the `Log` of `entries.py`. Start at `registry.py`."""
