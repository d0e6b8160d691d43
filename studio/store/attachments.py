"""Keeps each image or document once, however many requests hold it."""

import re
from collections.abc import Callable
from hashlib import blake2b

FILE_PREFIX = "file:"
"""The start of the id of a part that is a file's content."""
SMALLEST_FILE = 4096
_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/_=-])[A-Za-z0-9+/_=-]{%d,}" % SMALLEST_FILE)
# No JSON text holds a raw NUL, so a reference cannot be confused with what a user wrote.
_REFERENCE = re.compile(rb"\0(file:[0-9a-f]{32})\0")


def take_out_files(body: bytes, files: dict[str, bytes]) -> bytes:
    """The body with a reference in place of each long run of base64, which is added to `files`."""

    def reference(run: re.Match[bytes]) -> bytes:
        file_id = FILE_PREFIX + blake2b(run[0], digest_size=16).hexdigest()
        files[file_id] = run[0]
        return b"\0%s\0" % file_id.encode()

    return _BASE64.sub(reference, body)


def files_in(body: bytes) -> list[str]:
    return [file_id.decode() for file_id in _REFERENCE.findall(body)]


def put_back_files(body: bytes, content_of: Callable[[str], bytes]) -> bytes:
    return _REFERENCE.sub(lambda reference: content_of(reference[1].decode()), body)
