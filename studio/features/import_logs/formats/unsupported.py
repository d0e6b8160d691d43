"""Says what a file or a record looks like, when it is no log that can be read."""

import re

from studio.domain.values import Json, brief

_SIGNATURES = {
    b"\x1f\x8b": "gzip. Unpack it first",
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\x28\xb5\x2f\xfd": "zstd. Unpack it first",
    b"PAR1": "Parquet",
    b"SQLite format 3": "a SQLite database",
    b"%PDF": "a PDF",
}
_OPENINGS = {
    r"<": "XML or HTML",
    r"(data|event): ": "a stream of server-sent events",
    r"[\[{\s]*('|\w+\(\w+=)": "Python's printout of objects, not JSON",
    r"\[?\d{4}-\d\d-\d\d": "a text log with a time on each line",
    r"[\[{]": "",
    r"---|(- )?\w+:\n|- \w+: ": "YAML",
    r"(sep=.\s+)?\"?[\w .-]{1,40}\"?([,;\t]\"?[\w.-][\w .-]{0,40}\"?)+\r?\n": "CSV",
}
_KEYS = {
    ("mapping", "current_node"): "a ChatGPT export",
    ("chat_messages",): "a Claude export",
    ("resourceLogs",): "OpenTelemetry logs, not traces",
    ("resourceMetrics",): "OpenTelemetry metrics, not traces",
    ("span_data",): "a span of the Agents SDK's own tracing",
    ("instruction", "output"): "an Alpaca data set",
}


def kind_of_bytes(data: bytes) -> str | None:
    return next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None)


def kind_of_text(text: str) -> str:
    """Empty for text that is meant to be JSON."""
    opening = text.lstrip()[:2000]
    return next((kind for pattern, kind in _OPENINGS.items() if re.match(pattern, opening)), "plain text")


def known_kind(record: Json) -> str | None:
    """Names an export that holds only part of a conversation where other logs hold all of it."""
    if not isinstance(record, dict) or "messages" in record:
        return None
    return next((kind for keys, kind in _KEYS.items() if all(key in record for key in keys)), None)


def kind_of_record(record: Json) -> str:
    if not isinstance(record, dict) or not record:
        return f"the value {brief(record, 40)}"
    if "choices" in record or "candidates" in record or record.get("object") == "response":
        return "a model's response without its request"
    return known_kind(record) or f"an object with the keys {brief(list(record))}"
