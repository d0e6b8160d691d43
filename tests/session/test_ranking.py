def test_a_rerun_starts_with_the_fixtures_that_have_failed_most(lab, server):
    lab.many(6)
    for names in (["c0004", "c0002"], ["c0004"]):
        for name in names:
            lab.edit(f"suites/s/fixtures/{name}.yaml", "includes: sun", "includes: fog")
        lab.run()
        lab.many(6)
    with lab.watching("--concurrency", "1") as watch:
        server.take()
        lab.write("agent.md", "Changed.")
        watch.next()
    asked = [seen.last_text[-2] for seen in server.requests if not seen.follows_a_result]
    assert asked == ["4", "2", "0", "1", "3", "5"]


def test_of_two_that_have_failed_as_often_the_shorter_goes_first(lab, server):
    def write_fixtures(expected):
        for name, cities in (("a", ["Oslo", "Rome"]), ("b", ["Bern"])):
            inputs = [f"Weather in {city}?" for city in cities]
            lab.fixture(
                {"inputs": inputs, "mockTools": {"get_weather": "sun"}, "gates": [{"includes": expected}]}, name
            )

    write_fixtures("fog")
    lab.run()
    write_fixtures("sun")
    with lab.watching("--concurrency", "1") as watch:
        server.take()
        lab.write("agent.md", "Changed.")
        watch.next()
    assert server.requests[0].last_text == "Weather in Bern?"
