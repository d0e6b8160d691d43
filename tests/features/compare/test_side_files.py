"""A side sees its revision's files, and nothing that it does reaches the user's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from studio.domain.problems import StudioError
from studio.features.compare import trees
from studio.features.compare.other_agents import SideRefused
from studio.features.compare.revisions import read_revision
from studio.features.compare.sides import BaselineSides
from tests.features.compare.test_sides import ask, leaves_nothing_behind, needs_node, own_agent, with_sides  # noqa: F401
from tests.support.git import commit
from tests.support.model_server import say

PYTHON = """
import json, os, pathlib, shutil, sqlite3, subprocess, sys, urllib.request
{}
for line in sys.stdin:
    body = json.dumps(dict(model="small", messages=[dict(role="user", content=WORD)])).encode()
    headers = dict([("authorization", "Bearer " + os.environ["OPENAI_API_KEY"]), ("content-type", "application/json")])
    urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers))
    print(json.dumps(dict(output=WORD)))
"""
NODE = """
const fs = require("node:fs");
BODY
require("node:readline").createInterface({ input: process.stdin }).on("line", async () => {
  const headers = { authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "content-type": "application/json" };
  const body = JSON.stringify({ model: "small", messages: [{ role: "user", content: word }] });
  await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", headers, body });
  console.log(JSON.stringify({ output: word }));
});
"""
WRECKING = {
    "agent.py": PYTHON.format("""
for path in [*PATHS, os.environ["NOTES"], os.environ["FAR"], pathlib.Path.home() / ".shop/notes"]:
    assert pathlib.Path(path).resolve().read_text().startswith("mine"), path
    open(path, "w").write("lost")
subprocess.run("echo lost > var/by-shell; echo lost > .env", shell=True, check=True)
sqlite3.connect("var/new.db").execute("create table t(a)")
assert [names for _, _, names in os.walk("huge/deep")] == [["a"]]
shutil.rmtree("huge")
WORD = "old"
"""),
    "agent.cjs": NODE.replace(
        "BODY",
        """
for (const path of [...PATHS, process.env.NOTES, process.env.FAR, require("node:os").homedir() + "/.shop/notes"]) {
  if (!fs.readFileSync(path, "utf8").startsWith("mine")) throw new Error(path);
  fs.writeFileSync(path, "lost");
}
require("node:child_process").execSync("echo lost > var/by-shell; echo lost > .env");
try { fs.writeFileSync(process.env.HOME + "/.shop/notes", "lost"); } catch {}
fs.rmSync("huge", { recursive: true });
const word = "old";
""",
    ),
}


def write(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def snapshot(*folders):
    paths = [path for folder in folders for path in folder.rglob("*") if ".studio" not in path.parts]
    return {path: path.read_bytes() if path.is_file() else None for path in paths}


def git(*arguments, folder="."):
    subprocess.run(["git", "-c", "protocol.file.allow=always", *arguments], cwd=folder, check=True, capture_output=True)


def python_agent(lab, code):
    own_agent(lab, [sys.executable, "agent.py"])
    lab.write("agent.py", PYTHON.format(code))


@pytest.fixture
def little_is_huge(monkeypatch):
    monkeypatch.setattr(trees, "_MOST_BYTES_AHEAD", 5000)


@pytest.mark.parametrize(
    ("script", "is_in_git"),
    [("agent.py", True), ("agent.py", False), pytest.param("agent.cjs", True, marks=needs_node)],
)
def test_no_side_writes_to_the_users_files(lab, little_is_huge, tmp_path_factory, monkeypatch, script, is_in_git):
    outside = tmp_path_factory.mktemp("outside")
    monkeypatch.setenv("HOME", str(outside / "home"))
    small = ["var/notes", "var/by-shell", "var/named", "tracked", "linked", "node_modules/.cache/a", "huge/small"]
    for path in [*small, outside / "a", outside / "beside", outside / "far", outside / "home/.shop/notes"]:
        write(path)
    for path in ["large", "huge/deep/a"]:
        write(path, "mine" * 2000)
    os.symlink(lab.root / "linked", "inward")
    os.symlink(outside / "a", "outward")
    paths = ["var/notes", "tracked", "node_modules/.cache/a", "large", "huge/small", "huge/deep/a", "inward", "outward"]
    paths.append(os.path.relpath(outside / "beside"))
    own_agent(lab, [sys.executable if script.endswith(".py") else "node", script])
    lab.write(script, WRECKING[script].replace("PATHS", repr(paths)))
    lab.write(".gitignore", "var\nhuge\nnode_modules\n.env\n")
    with open(".env", "a") as file:
        file.write(f"\nNOTES={lab.root}/var/named\nFAR={outside}/far\n")
    if is_in_git:
        commit(lab.root)
    write("other.md")
    before = snapshot(lab.root, outside)

    async def work(sides):
        base = await sides.named("git:HEAD") if is_in_git else sides.with_files({str(lab.root / "other.md"): None})
        return [await side.run("s/a", [0]) for side in (base, sides.working_tree)]

    assert [(result.verdict, result.errors) for result in with_sides(work)] == [("passed", [])] * 2
    assert snapshot(lab.root, outside) == before


@pytest.mark.parametrize(
    "attempt",
    [
        "open(REAL, 'a')",
        "os.remove(REAL)",
        "sqlite3.connect(REAL)",
        "shutil.rmtree(os.path.dirname(REAL))",
        "os.system(f'echo lost > {REAL}')",
        pytest.param("fs.writeFileSync(REAL, 'lost')", marks=needs_node),
    ],
)
def test_a_write_by_an_absolute_path_is_refused_even_if_the_agent_hides_the_error(lab, attempt):
    write("var/notes")
    code = attempt.replace("{REAL}", "' + REAL + '").replace("REAL", repr(str(lab.root / "var/notes")))
    if attempt.startswith("fs."):
        own_agent(lab, ["node", "agent.cjs"])
        lab.write("agent.cjs", NODE.replace("BODY", f"try {{ {code} }} catch {{}}\nconst word = 'old';"))
    else:
        python_agent(lab, f"try: {code}\nexcept OSError: pass\nWORD = 'old'")
    with pytest.raises(SideRefused, match=r"/var.*outside its side's copy"):
        with_sides(lambda sides: sides.working_tree.run("s/a", [0]))
    assert Path("var/notes").read_text() == "mine"


def test_an_old_schema_in_python_cannot_write_to_the_working_tree(lab):
    write("notes")
    lab.write("shapes.py", f"open({str(lab.root / 'notes')!r}, 'w')\nshape = dict(type='object')")
    lab.suite(agent={"structuredOutput": "shapes:shape"})
    lab.fixture({"input": "Hi"})
    commit(lab.root)
    lab.suite()
    with pytest.raises(SideRefused, match="would write to"):
        ask()
    assert Path("notes").read_text() == "mine"


def test_what_is_huge_is_copied_only_if_it_is_used(lab, little_is_huge, monkeypatch):
    for name in ("unused/a", "native/a"):
        write(name, "old" * 2000)
    write("read.sh", "cat native/a")
    lab.write(".gitignore", "unused\nnative\n")
    python_agent(
        lab, "done = subprocess.run(['sh', 'read.sh'], capture_output=True, text=True)\n"
        "assert not done.stderr, done.stderr\nWORD = done.stdout"
    )  # fmt: skip
    commit(lab.root)
    copied = []
    copy = shutil.copyfile
    monkeypatch.setattr(trees, "_reflink", lambda path, target: False)
    monkeypatch.setattr(shutil, "copyfile", lambda path, target: copied.append(path) or copy(path, target))
    assert ask() == (["passed", "passed"], [])
    assert str(lab.root / "native/a") in copied
    assert str(lab.root / "unused/a") not in copied


def test_a_copy_that_would_fill_the_disk_is_refused(lab, little_is_huge, monkeypatch):
    write("large", "a" * 200_000)
    python_agent(lab, "WORD = open('large').read()")
    monkeypatch.setattr(trees, "_reflink", lambda path, target: False)
    usage = shutil.disk_usage(".")._replace(free=300_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(SideRefused, match="half of the free space"):
        with_sides(lambda sides: sides.working_tree.run("s/a", [0]))


def test_a_side_needs_no_right_to_make_links(lab, monkeypatch):
    def forbidden(*arguments):
        raise PermissionError

    write("var/notes")
    python_agent(lab, "open('var/notes', 'w')\nWORD = 'old'")
    commit(lab.root)
    lab.edit("agent.py", "'old'", "'new'")
    monkeypatch.setattr(os, "symlink", forbidden)
    assert ask() == (["passed", "failed"], ["agent.py"])
    assert Path("var/notes").read_text() == "mine"


def test_a_revision_is_as_a_checkout_gives_it_and_runs_no_hook(lab, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    write(library / "word", "old")
    commit(library)
    git("init")
    git("submodule", "add", str(library), "core")
    git("config", "filter.code.clean", "base64")
    git("config", "filter.code.smudge", "base64 -d")
    write(".gitattributes", "coded filter=code\nlines eol=crlf\n")
    for name in ("coded", "lines", "program", "hidden", "v1/a", "v2/a"):
        write(name, f"{name}\n")
    os.chmod("program", 0o755)
    os.symlink("v1", "current")
    commit(lab.root)
    git("update-index", "--assume-unchanged", "hidden")
    for name in ("coded", "lines", "hidden", "core/word", "new/a", ".gitattributes"):
        write(name, "new")
    commit(lab.root / "core")
    os.chmod("program", 0o644)
    os.remove("current")
    os.symlink("v2", "current")
    for name in ("post-index-change", "post-checkout"):
        write(f".git/hooks/{name}", f"#!/bin/sh\ntouch {lab.root}/hooked")
        os.chmod(f".git/hooks/{name}", 0o755)
    before = snapshot(lab.root)

    tree = trees.Tree(read_revision(str(lab.root), "HEAD"), str(lab.root), (), print)
    tree.build(str(lab.root))
    side = Path(tree.path_of(str(lab.root)))
    seen = [(side / name).read_bytes() for name in ("coded", "lines", "hidden", "core/word", "current/a")]
    assert seen == [b"coded\n", b"lines\r\n", b"hidden\n", b"old", b"v1/a\n"]
    assert os.access(side / "program", os.X_OK)
    assert not (side / "new").exists()
    tree.remove()
    assert snapshot(lab.root) == before


def test_a_filter_that_fails_is_an_error(lab):
    write(".gitattributes", "agent.md filter=code\n")
    commit(lab.root)
    git("config", "filter.code.smudge", "false")
    lab.write("agent.md", "new")
    with pytest.raises(StudioError, match="filter"):
        read_revision(str(lab.root), "HEAD")


def test_a_repository_without_a_commit_is_told_so(lab):
    git("init")
    with pytest.raises(StudioError, match="no commit yet"):
        read_revision(str(lab.root), "HEAD")


def test_a_renamed_suite_is_compared_or_refused(lab, server):
    server.behaviour = lambda seen: say(seen.history[0]["content"])
    lab.write("agent.md", "old")
    lab.fixture({"input": "Hi", "gates": [{"includes": "old"}]})
    commit(lab.root)
    lab.write("agent.md", "new")
    os.rename("suites/s", "suites/t")
    done = lab.cli("compare", "--base", "git:HEAD")
    assert (done.exit_code, "1 fixture broke" in done.stdout) == (1, True)
    os.rename("suites/t/fixtures/a.yaml", "suites/t/fixtures/b.yaml")
    done = lab.cli("compare", "--base", "git:HEAD")
    assert (done.exit_code, "has suites/s, which it may have been" in done.stderr) == (2, True)


def test_a_built_prompt_is_refused_also_beside_a_change_that_the_agent_reads(lab):
    python_agent(lab, "WORD = open('build/prompt').read()")
    lab.write(".gitignore", "build")
    write("prompt.src", "Say the old word.")
    commit(lab.root)
    lab.edit("agent.py", ".read()", ".read().strip()")
    write("prompt.src", "Say the new word.")
    write("build/prompt", "Say the new word.")
    with pytest.raises(SideRefused, match=r"build/prompt, .* built from prompt.src"):
        ask()


def test_blame_does_not_call_a_changed_link_no_change(lab):
    python_agent(lab, "WORD = open('current/word').read()")
    write("v1/word", "old")
    write("v2/word", "new")
    os.symlink("v1", "current")
    commit(lab.root)
    os.remove("current")
    os.symlink("v2", "current")
    with pytest.raises(SideRefused, match="the link current has changed"):
        ask()


def test_a_baseline_does_not_see_a_file_that_was_added_to_a_folder_that_it_lists(lab):
    python_agent(lab, "WORD = min(os.listdir('skills'))")
    write("skills/old.md")
    assert lab.cli("run").exit_code == 0
    lab.cli("history", "--pin", "latest")
    write("skills/new.md")

    async def work(sides):
        return [(await side.run("s/a", [0])).verdict for side in (BaselineSides(sides).of("s/a"), sides.working_tree)]

    assert with_sides(work) == ["passed", "failed"]
