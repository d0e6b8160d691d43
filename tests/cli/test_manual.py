"""`studio docs`, and the block that `studio init` adds to AGENTS.md."""

import re

import pytest

from studio.checks.registry import CHECKS
from studio.features.scaffold.agents_file import BLOCK
from tests.support.project import REPOSITORY


@pytest.mark.parametrize("topic", ["fixtures", "mocks", "checks"])
def test_a_first_topic_is_short_opens_with_an_example_and_comes_from_the_manual(project, topic):
    printed = project.cli("docs", topic).stdout
    assert len(printed.encode()) < (5000 if topic == "checks" else 1800)
    assert "```yaml" in printed[:500]
    page = (REPOSITORY / f"docs/{topic}.md").read_text("utf-8")
    assert page.startswith(printed[:500])
    assert "<!--" not in printed


def test_every_listed_topic_opens_with_an_example(project):
    topics = re.findall(r"(?m)^  (\S+)", project.cli("docs").stdout)
    assert len(topics) > 15
    assert [topic for topic in topics if "```" not in project.cli("docs", topic).stdout[:600]] == []


def test_sections_whole_pages_and_other_words(project):
    assert all(f"| `{name}" in project.cli("docs", "checks").stdout for name in CHECKS)
    assert project.cli("docs", "scripts").stdout.startswith("## Scripts\n")
    assert project.cli("docs", "ci", "--all").stdout == (REPOSITORY / "docs/ci.md").read_text("utf-8")
    searched = project.cli("docs", "repeatLast")
    assert (searched.exit_code, "mocks#patterns" in searched.stderr) == (2, True)
    assert "Did you mean `mocks`?" in project.cli("docs", "mokcs").stderr


@pytest.mark.parametrize("before", [b"", b"# Ours\n", b"# Ours", b"# Caf\xe9\r\n"])
def test_init_adds_its_block_once_and_keeps_the_rest(project, before):
    path = project.write("AGENTS.md", before)
    project.cli("init")
    written = path.read_bytes()
    assert written.startswith(before)
    assert 0 < len(written) - len(before) <= 2000
    path.write_bytes(written.replace(b"## Evals", b"## Of an older release") + b"After.")
    project.cli("init")
    assert path.read_bytes() == written + b"After."
    assert "AGENTS.md" not in project.cli("init").stdout


def test_the_blocks_fixture_loads(lab):
    lab.suite(agent={"tools": {"get_order": {}, "refund": {}, "send_email": {}}})
    lab.fixture(re.search(r"(?s)```yaml\n(.*?)```", BLOCK)[1])
    assert lab.cli("check").exit_code == 0
