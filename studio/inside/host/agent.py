"""The life of a process that runs an agent. As a template it gives hosts, and as a host it may become a template."""

import os
import sys
import traceback
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any, NoReturn

from ..hook import move_journal
from ..patching import on_audit
from .certificates import defer_certificates
from .deferred_models import built_models
from .forking import Forker
from .libraries import Libraries, without_collecting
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
        imports_libraries = operation == "function" and not libraries.are_preloaded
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

    def new_template(self) -> Template:
        return Template(self._link, self._modules, self._libraries, self._forker, self._randomness)

    def serve_as_host(self) -> None:
        """Returns when a worker is to go back. In between, it may be a snapshot, and go on in each fork of that."""
        while True:
            server = Server(self._link, self._modules)
            for request in server.requests():
                if request["operation"] == "goBack":
                    return
                if request["operation"] != "preload":
                    self._answer(server, request)
                    continue
                is_fit = not self._randomness.has_drawn and self._forker.is_safe()
                self._link.send(isFit=is_fit)
                if is_fit:
                    move_journal(request["journal"])
                    self.new_template().serve()


def serve_agent(link: Link, modules: ProjectModules, is_template: bool) -> NoReturn:
    defer_certificates()
    process = _AgentProcess(link, modules)
    template = process.new_template()
    try:
        while True:
            if is_template:
                template.serve()
            copy_context().run(process.serve_as_host)
            if not (template.checkpoint and template.checkpoint.go_back()):
                break
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    os._exit(1)  # It waits for no thread of the user's.
