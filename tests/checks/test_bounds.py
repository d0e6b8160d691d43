import pytest

from studio.domain.conditions import Condition


@pytest.mark.parametrize(("bound", "meeting"), [("gt", [6]), ("gte", [5, 6]), ("lt", [4]), ("lte", [4, 5])])
def test_only_an_inclusive_bound_is_met_by_its_own_value(bound, meeting):
    condition = Condition.model_validate({bound: 5})
    assert [value for value in (4, 5, 6) if condition.holds(value)] == meeting
