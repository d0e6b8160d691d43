"""What the command line asks of a session."""

from msgspec import Struct


class Settings(Struct):
    paths: list[str] = []
    model: str | None = None
    keyword: str | None = None
    tags: list[str] = []
    trials: int | None = None
    concurrency: int | None = None
    max_calls: int | None = None
    fresh: bool = False
    offline: bool = False
    poll: bool = False
