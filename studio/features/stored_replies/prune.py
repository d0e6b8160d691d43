"""`studio prune`."""

from collections import defaultdict
from pathlib import Path

import click

from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.usage import age, money
from studio.features.stored_replies.replay import describe_errors, replayed
from studio.loading.discovery import project_root
from studio.loading.variants import declared_variants
from studio.reports.terminal import Printer
from studio.reports.totals import known_sum
from studio.session.tasks import run_until_stopped
from studio.store.replies import ReplyOutline
from studio.store.uses import reply_keys

_printer = Printer()


def _print_unused(unused: list[ReplyOutline]) -> None:
    groups: defaultdict[tuple[str, str], list[ReplyOutline]] = defaultdict(list)
    for reply in unused:
        groups[reply.fixture or "an unknown fixture", reply.model or "an unknown model"].append(reply)
    _printer.say("No fixture uses these now. They are from earlier edits, other models and further trials:")
    for (fixture, model), replies in sorted(groups.items()):
        cost = money(known_sum([reply.cost for reply in replies]))
        newest = max(reply.recorded_at or 0 for reply in replies)
        _printer.say(f"{len(replies):>7,} for {fixture} from {model}, cost {cost}, the newest {age(newest)}")


async def _used_by_variants(root: str, variants: list[str]) -> set[str]:
    """The replies that these replay now. An error is no obstacle, since many a variant has never been run."""
    if not variants:
        return set()
    async with replayed(Settings(paths=[root], variants=variants)) as session:
        return {key for result in session.results.values() for key in reply_keys(result)}


async def _prune(confirmed: bool) -> None:
    root = str(project_root(Path.cwd()))
    async with replayed(Settings(paths=[root])) as session:
        if any(result.errors for result in session.results.values()):
            _printer.show(describe_errors(session))
            raise StudioError("Nothing was deleted: it is not known which replies the fixtures with errors use.")
        workspace = session.workspaces[root]
        used = workspace.uses.elsewhere(session.results)
        used |= await _used_by_variants(root, declared_variants(session.fixtures.values()))
        for result in session.results.values():
            used.update(reply_keys(result))
        stored = workspace.replies.outlines()
        # A skipped fixture is not replayed, so it is not known which of its replies it will need.
        unused = [reply for reply in stored if reply.key not in used and reply.fixture not in session.skipped]
        if not unused:
            _printer.say("Nothing was deleted: no stored reply is unused.")
            return
        _print_unused(unused)
        if not confirmed and not click.confirm(f"Delete these {len(unused):,} stored replies?"):
            _printer.say("Nothing was deleted.")
        elif workspace.replies.delete([reply.key for reply in unused]):
            _printer.say(f"Deleted {len(unused):,} replies.")
        else:
            raise StudioError(f"Nothing was deleted: the studio {workspace.database.trouble}.")


def prune_replies(confirmed: bool) -> None:
    """Replays every fixture of the project, and deletes the stored replies that none of them used."""
    run_until_stopped(_prune(confirmed))
