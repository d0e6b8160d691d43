"""Nothing that was paid for goes unless the user saw what and agreed."""

import shutil
import subprocess

from tests.support.project import TWO_TURNS, Project

LIMA = TWO_TURNS.replace("Rome", "Lima")


def offline(project, *flags):
    return project.run("--offline", *flags)["verdict"]


def add_suite_outside(project):
    project.write("evals/t/suite.yaml", {"agent": project.agent})
    project.write("evals/t/fixtures/a.yaml", LIMA)
    project.run("evals/t")


def git(project, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *args], cwd=project.root, check=True, capture_output=True)


def test_exporting_one_suite_keeps_the_files_of_another(lab):
    lab.fixture()
    lab.run()
    add_suite_outside(lab)
    lab.cli("export", "evals/t")
    lab.cli("export")
    shutil.rmtree(lab.root / ".studio")
    assert offline(lab, "evals/t") == offline(lab) == "passed"


def test_an_export_keeps_further_trials_and_other_models(lab):
    lab.fixture()
    for flags in (["--trials", 3], ["--model", "lab:big"], []):
        lab.run(*flags)
        outcome = lab.cli("export", *flags)
    assert "Kept 12 replies of other models or further trials" in outcome.stdout
    shutil.rmtree(lab.root / ".studio")
    assert offline(lab, "--trials", 3) == offline(lab, "--model", "lab:big") == "passed"


def test_what_leaves_an_export_stays_in_the_store(lab):
    lab.fixture()
    gone = lab.fixture(LIMA, "b")
    lab.run()
    lab.cli("export")
    shutil.rmtree(lab.root / ".studio")
    gone.unlink()
    lab.fixture(TWO_TURNS.replace("  - And in Rome?\n", ""))
    assert "Removed replies/s/b.json" in lab.cli("export").stdout
    assert "Rome" not in (lab.root / "replies/s/a.json").read_text()
    lab.fixture()
    lab.fixture(LIMA, "b")
    assert offline(lab) == "passed"


def test_prune_lists_what_it_would_delete(lab):
    lab.fixture(LIMA)
    lab.run()
    lab.fixture()
    lab.run()
    shown = lab.cli("prune", input="n\n").stdout
    assert shown.index("2 for s/a from small") < shown.index("Delete these 2 stored replies?")


def test_prune_spares_a_suite_that_it_does_not_find_until_that_is_deleted(lab):
    lab.fixture()
    lab.run()
    add_suite_outside(lab)
    lab.cli("prune", "--yes")
    assert offline(lab, "evals/t") == "passed"
    shutil.rmtree(lab.root / "evals")
    assert "Deleted 2 replies" in lab.cli("prune", "--yes").stdout


def test_prune_spares_another_branch_until_that_is_deleted(lab):
    lab.fixture()
    git(lab, "init", "-b", "main")
    git(lab, "add", "-A")
    git(lab, "commit", "-m", "Start")
    lab.run()
    git(lab, "checkout", "-b", "other")
    lab.fixture(LIMA)
    git(lab, "commit", "-am", "Ask about Lima")
    lab.run()
    git(lab, "checkout", "main")
    assert "Nothing was deleted" in lab.cli("prune", "--yes").stdout
    git(lab, "branch", "-D", "other")
    assert "Deleted 2 replies" in lab.cli("prune", "--yes").stdout


def test_prune_spares_another_project_that_shares_the_store(lab, server, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STUDIO_STORE", str(tmp_path_factory.mktemp("store")))
    other = Project(tmp_path_factory.mktemp("other"))
    other.use_server(server)
    other.fixture(LIMA)
    other.process("run")
    lab.fixture()
    lab.run()
    lab.cli("prune", "--yes")
    assert other.process("run", "--offline").returncode == 0
