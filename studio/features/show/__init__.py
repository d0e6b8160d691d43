"""A stored result as short text, for a reader who has no screen."""
