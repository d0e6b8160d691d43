"""What a project's files hold in git's last commit. Reading it changes nothing, and runs no hook or filter."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from studio.inside.files import stamp_of
from studio.loading.files import digest_bytes

REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
"""Git sets these for its hooks, from which the studio may be run."""


class LastCommit:
    """Without git, a repository or a commit, it has no file."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._environment = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        self._environment["GIT_NO_LAZY_FETCH"] = "1"
        self._reader: subprocess.Popen[bytes] | None = None
        self._digests: dict[str, set[int]] = {}
        # Git writes one of these whenever HEAD moves.
        self._signs = self._git("rev-parse", "--git-path", "logs/HEAD", "--git-path", "index").splitlines()
        self._stamps: list[str] = []
        self._commit = ""
        self.made_at = 0
        self.refresh()

    def _git(self, *arguments: str) -> str:
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", self._root, *arguments]
            return os.fsdecode(subprocess.check_output(command, env=self._environment, stderr=subprocess.DEVNULL))
        return ""

    def refresh(self) -> bool:
        """Says whether it is now another commit."""
        stamps = [stamp_of(os.path.join(self._root, sign)) for sign in self._signs]
        if stamps == self._stamps:
            return False
        self._stamps = stamps
        commit = self._git("rev-parse", "--verify", "HEAD").strip()
        if commit == self._commit:
            return False
        self._commit = commit
        self.made_at = int(self._git("rev-list", "-1", "--timestamp", commit).partition(" ")[0] or 0)
        self._digests = {}
        return True

    def content(self, name: str) -> bytes | None:
        """`name` is from the project's root."""
        if not self._commit or name.startswith("..") or not name.isprintable() or name.endswith("/"):
            return None
        if self._reader is None:
            self._reader = subprocess.Popen(
                ["git", "-C", self._root, "cat-file", "--batch", "--follow-symlinks"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=self._environment,
            )
        assert self._reader.stdin and self._reader.stdout
        with suppress(OSError, ValueError):  # The answer for a missing file does not end in a size.
            self._reader.stdin.write(os.fsencode(f"{self._commit}:./{name}\n"))
            self._reader.stdin.flush()
            *_, kind, size = self._reader.stdout.readline().split()
            data = self._reader.stdout.read(int(size) + 1)[:-1]
            return data if kind == b"blob" else None
        return None

    def _digests_of(self, name: str) -> set[int]:
        """A checkout may have other line ends than the commit."""
        if name not in self._digests:
            data = self.content(name)
            forms = [] if data is None else [data, data.replace(b"\n", b"\r\n")]
            self._digests[name] = set(map(digest_bytes, forms))
        return self._digests[name]

    def has(self, name: str) -> bool:
        return bool(self._digests_of(name))

    def agrees_with(self, digests: Mapping[str, int | None]) -> bool:
        """Files that it lacks do not count: they are ignored by git, or else named by a file that differs."""
        return all(digest in self._digests_of(name) for name, digest in digests.items() if self.has(name))

    def last_to_change(self, names: list[str]) -> tuple[str, str] | None:
        """The short id and the subject of the newest commit that changed any of the files, unless that is the first."""
        line = self._git("--literal-pathspecs", "rev-list", "-1", "--format=%h%x00%p%x00%s", "HEAD", "--", *names)
        commit, parents, subject = line.partition("\n")[2].rstrip("\n").split("\0", 2) if line else ("", "", "")
        return (commit, subject) if parents else None

    def changed_after(self, name: str) -> list[str]:
        """The files that commits have changed since the last that changed this one, from the project's root."""
        commit = self._git("--literal-pathspecs", "rev-list", "-1", "HEAD", "--", name).strip()
        if not commit:
            return []
        return self._git("diff-tree", "-r", "-z", "--name-only", "--relative", commit, "HEAD").split("\0")

    def close(self) -> None:
        if self._reader:
            with suppress(OSError):
                self._reader.communicate()
