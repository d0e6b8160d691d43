"""A conversation that the user holds with an agent, to write a fixture from it."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from studio.domain.case import BrokenFixture, Case
from studio.domain.events import SCRIPTED, Event, Turn, turns_of
from studio.domain.forks import CallEdit, OpenCall, Talk, TalkProgress
from studio.domain.messages import Message
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.schemas import skeleton_at
from studio.domain.values import Json, identity, is_number
from studio.editing.drafts import FileEdit
from studio.editing.expectations import Expectations
from studio.editing.free_text import leaves
from studio.editing.yaml_edits import unshared
from studio.editing.yaml_writing import to_yaml
from studio.engine.steering import Steering
from studio.features.scaffold.creating import new_fixture_path
from studio.features.scaffold.starter import new_fixture_text
from studio.features.what_if.forking import NO_NEW_MESSAGES
from studio.features.what_if.keeping import add_typed_results, whole_script
from studio.loading.documents import Document
from studio.session.current import load_case, try_loading
from studio.session.experiment import Experiment
from studio.session.session import Session

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_LONGEST_FACT = 40
_MOST_FACTS = 4
# It loads in any suite.
_BLANK_FIXTURE = {"input": "Hello", "script": [{"text": "Hello"}]}
_SETTING_KEYS = ("metadata", "variables", "now")


def _facts(results: list[Json]) -> Iterator[str]:
    """Their short texts and their numbers."""
    for _, value in leaves(results):
        if isinstance(value, str):
            if 2 < len(value) <= _LONGEST_FACT:
                yield value
            yield from _NUMBER.findall(value)
        elif is_number(value):
            yield str(value).removesuffix(".0")


def _fact_gate(fact: str, turn: Turn) -> Json:
    """None unless the answer repeats the fact. One that the user gave proves nothing."""
    if _NUMBER.fullmatch(fact):
        regex = rf"(?<![\d.-]){re.escape(fact)}(?!\.?\d)"  # 3 must not be found in 13, -3 or 3.5.
        if re.search(regex, turn.output) and not re.search(regex, turn.input):
            return {"matches": regex}
    elif fact.lower() in turn.output.lower() and fact.lower() not in turn.input.lower():
        return {"includes": fact}
    return None


def _distinct(gates: list[Json]) -> list[Json]:
    return list({identity(gate): gate for gate in gates if gate}.values())


def suggested_gates(case: Case, turns: list[Turn], turn: Turn) -> list[Json]:
    """The turn's calls with their arguments, and the facts that its answer repeats from any result so far."""
    ran = [call for call in turn.calls.values() if not call.rejected and not call.blocked]
    gates = [Expectations.of(case, call).called_tool(call.args) for call in ran]
    if not turn.calls:
        gates = ["usedNoTools"]
    results = [call.result for each in reversed(turns[: turn.index + 1]) for call in each.calls.values()]
    facts = _distinct([_fact_gate(fact, turn) for fact in _facts(results)])
    return _distinct(gates) + facts[:_MOST_FACTS]


class _LiveTalk:
    """Plays the user's part in the turn loop, and waits wherever the user has yet to say what that is."""

    def __init__(self, talk: Talk) -> None:
        self.talk = talk
        self.progress = TalkProgress()
        self._case: Case | None = None
        self._changed = asyncio.Event()
        self._asking = asyncio.Lock()

    def update(self, **changes: object) -> None:
        self.progress = structs.replace(self.progress, version=self.progress.version + 1, **changes)
        self._changed.set()
        self._changed = asyncio.Event()

    async def until_changed(self) -> None:
        await self._changed.wait()

    async def speak(self, heard: str | None) -> Message:
        assert self._case
        inputs = self._case.inputs
        if heard is None:
            inputs.clear()  # The conversation may be starting again, in another process.
        while len(inputs) == len(self.talk.messages):
            await self.until_changed()
        inputs.append(self.talk.messages[len(inputs)])
        return Message.of("user", inputs[-1])

    def _answer_to(self, call: CallEdit) -> CallEdit | None:
        return next((answer for answer in self.talk.answers if answer.place == call.place), None)

    async def _ask_user(self, call: CallEdit) -> CallEdit:
        assert self._case
        tool = self._case.suite.tools.get(call.name)
        open_call = OpenCall(call, None, "")
        if tool and tool.output_schema:
            open_call = OpenCall(call, tool.output_schema.document, skeleton_at(tool.output_schema))
        async with self._asking:  # An agent's own code may run several calls at once.
            if not self._answer_to(call):
                self.update(open_call=open_call)
            while (answer := self._answer_to(call)) is None:
                await self.until_changed()
            self.update(open_call=None)
        return answer

    def _show_events(self, events: list[Event]) -> None:
        self.update(events=events, streamed="")

    def _show_text(self, text: str) -> None:
        self.update(streamed=text)

    async def run(self, case: Case, session: Session) -> FixtureResult:
        """Starts from the first message."""
        self._case = replace(case, inputs=[], script=[], checks=[], turn_ends={}, history_is_script=False)
        experiment = Experiment(session, {self.talk.key: 1})
        experiment.on_question = lambda is_open: self.update(awaits_consent=is_open)
        job = experiment.job(self._case, [0])
        job.steering = Steering(ask_user=self._ask_user)
        job.user = self
        job.on_events = self._show_events
        job.streamer = lambda: self._show_text
        return await experiment.run(job)


class Talking:
    """Holds one such conversation at a time."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._live: _LiveTalk | None = None
        self._tasks = session.background()

    async def _setting(self, key: str) -> dict[str, Json]:
        """What the selected fixture tells its agent beside the conversation, which the agent may need to start."""
        loaded = await try_loading(self._session, key)
        if isinstance(loaded, BrokenFixture) or loaded.id.row is not None:
            return {}
        data = Document.of(loaded.source).parse()
        return {name: unshared(data[name]) for name in _SETTING_KEYS if name in data}

    async def _blank_case(self, key: str, model: str | None) -> Case:
        path = self._session.cases[key].file.path
        text = to_yaml(await self._setting(key) | _BLANK_FIXTURE)
        return await load_case(self._session, key, {path: text}, model)

    async def needs_model(self, key: str) -> bool:
        return not (await self._blank_case(key, None)).routes

    async def start(self, talk: Talk) -> None:
        await self.stop()
        self._live = _LiveTalk(talk)
        self._tasks.start(self._run(self._live))

    async def _run(self, live: _LiveTalk) -> None:
        error = "The conversation cannot go on after this turn."
        try:
            case = await self._blank_case(live.talk.key, live.talk.model)
            if not case.routes:
                raise StudioError(NO_NEW_MESSAGES)
            result = await live.run(case, self._session)
            if result.errors:
                error = result.errors[0].message
        except StudioError as refusal:
            error = str(refusal)
        finally:
            live.update(error=error, open_call=None, streamed="")

    async def go_on(self, talk: Talk) -> None:
        """The user has added a message or a result."""
        if self._live:
            self._live.talk = talk
            self._live.update()

    async def watch(self, version: int) -> TalkProgress:
        """Waits until the progress has another version than this."""
        live = self._live
        if live is None:
            raise StudioError("The conversation has stopped.")
        if live.progress.version == version:
            await live.until_changed()
        return live.progress

    async def stop(self) -> None:
        self._tasks.stop()
        self._live = None

    async def keep(self, key: str, events: list[Event], name: str) -> FileEdit:
        turns = [turn for turn in turns_of(events) if turn.end]
        case = await self._blank_case(key, None)
        path = new_fixture_path(case.file, name)
        written = [{"input": turn.input, "gates": suggested_gates(case, turns, turn)} for turn in turns]
        data = await self._setting(key) | {"turns": written}
        add_typed_results(case, data, turns)
        if not case.routes or any(entry.model == SCRIPTED for entry in case.suite.agent.model or ()):
            data["script"] = whole_script(turns)
        text = new_fixture_text(data, Path(path), Path(case.file.root))
        return FileEdit(path, None, text, "the conversation, with suggested gates")
