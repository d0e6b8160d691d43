"""Reads the logs of models and frameworks into one form. Each format has a module."""
