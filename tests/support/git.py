"""A repository for tests."""

import subprocess


def commit(folder):
    """Commits all that the folder holds, making it a repository if it is none."""
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "A commit"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
