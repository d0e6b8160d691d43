import msgspec

from studio.domain.events import ToolCall


def test_a_trip_stored_by_the_first_release_still_shows():
    stored = '{"type": "ToolCall", "turn": 0, "step": 2, "name": "a", "args": {}, "repeat": %d}'
    trips = [msgspec.json.decode(stored % repeat, type=ToolCall).trips_guard for repeat in (2, 3)]
    assert trips == [False, True]
