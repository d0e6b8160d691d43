"""Which replies each fixture last used, on each git branch, so that pruning spares what it cannot replay."""

import os
import sqlite3
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path

from studio.domain.events import ModelCall
from studio.domain.results import FixtureResult
from studio.store.database import Database


def reply_keys(result: FixtureResult) -> list[str]:
    """The keys of the requests that a result's trials made, and of the notes that their replay needs."""
    events = (event for trial in result.trials for event in trial.events)
    return [key for event in events if type(event) is ModelCall for key in event.stored_keys]


def current_branch(root: str) -> str:
    """Such as `refs/heads/main`; empty outside git. Read from the file, since this runs after every save."""
    for folder in (Path(root), *Path(root).parents):
        git = folder / ".git"
        try:
            if git.is_file():  # A linked worktree.
                git = folder / git.read_text("utf-8").removeprefix("gitdir:").strip()
            head = (git / "HEAD").read_text("utf-8")
        except (OSError, ValueError):
            continue
        if not head.startswith("ref:"):
            return ""
        return head.removeprefix("ref:").strip()
    return ""


def _branch_exists(root: str, branch: str) -> bool:
    """In doubt it does."""
    try:
        process = subprocess.run(["git", "show-ref", "--verify", "--quiet", branch], cwd=root, capture_output=True)
    except OSError:
        return os.path.isdir(root)
    return process.returncode != 1


class Uses:
    """The record of which replies one project's fixtures used."""

    def __init__(self, database: Database, root: str) -> None:
        self._database = database
        self._root = root

    def save(self, results: Iterable[FixtureResult]) -> None:
        """Replaces the record of each of these fixtures that called a model, for the current branch."""
        used = []
        for result in results:
            keys = " ".join(reply_keys(result))
            if keys:
                used.append((result.key, result.file, keys))
        if not used:
            return
        branch = current_branch(self._root)

        def insert(connection: sqlite3.Connection) -> None:
            rows = [(self._root, branch, *use) for use in used]
            connection.executemany("INSERT OR REPLACE INTO uses VALUES (?, ?, ?, ?, ?)", rows)

        self._database.write(insert)

    def elsewhere(self, replayed: Collection[str]) -> set[str]:
        """The keys in use by fixtures other than `replayed` of this branch: of other suites, branches or projects."""
        keys: set[str] = set()
        for root, branch in self._database.query("SELECT DISTINCT root, branch FROM uses"):
            is_checked_out = branch == current_branch(root) or not branch
            if not is_checked_out and not _branch_exists(root, branch):
                continue
            sql = "SELECT fixture, file, keys FROM uses WHERE root = ? AND branch = ?"
            for fixture, file, used in self._database.query(sql, (root, branch)):
                is_replayed = is_checked_out and root == self._root and fixture in replayed
                is_gone = is_checked_out and not os.path.exists(os.path.join(root, file))
                if not is_replayed and not is_gone:
                    keys.update(used.split())
        return keys
