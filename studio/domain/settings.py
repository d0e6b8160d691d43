"""What the command line asks of a session."""

from msgspec import Struct


class Settings(Struct):
    """Which fixtures to run, and how. None leaves the choice to the project's files."""

    paths: list[str] = []
    model: str | None = None
    variants: list[str] = []
    """Each fixture runs once for each of these. Without any, it runs once, on its suite's own agent."""
    keyword: str | None = None
    tags: list[str] = []
    trials: int | None = None
    concurrency: int | None = None
    max_calls: int | None = None
    fresh: bool = False
    offline: bool = False
    poll: bool = False
    allow_rewritten: tuple[str, ...] = ()
    """Patterns for the ids of the rewritten fixtures that a comparison accepts."""

    def selects_tags(self, tags: list[str] | None) -> bool:
        """A fixture whose tags cannot be read may be one of those asked for, so its error shows."""
        return not self.tags or tags is None or not set(tags).isdisjoint(self.tags)
