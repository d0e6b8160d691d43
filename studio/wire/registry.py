"""Every wire format, by the name that a provider's `api` gives it."""

from studio.domain.providers import Api
from studio.wire.anthropic.messages import Messages
from studio.wire.base import Wire
from studio.wire.google.gemini import GenerateContent
from studio.wire.openai.chat import ChatCompletions
from studio.wire.openai.responses import Responses

WIRES: dict[Api, Wire] = {wire.api: wire for wire in (ChatCompletions(), Responses(), Messages(), GenerateContent())}
