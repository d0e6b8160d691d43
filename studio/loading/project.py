"""Loads a project: its variables and their secrets, the Python that runs its code, studio.yaml and its providers."""

import io
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from urllib.parse import unquote

from studio.domain.events import SCRIPTED
from studio.domain.problems import Invalid, StudioError
from studio.domain.providers import VENDORS, Provider, ProviderSpec
from studio.domain.redaction import Redactor, is_real_key, names_a_secret
from studio.domain.suite import Project, ProjectSpec
from studio.domain.text import suggest
from studio.loading.discovery import PROJECT_FILE
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker

_OTHER_SECRET_VARIABLE = re.compile(r"(?i)passw(or)?d|passphrase|credential|(token|secret|_keys|_pass|_pat)$")
_ABOUT_A_SECRET = re.compile(r"(?i)_(file|path|dir|sock|url|uri|endpoint|host|domain|name|header|type|user(name)?)$")
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_ADDRESS_VARIABLE = re.compile(r"(.+?)_(BASE_URL|API_BASE|API_URL|ENDPOINT|URL)")

_IN_AN_ENVIRONMENT = ("Scripts/python.exe", "python.exe") if sys.platform == "win32" else ("bin/python",)

_OTHER_KEY_VARIABLES = ("OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "AZURE_OPENAI_API_KEY")
_OPENAI_ADDRESS = "OPENAI_BASE_URL"
_USUAL_ADDRESSES = {_OPENAI_ADDRESS: VENDORS["openai"].base_url}


def _is_secret_variable(name: str) -> bool:
    if _ABOUT_A_SECRET.search(name):
        return False
    return names_a_secret(name) or bool(_OTHER_SECRET_VARIABLE.search(name))


def _filled(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if value.strip()}


def _first_set(names: tuple[str, ...], *sources: dict[str, str]) -> str | None:
    """The first of these variables that is set, in the first source that sets one. Empty means unset."""
    for source in sources:
        for name in names:
            if value := source.get(name, "").strip():
                return value
    return None


@dataclass(repr=False)
class _Variables:
    """The shell wins over .env, except that a key stays with the address that it was set beside."""

    shell: dict[str, str]
    file: dict[str, str]

    def get(self, *names: str) -> str | None:
        return _first_set(names, self.shell, self.file)

    def key_for(self, address_variable: str, names: tuple[str, ...], usual_address: str | None = None) -> str | None:
        """The key that may go to the address in that variable. The shell's key may always go to `usual_address`."""
        in_shell = _first_set((address_variable,), self.shell)
        in_file = _first_set((address_variable,), self.file)
        if not in_file:
            return self.get(*names)
        if in_shell and in_shell.rstrip("/") == in_file.rstrip("/"):
            return self.get(*names)
        if in_shell:
            return _first_set(names, self.shell)
        if in_file.rstrip("/") == usual_address:
            return _first_set(names, self.file, self.shell)
        return _first_set(names, self.file)

    def merged(self, usual_addresses: dict[str, str]) -> dict[str, str]:
        """For the project's own code, whose SDKs pair NAME_BASE_URL with NAME_API_KEY by themselves."""
        # Other variables may be empty on purpose, as CUDA_VISIBLE_DEVICES is.
        variables = {
            name: value
            for name, value in (self.file | self.shell).items()
            if not _is_secret_variable(name) and not _ADDRESS_VARIABLE.fullmatch(name)
        }
        variables |= _filled(self.file) | _filled(self.shell)
        for name in _filled(self.file):
            if address := _ADDRESS_VARIABLE.fullmatch(name):
                key_variable = f"{address[1]}_API_KEY"
                variables.pop(key_variable, None)
                if key := self.key_for(name, (key_variable,), usual_addresses.get(name)):
                    variables[key_variable] = key
        return variables

    def values_of(self, names: set[str]) -> set[str]:
        """The values of these variables, also those in .env that the shell overrides."""
        return {source[name].strip() for source in (self.shell, self.file) for name in names if name in source}

    def secrets(self) -> Iterator[str]:
        """Every value that is named as a secret, and every password in an address."""
        for name, value in (*self.shell.items(), *self.file.items()):
            yield from map(unquote, _PASSWORD_IN_ADDRESS.findall(value))
            if _is_secret_variable(name) and not (os.path.isabs(value) and os.path.exists(value)):
                yield value.strip().removeprefix("Bearer ")


def _load_variables(root: str, files: FileTracker, dependent: Dependent) -> _Variables:
    """The shell's variables, and those of the project's .env if it has one."""
    path = os.path.join(root, ".env")
    if not files.exists(path, dependent):
        return _Variables(dict(os.environ), {})
    from dotenv import dotenv_values

    in_file = dotenv_values(stream=io.StringIO(files.read(path, dependent)))
    return _Variables(dict(os.environ), {name: value for name, value in in_file.items() if value is not None})


def _python_of(folder: str) -> str | None:
    """Links in the file's own name are kept, since they are what makes it a virtual environment's."""
    paths = [os.path.normpath(os.path.join(os.path.realpath(folder), name)) for name in _IN_AN_ENVIRONMENT]
    return next(filter(os.path.isfile, paths), None)


def _python_named(name: str, base: str) -> str:
    """From an environment's folder, a path or a program on PATH. Raises Invalid."""
    path = os.path.join(base, os.path.expanduser(name))
    found = _python_of(path) or shutil.which(path) or shutil.which(name)
    if found is None:
        raise Invalid(f"`{name}` is no Python, and no environment that has one")
    return os.path.join(os.path.realpath(os.path.dirname(found)), os.path.basename(found))


def _active_environment() -> str | None:
    conda = None if os.environ.get("CONDA_DEFAULT_ENV") == "base" else os.environ.get("CONDA_PREFIX")
    return os.environ.get("VIRTUAL_ENV") or conda


def _is_the_studios(folder: str | None) -> bool:
    with suppress(OSError):
        return bool(folder and os.path.samefile(folder, sys.prefix))
    return False


def _choose_python(written: str | None, document: Document, files: FileTracker, reader: Dependent) -> str:
    """It need not hold the studio. `written` is `python` in studio.yaml. Raises StudioError."""
    if name := os.environ.get("STUDIO_PYTHON"):
        try:
            return _python_named(name, os.getcwd())
        except Invalid as error:
            raise StudioError(f"STUDIO_PYTHON: {error}") from None
    if written:
        with document.at("python"):
            return _python_named(written, reader.root)
    active = _active_environment()
    if _is_the_studios(active) or "studio.pytest_plugin" in sys.modules:
        return sys.executable
    own = os.path.join(reader.root, ".venv")
    files.depend_on(os.path.join(own, "pyvenv.cfg"), reader)
    return _python_of(own) or (active and _python_of(active)) or sys.executable


def _with_its_programs(variables: dict[str, str], python: str) -> dict[str, str]:
    """As if its virtual environment were active, so that a `command` or a child process finds the same `python`."""
    programs = os.path.dirname(python)
    folder = os.path.dirname(programs)
    if python == sys.executable or not os.path.isfile(os.path.join(folder, "pyvenv.cfg")):
        return variables
    return variables | {"PATH": os.pathsep.join([programs, variables.get("PATH", os.defpath)]), "VIRTUAL_ENV": folder}


@dataclass(eq=False, kw_only=True)
class LoadedProject(Project):
    """A project as the loader keeps it."""

    source: Document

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


def _provider(name: str, declared: ProviderSpec | None, environment: _Variables) -> Provider:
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


def _read_project(root: str, files: FileTracker, reader: Dependent, environment: _Variables) -> LoadedProject:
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
    python = _choose_python(spec.python, document, files, reader)
    variables = _with_its_programs(environment.merged(_USUAL_ADDRESSES), python)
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
    environment = _load_variables(root, files, reader)
    try:
        return _read_project(root, files, reader, environment)
    except StudioError as error:
        raise StudioError(*Redactor(environment.secrets()).value(error.problems)) from None
