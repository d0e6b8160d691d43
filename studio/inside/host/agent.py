"""The life of a process that runs an agent. As a template it gives hosts, and as a host it may become a template."""

import os
import sys
from typing import Any, NoReturn

from ..hook import move_journal
from .certificates import defer_certificates
from .deferred_models import built_models
from .forking import Forker
from .libraries import Libraries
from .link import Link
from .modules import ProjectModules
from .randomness import Randomness
from .serving import Server
from .template import Template


class _AgentProcess:
    def __init__(self, link: Link, modules: ProjectModules) -> None:
        self._link = link
        self._modules = modules
        self._libraries = Libraries()
        self._randomness = Randomness()
        self._forker = Forker(link, self._randomness)
        self._pid_in_a_turn = 0
        sys.addaudithook(self._report_libraries_early)

    def _report_libraries_early(self, event: str, args: tuple[Any, ...]) -> None:
        """Most are imported by the first model request, and the other conversations start then."""
        log = self._libraries.log
        if event == "socket.connect" and self._pid_in_a_turn == os.getpid() and not log.is_importing:
            self._link.send(libraries=log.take_libraries())

    def _answer(self, server: Server, request: dict[str, Any]) -> None:
        libraries = self._libraries
        operation = request["operation"]
        if operation == "start_agent":
            libraries.premises.note_given(request["args"][0])
        if operation == "turn":
            libraries.log.is_in_a_turn = True
            self._pid_in_a_turn = os.getpid()
        answer = server.answer(**request)
        self._pid_in_a_turn = 0
        if not libraries.premises.hold(has_started=operation == "start_agent", has_failed="error" in answer):
            self._link.send(contradicted=True)
            return
        imported = libraries.log.take_libraries()
        if operation == "turn" and not libraries.are_preloaded:
            imported.update(dict.fromkeys(built_models(), "late"))
        self._link.send(**answer, libraries=imported)

    def serve_as_host(self) -> None:
        """Returns when it is to be a template."""
        server = Server(self._link, self._modules)
        while True:
            for request in server.requests():
                if request["operation"] != "snapshot":
                    self._answer(server, request)
                    continue
                is_fit = not self._randomness.user_has_drawn and self._forker.is_safe()
                self._link.send(isFit=is_fit)
                if is_fit:
                    move_journal(request["journal"])
                    return

    def serve_as_template(self) -> None:
        """Returns only in a process that is to be a host."""
        Template(self._link, self._libraries, self._forker).serve()


def serve_agent(link: Link, modules: ProjectModules, is_template: bool) -> NoReturn:
    defer_certificates()
    process = _AgentProcess(link, modules)
    if is_template:
        process.serve_as_template()
    while True:
        process.serve_as_host()
        process.serve_as_template()
