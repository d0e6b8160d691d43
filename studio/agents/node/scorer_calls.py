"""A TypeScript scorer's own model calls. They are a judge's, so no script, `--model` or tier answers them."""

from collections.abc import Callable

from studio.agents.connection import AgentConnection
from studio.agents.incoming import Incoming
from studio.domain.events import SCRIPTED
from studio.domain.problems import Invalid, StudioError
from studio.domain.providers import Route
from studio.domain.results import Trial
from studio.domain.values import Json, decode
from studio.domain.vendors import VENDORS
from studio.engine.conversation import Conversation
from studio.models.request import side_request
from studio.wire.base import Address, Wire


class ScorerConnection(AgentConnection):
    def __init__(self, conversation: Conversation, trial: Trial, variables: dict[str, str]) -> None:
        # On a branch, so that it changes nothing of what is being graded.
        super().__init__(conversation.branch(conversation.case, lambda: None, lambda: False), trial)
        self.variables = variables
        self._graded = conversation

    def _judge_route(self, wire: Wire, address: Address) -> Route:
        """A client with no address of its own goes where the agent's would, if that is the project's own server."""
        provider = self._graded.case.suite.agent.provider
        is_own_server = provider not in (*VENDORS, SCRIPTED) and not address.meant_for
        self._count_other_request()
        return self._named_route(provider if is_own_server else None, wire, address)

    async def answer_side_path(self, wire: Wire, address: Address, data: bytes) -> Json:
        assert address.side_path
        request = side_request(self._judge_route(wire, address), address.side_path, data)
        request.headers = address.headers
        request.query = address.query
        return decode((await self._graded.send([request], "judge")).body)

    async def answer(self, wire: Wire, address: Address, data: bytes, has_hung_up: Callable[[], bool]) -> Json:
        try:
            incoming = Incoming.read(wire, address, data, self._earlier, self._trial.thread_id)
            route = self._judge_route(wire, address)
            request = incoming.to(route, self._graded.trial, provider_has_the_state=False)
        except Invalid as error:
            raise StudioError(f"the gateway refused a request of the scorer's: {error}") from None
        answer = await self._graded.send([request], "judge")
        is_translated = not answer.body or route.provider.spec.api != wire.api
        body = self._write_reply(incoming, answer.reply) if is_translated else decode(answer.body)
        self._earlier |= wire.remember(incoming.history, body)
        return body
