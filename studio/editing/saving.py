"""Writing users' files without losing anything."""

import codecs
import os
import re
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from studio.loading.files import decode_text, read_bytes

_LINE_END = re.compile(r"\r\n|\r|\n")


def write_new(path: Path, data: bytes) -> bool:
    """Writes a file unless it exists, and says whether it did."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(data)
    except FileExistsError:
        return False
    return True


def replace_atomically(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, never a part. Symlinks, owner and permissions stay."""
    target = Path(os.path.realpath(path))
    exists = target.exists()
    if exists and not os.access(target, os.W_OK):
        raise PermissionError(0, "the file is read-only")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".studio-{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if exists:
                shutil.copymode(target, temporary)
                with suppress(PermissionError, AttributeError):
                    os.chown(temporary, target.stat().st_uid, target.stat().st_gid)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


@dataclass
class TextFile:
    """A file being edited as text with plain newlines. Its BOM and each line's ending are put back on saving."""

    path: Path
    data: bytes | None
    """As last read or written. None for a file that does not exist."""

    @classmethod
    def open(cls, path: Path) -> "TextFile":
        try:
            return cls(path, read_bytes(str(path)))
        except FileNotFoundError:
            return cls(path, None)

    @property
    def text(self) -> str:
        return _LINE_END.sub("\n", decode_text(self.data or b"", self.path.name))

    @property
    def changed_on_disk(self) -> bool:
        return TextFile.open(self.path).data != self.data

    def encode(self, text: str) -> bytes:
        """Gives each unchanged line its old ending, and each new line the file's commonest one."""
        original = decode_text(self.data or b"", self.path.name)
        old_endings = _LINE_END.findall(original)
        usual = Counter(old_endings or ["\n"]).most_common(1)[0][0]
        lines = text.split("\n")
        endings = [usual] * (len(lines) - 1)
        if len(set(old_endings)) > 1:
            from difflib import SequenceMatcher

            matcher = SequenceMatcher(None, _LINE_END.split(original)[:-1], lines[:-1], autojunk=False)
            for old, new, size in matcher.get_matching_blocks():
                endings[new : new + size] = old_endings[old : old + size]
        bom = codecs.BOM_UTF8 if (self.data or b"").startswith(codecs.BOM_UTF8) else b""
        return bom + "".join(line + ending for line, ending in zip(lines, [*endings, ""], strict=True)).encode()

    def save(self, text: str) -> None:
        data = self.encode(text)
        replace_atomically(self.path, data)
        self.data = data
