"""Reads what a command wrote as it died: its error, and the line of the project where that was raised."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

from studio.agents.child import AgentRaised, Exited
from studio.domain.problems import Problem, StudioError
from studio.domain.text import clip
from studio.loading.discovery import relative

_PYTHON_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_OTHER_FRAME = re.compile(r"(?:file://)?(/[^\s():]+):(\d+)")
_ERROR_LINE = re.compile(r"(Uncaught )?[\w.]*(Error|Exception)\b")
_NODE_CARET = re.compile(r"\s*\^+\s*")
_PYTHON_TRACEBACK = "Traceback (most recent call last):"
_LIBRARY = re.compile("site-packages|node_modules")


def _after_last(lines: list[str], positions: list[int]) -> list[str]:
    return lines[positions[-1] + 1 :] if positions else []


def _carets(lines: list[str]) -> list[int]:
    return [index for index, line in enumerate(lines) if _NODE_CARET.fullmatch(line)]


def _thrown_by_node(report: list[str]) -> str:
    """A thrown object that is no Error may take many lines."""
    if report[0] in ("{", "["):
        return " ".join(line.strip() for line in report if not line.startswith("Node.js v"))
    return next((line for line in report if _ERROR_LINE.match(line)), report[0])


def _without_earlier_logs(lines: list[str]) -> list[str]:
    """An error that the agent caught and logged has frames too. Node's report starts two lines above its caret."""
    carets = _carets(lines)
    if not carets or _PYTHON_TRACEBACK in lines:
        return lines
    return lines[max(0, carets[-1] - 2) :]


def _error_line(lines: list[str]) -> str | None:
    """Python ends a traceback with its error. Node points at the source, then prints the error and much else."""
    traceback = _after_last(lines, [index for index, line in enumerate(lines) if line == _PYTHON_TRACEBACK])
    if traceback:
        return next((line for line in traceback if not line[0].isspace()), None)
    report = _after_last(lines, _carets(lines))
    if report:
        return _thrown_by_node(report)
    return next((line for line in reversed(lines) if _ERROR_LINE.match(line)), None)


def _other_frames(text: str) -> list[tuple[str, str]]:
    """Node names an ES module by its URL, in which a space is escaped."""
    return [(unquote(file), line) for file, line in _OTHER_FRAME.findall(text)]


def _place_in_project(text: str, root: str) -> tuple[str | None, int | None]:
    """The innermost frame, which Python prints last and others first."""
    for file, line in _PYTHON_FRAME.findall(text)[::-1] or _other_frames(text):
        path = os.path.join(root, file)
        if path.startswith(root) and os.path.isfile(path) and not _LIBRARY.search(path[len(root) :]):
            return relative(path, root), int(line)
    return None, None


def explain_crash(last_words: Iterable[str], exited: Exited, root: str) -> StudioError:
    lines = _without_earlier_logs([line for line in last_words if line.strip()])
    error = _error_line(lines)
    message = f"the agent {exited} before it answered"
    if lines:
        message += f": {clip((error or lines[-1]).strip(), 300)}"
    problem = Problem(message, *_place_in_project("\n".join(lines), root))
    return AgentRaised(problem, error.strip()) if error else StudioError(problem)
