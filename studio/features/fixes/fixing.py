"""The edits that the user can ask for, drafted from a session's results."""

import os
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import partial
from operator import methodcaller
from pathlib import Path

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import FixtureFile
from studio.domain.events import Event, ToolCall, turns_of
from studio.domain.fields import as_typed
from studio.domain.problems import Problem, SourceFile, StudioError
from studio.domain.results import Trial
from studio.domain.values import Json
from studio.editing.drafts import Draft, FileEdit, Outlook, is_same_file
from studio.editing.fixture_data import pattern_mock
from studio.editing.saving import TextFile
from studio.editing.yaml_edits import propose, unshared
from studio.features.fixes import remedies
from studio.features.fixes.freezing import end_passthrough, freeze, keep_as_mocks, real_calls
from studio.features.fixes.outlook import outlook_of
from studio.loading.discovery import discover, relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.loader import Loader
from studio.loading.rows import SHARED_BY_ROWS
from studio.reports.summary import names
from studio.session.current import current_result, editable_files, load_case, load_file, private_loader, try_loading
from studio.session.session import Session

_NEAR = 0.7


def _mapping(data: Json) -> dict[str, Json]:
    if not isinstance(data, dict):
        raise StudioError("It is not a mapping of keys.")
    return data


def _set(data: dict[str, Json], key: str, value: Json) -> None:
    """A new key goes to the top of the file, where it is seen."""
    if key in data:
        data[key] = value
        return
    others = dict(data)
    data.clear()
    data.update({key: value} | others)


def _tags(data: Json) -> list[Json]:
    tags = _mapping(data).get("tags") or []
    if not isinstance(tags, list) or any(isinstance(tag, dict | list) for tag in tags):
        raise StudioError("Its `tags` is not a list of names.")
    return tags


def add_tag(source: SourceFile, root: str, tag: str) -> FileEdit:
    def change(data: Json) -> None:
        tags = _tags(data)
        if tag in map(as_typed, tags):
            raise StudioError("It has this tag already.")
        _set(data, "tags", [*tags, tag])

    return propose(source, root, "", change)


def remove_tag(source: SourceFile, root: str, tag: str) -> FileEdit:
    def change(data: Json) -> None:
        tags = _tags(data)
        if tag not in map(as_typed, tags):
            raise StudioError("It does not have this tag.")
        data["tags"] = [each for each in tags if as_typed(each) != tag]
        if not data["tags"]:
            del data["tags"]

    return propose(source, root, "", change)


def set_skip(source: SourceFile, root: str, reason: str | None) -> FileEdit:
    """Without a reason, takes `skip` away."""

    def change(data: Json) -> None:
        if _mapping(data).get("skip") == reason:
            raise StudioError("It is skipped already." if reason else "It is not skipped.")
        if reason:
            _set(data, "skip", reason)
        else:
            del data["skip"]

    return propose(source, root, "", change)


class Fixing:
    """It writes nothing. `unsaved` is the file with unsaved text in the editor, which gets no edit."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def _events(self, key: str, trial: int) -> list[Event]:
        trials = current_result(self._session, key).trials
        if trial >= len(trials) or not trials[trial].events:
            raise StudioError("This fixture has no finished run to take an edit from.")
        return trials[trial].events

    async def outlook(self, draft: Draft, beside: str) -> dict[str, Outlook]:
        return await outlook_of(self._session, draft, beside)

    async def fixes(self, key: str, trial: int, event: int | None) -> list[FileEdit]:
        """The edits that could answer an event of a trial or an error in loading, the likeliest first."""
        loaded = await try_loading(self._session, key)
        if isinstance(loaded, BrokenFixture):
            return [self._missing_fields(key, loaded.problems)]
        # A target's own schemas are known only once it runs.
        if problems := [problem for problem in current_result(self._session, key).errors if problem.missing]:
            return [self._missing_fields(key, problems)]
        events = self._events(key, trial)
        selected = events[event or 0]
        mended = _mend_near_misses(loaded, selected) if isinstance(selected, ToolCall) else ()
        return [*mended, remedies.fix_for(loaded, turns_of(events), selected)]

    def _missing_fields(self, key: str, problems: list[Problem]) -> FileEdit:
        listed = self._session.cases[key]
        if listed.id.row is not None:
            raise StudioError(SHARED_BY_ROWS)
        name = next((problem.file for problem in problems if problem.missing), None)
        if not name:
            raise StudioError("This error has no ready fix. Edit the file.")
        text = FileTracker().read(os.path.join(listed.file.root, name), Dependent.fixture(listed.file))
        return remedies.add_missing_fields(Document(name, text), listed.file.root, problems)

    async def gate(self, key: str, trial: int, event: int | None) -> FileEdit:
        case = await load_case(self._session, key)
        call = self._events(key, trial)[event or 0]
        if not isinstance(call, ToolCall):
            raise StudioError("Select a tool call to make a gate of.")
        return remedies.add_gate(case, call)

    async def freeze(self, key: str, trial: int) -> FileEdit:
        """Fixed turns in place of the simulated user of a trial."""
        case = await load_case(self._session, key)
        return freeze(case, turns_of(self._events(key, trial)))

    def _edit_texts(self, keys: list[str], unsaved: str | None, edit: Callable[[SourceFile, str], FileEdit]) -> Draft:
        draft = Draft()
        for key, file in editable_files(self._session, keys, unsaved, draft).items():
            with draft.refusing(key):
                source = SourceFile(relative(file.path, file.root), TextFile.open(Path(file.path)).text)
                draft.edits[key] = edit(source, file.root)
        return draft

    async def tag(self, keys: list[str], unsaved: str | None, tag: str, is_removal: bool) -> Draft:
        edit = remove_tag if is_removal else add_tag
        return self._edit_texts(keys, unsaved, partial(edit, tag=tag))

    async def skip(self, keys: list[str], unsaved: str | None, reason: str | None) -> Draft:
        """Sets `skip`, or without a reason takes it away."""
        draft = self._edit_texts(keys, unsaved, partial(set_skip, reason=reason))
        if reason:
            # A fixture that does not load is an error whether it is skipped or not.
            files = {key: self._session.cases[key].file for key in draft.edits}
            async with private_loader(self._session, draft.texts) as loader:
                for key, file in files.items():
                    with draft.refusing(key):
                        await load_file(loader, file)
        return draft

    async def keep_mocks(self, key: str, unsaved: str | None) -> Draft:
        """Mocks in place of the `passthrough` tools that the case called, in all fixtures of its suite."""
        session = self._session
        async with private_loader(session) as loader:
            fixtures, suite = await _draft_mocks(session, key, loader)
        draft = Draft({relative(suite.path, session.cases[key].file.root): suite}, is_indivisible=True)
        draft.edits |= {file.id: edit for file, edit in fixtures.items()}
        for name, edit in draft.edits.items():
            if is_same_file(edit.path, unsaved):
                raise StudioError(f"{name} has unsaved text in the editor.")
        async with private_loader(session, draft.texts) as loader:
            for file in fixtures:
                await load_file(loader, file)
        return draft


def _mend_near_misses(case: Case, call: ToolCall) -> Iterator[FileEdit]:
    """For each pattern that missed the call by one value, which looks like a slip of the call's own."""
    if call.matched_pattern is not None or case.id.row is not None:
        return
    for index, missed in enumerate(call.misses):
        if len(missed) != 1 or missed[0] not in call.args:
            continue
        (name,) = missed
        data = unshared(Document.of(case.source).parse())
        when = pattern_mock(case, data, call.name)["patterns"][index].get("when", {})
        if name not in when or any(isinstance(each, dict | list) for each in (when[name], call.args[name])):
            continue
        written = str(when[name])
        sent = str(call.args[name])
        if SequenceMatcher(None, written.lower(), sent.lower()).ratio() >= _NEAR:
            when[name] = call.args[name]
            note = f"the pattern that nearly matched, with {name} {sent} in place of {written}"
            yield propose(case.source, case.file.root, note, methodcaller("update", data))


def _trials_by_file(session: Session, suite: str) -> dict[FixtureFile, list[Trial]]:
    """Raises StudioError unless every fixture of the suite has run, since any of them may call the tools."""
    trials: dict[FixtureFile, list[Trial]] = {}
    for listed in session.listed_cases():
        if listed.file.suite != suite:
            continue
        trials.setdefault(listed.file, [])
        if listed.key in session.skipped:
            continue
        try:
            trials[listed.file] += current_result(session, listed.key).trials
        except StudioError:
            raise StudioError(
                f"{listed.key} has no current result, and may call the same tools. Run it first."
            ) from None
    open_paths = {file.path for file in (*trials, *session.loader.yaml_tables)}
    if missing := [file.id for file in discover([suite]).fixtures.values() if file.path not in open_paths]:
        raise StudioError(f"{names(missing)} may call the same tools. Open the whole suite first.")
    return trials


def _caution(session: Session, suite: str) -> str:
    """Names the fixtures whose calls are not all known."""
    unknown = [
        listed.key
        for listed in session.listed_cases()
        if listed.file.suite == suite and (listed.key in session.skipped or session.results[listed.key].errors)
    ]
    if not unknown:
        return ""
    return f"{names(unknown)} did not run to the end, and may need more mocks"


async def _draft_mocks(session: Session, key: str, loader: Loader) -> tuple[dict[FixtureFile, FileEdit], FileEdit]:
    """The edits to fixtures, and the edit to their suite."""
    file = session.cases[key].file
    suite = (await load_file(loader, file))[0].suite
    result = session.results.get(key)
    calls = [call for trial in (result.trials if result else ()) for call in real_calls(trial, suite.agent.passthrough)]
    tools = {call.name for call in calls}
    if not tools:
        raise StudioError("This run called no tool in `passthrough`.")
    edits = {}
    for each, trials in _trials_by_file(session, file.suite).items():
        if any(real_calls(trial, tools) for trial in trials):
            case, *_ = await load_file(loader, each)
            edits[each] = keep_as_mocks(case, trials, tools)
    return edits, end_passthrough(suite, tools, _caution(session, file.suite))
