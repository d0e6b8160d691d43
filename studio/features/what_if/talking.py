"""A conversation that the user holds with an agent, to write a fixture from it."""

import asyncio
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from studio.domain.case import BrokenFixture, Case
from studio.domain.events import SCRIPTED, Event, turns_of
from studio.domain.forks import CallEdit, OpenCall, Talk, TalkProgress
from studio.domain.messages import Message
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.schemas import skeleton_at
from studio.domain.values import Json
from studio.editing.drafts import FileEdit
from studio.editing.yaml_edits import unshared
from studio.editing.yaml_writing import to_yaml
from studio.engine.steering import Steering
from studio.features.scaffold.creating import new_fixture_path
from studio.features.scaffold.starter import new_fixture_text
from studio.features.what_if.forking import NO_NEW_MESSAGES
from studio.features.what_if.keeping import add_typed_results, whole_script
from studio.features.what_if.suggested_gates import suggested_gates
from studio.loading.documents import Document
from studio.session.current import load_case, try_loading
from studio.session.experiment import Experiment
from studio.session.session import Session

# It loads in any suite.
_BLANK_FIXTURE = {"input": "Hello", "script": [{"text": "Hello"}]}
_SETTING_KEYS = ("metadata", "variables", "now")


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
