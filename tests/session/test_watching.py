import os
import shutil
import time

import pytest

from tests.support.project import CITY, SCRIPTED, Project, verdicts

FIXTURE = "suites/s/fixtures/a.yaml"


def test_three_atomic_saves_rerun_only_the_suite_that_names_the_file(lab, server):
    lab.write("other.md", "Other.")
    lab.suite("t", agent={"instructions": "other.md"})
    lab.fixture()
    lab.fixture(suite="t")
    with lab.watching() as watch:
        for number in range(3):
            os.replace(lab.write("agent.md.tmp", f"Version {number}"), lab.root / "agent.md")
            assert watch.verdicts() == {"s/a": "passed"}
            assert server.requests[-1].history[0]["content"] == f"Version {number}"


@pytest.mark.parametrize("flags", [[], ["--poll"]])
def test_the_list_follows_the_files(project, flags):
    project.fixture(SCRIPTED)
    fixtures = project.root / "suites/s/fixtures"
    with project.watching(*flags) as watch:
        project.fixture(SCRIPTED.replace("includes: hi", "includes: no"), "b")
        assert watch.verdicts() == {"s/b": "failed"}
        project.write("outside/deep/c.yaml", SCRIPTED)
        shutil.move(project.root / "outside", fixtures / "moved")
        report = watch.next()
        assert (verdicts(report), report["verdict"]) == ({"s/moved/deep/c": "passed"}, "failed")
        project.edit("suites/s/fixtures/moved/deep/c.yaml", "Hello", "Hey")
        assert watch.verdicts() == {"s/moved/deep/c": "passed"}
        (fixtures / "b.yaml").rename(fixtures / "d.yaml")
        assert watch.until(lambda report: report["fixtures"])["fixtures"][0]["id"] == "s/d"
        (fixtures / "d.yaml").unlink()
        report = watch.next()
        assert (report["fixtures"], report["verdict"]) == ([], "passed")
        project.suite("t")
        project.fixture(SCRIPTED, suite="t")
        watch.until(lambda report: verdicts(report) == {"t/a": "passed"})


def test_a_replaced_folder_is_watched_again(project):
    project.fixture(SCRIPTED, "group/a")
    with project.watching() as watch:
        shutil.rmtree(project.root / "suites/s/fixtures/group")
        project.fixture(SCRIPTED.replace("includes: hi", "includes: no"), "group/a")
        watch.until(lambda report: report["verdict"] == "failed")
        project.fixture(SCRIPTED, "group/a")
        watch.until(lambda report: report["verdict"] == "passed")


def test_broken_files_recover(project):
    project.fixture(SCRIPTED)
    with project.watching() as watch:
        project.fixture(SCRIPTED + "gates: [\n")
        assert watch.next()["fixtures"][0]["errors"][0]["line"] == 6
        project.fixture(SCRIPTED)
        assert watch.verdicts() == {"s/a": "passed"}
        project.suite(agent={"instructions": "new/folder/agent.md"})
        assert watch.verdicts() == {"s/a": "error"}
        project.write("new/folder/agent.md", "Now it is here.")
        assert watch.verdicts() == {"s/a": "passed"}
        project.write("studio.yaml", "concurency: 2")
        assert watch.verdicts() == {"s/a": "error"}
        project.write("studio.yaml", "concurrency: 2")
        assert watch.verdicts() == {"s/a": "passed"}


def test_an_overtaken_run_never_wins_and_its_reply_is_kept(lab, server):
    lab.fixture()
    server.hold(lambda seen: "Slow" in seen.last_text)
    with lab.watching() as watch:
        lab.edit(FIXTURE, "Rome", "Slow")
        server.wait_for(5)
        for old, new in zip(["Slow", "B1", "B2", "B3"], ["B1", "B2", "B3", "Last"], strict=True):
            lab.edit(FIXTURE, old, new)
        watch.until(lambda report: report["fixtures"][0]["turns"][1]["input"] == "And in Last?")
        server.released.set()
        lab.edit(FIXTURE, "includes: snow", "includes: hail")
        assert watch.verdicts() == {"s/a": "failed"}
        lab.edit(FIXTURE, "Last", "Slow")
        watch.next()
    assert sum(seen.last_text == "And in Slow?" for seen in server.requests) == 1


def test_whatever_a_suite_reads_is_watched(project, tmp_path_factory):
    target = tmp_path_factory.mktemp("elsewhere") / "real.md"
    target.write_text("One")
    (project.root / "link.md").symlink_to(target)
    project.write("config/model.yaml", "model: scripted\n")
    project.write("config/city.yaml", CITY)
    project.write("config/user.md", "Likes rain.")
    agent = {
        "instructions": "link.md",
        "model": None,
        "modelConfig": "config/model.yaml",
        "tools": {"t": {"inputSchema": "config/city.yaml"}},
    }
    project.suite(agent=agent, resources={"u": "config/user.md"})
    project.fixture(SCRIPTED)
    project.fixture(SCRIPTED + "memory: {resource: u}\n", "b")
    with project.watching() as watch:
        for path in (target, "config/model.yaml", "config/city.yaml"):
            with open(project.root / path, "a") as file:
                file.write("\n# more\n")
            assert list(watch.verdicts()) == ["s/a", "s/b"]
        project.write("config/user.md", "Likes sun.")
        assert list(watch.verdicts()) == ["s/b"]


def test_a_link_in_a_chain_can_be_pointed_elsewhere(project):
    for name, text in (("good", SCRIPTED), ("bad", SCRIPTED.replace("includes: hi", "includes: no"))):
        project.write(f"versions/{name}.txt", text)
    (project.root / "suites/s/fixtures").mkdir()
    (project.root / "current").symlink_to("versions/good.txt")
    (project.root / FIXTURE).symlink_to("../../../current")
    with project.watching() as watch:
        (project.root / "next").symlink_to("versions/bad.txt")
        os.replace(project.root / "next", project.root / "current")
        assert watch.verdicts() == {"s/a": "failed"}
        project.write("versions/bad.txt", SCRIPTED)
        assert watch.verdicts() == {"s/a": "passed"}


def test_replies_are_kept_after_the_store_was_deleted(lab):
    lab.fixture()
    with lab.watching() as watch:
        shutil.rmtree(lab.root / ".studio")
        lab.write("agent.md", "Changed.")
        watch.next()
    assert lab.run("--offline")["verdict"] == "passed"


def test_noise_causes_no_rerun(project):
    project.fixture(SCRIPTED)
    project.fixture(SCRIPTED, "b")
    with project.watching() as watch:
        project.fixture(SCRIPTED)
        for name in (".a.yaml.swp", "a.yaml~", "#a.yaml#", ".#a.yaml", "4913"):
            project.write(f"suites/s/fixtures/{name}", "junk")
        project.write(".studio/note.yaml", "junk")
        time.sleep(0.5)
        project.fixture(SCRIPTED + "# changed\n", "b")
        assert list(watch.verdicts()) == ["s/b"]


@pytest.mark.parametrize("parent", ["node_modules", ".venv"])
def test_a_project_below_an_ignored_name_is_watched(tmp_path, parent):
    project = Project(tmp_path / parent / "my [project]")
    project.fixture(SCRIPTED)
    with project.watching() as watch:
        project.edit(FIXTURE, "includes: hi", "includes: no")
        assert watch.verdicts() == {"s/a": "failed"}


def test_a_save_can_bring_a_fixture_under_the_tag(project):
    project.fixture(SCRIPTED + "tags: [smoke]\n")
    project.fixture(SCRIPTED, "b")
    with project.watching("--tag", "smoke") as watch:
        assert list(verdicts(watch.first)) == ["s/a"]
        project.fixture(SCRIPTED + "tags: [smoke]\n", "b")
        assert list(watch.verdicts()) == ["s/b"]
        project.fixture(SCRIPTED, "b")
        assert watch.verdicts() == {}
