"""A case's baseline as a side, from the agent that was kept with its result."""

import os

from studio.features.compare.other_agents import Refusal
from studio.features.compare.sides import Side, Sides
from studio.loading.discovery import SUITE_FILE
from studio.loading.files import digest_of, listing_of
from studio.store.agents import KeptAgent

_CANNOT = "the baseline cannot be asked again"
NOT_KEPT = f"{_CANNOT}, since its agent was not kept. Pin a new one"


def not_kept(name: str) -> str:
    return f"{_CANNOT}, since {name} has changed and was not kept: it is large or may hold a secret"


def changed_files(before: KeptAgent, now: KeptAgent) -> list[str]:
    """Of the files that both read. suite.yaml counts only if what it says of the agent has changed."""
    names = [name for name, digest in before.digests.items() if now.digests.get(name, digest) != digest]
    if before.spec == now.spec:
        return [name for name in names if os.path.basename(name) != SUITE_FILE]
    return names


def _added_to(folder: str, listing: bytes) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    known = {*os.fsdecode(listing).split("/"), "__pycache__"}
    return [os.path.join(folder, name) for name in names if name not in known]


class BaselineSides:
    """Cases whose baselines had the same agent share one side."""

    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self._by_agent: dict[tuple[str, str], Side] = {}
        self._by_difference: dict[object, Side] = {}

    def of(self, key: str) -> Side:
        """The agent of this case's baseline. Raises Refusal, with the reason, if that cannot be asked again."""
        session = self._sides.session
        baseline = session.baseline_of(key)
        history = session.history_of(key)
        agent = history.agents.find(baseline.result.agent) if baseline and history else None
        if agent is None:
            raise Refusal(NOT_KEPT)
        root = session.cases[key].file.root
        if (root, agent.id) not in self._by_agent:
            self._by_agent[root, agent.id] = self._side(agent, root)
        return self._by_agent[root, agent.id]

    def _side(self, agent: KeptAgent, root: str) -> Side:
        replacements: dict[str, bytes | None] = {}
        for name, digest in agent.digests.items():
            path = os.path.normpath(os.path.join(root, name))
            is_listing = name.endswith("/")
            if digest_of(listing_of(path) if is_listing else path) == digest:
                continue
            if digest is None:
                replacements[path] = None
            elif is_listing and digest in agent.contents:
                replacements |= dict.fromkeys(_added_to(path, agent.contents[digest]))
            elif digest in agent.contents:
                replacements[path] = agent.contents[digest]
            else:
                raise Refusal(not_kept(name))
        difference = (agent.model, frozenset(replacements.items()))
        if difference not in self._by_difference:
            self._by_difference[difference] = self._sides.with_files(replacements, agent.model, "the baseline")
        return self._by_difference[difference]
