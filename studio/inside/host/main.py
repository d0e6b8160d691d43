"""The start of a host's process."""

from ..confinement import confine
from .link import Link
from .modules import ProjectModules


def serve(root: str, role: str) -> None:
    confine()
    link = Link()
    modules = ProjectModules(root)
    if role == "shared":
        from .shared import SharedHost

        SharedHost(link, modules).serve()
    else:
        from .agent import serve_agent

        serve_agent(link, modules, is_template=role != "agent")
