"""Reads the requests that an agent's own code sends to the gateway."""

from dataclasses import dataclass

from studio.domain.problems import Invalid
from studio.domain.providers import Provider
from studio.domain.values import Json, dumps
from studio.models.request import RequestSetup
from studio.wire.base import Wire
from studio.wire.options import wire_options
from studio.wire.values import AgentRequest, OutputFormat, Prompt

_NOT_FORWARDED = ("model", "messages", "input", "stream", "stream_options", "previous_response_id")
_ONLY_LABELS = ("user", "safety_identifier", "metadata")


@dataclass
class Inbound:
    wire: Wire
    model: str
    fields: dict[str, Json]
    history: list[Json]
    request: AgentRequest

    @property
    def instructions(self) -> str:
        system = [message.text for message in self.request.messages if message.role == "system"]
        return "\n\n".join(filter(None, [self.request.prompt.instructions, *system]))

    def setups(
        self, provider: Provider | None, output: OutputFormat | None
    ) -> tuple[RequestSetup, RequestSetup | None]:
        """For steps, and for finalization if there is an `output` schema."""
        prompt = self.request.prompt
        if provider is None or provider.spec.api == self.wire.api:
            without_tools = {key: value for key, value in self.fields.items() if key != "tools"}
            steps = RequestSetup(Prompt(tools=prompt.tools), self.fields if self.fields.get("tools") else without_tools)
            closing = RequestSetup(Prompt(output=output), without_tools)
        else:
            options = self._translated(provider)
            steps = RequestSetup(prompt, options)
            closing = RequestSetup(Prompt(prompt.instructions, [], output), options)
        return steps, closing if output else None

    def _translated(self, provider: Provider) -> dict[str, Json]:
        spoken = [message for message in self.request.messages if message.origin]
        foreign = [*self.request.hosted_tools, *(kind for message in spoken for kind in message.other_kinds)]
        if foreign:
            raise Invalid(
                f"`{foreign[0]}` cannot go from the {self.wire.api} API to {provider.name}'s {provider.spec.api} API"
            )
        return wire_options(self.request.options, provider, ())


def read_request(wire: Wire, body: dict[str, Json], remembered: dict[str, list[Json]], thread_id: str) -> Inbound:
    """Raises Invalid, or whatever a malformed body leads to."""
    for key in ("conversation", "background", "functions", "prompt"):
        if body.get(key):
            raise Invalid(f"the gateway does not take `{key}`")
    if (body.get("n") or 1) != 1:
        raise Invalid("the gateway gives one reply, so `n` must be 1")
    # A label that holds the thread's id would make every run a new request.
    labels = [key for key in _ONLY_LABELS if thread_id in dumps(body.get(key))]
    body = {key: value for key, value in body.items() if key not in (*labels, "prompt_cache_key")}
    history = wire.history_of(body, remembered)
    request = wire.read_request(body, history)
    for message in request.messages:
        if message.role == "user" and not message.origin:
            raise Invalid(f"the gateway does not take input items of type `{message.other_kinds[0]}`")
    fields = {key: value for key, value in body.items() if key not in _NOT_FORWARDED}
    return Inbound(wire, str(body["model"]), fields, history, request)
