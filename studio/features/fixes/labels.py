"""Edits to a fixture's `tags` and `skip`. They need only its text, so a fixture that does not load can have them."""

from studio.domain.fields import as_typed
from studio.domain.problems import SourceFile, StudioError
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.yaml_edits import propose


def _mapping(data: Json) -> dict[str, Json]:
    if not isinstance(data, dict):
        raise StudioError("It is not a mapping of keys.")
    return data


def _set(data: dict[str, Json], key: str, value: Json) -> None:
    """A new key goes to the top of the file, where it is seen."""
    if key in data:
        data[key] = value
        return
    others = dict(data)
    data.clear()
    data.update({key: value} | others)


def _tags(data: Json) -> list[Json]:
    tags = _mapping(data).get("tags") or []
    if not isinstance(tags, list) or any(isinstance(tag, dict | list) for tag in tags):
        raise StudioError("Its `tags` is not a list of names.")
    return tags


def add_tag(source: SourceFile, root: str, tag: str) -> FileEdit:
    def change(data: Json) -> None:
        tags = _tags(data)
        if tag in map(as_typed, tags):
            raise StudioError("It has this tag already.")
        _set(data, "tags", [*tags, tag])

    return propose(source, root, "", change)


def remove_tag(source: SourceFile, root: str, tag: str) -> FileEdit:
    def change(data: Json) -> None:
        tags = _tags(data)
        if tag not in map(as_typed, tags):
            raise StudioError("It does not have this tag.")
        data["tags"] = [each for each in tags if as_typed(each) != tag]
        if not data["tags"]:
            del data["tags"]

    return propose(source, root, "", change)


def set_skip(source: SourceFile, root: str, reason: str | None) -> FileEdit:
    """Without a reason, takes `skip` away."""

    def change(data: Json) -> None:
        if _mapping(data).get("skip") == reason:
            raise StudioError("It is skipped already." if reason else "It is not skipped.")
        if reason:
            _set(data, "skip", reason)
        else:
            del data["skip"]

    return propose(source, root, "", change)
