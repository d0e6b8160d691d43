"""The variables of the shell and of a project's .env, and which of them are secret."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from studio.domain.redaction import names_a_secret
from studio.loading.files import Dependent, FileTracker

_OTHER_SECRET_VARIABLE = re.compile(r"(?i)passw(or)?d|passphrase|credential|(token|secret|_keys|_pass|_pat)$")
_ABOUT_A_SECRET = re.compile(r"(?i)_(file|path|dir|sock|url|uri|endpoint|host|domain|name|header|type|user(name)?)$")
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_ADDRESS_VARIABLE = re.compile(r"(.+?)_(BASE_URL|API_BASE|API_URL|ENDPOINT|URL)")


def _is_secret_variable(name: str) -> bool:
    if _ABOUT_A_SECRET.search(name):
        return False
    return names_a_secret(name) or bool(_OTHER_SECRET_VARIABLE.search(name))


def _filled(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if value.strip()}


def _first(names: tuple[str, ...], *sources: dict[str, str]) -> str | None:
    """The first of these variables that is set, in the first source that sets one. Empty means unset."""
    for source in sources:
        for name in names:
            if value := source.get(name, "").strip():
                return value
    return None


@dataclass(repr=False)
class Environment:
    """The shell wins over .env, except that a key stays with the address that it was set beside."""

    shell: dict[str, str]
    file: dict[str, str]

    def get(self, *names: str) -> str | None:
        return _first(names, self.shell, self.file)

    def key_for(self, address_variable: str, names: tuple[str, ...], usual_address: str | None = None) -> str | None:
        """The key that may go to the address in that variable. The shell's key may always go to `usual_address`."""
        in_shell = _first((address_variable,), self.shell)
        in_file = _first((address_variable,), self.file)
        if not in_file:
            return self.get(*names)
        if in_shell and in_shell.rstrip("/") == in_file.rstrip("/"):
            return self.get(*names)
        if in_shell:
            return _first(names, self.shell)
        if in_file.rstrip("/") == usual_address:
            return _first(names, self.file, self.shell)
        return _first(names, self.file)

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


def load_environment(root: str, files: FileTracker, dependent: Dependent) -> Environment:
    """The shell's variables, and those of the project's .env if it has one."""
    path = os.path.join(root, ".env")
    if not files.exists(path, dependent):
        return Environment(dict(os.environ), {})
    from dotenv import dotenv_values

    in_file = dotenv_values(stream=io.StringIO(files.read(path, dependent)))
    return Environment(dict(os.environ), {name: value for name, value in in_file.items() if value is not None})
