"""Every report and command tells variants apart."""

import shutil

import pytest

from tests.support.model_server import say, weather
from tests.support.pytest_runs import run_pytest

BOTH = ("--variant", "default", "--variant", "mute")


@pytest.fixture
def lab(lab, server):
    """Its variant `mute` fails."""
    server.behaviour = lambda seen: say("No.") if "Say no" in str(seen.body) else weather(seen)
    lab.write("mute.md", "Say no.\n")
    lab.suite(variants={"mute": {"instructions": "mute.md"}})
    lab.many(1)
    return lab


def test_each_report_has_an_entry_for_each_variant(lab):
    lab.configure(prices={"lab:small": {"input": 100, "output": 0}})
    printed = lab.cli("run", *BOTH, "--junit", "out.xml", "--markdown", "out.md").stdout
    rows = [line.split()[:4] for line in printed.splitlines()]
    assert ["default", "1/1", "0", "$0.2000"] in rows
    assert ["mute", "0/1", "0", "$0.1000"] in rows
    assert 'name="s/c0000@mute"' in (lab.root / "out.xml").read_text()
    markdown = (lab.root / "out.md").read_text()
    assert "| ` mute ` | 0/1 | 0 | $0.1000 |" in markdown
    assert "studio run suites/s/fixtures/c0000.yaml --variant mute" in markdown
    assert [(each["variant"], each["mean"]) for each in lab.run(*BOTH)["checkResults"]] == [("default", 1), ("mute", 0)]


def test_diff_pairs_each_variant_with_itself(lab):
    lab.run(*BOTH)
    lab.write("agent.md", "Say no, too.")
    lab.run(*BOTH)
    outcome = lab.cli("diff")
    assert outcome.exit_code == 1
    assert "s/c0000@default: passed → failed" in outcome.stdout
    assert "2 fixtures in both: 1 broke" in outcome.stdout


def test_trials_are_summed_up_for_each_suite_and_variant(lab, server):
    lab.many(2)
    server.queue.append(say("No."))
    suites = lab.run(*BOTH, "--trials", 2, "--concurrency", 1)["suites"]
    assert suites["s@default"] == {"passRate": 0.75, "passAtK": {"1": 0.75, "2": 1}, "passHatK": {"1": 0.75, "2": 0.5}}
    assert suites["s@mute"]["passRate"] == 0
    printed = lab.cli("run", "--trials", 2).stdout
    assert "Trials in s: pass rate 75% over 2 fixtures · pass@2 1.00 · pass^2 0.50" in printed
    assert "suites" not in lab.run()


def test_exports_replay_and_outlast_a_plain_export(lab):
    options = (*BOTH, "--model", "lab:small", "--model", "lab:org/big")
    lab.run(*options)
    assert lab.cli("export", *options).exit_code == 0
    assert lab.cli("export").exit_code == 0
    assert sorted(path.name for path in (lab.root / "replies/s").iterdir()) == ["c0000.json", "c0000@mute.json"]
    shutil.rmtree(lab.root / ".studio")
    verdicts = [each["verdict"] for each in lab.run(*options, "--offline")["fixtures"]]
    assert verdicts == ["passed", "passed", "failed", "failed"]


def test_prune_keeps_what_a_variant_replays_now(lab):
    lab.run(*BOTH)
    lab.write("mute.md", "Say no, for a while.\n")
    lab.run(*BOTH)
    lab.write("mute.md", "Say no.\n")
    lab.cli("prune", "--yes")
    assert lab.run(*BOTH)["modelCalls"] == {"live": 0, "replayed": 3}


def test_check_looks_at_every_declared_variant(lab):
    (lab.root / "mute.md").unlink()
    assert "no file `mute.md`" in lab.cli("check").stdout
    assert lab.cli("check", "--variant", "default").exit_code == 0


def test_pytest_has_a_test_for_each_variant(lab):
    printed = run_pytest(lab, "suites", "--studio-variant=default", "--studio-variant=mute").stdout
    assert "1 failed, 1 passed" in printed
    assert "c0000.yaml::s/c0000@mute" in printed
    assert "Did you mean `mute`?" in run_pytest(lab, "suites", "--studio-variant=mut").stderr
