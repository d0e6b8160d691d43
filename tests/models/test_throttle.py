import asyncio

from studio.models.throttle import Throttle


async def test_the_lowest_place_goes_next_and_a_cancelled_wait_costs_no_slot():
    throttle = Throttle(1)
    order = []

    async def send(place):
        async with throttle.slot((0, place)):
            order.append(place)
            await asyncio.sleep(0)

    tasks = [asyncio.create_task(send(place)) for place in (9, 3, 1, 4, 2)]
    await asyncio.sleep(0)
    tasks[2].cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert order == [9, 2, 3, 4]
    assert not throttle.is_busy


def test_the_next_step_of_a_fixture_does_not_wait_behind_the_turns_of_a_later_one(lab, server):
    def fixture(cities):
        script = [{"text": "Fine."}] * len(cities)
        inputs = [f"Weather in {city}?" for city in cities]
        return {"history": "script", "inputs": inputs, "script": script, "mockTools": {"get_weather": "sun"}}

    lab.fixture(fixture(["Oslo"]), "a")
    lab.fixture(fixture([f"Town{number}" for number in range(30)]), "b")
    lab.run("--concurrency", "2")
    of_the_first = [index for index, seen in enumerate(server.requests) if "Oslo" in str(seen.history)]
    assert len(of_the_first) == 2
    assert of_the_first[-1] < 20
