"""Starts a host. Its arguments are the project's root, and its role: `shared`, `agent` or `template`."""

import sys

from studio.agents.host.link import Link
from studio.agents.host.modules import ProjectModules
from studio.agents.host.serving import Server

root, role = sys.argv[1:3]
link = Link()
modules = ProjectModules(root, records_reads=role == "shared")
if role == "shared":
    server = Server(link, modules)
    for request in server.requests():
        link.send(**server.answer(**request))
else:
    from studio.agents.host.agent import serve_agent

    serve_agent(link, modules, is_template=role == "template")
