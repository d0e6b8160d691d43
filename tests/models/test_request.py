import pytest

from studio.domain.messages import Call, Message
from studio.domain.providers import Provider, ProviderSpec, Route
from studio.models.request import EncodedHistory, RequestSetup, build_request
from studio.wire.registry import WIRES
from studio.wire.values import Prompt


def turn(city):
    calls = [Call(f"{city}1", "get_weather", "{}", {}), Call(f"{city}2", "get_time", "{}", {})]
    results = [Message.of("tool", "ok", call_id=call.id) for call in calls]
    return [Message.of("user", city), Message.of("assistant", "", calls), *results, Message.of("assistant", "Done.")]


@pytest.mark.parametrize("api", WIRES)
def test_a_request_is_the_same_whatever_was_encoded_before_it(api):
    route = Route(Provider("lab", "http://127.0.0.1/v1", ProviderSpec(api=api), (), None), "m")
    setups = {text: RequestSetup(Prompt(text)) for text in ("Be kind.", "Be brief.")}
    earlier = EncodedHistory()
    steps = [("Be kind.", ["Oslo", "Rome"], length) for length in range(1, 11)]
    steps += [("Be brief.", ["Oslo", "Rome"], 10), ("Be brief.", ["Bern", "Rome"], 10), ("Be brief.", ["Bern"], 1)]
    turns = {city: turn(city) for city in ("Oslo", "Rome", "Bern")}
    for instructions, cities, length in steps:
        kept = [message for city in cities for message in turns[city]][:length]
        new = [message for city in cities for message in turn(city)][:length]
        warm = build_request(route, setups[instructions], kept, 0, earlier)
        cold = build_request(route, RequestSetup(Prompt(instructions)), new, 0)
        assert (warm.ref, warm.body(False)) == (cold.ref, cold.body(False))
