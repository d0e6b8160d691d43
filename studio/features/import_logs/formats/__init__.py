"""Reads the logs of models and frameworks into one form, the `LoggedChat` of `entries.py`. Start at `registry.py`."""
