"""Runs inside the process that hosts users' Python. It imports little, so that it starts fast."""

from ..confinement import confine
from .link import Link
from .modules import ProjectModules


def serve(root: str, role: str) -> None:
    confine()
    link = Link()
    modules = ProjectModules(root)
    if role == "shared":
        from .shared import SharedServer

        SharedServer(link, modules).serve()
    else:
        from .warm_start.agent import serve_agent

        serve_agent(link, modules, is_preloader=role != "agent")
