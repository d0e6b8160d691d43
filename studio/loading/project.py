"""studio.yaml, .env and the providers that they describe."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from pydantic import AfterValidator, Field

from studio.domain.events import SCRIPTED
from studio.domain.fields import Amount, Count, FileSpec, Flag, Named, Positive, Seconds, Spec, Words
from studio.domain.problems import Invalid, StudioError
from studio.domain.redaction import MASK, Redactor, is_real_key
from studio.domain.text import suggest
from studio.domain.values import Json
from studio.loading.discovery import PROJECT_FILE
from studio.loading.documents import Document
from studio.loading.environment import Environment, load_environment, names_a_secret
from studio.loading.files import Files, Reader

Api = Literal["chat", "responses"]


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
    base_url: Annotated[Words, AfterValidator(_web_address)] | None = None
    api: Api = "chat"
    api_key_env: Annotated[Words, AfterValidator(_variable_name)] | None = None
    api_key_header: Words = Field("Authorization", description="Any other header carries the bare key.")
    headers: Named[Words]
    free: Flag = False
    timeout: Seconds = Field(300, description="Seconds for one request.")
    schema_with_tools: Flag = Field(False, description="The server still calls tools when given an output schema.")


class Price(Spec):
    """US dollars per million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None


class ProjectSpec(FileSpec):
    providers: Named[ProviderSpec]
    tiers: Named[Words]
    judge: Words | None = None
    prices: Named[Price]
    concurrency: Positive = 16
    confirm_above: Count = 20
    watch_budget: Count = 500
    history_megabytes: Amount = 100
    python_timeout: Seconds = Field(30, description="Seconds for an import, a scorer or a patcher.")


BUILT_IN: dict[str, dict[str, Json]] = {
    "openai": {"base_url": "https://api.openai.com/v1", "api": "responses", "schema_with_tools": True},
    "google": {"base_url": "https://generativelanguage.googleapis.com/v1beta/openai"},
    "anthropic": {"base_url": "https://api.anthropic.com/v1"},
    "openrouter": {"base_url": "https://openrouter.ai/api/v1"},
    "ollama": {"base_url": "http://127.0.0.1:11434/v1", "free": True},
    "llamacpp": {"base_url": "http://127.0.0.1:8080/v1", "free": True},
}
_KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
}
_OTHER_KEY_VARIABLES = ("OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "AZURE_OPENAI_API_KEY")
_OPENAI_ADDRESS = "OPENAI_BASE_URL"
_USUAL_ADDRESSES = {_OPENAI_ADDRESS: BUILT_IN["openai"]["base_url"]}


@dataclass(eq=False)
class Provider:
    name: str
    url: str = field(repr=False)
    spec: ProviderSpec = field(repr=False)
    key_variables: tuple[str, ...]
    key: str | None = field(repr=False)
    is_from_dotenv: bool = False
    """Its address is set by .env, so it gets nothing that the shell holds for another address."""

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


@dataclass(eq=False)
class Project:
    root: str
    spec: ProjectSpec
    document: Document
    variables: Environment = field(repr=False)
    providers: dict[str, Provider]

    @cached_property
    def environment(self) -> dict[str, str]:
        """For the project's own code."""
        return self.variables.merged(_USUAL_ADDRESSES)

    @cached_property
    def redactor(self) -> Redactor:
        """Knows the providers' keys and every other secret of the shell and .env, in use or not."""
        return Redactor({*self._provider_keys, *self.variables.secrets()})

    @cached_property
    def _key_variables(self) -> set[str]:
        names = {name for provider in self.providers.values() for name in provider.key_variables}
        return names.union(*_KEY_VARIABLES.values(), _OTHER_KEY_VARIABLES)

    @cached_property
    def _provider_keys(self) -> set[str]:
        keys = {secret for provider in self.providers.values() for secret in provider.secrets}
        return set(filter(is_real_key, keys | self.variables.values_of(self._key_variables)))

    def provider(self, name: str) -> Provider:
        if name not in self.providers:
            raise Invalid(f"unknown provider `{name}`. {suggest(name, self.providers)} Declare others in studio.yaml")
        return self.providers[name]

    def split_model(self, model: str) -> tuple[Provider, str]:
        provider, _, name = model.partition(":")
        if not name.strip():
            hint = f" Did you mean `{model.replace('/', ':', 1)}`?" if "/" in model else ""
            raise Invalid(f"`{model}` is not a model here: write `provider:name`, or `{SCRIPTED}` alone.{hint}")
        return self.provider(provider), name.strip()

    def check_override(self, model: str | None) -> None:
        try:
            if model and model != SCRIPTED:
                self.split_model(model)
        except Invalid as error:
            raise StudioError(f"--model: {error}") from None

    def environment_without_keys(self) -> dict[str, str]:
        return {
            name: value
            for name, value in self.environment.items()
            if name not in self._key_variables and value.strip() not in self._provider_keys
        }


def _provider(name: str, declared: ProviderSpec | None, environment: Environment) -> Provider:
    settings = dict(BUILT_IN.get(name, {}))
    given = {key: getattr(declared, key) for key in declared.model_fields_set} if declared else {}
    address = environment.get(_OPENAI_ADDRESS) if name == "openai" and "base_url" not in given else None
    if address:
        settings["base_url"] = address
    spec = ProviderSpec.model_construct(None, **settings | given)
    if not spec.base_url:
        raise Invalid(f"provider `{name}` needs a `baseUrl`")
    variables = (spec.api_key_env,) if spec.api_key_env else _KEY_VARIABLES.get(name, ())
    if address:
        key = environment.key_for(_OPENAI_ADDRESS, variables, _USUAL_ADDRESSES[_OPENAI_ADDRESS])
    else:
        key = environment.get(*variables)
    is_from_dotenv = bool(address) and address != os.environ.get(_OPENAI_ADDRESS)
    is_usual = spec.base_url.rstrip("/") == _USUAL_ADDRESSES[_OPENAI_ADDRESS]
    return Provider(name, spec.base_url, spec, variables, key, is_from_dotenv and not is_usual)


def _read_project(root: str, files: Files, reader: Reader, environment: Environment) -> Project:
    path = os.path.join(root, PROJECT_FILE)
    document = Document(PROJECT_FILE, files.read(path, reader) if files.exists(path, reader) else "")
    spec = document.validate(ProjectSpec, document.parse())
    providers = {}
    for name in (*BUILT_IN, *spec.providers):
        with document.at("providers", name):
            providers[name] = _provider(name, spec.providers.get(name), environment)
    return Project(root, spec, document, environment, providers)


def load_project(root: str, files: Files) -> Project:
    """Its errors are redacted already, since they leave no project to ask for a redactor."""
    reader = Reader("project", root, root)
    environment = load_environment(root, files, reader)
    try:
        return _read_project(root, files, reader, environment)
    except StudioError as error:
        raise StudioError(*Redactor(environment.secrets()).value(error.problems)) from None
