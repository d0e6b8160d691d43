"""A template's loop. It imports libraries, and then forks hosts or becomes one. It starts no thread."""

import gc
import importlib
import signal
import sys

from .forking import Forker
from .imports import Reason
from .libraries import Libraries
from .link import Link

_SECONDS_TO_IMPORT = 120


def _set_alarm(seconds: int) -> None:
    """No thread listens for the studio's end here, so an import that hangs must end the process itself."""
    if sys.platform != "win32":
        signal.alarm(seconds)


class Template:
    def __init__(self, link: Link, libraries: Libraries, forker: Forker) -> None:
        self._link = link
        self._libraries = libraries
        self._forker = forker
        self._can_fork = forker.is_available

    def _load(self, libraries: dict[str, Reason]) -> None:
        _set_alarm(_SECONDS_TO_IMPORT)
        self._libraries.load(libraries)
        _set_alarm(0)
        self._link.flush_log()
        gc.freeze()  # A collection in a fork would copy every page that it visits.
        if self._can_fork:
            self._can_fork = self._forker.is_safe() and not self._libraries.have_a_scratch_folder

    def _answer_until_host(self) -> None:
        for request in self._link.requests():
            operation = request["operation"]
            if operation == "load":
                self._load(request["libraries"])
            elif operation == "state":
                state = {"isCurrent": self._libraries.are_current(), "canFork": self._can_fork}
                self._link.send(**{request["key"]: state})
            elif operation == "fork":
                if self._forker.fork():
                    return
            elif operation == "host":
                self._link.send(becameHost=True)
                return

    def serve(self) -> None:
        """Returns only in a process that is to be a host."""
        self._libraries.note_files_read()
        gc.freeze()
        if self._forker.is_available:
            earlier_handler = signal.signal(signal.SIGCHLD, self._forker.report_exits)
            self._answer_until_host()
            signal.signal(signal.SIGCHLD, earlier_handler or signal.SIG_DFL)
        else:
            self._answer_until_host()
        importlib.invalidate_caches()  # The user may have made a module since its folder was listed.
