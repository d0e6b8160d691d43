import asyncio

import pytest

from studio.features.blame.search import MOST_CONVERSATIONS, Bisection
from tests.support.blame_worlds import World


def search_with(changes, outcome):
    async def ask(trials):
        return [outcome(applied, number) for applied, number in trials]

    return asyncio.run(Bisection(changes, ask).run())


def test_one_line_among_eight_is_found_within_40_conversations():
    for search, finding, right in World().searches(30):
        assert finding.guilty in right and finding.is_revert_enough
        assert search.conversations <= 40


@pytest.mark.parametrize("world", [World(kind="together"), World(tied_pairs=1), World(12, tied_pairs=2), World(64)])
def test_the_set_holds_all_that_is_needed_and_no_more(world):
    assert all(finding.guilty in right for _, finding, right in world.searches(20))


def test_a_second_culprit_means_that_the_revert_is_not_enough():
    for _, finding, right in World(kind="either").searches(10):
        assert finding.guilty in right and finding.is_revert_enough is False


def test_noise_costs_conversations_and_not_innocent_lines():
    searches = World(sound=0.8, broken=0.2).searches(100)
    named = [finding.guilty in right for _, finding, right in searches if finding.ending == "found"]
    assert named.count(True) >= 85 and named.count(False) <= 1
    assert max(search.conversations for search, _, _ in searches) <= MOST_CONVERSATIONS


def test_a_fixture_that_is_only_flaky_gets_no_blame():
    endings = [finding.ending for _, finding, _ in World(kind="none", sound=0.5).searches(100)]
    assert endings.count("found") <= 1 and endings.count("notReproduced") >= 80


def test_a_side_that_ends_in_errors_is_not_blamed():
    assert search_with(3, lambda applied, _: "error" if 1 in applied else "passed").ending == "error"


def test_one_stray_error_does_not_tie_an_innocent_change_to_the_culprit():
    def outcome(applied, number):
        if number % 5 == 0:
            return "error"
        return "failed" if 5 in applied else "passed"

    assert search_with(8, outcome).guilty == {5}


def test_a_revert_takes_what_cannot_run_without_the_culprit():
    def outcome(applied, _):
        if 6 in applied and 2 not in applied:
            return None
        return "failed" if 2 in applied else "passed"

    finding = search_with(8, outcome)
    assert (finding.guilty, finding.reverted, finding.is_revert_enough) == ({2}, {2, 6}, True)


def test_it_ends_when_no_mixture_loads():
    def outcome(applied, _):
        return {0: "passed", 40: "failed"}.get(len(applied))

    assert search_with(40, outcome).ending == "undecided"
