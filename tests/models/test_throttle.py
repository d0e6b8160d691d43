import asyncio

from studio.models.retries import Throttle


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


def test_a_later_fixture_takes_no_slot_from_the_waiting_steps_of_an_earlier_one(lab, server):
    for name in ("a", "b"):
        inputs = [f"Weather in {name}{number}?" for number in range(12)]
        script = [{"text": "Fine."}] * len(inputs)
        lab.fixture(
            {"history": "script", "inputs": inputs, "script": script, "mockTools": {"get_weather": "sun"}}, name
        )
    lab.run("--concurrency", "2")
    of_the_first = ["Weather in a0" in str(seen.history) for seen in server.requests]
    assert sum(of_the_first) == 24
    assert sum(of_the_first[:24]) >= 21  # A few of its last steps are not ready when a slot comes free.
