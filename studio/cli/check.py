"""`studio check`."""

from studio.cli.printing import Printer
from studio.domain.case import BrokenFixture, outcomes_by_id
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.domain.variants import DEFAULT
from studio.loading.discovery import nothing_selected
from studio.loading.variants import declared_variants
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.signals import run_until_stopped


async def _check(session: Session) -> int:
    printer = Printer(to_stderr=False)
    session.discover()
    if not session.settings.variants:
        declared = declared_variants(session.fixtures.values())
        if declared:
            session.loader.variants = [DEFAULT, *declared]
    printed: set[str] = set()
    checked = 0
    broken = 0
    try:
        for file in session.fixtures.values():
            loaded = await session.loader.load(file)
            outcomes = outcomes_by_id(file.id, loaded)
            if not any(session.is_selected(each.key, outcome.tags) for each, outcome in outcomes.items()):
                continue
            checked += 1
            if isinstance(loaded, BrokenFixture):
                broken += 1
                colour = "red"
                lines = [str(problem) for problem in loaded.problems]
            else:
                colour = "yellow"
                lines = []
                for case in loaded:
                    lines += [f"{case.source.file}: warning: {warning}" for warning in case.warnings]
            for text in lines:
                line = session.redacted(text)
                if line not in printed:
                    printed.add(line)
                    printer.say(line, colour)
        for warning in session.rows.new_warnings():
            printer.say(warning, "yellow")
    finally:
        await session.close()
    if not checked:
        raise nothing_selected(session.settings)
    if broken:
        printer.say(f"{plural(checked, 'fixture')} checked, {broken} with errors", "red")
        return 2
    printer.say(f"{plural(checked, 'fixture')} checked, none with errors", "green")
    return 0


def check_files(settings: Settings) -> int:
    """Loads the selected fixtures, prints each error and warning once, and returns the exit status."""
    return run_until_stopped(_check(Session(settings, Listener())))
