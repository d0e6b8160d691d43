"""studio.yaml, .env and the providers that they describe."""

import io
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from pydantic import AfterValidator, Field

from studio.domain.events import SCRIPTED
from studio.domain.fields import Amount, Count, FileSpec, Flag, Named, Positive, Seconds, Spec, Words
from studio.domain.problems import Invalid, StudioError
from studio.domain.text import suggest
from studio.domain.values import Json
from studio.loading.discovery import PROJECT_FILE
from studio.loading.documents import Document
from studio.loading.files import Files, Reader

_SECRET_NAME = re.compile(
    r"(?i)(?<![a-z])(auth(orization)?|(api)?key|token|secret|sig(nature)?|password|cookie)(?![a-z])"
)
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


def _names_a_secret(name: str) -> bool:
    return name == "code" or bool(_SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name)))


@dataclass(eq=False)
class Provider:
    name: str
    url: str = field(repr=False)
    spec: ProviderSpec = field(repr=False)
    key_variables: tuple[str, ...]
    key: str | None = field(repr=False)

    @cached_property
    def endpoint(self) -> str:
        """The address without credentials: safe to show, and the same for everyone on a team."""
        parts = urlsplit(self.url)
        query = urlencode([pair for pair in parse_qsl(parts.query) if not _names_a_secret(pair[0])])
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        return self.redact(f"{address}?{query}" if query else address)

    @cached_property
    def identity(self) -> str:
        """What decides who answers a request. Headers may route it."""
        headers = sorted(pair for pair in self.spec.headers.items() if not _names_a_secret(pair[0]))
        return f"{self.spec.api} {self.endpoint} {headers}"

    @cached_property
    def secrets(self) -> list[str]:
        parts = urlsplit(self.url)
        named = [*parse_qsl(parts.query), *self.spec.headers.items()]
        found = [value.removeprefix("Bearer ") for name, value in named if _names_a_secret(name)]
        found += [self.key or "", unquote(parts.password or parts.username or "")]
        return [form for secret in found if len(secret) >= 6 for form in {secret, quote(secret, safe="")}]

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[key]")
        return text


@dataclass(eq=False)
class Project:
    root: str
    spec: ProjectSpec
    document: Document
    environment: dict[str, str] = field(repr=False)
    providers: dict[str, Provider]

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

    def redact(self, text: str) -> str:
        for provider in self.providers.values():
            text = provider.redact(text)
        return text

    def environment_without_keys(self) -> dict[str, str]:
        providers = self.providers.values()
        names = {name for provider in providers for name in provider.key_variables}
        names.update(*_KEY_VARIABLES.values(), ("OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "AZURE_OPENAI_API_KEY"))
        secrets = {secret for provider in providers for secret in provider.secrets}
        return {name: value for name, value in self.environment.items() if name not in names and value not in secrets}


def _environment(root: str, files: Files, reader: Reader) -> dict[str, str]:
    path = os.path.join(root, ".env")
    if not files.exists(path, reader):
        return dict(os.environ)
    from dotenv import dotenv_values

    from_file = dotenv_values(stream=io.StringIO(files.read(path, reader)))
    return {name: value for name, value in from_file.items() if value is not None} | dict(os.environ)


def _provider(name: str, declared: ProviderSpec | None, environment: dict[str, str]) -> Provider:
    settings = dict(BUILT_IN.get(name, {}))
    if name == "openai" and environment.get("OPENAI_BASE_URL"):
        # OPENAI_API_KEY then belongs to that address, as it does for the SDK.
        settings["base_url"] = environment["OPENAI_BASE_URL"]
    if declared:
        settings |= {key: getattr(declared, key) for key in declared.model_fields_set}
    spec = ProviderSpec.model_construct(None, **settings)
    if not spec.base_url:
        raise Invalid(f"provider `{name}` needs a `baseUrl`")
    variables = (spec.api_key_env,) if spec.api_key_env else _KEY_VARIABLES.get(name, ())
    key = next(filter(None, (environment.get(variable, "").strip() for variable in variables)), None)
    return Provider(name, spec.base_url, spec, variables, key)


def load_project(root: str, files: Files) -> Project:
    reader = Reader("project", root, root)
    path = os.path.join(root, PROJECT_FILE)
    document = Document(PROJECT_FILE, files.read(path, reader) if files.exists(path, reader) else "")
    spec = document.validate(ProjectSpec, document.parse())
    environment = _environment(root, files, reader)
    providers = {}
    for name in (*BUILT_IN, *spec.providers):
        with document.at("providers", name):
            providers[name] = _provider(name, spec.providers.get(name), environment)
    return Project(root, spec, document, environment, providers)
