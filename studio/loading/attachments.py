"""Images and PDFs that a fixture names by path, in its input or in a mock's response."""

import base64
import os

from studio.domain.messages import Attachment
from studio.domain.problems import Invalid
from studio.loading.references import References

# Told by content, since a provider refuses a file whose stated type is not its real one.
_SIGNATURES = {
    "image/png": (0, b"\x89PNG"),
    "image/jpeg": (0, b"\xff\xd8\xff"),
    "image/gif": (0, b"GIF8"),
    "image/webp": (8, b"WEBP"),
    "application/pdf": (0, b"%PDF"),
}


def load_attachment(reference: str, references: References) -> Attachment:
    """Raises Invalid or StudioError."""
    data = references.files.read_data(references.path(reference), references.dependent)
    for media_type, (offset, signature) in _SIGNATURES.items():
        if data.startswith(signature, offset):
            return Attachment.of(media_type, base64.b64encode(data).decode(), os.path.basename(reference))
    if data.startswith(b"version https://git-lfs"):
        raise Invalid(f"`{reference}` is only a Git LFS pointer. Fetch the file with `git lfs pull`")
    raise Invalid(f"`{reference}` is not a PNG, JPEG, GIF or WebP image, or a PDF")
