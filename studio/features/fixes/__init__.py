"""Edits to fixtures that follow from what happened in a run."""
