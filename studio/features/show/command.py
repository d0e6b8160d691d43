"""`studio show`."""

import os
import shlex
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from msgspec.structs import replace

from studio.domain.case_ids import CaseId, FixtureFile, split_key
from studio.domain.events import SCRIPTED
from studio.domain.problems import StudioError
from studio.domain.results import SYMBOLS, FixtureResult, Trial
from studio.domain.settings import Settings
from studio.domain.text import clip, plural
from studio.domain.triage import Edits
from studio.features.show.conversation import describe_conversation, requests_of
from studio.loading.discovery import discover, fixture_named, in_order
from studio.loading.files import digest_of
from studio.reports.blocks import Block, Heading, Item, Paragraph
from studio.reports.handoff import command_for
from studio.reports.summary import edited_lines, explain, introduce_edits, names
from studio.reports.terminal import Printer, notice, write_json
from studio.session.edits import edits_behind, source_files
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.tasks import run_until_stopped
from studio.store.database import Database
from studio.store.history import History
from studio.store.replies import Replies

_MOST_EDITED_LINES = 12
_MOST_FILES = 8


class _Latest(NamedTuple):
    """The latest result of the case that a name stands for."""

    file: FixtureFile
    case: CaseId
    result: FixtureResult
    model: str | None
    """The one that it ran on in place of its suite's."""
    edited: list[str]
    """Those of its files that have changed since."""
    others: list[str]
    """The keys of the other rows or variants that the name stands for."""


def _case_id(key: str, file: FixtureFile) -> CaseId | None:
    """None for the key of another fixture's case."""
    if key == file.id:
        return CaseId(file.id)
    name, variant = split_key(key)
    if name == file.id:
        return CaseId(file.id, variant=variant)
    if name.startswith(f"{file.id}[") and name.endswith("]"):
        return CaseId(file.id, name[len(file.id) + 1 : -1], variant)
    return None


def _find(name: str, file: FixtureFile, history: History) -> _Latest:
    """Of several rows or variants, it takes the first that did not pass."""
    ids = history.latest()
    cases = {key: case for key in ids if (case := _case_id(key, file))}
    keys = [key for key, case in cases.items() if os.path.exists(name) or name in (file.id, case.name, key)]
    if not keys:
        raise StudioError(f"`{name}` has no result yet. `studio run {os.path.relpath(file.path)}` makes one.")
    # A failure from before the fixture gained or lost its rows or its variants would be shown for ever.
    shapes = {key: (cases[key].row is None, cases[key].variant is None) for key in keys}
    newest = max(keys, key=lambda key: ids[key])
    keys = [key for key in keys if shapes[key] == shapes[newest]]
    failures = history.latest_failures()
    key, *others = sorted(keys, key=lambda key: (key not in failures, in_order(key)))
    result = history.result(ids[key])
    if result is None:
        raise StudioError(f"The latest result of {key} is damaged. Run it again.")
    agent = history.agents.find(result.agent)
    digests = (agent.digests if agent else {}) | result.files
    edited = [
        each
        for each, digest in digests.items()
        if not each.endswith("/") and digest_of(os.path.join(file.root, each)) != digest
    ]
    return _Latest(file, cases[key], result, agent.model if agent else None, edited, others)


def _trial_of(result: FixtureResult, number: int | None) -> Trial | None:
    if number is None:
        return result.telling_trial
    if number > len(result.trials):
        raise StudioError(f"The latest result of {result.key} has {plural(len(result.trials), 'trial')}.")
    return result.trials[number - 1]


def _print_request(result: FixtureResult, trial: Trial | None, number: int, replies: Replies) -> None:
    requests = requests_of(trial) if trial else []
    if number > len(requests):
        why = " It ran on its script." if result.model == SCRIPTED and not requests else ""
        raise StudioError(f"The latest result of {result.key} has {plural(len(requests), 'request')}.{why}")
    request = replies.exchange(requests[number - 1], result.key).request
    if request is None:
        raise StudioError("That request is no longer stored. Run the fixture again.")
    write_json("-", request)


def _blame_command(result: FixtureResult, revision: str, settings: Settings) -> str:
    words = ["studio", "blame", result.id, "--base", f"git:{revision}"]
    if result.variant:
        words += ["--variant", result.variant]
    if settings.model:
        words += ["--model", settings.model]
    return shlex.join(words)


def _where_to_look(latest: _Latest, edits: Edits | None, session: Session) -> Iterator[Block]:
    """The edit if it is known, or else the agent's last commit."""
    result = latest.result
    if edits:
        yield Item(introduce_edits(edits))
        yield from (Item(line, indent=6) for line in edited_lines(edits, _MOST_EDITED_LINES))
    files = source_files(session, result)
    if files:
        yield Paragraph(f"The agent's files: {names(files, _MOST_FILES)}")
    git = session.workspaces[latest.file.root].last_commit
    if edits or latest.edited or result.verdict not in ("failed", "scored") or not git.has(result.file):
        return
    tracked = list(filter(git.has, files))
    if tracked and (commit := git.last_to_change(tracked)):
        name, subject = commit
        yield Paragraph(f"They last changed in commit {name}: {clip(session.redacted(subject))}")
        if result.model != SCRIPTED:
            yield Paragraph(f"If it passed before that: {_blame_command(result, f'{name}~1', session.settings)}")


def _describe(latest: _Latest, trial: Trial | None, session: Session) -> Iterator[Block]:
    result = latest.result
    root = latest.file.root
    on_model = f" on {result.asked_model}" if result.asked_model else ""
    yield Heading(f"{SYMBOLS[result.verdict]} {result.key}  {result.verdict}{on_model}  [{result.file}]")
    if latest.edited:
        yield Paragraph(f"Out of date: {names(latest.edited)} changed after this run.", "yellow")
    if trial and len(result.trials) > 1:
        yield Paragraph(f"Trial {trial.index + 1} of {len(result.trials)}: {trial.verdict}")
    if trial:
        yield from describe_conversation(trial, result.mocks, root)
    edits = None if latest.edited else edits_behind(session, result)
    if trial is result.telling_trial:
        yield from map(Item, explain(result, root, session.triage(result).cause, edits))
    elif trial:
        alone = replace(result, trials=[trial], verdict=trial.verdict, errors=trial.errors)
        yield from map(Item, explain(alone, root))
    yield from (Paragraph(f"Warning: {warning}") for warning in result.warnings)
    if result.verdict != "passed":
        yield from _where_to_look(latest, edits, session)
    if trial and (requests := requests_of(trial)):
        yield Paragraph(f"{plural(len(requests), 'request')}; --request N prints one.")
    if latest.others:
        yield Paragraph(f"Its other cases: {names(latest.others)}")
    if result.verdict != "passed" or latest.edited:
        yield Paragraph(f"Next: {command_for(result, session.settings)}")


async def _print_result(latest: _Latest, trial: Trial | None) -> None:
    """A session that holds just this result finds its baseline as a run does. It runs nothing."""
    session = Session(Settings(paths=[latest.file.path], model=latest.model), Listener())
    try:
        session.discover()
        session.case_list.use_loaded(latest.file, [latest.case])
        session.results.put(latest.result.key, latest.result)
        with suppress(StudioError):  # Its keys are to be taken out of the edits. A result has none.
            session.loader.project(latest.file.root)
        Printer().show(_describe(latest, trial, session))
    finally:
        await session.close()


def show_result(name: str, trial_number: int | None, request_number: int | None) -> None:
    """Carries out `studio show`."""
    file = fixture_named(name, discover([name] if os.path.exists(name) else [], None).fixtures)
    with closing(Database(file.root, notice)) as database:
        latest = _find(name, file, History(database))
        trial = _trial_of(latest.result, trial_number)
        if request_number:
            _print_request(latest.result, trial, request_number, Replies(database, file.root))
            return
    run_until_stopped(_print_result(latest, trial))
