"""Rewrites the manual's generated tables from the code. Run it as `python -m tests.manual`.

A page asks for a table with a line such as `<!-- generated: checks -->`, and the table follows that line.
"""

import inspect
import json
import re
from collections import defaultdict
from functools import partial

import click

from studio.checks.registry import CHECKS
from studio.cli.main import commands
from studio.domain.agent_spec import AgentSpec, ToolSpec
from studio.domain.conditions import Condition
from studio.domain.mocks import Pattern
from studio.domain.providers import VENDORS, ProviderSpec
from studio.domain.script import ScriptedReply
from studio.domain.suite import ProjectSpec
from studio.loading.specs import Evaluated, FixtureSpec, SuiteSpec, UserSpec
from studio.ui.app import COMMAND_GROUPS
from studio.ui.keys import Keys
from tests.support.project import REPOSITORY

GENERATED = re.compile(r"(?m)^(<!-- generated: ([\w-]+) -->)\n(?:\n(?:\|.*\n)+)?")


def table(heading, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [heading, *rows]]
    lines.insert(1, "|---" * len(heading) + "|")
    return "\n".join(lines) + "\n"


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def one_line(text):
    return " ".join(text.split())


def fields(spec):
    return dict(zip(spec.keys(), spec.model_fields.values(), strict=True))


def default_of(field):
    """Empty where a key that is left out is just off, empty or absent."""
    if field.is_required() or field.default_factory or not field.default:
        return ""
    return json.dumps(field.default).strip('"')


def keys_of(spec, apart_from=None):
    rows = []
    for key, field in fields(spec).items():
        if apart_from and key in fields(apart_from):
            continue
        default = f" Default: `{default_of(field)}`." if default_of(field) else ""
        rows.append([code([key]), field.description + default])
    return table(["Key", "Meaning"], rows)


def checks():
    rows = []
    for name, check in CHECKS.items():
        written = f"{name}: {check.shorthand.upper()}" if check.shorthand else name
        options = [
            code([key]) + (f" ({default_of(field)})" if default_of(field) else "")
            for key, field in fields(check).items()
            if key != check.shorthand
        ]
        rows.append([code([written]), one_line(check.__doc__), ", ".join(options)])
    return table(["Check", "Meaning", "Options"], rows)


def providers():
    rows = [
        [
            code([name]) + " (free)" * vendor.free,
            code([vendor.api]),
            code([vendor.base_url]),
            code(vendor.key_variables),
        ]
        for name, vendor in VENDORS.items()
    ]
    return table(["Provider", "API", "Address", "Key"], rows)


def shell_commands():
    rows = []
    for name, command in commands.commands.items():
        arguments = command.collect_usage_pieces(click.Context(command))[1:]
        rows.append([code([" ".join([name, *arguments])]), one_line(inspect.cleandoc(command.help))])
    return table(["Command", "What it does"], rows)


def shell_options():
    """An option that means the same in several commands has one row."""
    takers = defaultdict(list)
    for name, command in commands.commands.items():
        for option in command.params:
            if isinstance(option, click.Option):
                takers[option.get_help_record(click.Context(command))[0], option.help].append(name)
    rows = [[code([usage]), ", ".join(names), help] for (usage, help), names in sorted(takers.items())]
    return table(["Option", "Commands", "Meaning"], rows)


def screen_keys():
    keys = Keys(COMMAND_GROUPS)
    rows = []
    for group in COMMAND_GROUPS:
        rows.append([f"**{group.title}**", "", ""])
        rows += [
            [code(each.keys.split() or [keys.shown(each.name)]), code([each.name]), each.help]
            for each in group.commands
        ]
    return table(["Keys", "Name", "What it does"], rows)


TABLES = {
    "checks": checks,
    "commands": shell_commands,
    "options": shell_options,
    "screen-keys": screen_keys,
    "providers": providers,
    "fixture": partial(keys_of, FixtureSpec, apart_from=Evaluated),
    "suite": partial(keys_of, SuiteSpec, apart_from=Evaluated),
    "suite-or-fixture": partial(keys_of, Evaluated),
    "agent": partial(keys_of, AgentSpec),
    "tool": partial(keys_of, ToolSpec),
    "pattern": partial(keys_of, Pattern),
    "condition": partial(keys_of, Condition),
    "reply": partial(keys_of, ScriptedReply),
    "user": partial(keys_of, UserSpec),
    "project": partial(keys_of, ProjectSpec),
    "provider": partial(keys_of, ProviderSpec),
}


def up_to_date(page):
    return GENERATED.sub(lambda found: f"{found[1]}\n\n{TABLES[found[2]]()}", page)


if __name__ == "__main__":
    for path in (REPOSITORY / "docs").glob("*.md"):
        path.write_text(up_to_date(path.read_text("utf-8")), "utf-8")
