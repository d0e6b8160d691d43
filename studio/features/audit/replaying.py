"""Makes a mutant's calls again on a fresh environment."""

from dataclasses import replace

from msgspec import structs

from studio.agents.child import drop
from studio.agents.environments import open_environment
from studio.agents.hosting import Hosting
from studio.domain.case import Case
from studio.domain.events import Turn
from studio.features.audit.recording import calls_that_ran


async def replayed(turns: list[Turn], case: Case, hosting: Hosting, folder: str | None) -> list[Turn]:
    """Copies of the turns, with the results and the states that their calls lead to."""
    copies = []
    async with open_environment(case, case.suite, hosting, drop) as environment:
        for turn in turns:
            calls = dict(turn.calls)
            for index, call in calls_that_ran(turn).items():
                if case.is_for_environment(call.name) and not call.passthrough and not call.trips_guard:
                    calls[index] = structs.replace(call)
                    await environment.answer(calls[index])
            copies.append(replace(turn, calls=calls, end=turn.end and structs.replace(turn.end)))
        await environment.note_states(copies, folder)
    return copies
