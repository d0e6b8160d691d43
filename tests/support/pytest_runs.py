"""Runs pytest on a test project."""

import subprocess
import sys


def run_pytest(project, *args):
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *args], cwd=project.root, capture_output=True, text=True
    )
