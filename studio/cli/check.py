"""`studio check`."""

from studio.cli.printing import Printer
from studio.domain.case import BrokenFixture
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.loading.discovery import nothing_selected
from studio.session.listener import Listener
from studio.session.session import Session
from studio.session.signals import run_until_stopped


async def _check(session: Session) -> int:
    printer = Printer(to_stderr=False)
    session.discover()
    told: set[str] = set()
    checked = broken = 0
    try:
        for file in session.fixtures.values():
            loaded = await session.loader.load(file)
            cases = [loaded] if isinstance(loaded, BrokenFixture) else loaded
            if not session.is_selected(file.id, cases[0].tags):
                continue
            checked += 1
            if isinstance(loaded, BrokenFixture):
                broken += 1
                lines = [(str(problem), "red") for problem in loaded.problems]
            else:
                lines = [
                    (f"{case.source.file}: warning: {each}", "yellow") for case in loaded for each in case.warnings
                ]
            for text, colour in lines:
                line = session.redacted(text)
                if line not in told:
                    told.add(line)
                    printer.say(line, colour)
    finally:
        await session.close()
    if not checked:
        raise nothing_selected(session.settings)
    printer.say(f"{plural(checked, 'fixture')} checked, {broken or 'none'} with errors", "red" if broken else "green")
    return 2 if broken else 0


def check_files(settings: Settings) -> int:
    return run_until_stopped(_check(Session(settings, Listener())))
