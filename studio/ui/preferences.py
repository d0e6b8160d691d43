"""The user's config folder, and reading its small YAML files."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from studio.domain.problems import Problem, StudioError
from studio.domain.scalars import plain
from studio.domain.text import suggest
from studio.loading.files import decode_text
from studio.loading.yaml_values import line_of, parse_yaml

_MOST_RECENT_MODELS = 9


def config_folder() -> Path:
    return Path(os.environ.get("STUDIO_CONFIG") or user_config_path("eval-studio"))


def recent_models() -> list[str]:
    """The models that the user switched to, newest first."""
    with suppress(OSError, ValueError):
        return (config_folder() / "recent-models").read_text("utf-8").split()
    return []


def remember_model(model: str) -> None:
    """A config folder that cannot be written does not stop a switch of model."""
    models = list(dict.fromkeys([model, *recent_models()]))[:_MOST_RECENT_MODELS]
    with suppress(OSError):
        config_folder().mkdir(parents=True, exist_ok=True)
        (config_folder() / "recent-models").write_text("\n".join(models) + "\n", "utf-8")


class ConfigFile:
    """A YAML mapping whose errors name their line."""

    def __init__(self, path: Path) -> None:
        self._name = str(path)
        try:
            self._text = decode_text(path.read_bytes(), self._name)
        except OSError as error:
            raise StudioError(Problem(f"cannot read this file: {error.strerror}", self._name)) from None

    def error(self, message: str, *path: str) -> StudioError:
        return StudioError(Problem(message, self._name, line_of(self._text, path)))

    def read(self, valid_keys: list[str]) -> dict[str, object]:
        data = plain(parse_yaml(self._text, self._name)) or {}
        if not isinstance(data, dict):
            raise self.error("expected a mapping")
        for key in data:
            if key not in valid_keys:
                raise self.error(f"unknown key `{key}`. {suggest(key, valid_keys)}", key)
        return data
