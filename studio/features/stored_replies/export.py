"""`studio export`. A reply that leaves an exported file goes into the store, so that none is lost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from studio.domain.case_ids import CaseId, export_name, parts_of
from studio.domain.events import ModelCall
from studio.domain.problems import StudioError
from studio.domain.results import FixtureResult
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.editing.saving import replace_atomically
from studio.features.stored_replies.replay import describe_errors, replayed
from studio.loading.discovery import discover
from studio.models.caller import CallPosition
from studio.reports.summary import names
from studio.reports.terminal import Printer
from studio.session.session import Session
from studio.session.tasks import run_until_stopped
from studio.store.exported import FOLDER, ExportedReply, Sample, export_path, render
from studio.store.replies import Replies

_ANY_ROW = "[*]"
_printer = Printer()


def _replies_used_by(result: FixtureResult, replies: Replies) -> Iterator[ExportedReply]:
    for trial in result.trials:
        sample = Sample(result.model or "", trial.index + 1)
        for event in trial.events:
            if not isinstance(event, ModelCall) or not event.request:
                continue
            step = str(CallPosition(event.turn, event.purpose, event.step))
            if trial.index:
                step = f"trial {trial.index + 1}, {step}"
            for key in event.stored_keys:
                if stored := replies.find(key, result.key):
                    yield ExportedReply.of(stored, step=step, model=event.model, sample=sample, key=key)


def _save_in_store(entries: list[ExportedReply], replies: Replies) -> None:
    if entries and not replies.adopt({entry.key: entry.as_stored() for entry in entries}):
        raise StudioError(f"The export stopped, so that no reply is lost: the studio {replies.database.trouble}.")


@dataclass
class _Exporter:
    """Writes the files of one export, and counts what it wrote, kept and had to leave."""

    written: dict[str, float] = field(default_factory=dict)
    """The key of each reply written, with its time."""
    fixtures: set[str] = field(default_factory=set)
    other_samples: int = 0
    errors: int = 0

    def write(self, session: Session) -> None:
        """Exports each fixture that the session replayed, and prints the errors of the others."""
        results = session.ordered_results()
        _printer.show(describe_errors(session))
        self.errors += sum(bool(result.errors) for result in results)
        for result in results:
            self.fixtures.add(export_name(result.id, result.variant))
            if not result.errors:
                root = session.cases[result.key].file.root
                self._write_fixture(result, root, session)

    def _write_fixture(self, result: FixtureResult, root: str, session: Session) -> None:
        """Replaces the conversations that were replayed now. Those of other models and further trials stay."""
        replies = session.workspaces[root].replies
        used = list(_replies_used_by(result, replies))
        if not used:
            return
        if session.redacted(used) != used:
            # With the key taken out, the reply would be graded otherwise in CI than here.
            _printer.say(f"! {result.key}: a reply holds a key or another secret, so it is not exported", "magenta")
            self.errors += 1
            return
        name = export_name(result.id, result.variant)
        keys = {entry.key for entry in used}
        # A file of release 0.1.0 names its conversations by the model of their first reply.
        models = {result.model, used[0].model}
        kept = []
        dropped = []
        for entry in replies.exported.entries(name):
            assert entry.sample
            if entry.sample.model not in models or entry.sample.trial > len(result.trials):
                kept.append(entry)
            elif entry.key not in keys:
                dropped.append(entry)
        _save_in_store(dropped, replies)
        entries = sorted(used + kept, key=lambda entry: entry.sample or Sample("", 0))
        replace_atomically(export_path(root, name), render(name, entries).encode())
        self.written |= {entry.key: entry.as_stored().made_at or 0 for entry in used}
        self.other_samples += len(kept)

    def fixtures_with_older_replies(self, replies: Replies) -> list[str]:
        """Other fixtures whose files hold an older reply to a request that was written now."""
        return [
            fixture
            for fixture, entries in replies.exported.every_file()
            if fixture not in self.fixtures and any(map(self._has_newer, entries))
        ]

    def _has_newer(self, entry: ExportedReply) -> bool:
        return entry.key in self.written and self.written[entry.key] > (entry.as_stored().made_at or 0)


def _names_in_use(fixtures: Iterable[str], session: Session) -> set[str]:
    """The export names of these fixtures and their rows. One that was not loaded may have any row."""
    in_use: set[str] = set()
    for fixture in fixtures:
        if fixture in session.loader.tables:
            rows = session.loader.tables[fixture].table.rows
            in_use.update(export_name(CaseId(fixture, row).name, None) for row in rows)
        else:
            in_use.add(export_name(fixture, None))
            if fixture not in session.fixtures:
                in_use.add(fixture.partition("[")[0] + _ANY_ROW)
    return in_use


def _remove_files_of_deleted_fixtures(root: str, suites: list[str], session: Session) -> None:
    """Only within the suites that were exported: any other file may belong to a suite that was not looked at."""
    replies = session.workspaces[root].replies
    present = _names_in_use(discover(suites).fixtures, session)
    suite_names = {key.partition("/")[0] for key in present}
    for fixture, entries in replies.exported.every_file():
        is_present = not present.isdisjoint([fixture, fixture.rpartition("@")[0], fixture.partition("[")[0] + _ANY_ROW])
        if fixture.partition("/")[0] in suite_names and not is_present:
            _save_in_store(entries, replies)
            export_path(root, fixture).unlink()
            _printer.say(f"Removed {FOLDER}/{fixture}.json, whose fixture is gone. Its replies stay in the store.")


async def _export_neighbours(export: _Exporter, neighbours: list[str], paths: list[str], settings: Settings) -> None:
    """Each is named as its file is: by its fixture, and by its variant if it has one."""
    fixtures = discover(paths).fixtures
    by_variant: dict[tuple[str, ...], list[str]] = {}
    for name in neighbours:
        variants: tuple[str, ...] = ()
        if name not in fixtures and not name.endswith("]"):
            variants = (name.rpartition("@")[2],)
        by_variant.setdefault(variants, []).append(name)
    models = [parts_of(variant).model or settings.model for variant in settings.variants] or [settings.model]
    for model in dict.fromkeys(models):
        for variants, keys in by_variant.items():
            wider = Settings(paths=paths, model=model, variants=list(variants), trials=settings.trials)
            async with replayed(wider, keys) as session:
                export.write(session)


async def _export(settings: Settings) -> int:
    export = _Exporter()
    async with replayed(settings) as session:
        export.write(session)
        if session.skipped:
            _printer.say(f"Left the replies of {names(list(session.skipped))} as before, for `skip`.")
        for root in sorted({file.root for file in session.fixtures.values()}):
            replies = session.workspaces[root].replies
            suites = sorted({file.suite for file in session.fixtures.values() if file.root == root})
            if not export.errors:
                _remove_files_of_deleted_fixtures(root, suites, session)
            if neighbours := export.fixtures_with_older_replies(replies):
                _printer.say(f"Also exporting {names(neighbours)}, for the replies shared with the others.")
                await _export_neighbours(export, neighbours, [root, *suites], settings)
    if export.other_samples:
        _printer.say(
            f"Kept {export.other_samples:,} replies of other models or further trials. "
            "To drop them, delete their files and export again."
        )
    summary = f"Exported {len(export.written):,} replies to {FOLDER}/"
    if export.errors:
        _printer.say(f"{summary}; {plural(export.errors, 'fixture')} left as before, for the errors above")
        return 2
    _printer.say(summary)
    return 0


def export_replies(settings: Settings) -> int:
    """Exports the replies of the selected fixtures, and returns the exit status."""
    return run_until_stopped(_export(settings))
