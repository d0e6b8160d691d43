from itertools import chain, permutations, product

from hypothesis import given
from hypothesis import strategies as st

from studio.checks.pairing import pair_in_order
from studio.domain.events import ToolCall

NAMES = st.sampled_from("abc")


def longest_common(expected, actual):
    if not expected or not actual:
        return 0
    if actual[0] in expected[0]:
        return 1 + longest_common(expected[1:], actual[1:])
    return max(longest_common(expected[1:], actual), longest_common(expected, actual[1:]))


@given(
    expected=st.lists(st.sets(NAMES, min_size=1), max_size=4),
    batches=st.lists(st.lists(NAMES, min_size=1, max_size=3), max_size=2),
)
def test_pairing_is_as_good_as_the_best_order_of_every_batch(expected, batches):
    calls = dict(enumerate(ToolCall(0, step, name, {}) for step, batch in enumerate(batches) for name in batch))
    candidates = [[index for index, call in calls.items() if call.name in names] for names in expected]
    orders = product(*map(permutations, batches))
    best = max(longest_common(expected, list(chain(*order))) for order in orders)
    assert len(pair_in_order(candidates, calls)) == best
