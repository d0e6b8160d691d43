import threading

import pytest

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
