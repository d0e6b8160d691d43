"""Holds the tool names in mocks and checks against the tools that an agent's own code turned out to have."""

from difflib import get_close_matches

from studio.domain.case import Case
from studio.domain.problems import Problem, StudioError
from studio.domain.results import Trial
from studio.domain.suite import Tool
from studio.engine.conversation import Conversation
from studio.loading.documents import locate
from studio.loading.mentions import wrong_mentions

_LIKENESS_OF_A_TYPO = 0.8


def name_problems(case: Case, tools: dict[str, Tool], trial: Trial | None = None) -> list[Problem]:
    """One for each likely typo, and, given a `trial` that passed, for any unknown name in a check.

    Other unknown names may belong to an agent that was never handed to. That is a failure for the checks to show.
    """
    doubtful = []
    for source, mention in (*case.suite.mentions, *case.mentions):
        is_typo = mention.tool in tools or get_close_matches(mention.tool, tools, 1, _LIKENESS_OF_A_TYPO)
        proves_nothing = trial is not None and trial.verdict == "passed" and source.path[0] != "mockTools"
        if is_typo or proves_nothing:
            doubtful.append((source, mention))
    return [locate(case, message, source) for message, source in wrong_mentions(doubtful, tools)]


def check_names(conversation: Conversation, trial: Trial | None = None) -> None:
    tools = conversation.unoffered_tools | conversation.case.suite.tools | conversation.tools
    if problems := name_problems(conversation.case, tools, trial):
        raise StudioError(*problems)
