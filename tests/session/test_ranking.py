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
