"""Runs pytest on a test project."""

import subprocess
import sys


def run_pytest(project, *args):
    # The plugins that come with the agent frameworks take seconds to import.
    unloaded = [f"-pno:{name}" for name in ("langsmith_plugin", "hypothesispytest", "syrupy", "anyio")]
    command = [sys.executable, "-m", "pytest", "-q", *unloaded, *args]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)
