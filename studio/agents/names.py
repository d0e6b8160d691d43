"""Holds the tool names in mocks and checks against the tools that an agent's own code turned out to have."""

from difflib import get_close_matches

from studio.domain.problems import StudioError
from studio.domain.results import Trial
from studio.engine.conversation import Conversation
from studio.loading.locating import locate
from studio.loading.mentions import wrong_mentions

_LIKENESS_OF_A_TYPO = 0.8


def check_names(conversation: Conversation, trial: Trial | None = None) -> None:
    """Raises StudioError for a likely typo, and, given a `trial` that passed, for any unknown name in a check.

    Other unknown names may belong to an agent that was never handed to. That is a failure for the checks to show.
    """
    case = conversation.case
    tools = conversation.unoffered_tools | case.suite.tools | conversation.tools
    doubtful = []
    for source, mention in (*case.suite.mentions, *case.mentions):
        is_typo = mention.tool in tools or get_close_matches(mention.tool, tools, 1, _LIKENESS_OF_A_TYPO)
        proves_nothing = trial is not None and trial.verdict == "passed" and source.path[0] != "mockTools"
        if is_typo or proves_nothing:
            doubtful.append((source, mention))
    if problems := [locate(case, message, source) for message, source in wrong_mentions(doubtful, tools)]:
        raise StudioError(*problems)
