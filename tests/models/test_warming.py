import asyncio
import threading

import pytest

from studio.domain.providers import Provider, ProviderSpec, Route
from studio.models.live import Abandoned, Warming
from studio.models.request import RequestSetup, build_request
from studio.wire.values import Prompt
from tests.support.model_server import weather


@pytest.mark.parametrize(("instructions", "alone"), [("Be kind. " * 600, True), ("Be kind.", False)])
def test_one_request_warms_a_long_prompt_before_the_rest_go(project, server, instructions, alone):
    project.use_server(server, free=False)
    project.write("agent.md", instructions)
    project.many(4)
    joined = threading.Event()
    first_had_company = []

    def answer(seen):
        if seen is server.requests[0]:
            first_had_company.append(joined.wait(1 if alone else 20))
        joined.set()
        return weather(seen)

    server.behaviour = answer
    assert project.run()["verdict"] == "passed"
    assert first_had_company == [not alone]


async def test_a_leader_that_was_never_sent_leaves_its_place_to_one_other():
    route = Route(Provider("lab", "http://127.0.0.1/v1", ProviderSpec(), (), None), "m")
    request = build_request(route, RequestSetup(Prompt("Be kind. " * 600)), [], 0)
    warming = Warming()
    log = []

    async def send(name):
        async with warming.turn_of(request):
            log.append(f"{name} starts")
            await asyncio.sleep(0)
            if name == "a":
                raise Abandoned
            log.append(f"{name} ends")

    await asyncio.gather(*map(send, "abcd"), return_exceptions=True)
    assert log == ["a starts", "b starts", "b ends", "c starts", "d starts", "c ends", "d ends"]
