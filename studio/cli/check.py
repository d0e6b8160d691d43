"""`studio check`."""

from studio.cli.printing import Printer
from studio.domain.settings import Settings
from studio.domain.text import plural
from studio.loading.case import Broken
from studio.loading.discovery import nothing_selected
from studio.session.listener import Listener
from studio.session.running import run_until_stopped
from studio.session.session import Session


async def _check(session: Session) -> int:
    printer = Printer(to_stderr=False)
    session.discover()
    told: set[str] = set()
    checked = broken = 0
    try:
        for key, found in session.fixtures.items():
            loaded = await session.loader.load(found)
            if not session.is_selected(key, loaded.tags):
                continue
            checked += 1
            if isinstance(loaded, Broken):
                broken += 1
                lines = [(str(problem), "red") for problem in loaded.problems]
            else:
                lines = [(f"{loaded.document.file}: warning: {warning}", "yellow") for warning in loaded.warnings]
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
