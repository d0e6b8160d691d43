"""What stands in a log in place of content: the masks of tracers, and ours for keys."""

import re

from studio.domain.redaction import MASK, Redactor
from studio.domain.values import as_text
from studio.features.import_logs.formats.entries import Unreadable
from studio.features.import_logs.formats.recorded import Transcript

_MASK = re.compile(
    r"[\[<](?:[\w -]{0,20}[ _-])?(?:redacted|masked|scrubbed)(?![a-z])[^\]>\n]{0,40}[\]>]"
    r"|[\[<](?:filtered|truncated due to size[^>\n]*)[\]>]"
    r"|(?-i:_*REDACTED_*|<(?:EMAIL_ADDRESS|PHONE_NUMBER|CREDIT_CARD|PERSON)>)|(?<![^\s\"])\*{4,}(?![^\s\"])",
    re.IGNORECASE,
)
# A production log holds other keys than the project's. It may be JSON, in which `\n` comes right before a key.
_KEY = re.compile(
    r"(?:(?<![\w+/-])|(?<=\\[nt]))"
    r"(?:sk-(?=[\w-]*\d)(?=[\w-]*[A-Za-z0-9]{20})[\w-]{32,}|sk-lf-[0-9a-f-]{36}|AIza[\w-]{35}|lsv2_[a-z]{2}_\w{32,}"
    r"|(?:gsk|hf|gh[pousr]|[sr]k_live)_[A-Za-z0-9]{24,}|github_pat_\w{40,}|xox[abp]-[\w-]{24,})"
)


def without_keys(text: str, redactor: Redactor) -> str:
    return _KEY.sub(MASK, redactor.text(text))


def masks_in(transcript: Transcript) -> list[str]:
    """Raises Unreadable if a mask hides what an agent would have to be told, or to do."""
    seen = dict.fromkeys(_MASK.findall(transcript.instructions))
    for turn in transcript.turns:
        if _MASK.fullmatch(turn.input.strip()):
            raise Unreadable(f"the mask {turn.input.strip()} stands in for a user's message")
        seen |= dict.fromkeys(_MASK.findall(turn.input))
        for step in turn.steps:
            if not step.calls and _MASK.fullmatch(step.text.strip()):
                raise Unreadable(f"the mask {step.text.strip()} stands in for a reply, and may hide its calls")
            for recorded in step.calls:
                arguments = as_text(recorded.call.args)
                for mask in _MASK.findall(arguments):
                    # Within a longer value, `[filtered]` may well be code.
                    is_sure = mask.isupper() or mask == arguments or f'"{mask}"' in arguments
                    if is_sure and mask not in seen:
                        raise Unreadable(f"the mask {mask} stands in for an argument of `{recorded.call.name}`")
            for recorded in step.calls:
                seen |= dict.fromkeys(_MASK.findall(recorded.result or ""))
    return list(seen)
