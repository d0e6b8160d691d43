"""Exporting the replies that fixtures use, and pruning those that none does."""
