"""Text with places to fill.

A script's `template` holds `${tool.path}`, a mock's holds `${args.NAME}`, and instructions hold `{{variable}}`.
"""

import re
from collections.abc import Iterator

from studio.domain.problems import Invalid
from studio.domain.values import ABSENT, Json, as_text, lookup

TEMPLATE_FIELD = re.compile(r"\$\{([^{}]+)\}")

DOLLAR_FIELD = "$"
"""`${$}` in a template gives a dollar sign."""

_ARGUMENT_PREFIX = "args."

VARIABLE = re.compile(r"\{\{[ \t]*([\w.-]+)[ \t]*\}\}")


def as_template_text(text: str) -> str:
    """The template that gives just this text."""
    return text.replace("$", "${$}")


def arguments_in(template: Json) -> Iterator[str]:
    """The paths of the arguments that a mock's template echoes. Raises Invalid for any other placeholder."""
    if isinstance(template, dict):
        template = list(template.values())
    if isinstance(template, list):
        for child in template:
            yield from arguments_in(child)
    elif isinstance(template, str):
        for field in map(str.strip, TEMPLATE_FIELD.findall(template)):
            if field.startswith(_ARGUMENT_PREFIX):
                yield field.removeprefix(_ARGUMENT_PREFIX)
            elif field != DOLLAR_FIELD:
                raise Invalid(
                    f"`${{{field}}}` should be `${{args.NAME}}`. For a dollar sign, write `${{$}}`", "template"
                )


def _value_of(placeholder: re.Match[str], args: Json) -> Json:
    field = placeholder[1].strip()
    if field == DOLLAR_FIELD:
        return "$"
    value = lookup(args, field.removeprefix(_ARGUMENT_PREFIX))
    return None if value is ABSENT else value


def fill_template(template: Json, args: Json) -> Json:
    """A placeholder that is a whole string keeps its value's type. An absent argument is null."""
    if isinstance(template, dict):
        return {key: fill_template(child, args) for key, child in template.items()}
    if isinstance(template, list):
        return [fill_template(child, args) for child in template]
    if not isinstance(template, str):
        return template
    if whole := TEMPLATE_FIELD.fullmatch(template):
        return _value_of(whole, args)
    return TEMPLATE_FIELD.sub(lambda placeholder: as_text(_value_of(placeholder, args)), template)


def filled(instructions: str, variables: dict[str, str]) -> str:
    """A place without a value stays as it is written, and a value is never filled in again."""
    if not variables:
        return instructions
    return VARIABLE.sub(lambda found: variables.get(found[1], found[0]), instructions)
