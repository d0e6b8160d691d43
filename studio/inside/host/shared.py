"""The host of scorers, patchers, schemas and environments. Each use starts from their module as it was imported.

Where it is safe, a fork serves the use, so that a slow import is done once. Elsewhere the module is imported again.
"""

import gc
import importlib
import json
import os
import pickle
import signal
import sys
import time
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any, BinaryIO, NoReturn

from ..files import FileObserver, JournalWriter, import_from_source, stamp_of
from ..patching import on_audit
from .link import Link
from .modules import ProjectModules, file_of, forget_users_modules, is_installed, restore_surroundings
from .serving import Server
from .warm_start.forking import can_be_forked
from .warm_start.randomness import Randomness

_MOST_IMPORTS = 100
"""Each may leave something behind in a library, such as a logger's open file."""
_MOST_WORDS = 100
_FORK_SECONDS = 0.01
"""A scorer or a patcher whose import is quicker than this is imported again, since a fork would cost more."""
_ONLY_LOOKING = ("function", "config", "input_schema", "output_schema")


@lru_cache(maxsize=1024)
def _compiled(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


class _Copy:
    """A fork that gets its requests through the host, and answers the studio itself."""

    def __init__(self, link: Link, server: Server, randomness: Randomness) -> None:
        self.libraries: list[str] = []
        """The installed modules that it had to import."""
        requests = os.pipe()
        reports = os.pipe()
        gc.freeze()
        self._pid = os.fork()
        if self._pid == 0:
            os.close(requests[1])
            randomness.renew()
            self._serve(link, server, os.fdopen(requests[0], "rb"), os.fdopen(reports[1], "wb"))
        os.close(requests[0])
        os.close(reports[1])
        self._requests = os.fdopen(requests[1], "wb")
        self._reports = os.fdopen(reports[0], "rb")

    @staticmethod
    def _serve(link: Link, server: Server, requests: BinaryIO, reports: BinaryIO) -> NoReturn:
        signal.signal(signal.SIGURG, lambda *_: server.say_where())
        known = set(sys.modules)
        try:
            while True:
                link.send(**server.answer(**pickle.load(requests)))
                new = [name for name in list(sys.modules) if name not in known]
                pickle.dump([name for name in new if is_installed(file_of(name))], reports)
                reports.flush()
        finally:
            server.end_use()
            os._exit(0)

    def answer(self, request: dict[str, Any]) -> None:
        """If the fork ends meanwhile, the host ends in the same way."""
        try:
            pickle.dump(request, self._requests)
            self._requests.flush()
            self.libraries = pickle.load(self._reports)
        except (EOFError, BrokenPipeError):
            status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            if status < 0:
                os.kill(os.getpid(), -status)
            os._exit(abs(status))

    def say_where(self) -> None:
        os.kill(self._pid, signal.SIGURG)

    def end(self) -> None:
        self._requests.close()
        os.waitpid(self._pid, 0)
        self._reports.close()


class SharedServer:
    def __init__(self, link: Link, modules: ProjectModules) -> None:
        settings = json.loads(os.environ.pop("STUDIO_SHARED"))
        self._link = link
        self._server = Server(link, modules)
        self._may_fork = settings["mayFork"]
        self._is_forkable: bool | None = None
        self._copy: _Copy | None = None
        self._is_used = False
        """Users' functions have run in this very process since the import."""
        self._imports = 0
        self._is_slow_to_import: bool | None = None
        self._randomness = Randomness()
        self._folder = os.getcwd()
        self._variables = dict(os.environ)
        self._journal = JournalWriter(settings["journal"])
        self._files = FileObserver(self._journal, settings["root"], settings["system"], settings["ignored"])
        self._files.start()
        import_from_source(self._files.own_path, self._own_code)
        on_audit(["tempfile.mkdtemp", "tempfile.mkstemp"], lambda event, args: self._files.ignore(args[0]))
        on_audit(["subprocess.Popen", "os.system"], self._note_program)

    def _note_program(self, event: str, args: tuple[Any, ...]) -> None:
        """What a program reads is not seen, but its command tends to name it."""
        self._journal.note("spawned")
        command, folder = args[1:3] if event == "subprocess.Popen" else (args, None)
        for part in map(os.fsdecode, command):
            for word in (part, *part.split()[:_MOST_WORDS]):
                path = os.path.join(os.fsdecode(folder or ""), word.strip("'\""))
                if stamp_of(path) not in ("missing", "folder"):
                    os.stat(path)  # The observer takes that for a read.

    def _own_code(self, path: str, module: str) -> CodeType | None:
        if not self._files.own_path(path):
            return None
        with open(path, "rb") as file:
            return _compiled(file.read(), path)

    def serve(self) -> None:
        for request in self._server.requests(lambda: (self._copy or self._server).say_where()):
            starts_a_use = request.pop("afresh")
            if starts_a_use and (failure := self._start_use(request)):
                self._link.send(**failure)
            elif self._copy:
                self._copy.answer(request)
            else:
                self._link.send(**self._server.answer(**request))

    def _start_use(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """Gives the message that ends the call, if it cannot go on."""
        libraries = self._end_use()
        self._journal.note("importing")
        started = time.perf_counter()
        answer = self._server.answer("load", request["module"], request["name"], [])
        if self._is_slow_to_import is None:
            self._is_slow_to_import = time.perf_counter() - started > _FORK_SECONDS
        for name in libraries:
            with suppress(Exception):
                importlib.import_module(name)
        self._journal.note("imported")
        if self._imports > _MOST_IMPORTS or (self._imports and "error" in answer):
            return {"contradicted": True}  # A library may refuse to define the same thing twice.
        if "error" in answer:
            return answer
        if request["operation"] in _ONLY_LOOKING:
            return None
        if self._is_forkable is None or libraries:
            own_files = {self._link.incoming, self._link.outgoing}
            is_worth_it = self._is_slow_to_import or request["operation"] == "start_environment"
            self._is_forkable = self._may_fork and is_worth_it and can_be_forked(own_files, own_threads=2)
        if self._is_forkable:
            self._randomness.remember()
            self._copy = _Copy(self._link, self._server, self._randomness)
        else:
            self._is_used = True
        return None

    def _end_use(self) -> list[str]:
        """Gives the libraries that later forks should find imported."""
        if copy := self._copy:
            self._copy = None
            copy.end()
            return copy.libraries
        if self._is_used:
            self._is_used = False
            self._imports += 1
            forget_users_modules(list(sys.modules))
            self._server.end_use()
            self._files.start_anew()
            restore_surroundings(self._folder, self._variables)
        return []
