"""Starts a host. Its arguments are the project's root, and its role: `shared`, `agent`, `forking` or `reused`."""

import importlib
import os
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"the studio needs Python 3.10 or later for your code, and {sys.executable} is older")
    sys.path.insert(0, os.path.dirname(__file__))
    host = importlib.import_module("eval_studio.inside.host")
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(sys.path[0])]
    host.serve(*sys.argv[1:3])
