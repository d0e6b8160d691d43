"""Rows without ids are compared by their values, wherever they move."""

import json

import pytest

from studio.session.changes import rerun_affected
from tests.session.test_tables import opened

FIXTURE = 'cases: t.csv\ninput: "{{q}}"\ngates: [{includes: "{{wanted}}"}]\nscript: [{text: SAID}]\n'


def write(project, rows, said):
    table = project.write("t.csv", "q,wanted\n" + "".join(f"{row[0]},{row[-1]}\n" for row in rows.split()))
    return {str(table), str(project.fixture(FIXTURE.replace("SAID", said)))}


def changes(project, *args):
    lines = [line.split() for line in project.cli("diff", *args).output.splitlines()]
    return {words[1].rstrip(":"): words[0] for words in lines if words[0] in ("broke", "rewritten", "added")}


@pytest.mark.parametrize(
    ("rows", "said", "expected"),
    [
        ("c b a", "a", {}),
        ("b a c", "b", {"s/a[1]": "rewritten", "s/a[2]": "broke"}),
        ("c a", "c", {"s/a[1]": "rewritten", "s/a[2]": "broke"}),
        ("c", "c", {"s/a[1]": "rewritten"}),
        ("d a b c", "a", {"s/a[1]": "added"}),
        ("b c az", "a", {"s/a[3]": "broke"}),
    ],
)
def test_diff_follows_rows(project, rows, said, expected):
    write(project, "a b c", "a")
    old = project.run()
    for fixture in old["fixtures"]:
        del fixture["rowHash"]  # As earlier releases wrote it.
    project.write("old.json", json.dumps(old))
    write(project, rows, said)
    project.run()
    assert changes(project) == changes(project, "old.json") == expected


@pytest.mark.parametrize("is_pinned", [False, True])
async def test_the_baseline_follows_rows(project, is_pinned):
    write(project, "a b", "a")
    session = await opened()
    if is_pinned:
        session.history_of("s/a[1]").pin_results(session.ordered_results())
    steps = [
        ("b a", "a", ["failing", "same"]),
        ("c b a", "b", ["failing", "rewritten", "broke"]),
        ("a b", "a", ["same", "failing"]),
        ("az b", "a", ["broke", "failing"]),
    ]
    for rows, said, expected in steps:
        rerun_affected(session, write(project, rows, said))
        await session.wait()
        assert [session.triage(result).change for result in session.ordered_results()] == expected
    await session.close()
