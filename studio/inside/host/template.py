"""A template's loop. It imports libraries, and then forks hosts or serves as one. It starts no thread."""

import gc
import importlib
import signal
import sys

from ..hook import move_journal
from .checkpoint import Checkpoint
from .forking import Forker
from .imports import Reason
from .libraries import Libraries, without_collecting
from .link import Link
from .modules import ProjectModules
from .randomness import Randomness

_SECONDS_TO_IMPORT = 120


def _set_alarm(seconds: int) -> None:
    """No thread listens for the studio's end here, so an import that hangs must end the process itself."""
    if sys.platform != "win32":
        signal.alarm(seconds)


class Template:
    def __init__(
        self, link: Link, modules: ProjectModules, libraries: Libraries, forker: Forker, randomness: Randomness
    ) -> None:
        self._modules = modules
        self._randomness = randomness
        self._link = link
        self._libraries = libraries
        self._forker = forker
        self._can_fork = forker.is_available
        self.checkpoint: Checkpoint | None = None
        """How a worker was before any conversation."""

    def _load(self, libraries: dict[str, Reason]) -> None:
        _set_alarm(_SECONDS_TO_IMPORT)
        with without_collecting():
            self._libraries.load(libraries)
        _set_alarm(0)
        self._link.flush_log()
        self.checkpoint = None
        if self._can_fork:
            self._can_fork = self._forker.is_safe() and not self._libraries.have_a_scratch_folder

    def _take_checkpoint(self) -> None:
        if self.checkpoint:
            return
        self._randomness.remember()
        if not self._libraries.have_a_scratch_folder:
            variables = self._libraries.premises.environment
            self.checkpoint = Checkpoint(variables, self._libraries, self._randomness, self._modules)

    def _answer_until_host(self) -> None:
        for request in self._link.requests():
            operation = request["operation"]
            if operation == "load":
                self._load(request["libraries"])
            elif operation == "state":
                self._link.send(**{request["key"]: self._can_fork})
            elif operation == "fork":
                if self._forker.fork():
                    return
            elif operation == "checkpoint":
                self._take_checkpoint()
            elif operation == "host":
                self._take_checkpoint()
                move_journal(request["journal"])
                self._randomness.renew()
                return

    def serve(self) -> None:
        """Returns only in a process that is to be a host."""
        if self._forker.is_available:
            gc.freeze()
            earlier_handler = signal.signal(signal.SIGCHLD, self._forker.report_exits)
            self._answer_until_host()
            signal.signal(signal.SIGCHLD, earlier_handler or signal.SIG_DFL)
        else:
            self._answer_until_host()
        importlib.invalidate_caches()  # The user may have made a module since its folder was listed.
