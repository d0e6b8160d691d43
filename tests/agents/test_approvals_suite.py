"""The bundled suite that tests an approval gate."""

import shutil

from tests.support.project import REPOSITORY, verdicts


def test_the_suite_passes_until_the_gate_is_deleted(project):
    shutil.copytree(REPOSITORY / "suites/approvals", project.root / "suites/approvals")
    passing = {
        f"approvals/{name}": "passed" for name in ("small-refund", "large-refund-approved", "large-refund-blocked")
    }
    assert verdicts(project.run("suites/approvals")) == passing
    project.edit("suites/approvals/agent.py", "amount > LIMIT and not is_approved", "False")
    assert verdicts(project.run("suites/approvals")) == passing | {"approvals/large-refund-blocked": "failed"}
