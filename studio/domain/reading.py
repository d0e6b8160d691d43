"""Text as a person reads it: spellings that look alike compare as equal."""

import unicodedata

_INVISIBLE = (
    "\xad\u034f\u061c\u180e\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2061\u2062\u2063\u2064\u2066\u2067\u2068\u2069\ufeff"
)
# Chosen one by one, since Unicode's own compatibility form also turns 10² into 102.
_SPELLINGS = {
    "": _INVISIBLE,
    "'": "‘’‚‛ʼ′",
    '"': "“”„‟″",
    "-": "‐‑‒–—―−﹘﹣",
    " ": "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "\n": "\x85\u2028\u2029",
    "...": "…",
}
_LOOKALIKES = {ord(variant): usual for usual, variants in _SPELLINGS.items() for variant in variants}
_LOOKALIKES |= {ord(letter): unicodedata.normalize("NFKC", letter) for letter in "ﬀﬁﬂﬃﬄﬅﬆĲĳµ"}
_WIDTHS = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFFEF)}
_BLANK_GLYPHS = "\u034f\u115f\u1160\u2800\u3164\ufe0e\ufe0f\uffa0"


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing."""
    return all(
        character.isspace() or character in _BLANK_GLYPHS or unicodedata.category(character) in ("Cc", "Cf")
        for character in text
    )


def as_read(text: str, *, ignore_case: bool = True, ignore_width: bool = True) -> str:
    """One spelling for all texts that read the same."""
    text = text.replace("\r\n", "\n")
    if text.isascii():
        return text.lower() if ignore_case else text
    if ignore_width:
        text = text.translate(_WIDTHS)
    text = text.translate(_LOOKALIKES)
    if ignore_case:
        # The Turkish İ folds to an i with a second dot.
        text = unicodedata.normalize("NFD", text).casefold().replace("i\u0307", "i")
    return unicodedata.normalize("NFC", text)


def find_as_read(wanted: str, text: str, *, ignore_case: bool = True) -> int | None:
    """About where `text` holds `wanted`, if it does."""
    if wanted.isascii() or any(character.isalnum() for character in wanted):
        position = as_read(text, ignore_case=ignore_case).find(as_read(wanted, ignore_case=ignore_case))
    else:
        # Whoever looks for an em dash alone means that very mark, and not every hyphen.
        position = unicodedata.normalize("NFC", text).find(unicodedata.normalize("NFC", wanted))
    return position if position >= 0 else None
