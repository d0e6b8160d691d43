"""The ids of calls. Many Gemini models give none, and then pair calls and results by name and order."""

from collections.abc import Container
from itertools import count

from studio.domain.messages import is_made_up, made_up_call_id
from studio.domain.values import Json
from studio.wire.google.spelling import fields_of, parts_of


def id_field(call_id: str) -> dict[str, str]:
    """An id that the studio made up is not sent, since some servers refuse ids."""
    if not call_id or is_made_up(call_id):
        return {}
    return {"id": call_id}


class _Numbering:
    """Walks one history from its start."""

    def __init__(self, given: Container[str]) -> None:
        self._given = given
        self._new_ids = (name for name in map(made_up_call_id, count()) if name not in given)
        self._unanswered: list[tuple[dict[str, Json], str]] = []
        """Each call as the agent wrote it, with the id that it now has."""

    def of_call(self, call: dict[str, Json]) -> str:
        call_id: str = call["id"] if call.get("id") in self._given else next(self._new_ids)
        self._unanswered.append((call, call_id))
        return call_id

    def of_result(self, result: dict[str, Json]) -> str:
        for key in ("id", "name"):
            for index, (call, call_id) in enumerate(self._unanswered):
                if result.get(key) and call.get(key) == result[key]:
                    del self._unanswered[index]
                    return call_id
        return next(self._new_ids)


def with_steady_ids(contents: list[Json], given: Container[str]) -> list[Json]:
    """A history in which each call and its result share an id, and which is the same on every run.

    Frameworks make up random ids where the model gave none, so only those that replies have `given` are kept.
    """
    numbering = _Numbering(given)
    steady = []
    for content in contents:
        parts = parts_of(content)
        for part in parts:
            if "functionCall" in part:
                call = fields_of(part["functionCall"])
                part["functionCall"] = call | {"id": numbering.of_call(call)}
            elif "functionResponse" in part:
                result = fields_of(part["functionResponse"])
                part["functionResponse"] = result | {"id": numbering.of_result(result)}
        steady.append({**content, "parts": parts})
    return steady
