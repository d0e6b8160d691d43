"""The logs of Inspect, as JSON or as an `.eval` archive."""

import sys
from collections.abc import Iterator
from typing import IO

from studio.features.import_logs.formats.accounting import account_for
from studio.features.import_logs.formats.entries import LoggedChat, Unreadable, attempt
from studio.features.import_logs.formats.exchanges import holds_conversation, read_request
from studio.features.import_logs.formats.records import Place, containers

_ATTACHMENT = "attachment://"


def samples_in_archive(file: IO[bytes]) -> Iterator[bytes]:
    """One on each line, and none for another kind of archive. Raises ValueError."""
    # Inspect packs with Zstandard, which `zipfile` reads from Python 3.14 on.
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile
    try:
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if name.startswith("samples/") and name.endswith(".json")]
            for name in dict.fromkeys(names):
                yield b" ".join(archive.read(name).splitlines()) + b"\n"
    except (zipfile.BadZipFile, ZstdError, RuntimeError, EOFError) as error:
        raise ValueError(str(error)) from None


def _read_sample(place: Place) -> LoggedChat:
    """Raises Unreadable."""
    sample = place.value
    attachments = sample.get("attachments") or {}
    for holder in containers(sample):
        for key, value in holder.items() if isinstance(holder, dict) else ():
            if isinstance(value, str) and value.startswith(_ATTACHMENT):
                holder[key] = attachments.get(value.removeprefix(_ATTACHMENT), value)
    tools = [tool for event in sample.get("events") or () for tool in event.get("tools") or ()]
    log = read_request(place, {"messages": sample["messages"], "tools": tools})
    log.id = str(sample.get("id", ""))
    account_for(log, [place])
    return log


def read(place: Place) -> list[LoggedChat | Unreadable] | None:
    record = place.value
    if isinstance(record, dict) and {"epoch", "target", "messages"} <= record.keys() and holds_conversation(record):
        return [attempt(_read_sample, place)]
    return None
