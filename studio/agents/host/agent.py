"""The life of a process that runs an agent. As a template it forks hosts, and as a host it may fork a template."""

from typing import NoReturn

from studio.agents.host.adapters import adapt_frameworks
from studio.agents.host.forking import Forker
from studio.agents.host.libraries import Libraries
from studio.agents.host.link import Link
from studio.agents.host.modules import ProjectModules
from studio.agents.host.randomness import Randomness
from studio.agents.host.serving import Server
from studio.agents.host.template import Template


def _serve_as_host(link: Link, modules: ProjectModules, libraries: Libraries, forker: Forker) -> None:
    """Returns only in a fork that is to be a template."""
    server = Server(link, modules)
    randomness = Randomness()
    given: dict[str, str] = {}
    for request in server.requests():
        operation = request["operation"]
        if operation == "snapshot":
            is_fit = not randomness.is_in_use(modules.loaded) and not forker.has_other_files()
            if forker.fork():
                return
            # Some libraries, such as OpenBLAS, end their threads for a fork. So they are counted after it.
            link.send(isFit=is_fit and forker.count_threads() == 2)
            continue
        answer = server.answer(**request)
        if operation == "start_agent":
            given = request["args"][0]
        # Patches come as an agent starts, and looking for them after each turn would be slow.
        may_have_patched = operation == "start_agent" or "error" in answer
        if not libraries.premises.settings_hold(given) or (may_have_patched and not libraries.premises.modules_hold()):
            link.send(contradicted=True)
        else:
            link.send(**answer, libraries=libraries.take_new())


def serve_agent(link: Link, modules: ProjectModules, is_template: bool) -> NoReturn:
    adapt_frameworks()
    libraries = Libraries()
    forker = Forker(link)
    if is_template:
        Template(link, libraries, forker).serve()
    while True:
        _serve_as_host(link, modules, libraries, forker)
        Template(link, libraries, forker).serve()
