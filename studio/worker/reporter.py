"""Sends a session's news to the UI, in batches so that a large run costs few repaints."""

import asyncio
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Raw

from studio.domain.events import SCRIPTED, Event
from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.triage import Triage
from studio.domain.values import encode
from studio.features.audit.findings import Audit
from studio.features.audit.idle import IdleAudits
from studio.features.compare.confirming import Confirming
from studio.features.instruction_audit.keeping import LineAudits
from studio.features.judges.watching import Judges
from studio.models.live import load_transport_ahead
from studio.reports.summary import what_changed
from studio.reports.totals import calls_digest
from studio.session.edits import EditsSinceBaseline
from studio.session.listener import Listener
from studio.session.scheduler import Batch
from studio.session.session import Session
from studio.worker import updates

if TYPE_CHECKING:
    from studio.features.judges.findings import JudgeAudit

OPENED = "opened"
_ON_SCREEN_SECONDS = 0.025
_BACKGROUND_SECONDS = 0.15
_UNSEEN_SECONDS = 0.5
_PROMPT = re.compile(r"(?i)\.(md|jinja2?|j2)$|(prompt|instruction)[^/]*\.\w+$")
_MOST_INSTRUCTIONS = 3


class Reporter(Listener):
    """Owns the session, and writes what it reports to `descriptor` as updates."""

    asks = True

    def __init__(self, settings: Settings, descriptor: int) -> None:
        self.session = Session(settings, self, watching=True)
        self._edits = EditsSinceBaseline(self.session)
        self.triages: dict[str, Triage] = {}
        self.audits = IdleAudits(self.session, self._audited)
        self.line_audits = LineAudits(self.session, lambda audits: self.send(updates.LinesAudited(audits), 0))
        self.confirming = Confirming(self.session, self.triages, self._confirmed)
        self.judges = Judges(self.session, self._judged)
        self._news_of_judges = ""
        self._last_summary = ""
        self.answer: asyncio.Future[bool] | None = None
        self._output = os.fdopen(descriptor, "wb")
        self._instructions: dict[str, list[str]] = {}
        self._agents: dict[str, str] = {}
        """The last of each suite."""
        self._unsent: list[updates.Update] = []
        self._timer: asyncio.TimerHandle | None = None
        self._must_send_list = False
        self._has_sent_a_break = False
        self._live_events: list[Event] = []
        self._live_events_sent = 0

    def send(self, update: updates.Update | None, within: float = _BACKGROUND_SECONDS) -> None:
        """Sends the update, and all before it, in at most `within` seconds."""
        if update:
            self._unsent.append(update)
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + within:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(within, self._flush)

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        batch = self._unsent
        self._unsent = []
        if self._must_send_list:
            self._must_send_list = False
            batch.insert(0, updates.Listed(self.session.listed_cases()))
            if skipped := self.session.skipped:
                settled = skipped.keys() - self.session.unsettled
                reasons = {key: skipped[key].reason for key in settled}
                batch.append(updates.Skipping(reasons, {key: list(skipped[key].tags) for key in settled}))
        budget = self.session.consent.budget
        batch.append(updates.Spent(budget.usage, budget.requests, budget.paid_in_flight))
        with suppress(OSError):  # The UI has gone; its closed input ends this process.
            self._output.write(encode(batch) + b"\n")
            self._output.flush()

    def list_changed(self) -> None:
        self._must_send_list = True
        self.send(None, _ON_SCREEN_SECONDS)

    def began(self, batch: Batch) -> None:
        self._news_of_judges = ""
        self._last_summary = ""
        self.judges.follow(batch)

    def _judged(self, news: list["JudgeAudit"]) -> None:
        from studio.features.judges.findings import headline

        self.send(updates.Judged(), 0)
        if news:
            self._news_of_judges = headline(news)
            self._conclude_the_save()

    def _conclude_the_save(self) -> None:
        """The batch and the judges end in either order, and share one line."""
        self.send(updates.Settled(" · ".join(filter(None, [self._news_of_judges, self._last_summary]))))

    def queued(self, keys: list[str]) -> None:
        self._has_sent_a_break = False
        self.audits.stop()
        self.confirming.make_way()
        self.send(updates.Queued(keys), _ON_SCREEN_SECONDS)

    def started(self, key: str) -> None:
        self.send(updates.Started(key))

    def cancelled(self, keys: list[str]) -> None:
        self.confirming.stop()
        self.send(updates.Cancelled(keys), 0)

    def outdated(self, keys: list[str]) -> None:
        self.confirming.stop()
        self.send(updates.Outdated(keys), 0)

    def watching_changed(self, is_watching: bool) -> None:
        self.send(updates.Watching(is_watching), 0)

    def progressed(self, key: str, events: list[Event], again: bool = False) -> None:
        start = 0
        if events is self._live_events and not again:
            start = self._live_events_sent
        self._live_events = events
        self._live_events_sent = len(events)
        self.send(updates.Progressed(key, start, self.session.redacted(events[start:])), _ON_SCREEN_SECONDS)

    def streamed(self, key: str, text: str) -> None:
        if self._unsent and isinstance(self._unsent[-1], updates.Streamed):
            self._unsent.pop()
        self.send(updates.Streamed(key, self.session.redacted(text)), _ON_SCREEN_SECONDS)

    def rebased(self) -> None:
        """Compares every result with its baseline again."""
        self.confirming.make_way()
        self.triages.clear()
        self.triages |= {key: self.confirming.triage(result) for key, result in self.session.results.items()}
        self.send(updates.Rebased(self.triages), 0)
        self.confirming.start_if_free()
        for result in self.session.results.values():
            self._edits.note(result)
        self._send_edits()

    def _send_edits(self) -> None:
        if (edits := self._edits.take_if_changed()) is not None:
            self.send(updates.Edited(edits))

    def finished(self, result: FixtureResult) -> None:
        triage = self.confirming.triage(result)
        is_first_break = triage.change == "broke" and not self._has_sent_a_break
        self._has_sent_a_break |= is_first_break
        self.triages[result.key] = triage
        self.audits.note(result)
        self._note_instructions(result)
        self._edits.note(result)
        if is_first_break:
            self._send_edits()
        has_loaded = bool(result.trials)
        update = updates.Finished(result.key, triage, result.tags, result.flaky, has_loaded, Raw(encode(result)))
        if result.variant:
            update.calls = calls_digest(result)
        is_awaited = is_first_break or result.key == self.session.focus
        self.send(update, _ON_SCREEN_SECONDS if is_awaited else _BACKGROUND_SECONDS)

    def _note_instructions(self, result: FixtureResult) -> None:
        if result.agent is None or result.variant or self._agents.get(result.suite) == result.agent:
            return
        self._agents[result.suite] = result.agent
        history = self.session.history_of(result.key)
        agent = history.agents.find(result.agent) if history else None
        root = self.session.cases[result.key].file.root
        names = [name for name, digest in agent.digests.items() if digest and _PROMPT.search(name)] if agent else []
        paths = [os.path.normpath(os.path.join(root, name)) for name in names[:_MOST_INSTRUCTIONS]]
        if paths != self._instructions.get(result.suite, []):
            self._instructions[result.suite] = paths
            self.send(updates.Instructions(self._instructions), _ON_SCREEN_SECONDS)

    def _summary(self, batch: Batch) -> str:
        summary = what_changed(batch.cause, batch.results, batch.before, batch.edited, self.triages)
        results = batch.results.values()
        instructions = {os.path.basename(path) for each in results for path in self._instructions.get(each.suite, ())}
        if os.path.basename(batch.cause.removeprefix("saved ")) in instructions and all(
            each.model == SCRIPTED for each in results
        ):
            return f"A script ignores the instructions, so only a real model can test this edit · {summary}"
        return summary

    def settled(self, batch: Batch) -> None:
        self.audits.resume()
        self._send_edits()
        if batch.results or batch.removed:
            self._last_summary = self._summary(batch)
            self._conclude_the_save()
            self._flush()
        self.line_audits.note(batch.results.values())
        if batch.cause != OPENED:  # Opening the studio asks for no further trials.
            self.confirming.start_if_free()
        if self.session.consent.budget.usage.replayed and not self.session.settings.offline:
            # A model has answered here before, so the next edit is likely to call it.
            asyncio.get_running_loop().call_later(_BACKGROUND_SECONDS, load_transport_ahead)

    def spent(self) -> None:
        # Should this process die, the next one must know exactly how much of --max-calls is left.
        if self.session.settings.max_calls is None:
            self.send(None)
        else:
            self._flush()

    def _audited(self, key: str, audit: Audit) -> None:
        seconds = 0 if key == self.session.focus else _UNSEEN_SECONDS
        harms = [each.harm for each in audit.survivors if each.matters]
        worst = min(harms, default=0)
        whole = Raw(encode(audit))
        self.send(
            updates.Audited(key, audit.is_hollow, audit.mutants, len(harms), worst, whole, audit.untried), seconds
        )

    def _confirmed(self, waiting: int, triages: dict[str, Triage]) -> None:
        self.send(updates.FlipsWaiting(waiting))
        if triages:
            self.send(updates.Rebased(triages))

    def working(self, text: str) -> None:
        self.send(updates.Working(self.session.redacted(text)))

    def concluded(self, text: str) -> None:
        self.send(updates.Settled(self.session.redacted(text)))

    def notice(self, text: str) -> None:
        self.send(updates.Notice(self.session.redacted(text)), 0)

    async def approve(self, question: str) -> bool:
        self.answer = asyncio.get_running_loop().create_future()
        self.send(updates.Question(question), 0)
        try:
            return await self.answer
        finally:
            self.send(updates.Question(None), 0)
