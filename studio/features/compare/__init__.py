"""Asks two versions of an agent the same fixtures, and tells a real change from noise."""
