"""The error that has a conversation start again."""


class MustStartAgain(Exception):
    """The conversation is worth nothing, since its process was not as a new one would be. The next one will be."""
