"""The life of a process that runs an agent. As a preloader it gives hosts, and as a host it may become a preloader."""

import gc
import importlib
import os
import signal
import sys
import traceback
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any, NoReturn

from ...hook import move_journal
from ...patching import on_audit
from ..link import Link
from ..modules import ProjectModules
from ..serving import Server
from .certificates import defer_certificates
from .checkpoint import Checkpoint
from .forking import Forker
from .libraries import Libraries, Reason, built_models, without_collecting
from .randomness import Randomness

_SECONDS_TO_IMPORT = 120


def _set_alarm(seconds: int) -> None:
    """No thread listens for the studio's end here, so an import that hangs must end the process itself."""
    if sys.platform != "win32":
        signal.alarm(seconds)


class _PreloaderLoop:
    """It imports libraries, and then forks hosts or serves as one. It starts no thread."""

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
        """How a reused process was before any conversation."""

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


class _AgentServer:
    def __init__(self, link: Link, modules: ProjectModules) -> None:
        self._link = link
        self._modules = modules
        self._libraries = Libraries()
        self._randomness = Randomness()
        self._forker = Forker(link, self._randomness)
        self._pid_in_a_turn = 0
        on_audit(["socket.connect"], self._report_libraries_early)

    def _report_libraries_early(self, event: str, args: tuple[Any, ...]) -> None:
        """Most are imported by the first model request, and the other conversations start then."""
        log = self._libraries.log
        if self._pid_in_a_turn == os.getpid() and not log.is_importing:
            self._link.send(libraries=log.take_libraries())

    def _answer(self, server: Server, request: dict[str, Any]) -> None:
        libraries = self._libraries
        operation = request["operation"]
        if operation == "start_agent":
            libraries.premises.note_given(request["args"][0])
        if operation == "turn":
            libraries.log.is_in_a_turn = True
            self._pid_in_a_turn = os.getpid()
        imports_libraries = request["module"] not in sys.modules and not libraries.are_preloaded
        with without_collecting() if imports_libraries else nullcontext():
            answer = server.answer(**request)
        self._pid_in_a_turn = 0
        if not libraries.premises.hold(has_started=operation == "start_agent", has_failed="error" in answer):
            self._link.send(contradicted=True)
            return
        imported = libraries.log.take_libraries()
        if operation == "turn" and not libraries.are_preloaded:
            imported.update(dict.fromkeys(built_models(), "late"))
        self._link.send(**answer, libraries=imported)

    def new_preloader(self) -> _PreloaderLoop:
        return _PreloaderLoop(self._link, self._modules, self._libraries, self._forker, self._randomness)

    def _preload_if_fit(self, journal: str) -> None:
        is_fit = not self._randomness.has_drawn and self._forker.is_safe()
        self._link.send(isFit=is_fit)
        if is_fit:
            move_journal(journal)
            self.new_preloader().serve()

    def serve_as_host(self) -> None:
        """Returns when it is to go back. In between, it may become a preloader, and go on in each fork of that."""
        while True:
            server = Server(self._link, self._modules)
            for request in server.requests():
                if request["operation"] == "goBack":
                    return
                if request["operation"] == "preload":
                    self._preload_if_fit(request["journal"])
                elif request["operation"] == "ownPages":
                    self._libraries.premises.are_bindings_unchanged()  # A fork's first look copies much of its memory.
                else:
                    self._answer(server, request)


def serve_agent(link: Link, modules: ProjectModules, is_preloader: bool) -> NoReturn:
    defer_certificates()
    process = _AgentServer(link, modules)
    preloader = process.new_preloader()
    try:
        while True:
            if is_preloader:
                preloader.serve()
            copy_context().run(process.serve_as_host)
            if not (preloader.checkpoint and preloader.checkpoint.go_back()):
                break
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    os._exit(1)  # It waits for no thread of the user's.
