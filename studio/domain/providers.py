"""Providers, the routes to their models, and the vendors, which need no entry in studio.yaml."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from pydantic import AfterValidator, Field

from studio.domain.fields import Amount, Flag, Named, Seconds, Spec, Words
from studio.domain.problems import Invalid, Problem
from studio.domain.redaction import MASK, names_a_secret
from studio.domain.values import Json

Api = Literal["chat", "responses", "messages", "gemini"]


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise Invalid("`baseUrl` should be an address such as http://127.0.0.1:8080/v1")
    return url


def _variable_name(name: str) -> str:
    # The value stays out of the message: it may be a key, pasted here by mistake.
    if not name.isidentifier() or (len(name) > 30 and not name.isupper()):
        raise Invalid("`apiKeyEnv` should be the name of an environment variable, not the key itself")
    return name


class ProviderSpec(Spec):
    base_url: Annotated[Words, AfterValidator(_web_address)] | None = Field(None, description="The address of the API.")
    api: Api = Field("chat", description="The API that the server speaks.")
    api_key_env: Annotated[Words, AfterValidator(_variable_name)] | None = Field(
        None, description="The variable that holds the key. Without it, no key is sent."
    )
    api_key_header: Words | None = Field(None, description="The header for the bare key, in place of the API's own.")
    headers: Named[Words] = Field(description="Further headers to send.")
    free: Flag = Field(False, description="Calls cost nothing, so the studio never asks before making them.")
    timeout: Seconds = Field(300, description="Seconds for one request.")
    schema_with_tools: Flag = Field(False, description="The server still calls tools when given an output schema.")


class Price(Spec):
    """US dollars per million tokens."""

    input: Amount = Field(description="US dollars for a million input tokens.")
    output: Amount = Field(description="US dollars for a million output tokens.")
    cached_input: Amount | None = Field(None, description="The same for input that is read from the prompt cache.")
    cache_write: Amount | None = Field(None, description="The same for input that is written to the prompt cache.")


@dataclass(eq=False)
class Provider:
    name: str
    url: str = field(repr=False)
    spec: ProviderSpec = field(repr=False)
    key_variables: tuple[str, ...]
    key: str | None = field(repr=False)
    is_from_dotenv: bool = False
    """Its address is set by .env, so it gets nothing that the shell holds for another address."""
    other_apis: tuple[Api, ...] = ()
    """What it speaks beside its `api`."""
    chat_path: str = ""
    """What follows its address for Chat Completions, if that is one of `other_apis`."""
    _twins: "dict[Api, Provider]" = field(default_factory=dict, repr=False, init=False)

    def speaking(self, api: Api) -> "Provider":
        """This provider on that API if it speaks it, and else as it is."""
        if api == self.spec.api or api not in self.other_apis:
            return self
        if api not in self._twins:
            url = self.url
            if api == "chat" and self.chat_path:
                parts = urlsplit(url)
                url = parts._replace(path=parts.path.rstrip("/") + self.chat_path).geturl()
            self._twins[api] = replace(self, url=url, spec=self.spec.model_copy(update={"api": api}))
        return self._twins[api]

    @cached_property
    def endpoint(self) -> str:
        """The address without credentials: safe to show, and the same for everyone on a team."""
        parts = urlsplit(self.url)
        query = urlencode([pair for pair in parse_qsl(parts.query) if not names_a_secret(pair[0])])
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        if query:
            address += f"?{query}"
        # Not the Redactor, whose rules may grow: this text is part of every request's hash.
        for secret in self.secrets:
            address = address.replace(secret, MASK)
        return address

    @cached_property
    def identity(self) -> str:
        """What decides who answers a request. Headers may route it."""
        headers = sorted(pair for pair in self.spec.headers.items() if not names_a_secret(pair[0]))
        return f"{self.spec.api} {self.endpoint} {headers}"

    @cached_property
    def secrets(self) -> list[str]:
        parts = urlsplit(self.url)
        named = [*parse_qsl(parts.query), *self.spec.headers.items()]
        found = [value.removeprefix("Bearer ") for name, value in named if names_a_secret(name)]
        found += [self.key or "", unquote(parts.password or parts.username or "")]
        return [form for secret in found if len(secret) >= 6 for form in {secret, quote(secret, safe="")}]


class Setting(NamedTuple):
    """An option, a tool or an output schema in the user's files."""

    name: str
    problem: Callable[[str], Problem]
    """Puts a message at its line."""


@dataclass(eq=False)
class Route:
    """One model of a list, with its options as its provider's wire spells them."""

    provider: Provider
    name: str
    options: dict[str, Json] = field(default_factory=dict)
    max_retries: int = 2
    price: Price | None = None
    settings: dict[str, Setting] = field(default_factory=dict, repr=False)
    """What set each field of its requests, by the field's dotted place."""

    @property
    def label(self) -> str:
        return f"{self.provider.name}:{self.name}"


@dataclass(frozen=True)
class Vendor:
    base_url: str
    api: Api = "chat"
    key_variables: tuple[str, ...] = ()
    """Where its key is looked for, in order."""
    free: bool = False
    schema_with_tools: bool = False
    other_apis: tuple[Api, ...] = ()
    """What an agent's own requests may also speak to it, untranslated."""
    chat_path: str = ""
    """Where its endpoint that is compatible with Chat Completions is, under `base_url`."""


VENDORS = {
    "openai": Vendor(
        "https://api.openai.com/v1", "responses", ("OPENAI_API_KEY",), schema_with_tools=True, other_apis=("chat",)
    ),
    "google": Vendor(
        "https://generativelanguage.googleapis.com/v1beta",
        "gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
        schema_with_tools=True,
        other_apis=("chat",),
        chat_path="/openai",
    ),
    "anthropic": Vendor(
        "https://api.anthropic.com/v1", "messages", ("ANTHROPIC_API_KEY",), schema_with_tools=True, other_apis=("chat",)
    ),
    "openrouter": Vendor("https://openrouter.ai/api/v1", key_variables=("OPENROUTER_API_KEY",)),
    "vercel": Vendor("https://ai-gateway.vercel.sh/v1", key_variables=("AI_GATEWAY_API_KEY",)),
    "ollama": Vendor("http://127.0.0.1:11434/v1", free=True),
    "llamacpp": Vendor("http://127.0.0.1:8080/v1", free=True, other_apis=("responses", "messages")),
}
