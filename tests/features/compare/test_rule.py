"""The rule, on simulated trials."""

import random

import pytest

from studio.features.compare.flips import Suspect, Tally, fisher, suite_change
from tests.benchmark.comparing import FIXTURES, VICTIM, pass_rates

PASS = Tally(1, 1)
FAIL = Tally(0, 1)


def simulate(seed, base_rates, head_rates):
    """The changes of the suspects and of the suite, and the number of conversations."""
    luck = random.Random(f"trials {seed}")
    screened = [
        (str(number), *(Tally(int(luck.random() < rate), 1) for rate in rates))
        for number, rates in enumerate(zip(base_rates, head_rates, strict=True))
    ]
    suspects = {int(name): Suspect(base, head) for name, base, head in screened if base != head}
    changes = {}
    for number, suspect in suspects.items():
        while not (change := suspect.decide(len(suspects))):
            suspect.add(luck.random() < base_rates[number], luck.random() < head_rates[number])
        changes[number] = change
    further = sum(suspect.further_base.trials for suspect in suspects.values())
    return changes, suite_change(screened), 2 * (len(screened) + further)


def test_a_harmless_edit_seldom_raises_an_alarm_and_costs_little():
    alarms = 0
    for seed in range(500):
        changes, suite, conversations = simulate(seed, pass_rates(seed), pass_rates(seed))
        if suite != "unclear" or {"broke", "fixed"} & set(changes.values()):
            alarms += 1
        assert conversations <= 0.2 * 20 * FIXTURES
    assert alarms <= 0.05 * 500


@pytest.mark.parametrize(("before", "after", "change"), [(1, 0, "broke"), (0, 1, "fixed")])
def test_a_solid_change_is_named(before, after, change):
    for seed in range(100):
        others = pass_rates(seed)[:VICTIM]
        assert simulate(seed, [*others, before], [*others, after])[0][VICTIM] == change


def test_fishers_test_gives_the_known_values():
    assert fisher(Tally(5, 5), Tally(0, 5)) == pytest.approx(1 / 252)
    assert fisher(Tally(3, 4), Tally(1, 4)) == pytest.approx(17 / 70)


def test_the_screening_trials_are_no_evidence():
    assert Suspect(Tally(50, 50), Tally(0, 50)).decide(1) is None


def test_rows_of_one_fixture_count_as_one():
    assert suite_change([(f"fixture {number}", PASS, FAIL) for number in range(6)]) == "worse"
    assert suite_change([(f"fixture {number}", PASS, FAIL) for number in range(5)]) == "unclear"
    assert suite_change([("table", PASS, FAIL)] * 50) == "unclear"


def test_an_error_is_no_failure():
    assert suite_change([(str(number), PASS, Tally()) for number in range(20)]) == "unclear"


@pytest.mark.parametrize(("fixed", "change"), [(1100, "better"), (1030, "unclear")])
def test_a_large_suite_is_tested_too(fixed, change):
    screened = [(str(number), FAIL, PASS) for number in range(fixed)]
    screened += [(str(number), PASS, FAIL) for number in range(fixed, 2000)]
    assert suite_change(screened) == change
