"""`studio run --failed`."""

from tests.cli.test_show import TABLE
from tests.support.project import SCRIPTED


def rerun(project, *args):
    return [each["id"] for each in project.run("--failed", *args)["fixtures"]]


def test_it_runs_what_did_not_pass_until_nothing_is_left(project):
    project.fixture(SCRIPTED, "good")
    project.fixture(SCRIPTED.replace("hi there", "no"), "bad")
    project.fixture("inptu: a", "broken")
    assert project.cli("run", "--failed").exit_code == 2
    assert project.cli("run").stdout.endswith("2 did not pass. After an edit: studio run --failed\n")
    project.run("-k", "good")
    assert rerun(project) == ["s/bad", "s/broken"]
    assert rerun(project, "-k", "bad") == ["s/bad"]
    project.fixture(SCRIPTED, "bad")
    project.fixture(SCRIPTED, "broken")
    assert project.cli("run", "--failed").stdout.endswith("The others did not run. Next: studio run\n")
    done = project.cli("run", "--failed")
    assert (done.exit_code, done.stdout.startswith("Nothing ran")) == (0, True)


def test_it_follows_a_table_that_breaks_and_is_mended(project):
    project.fixture(TABLE)
    project.run()
    assert rerun(project) == ["s/a[b]", "s/a[c]"]
    project.fixture(TABLE + "inptu: [")
    assert rerun(project) == ["s/a"]
    project.fixture(TABLE.replace("w: no", "w: hi"))
    assert rerun(project) == ["s/a[a]", "s/a[b]", "s/a[c]"]
    assert rerun(project) == []


def test_a_variant_that_failed_is_not_passed_over(project):
    project.suite(variants={"terse": {"memory": False}})
    project.fixture(SCRIPTED.replace("hi there", "no"))
    project.run("--variant", "terse")
    assert "--failed --variant terse" in project.cli("run", "--failed").stderr
    assert rerun(project, "--variant", "terse") == ["s/a"]
