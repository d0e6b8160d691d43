"""The start of a host's process."""

from ..confinement import confine
from .link import Link
from .modules import ProjectModules
from .serving import Server


def serve(root: str, role: str) -> None:
    confine()
    link = Link()
    modules = ProjectModules(root, records_reads=role == "shared")
    if role == "shared":
        server = Server(link, modules)
        for request in server.requests():
            link.send(**server.answer(**request))
    else:
        from .agent import serve_agent

        serve_agent(link, modules, is_template=role != "agent")
