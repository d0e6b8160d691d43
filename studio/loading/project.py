"""studio.yaml, .env and the providers that they describe."""

import os
from dataclasses import asdict, dataclass

from studio.domain.events import SCRIPTED
from studio.domain.problems import Invalid, StudioError
from studio.domain.project import Project, ProjectSpec
from studio.domain.providers import Provider, ProviderSpec
from studio.domain.redaction import Redactor, is_real_key
from studio.domain.text import suggest
from studio.domain.vendors import VENDORS
from studio.loading.discovery import PROJECT_FILE
from studio.loading.documents import Document
from studio.loading.environment import Environment, load_environment
from studio.loading.files import Dependent, FileTracker
from studio.loading.interpreter import choose_python, with_its_programs

_OTHER_KEY_VARIABLES = ("OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "AZURE_OPENAI_API_KEY")
_OPENAI_ADDRESS = "OPENAI_BASE_URL"
_USUAL_ADDRESSES = {_OPENAI_ADDRESS: VENDORS["openai"].base_url}


@dataclass(eq=False, kw_only=True)
class LoadedProject(Project):
    """A project as the loader keeps it."""

    source: Document
    redactor: Redactor
    """Knows the providers' keys and every other secret of the shell and .env, in use or not."""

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


def _provider(name: str, declared: ProviderSpec | None, environment: Environment) -> Provider:
    """An entry with a built-in name changes only the keys that it gives."""
    settings = asdict(VENDORS[name]) if name in VENDORS else {}
    variables = settings.pop("key_variables", ())
    other_apis = settings.pop("other_apis", ())
    chat_path = settings.pop("chat_path", "")
    given = {key: getattr(declared, key) for key in declared.model_fields_set} if declared else {}
    address = environment.get(_OPENAI_ADDRESS) if name == "openai" and "base_url" not in given else None
    if address:
        settings["base_url"] = address
    if given.get("api") == "chat" and settings.get("api") in ("messages", "gemini"):
        settings["base_url"] += chat_path
        settings["schema_with_tools"] = False
    spec = ProviderSpec.model_construct(None, **settings | given)
    if not spec.base_url:
        raise Invalid(f"provider `{name}` needs a `baseUrl`")
    if spec.api_key_env:
        variables = (spec.api_key_env,)
    if address:
        key = environment.key_for(_OPENAI_ADDRESS, variables, _USUAL_ADDRESSES[_OPENAI_ADDRESS])
    else:
        key = environment.get(*variables)
    is_from_dotenv = bool(address) and address != os.environ.get(_OPENAI_ADDRESS)
    is_usual = spec.base_url.rstrip("/") == _USUAL_ADDRESSES[_OPENAI_ADDRESS]
    if "api" in given:
        other_apis = ()
    return Provider(name, spec.base_url, spec, variables, key, is_from_dotenv and not is_usual, other_apis, chat_path)


def _read_project(root: str, files: FileTracker, reader: Dependent, environment: Environment) -> LoadedProject:
    path = os.path.join(root, PROJECT_FILE)
    document = Document(PROJECT_FILE, files.read(path, reader) if files.exists(path, reader) else "")
    spec = document.validate(ProjectSpec, document.parse())
    providers = {}
    for name in (*VENDORS, *spec.providers):
        with document.at("providers", name):
            providers[name] = _provider(name, spec.providers.get(name), environment)
    key_variables = {name for provider in providers.values() for name in provider.key_variables}
    key_variables.update(*(vendor.key_variables for vendor in VENDORS.values()), _OTHER_KEY_VARIABLES)
    keys = {secret for provider in providers.values() for secret in provider.secrets}
    keys = set(filter(is_real_key, keys | environment.values_of(key_variables)))
    python = choose_python(spec.python, document, files, reader)
    variables = with_its_programs(environment.merged(_USUAL_ADDRESSES), python)
    return LoadedProject(
        root=root,
        spec=spec,
        providers=providers,
        python=python,
        environment=variables,
        environment_without_keys={
            name: value for name, value in variables.items() if name not in key_variables and value.strip() not in keys
        },
        source=document,
        redactor=Redactor({*keys, *environment.secrets()}),
    )


def load_project(root: str, files: FileTracker) -> LoadedProject:
    """Its errors are redacted already, since they leave no project to ask for a redactor."""
    reader = Dependent("project", root, root)
    environment = load_environment(root, files, reader)
    try:
        return _read_project(root, files, reader, environment)
    except StudioError as error:
        raise StudioError(*Redactor(environment.secrets()).value(error.problems)) from None
