"""Node, and the folders of packages that the tests of TypeScript agents use."""

import os
import shutil
import subprocess

import pytest

from tests.support.project import REPOSITORY


def _major_version():
    if not shutil.which("node"):
        return 0
    return int(subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"]))


needs_node = pytest.mark.skipif(_major_version() < 22, reason="needs Node 22 or later")
PACKAGES = os.environ.get("STUDIO_TEST_NODE", "")
"""A folder with `current/node_modules` and `older/node_modules`."""
with_each_version = pytest.mark.parametrize("version", ["current", "older"], scope="module")
needs_packages = pytest.mark.skipif(not PACKAGES, reason="STUDIO_TEST_NODE is not set")


def install(project, version="current"):
    (project.root / "node_modules").symlink_to(os.path.join(PACKAGES, version, "node_modules"))


def write_studio_tools(project):
    """The module with `mocked`, as release 0.2.0 wrote it into projects."""
    shutil.copy(REPOSITORY / "tests/node/samples/studio-tools.mjs", project.root)
