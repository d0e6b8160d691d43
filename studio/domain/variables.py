"""The `{{name}}` places in an agent's instructions, which a fixture's `variables` fill."""

import re

VARIABLE = re.compile(r"\{\{[ \t]*([\w.-]+)[ \t]*\}\}")


def filled(instructions: str, variables: dict[str, str]) -> str:
    """A place without a value stays as it is written, and a value is never filled in again."""
    if not variables:
        return instructions
    return VARIABLE.sub(lambda found: variables.get(found[1], found[0]), instructions)
