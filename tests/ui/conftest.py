import shutil

import pytest

from tests.support.project import REPOSITORY


@pytest.fixture
def bundled(project):
    shutil.rmtree(project.root / "suites")
    left_out = shutil.ignore_patterns("approvals", "bikes", "refunds", "town-library")
    shutil.copytree(REPOSITORY / "suites", project.root / "suites", ignore=left_out)
    return project
