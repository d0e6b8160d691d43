"""`compare` and `blame` of a TypeScript agent in a workspace."""

import json
import os
import shutil

import pytest

from tests.support.git import commit
from tests.support.model_server import say
from tests.support.node import needs_node
from tests.support.project import Project

pytestmark = needs_node

AGENT = """
    import { appendFileSync } from 'node:fs'
    import { rules } from '@shop/prompts'
    import { ask } from 'client'
    export async function chat(messages: object[]) {
      appendFileSync('log.txt', 'x')
      return ask([{ role: 'system', content: rules }, ...messages])
    }
"""
CLIENT = """
    exports.ask = async (messages) => {
      const headers = { authorization: 'Bearer ' + process.env.OPENAI_API_KEY }
      const body = JSON.stringify({ model: 'small', messages })
      const reply = await fetch(process.env.OPENAI_BASE_URL + '/chat/completions', { method: 'POST', headers, body })
      return (await reply.json()).choices[0].message.content
    }
"""
RULES = "export const rules: string = `\nGreet.\n\nAnswer.\n\nPart.\n`\n"
COPY = "node_modules/.pnpm/@shop+prompts@file+packages+prompts/node_modules/@shop/prompts"
LAYOUTS = {
    "npm": ("node_modules/client", {"node_modules/@shop/prompts": "packages/prompts"}),
    "pnpm": (
        "node_modules/.pnpm/client@1.0.0/node_modules/client",
        {
            "apps/shop/node_modules/@shop/prompts": "packages/prompts",
            "apps/shop/node_modules/client": "node_modules/.pnpm/client@1.0.0/node_modules/client",
        },
    ),
    "injected": ("node_modules/client", {"apps/shop/node_modules/@shop/prompts": COPY}),
}


@pytest.fixture(autouse=True)
def in_the_app(tmp_path, monkeypatch):
    (tmp_path / "apps/shop").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "apps/shop")


def workspace(top, server, layout="pnpm"):
    project = Project(top / "apps/shop")
    project.configure(providers={"lab": {"baseUrl": server.url, "api": "chat", "free": True}})
    project.agent = {"target": "src/agent.ts#chat", "provider": "lab"}
    project.suite()
    project.fixture({"input": "Hello", "gates": [{"includes": "right"}]})
    project.write("src/agent.ts", AGENT)
    project.write("../../.gitignore", "node_modules\ndist\n")
    project.write("../../packages/prompts/package.json", '{"name": "@shop/prompts", "exports": "./index.ts"}')
    project.write("../../packages/prompts/index.ts", RULES)
    client, links = LAYOUTS[layout]
    project.write(f"../../{client}/index.js", CLIENT)
    for link, target in links.items():
        (top / link).parent.mkdir(parents=True, exist_ok=True)
        (top / link).symlink_to(os.path.relpath(top / target, (top / link).parent))
    server.behaviour = lambda seen: say("wrong" if "Refuse" in json.dumps(seen.body) else "right")
    commit(top)
    return project


def break_the_prompt(project):
    for old, new in {"Greet.": "Greet warmly.", "Answer.": "Refuse.", "Part.": "Part kindly."}.items():
        project.edit("../../packages/prompts/index.ts", old, new)


@pytest.mark.parametrize("layout", ["npm", "injected"])
def test_each_side_runs_its_own_workspace_package(tmp_path, server, layout):
    project = workspace(tmp_path, server, layout)
    break_the_prompt(project)
    if layout == "injected":
        shutil.copytree(tmp_path / "packages/prompts", tmp_path / COPY)
        project.write("../../node_modules/.modules.yaml", {"injectedDeps": {"packages/prompts": [COPY]}})
    done = project.cli("compare", "--base", "git:HEAD", "--json", "-")
    assert [each["change"] for each in json.loads(done.stdout)["fixtures"]] == ["broke"], done.stderr
    assert not (project.root / "log.txt").exists()


def test_blame_finds_the_line_of_a_prompt(tmp_path, server):
    project = workspace(tmp_path, server)
    break_the_prompt(project)
    done = project.cli("blame", "s/a", "--base", "git:HEAD", "--json", "-")
    assert json.loads(done.stdout)["hunks"] == [
        {"file": "../../packages/prompts/index.ts", "line": 4, "removed": ["Answer."], "added": ["Refuse."]}
    ], done.stderr
    assert not (project.root / "log.txt").exists()


def test_a_side_cannot_write_to_the_working_tree(tmp_path, server):
    project = workspace(tmp_path, server)
    project.edit("src/agent.ts", "'log.txt'", json.dumps(str(project.root / "log.txt")))
    done = project.cli("compare", "--base", "git:HEAD")
    assert (done.exit_code, "outside its side's copy" in done.stdout + done.stderr) == (2, True)
    assert not (project.root / "log.txt").exists()


def test_a_built_package_is_not_compared_with_itself(tmp_path, server):
    project = workspace(tmp_path, server)
    project.edit("../../packages/prompts/package.json", "./index.ts", "./dist/index.js")
    commit(tmp_path)
    break_the_prompt(project)
    project.write("../../packages/prompts/dist/index.js", "export const rules = 'Refuse.'")
    done = project.cli("compare", "--base", "git:HEAD")
    assert (done.exit_code, "git does not track" in done.stdout + done.stderr) == (2, True)
