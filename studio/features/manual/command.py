"""`studio docs`. A topic is a page of the manual, or any section of one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from studio.domain.problems import StudioError
from studio.domain.text import did_you_mean
from studio.features.scaffold.bundled import bundled
from studio.reports.terminal import Printer

_FENCE_OR_HEADING = re.compile(r"(?ms)^```.*?^```$|^(#+) ([^\n]+)$")
_NOTE_TO_WRITERS = re.compile(r"(?m)^<!--.*-->\n\n")
_FIRST_TOPICS = ("concepts", "fixtures", "mocks", "checks")
_NOT_FOR_USERS = ("architecture", "methods", "performance")
"""They are left out of the list and the search."""
_MOST_MENTIONS = 5


@dataclass
class Section:
    page: str
    level: int
    title: str
    text: str
    """From its heading to the next, of any level."""
    inner: list["Section"] = field(default_factory=list)
    """All that it holds, at any depth."""

    @property
    def name(self) -> str:
        """That of a page, or else the anchor that GitHub gives its heading."""
        if self.level == 1:
            return self.page
        return re.sub(r"[^\w -]", "", self.title.lower()).replace(" ", "-")

    @property
    def address(self) -> str:
        return self.page if self.level == 1 else f"{self.page}#{self.name}"


def _sections_of(page: str, text: str) -> list[Section]:
    headings = [match for match in _FENCE_OR_HEADING.finditer(text) if match[1]]
    ends = [match.start() for match in headings[1:]] + [len(text)]
    sections: list[Section] = []
    around: list[Section] = []
    for match, end in zip(headings, ends, strict=True):
        section = Section(page, len(match[1]), match[2], text[match.start() : end].rstrip())
        around = [each for each in around if each.level < section.level]
        for each in around:
            each.inner.append(section)
        around.append(section)
        sections.append(section)
    return sections


def read_manual() -> list[Section]:
    pages = sorted(bundled("docs").glob("*.md"))
    texts = {path.stem: _NOTE_TO_WRITERS.sub("", path.read_text("utf-8")) for path in pages}
    return [section for page, text in texts.items() for section in _sections_of(page, text)]


def _unknown(topic: str, manual: list[Section]) -> StudioError:
    """The topic may be a key or a word, so it names the sections that hold it most often."""
    counts = {
        each.address: each.text.lower().count(topic.lower()) for each in manual if each.page not in _NOT_FOR_USERS
    }
    found = sorted(filter(counts.get, counts), key=lambda address: -counts[address])
    if found:
        return StudioError(f"`{topic}` is no topic, but these mention it: {', '.join(found[:_MOST_MENTIONS])}")
    hint = did_you_mean(topic, [each.name for each in manual]) or "`studio docs` lists them."
    return StudioError(f"`{topic}` is no topic. {hint}")


def _find(topic: str, manual: list[Section]) -> Section:
    """A page wins over a section of the same name, and a section over a deeper one."""
    wanted = topic.lower().replace(".md", "").replace(" ", "-").lstrip("#")
    for name in (wanted, f"{wanted}s"):
        if found := [each for each in manual if name in (each.name, each.address)]:
            return min(found, key=lambda each: each.level)
    raise _unknown(topic, manual)


def _opening(section: Section) -> Iterator[str]:
    """Its own text, and then the names of its sections. A mere preface goes on with the first of those."""
    yield section.text
    rest = section.inner
    if rest and "```" not in section.text and "\n|" not in section.text:
        first, *rest = rest
        yield first.text
    if rest:
        listed = ", ".join(each.name for each in rest)
        yield f"More, with `studio docs {section.page}#NAME` or --all: {listed}"


def _index(manual: list[Section]) -> Iterator[str]:
    yield f"`studio docs TOPIC` prints one. Begin with: {', '.join(_FIRST_TOPICS)}"
    for each in manual:
        if each.level == 1 and each.page not in _NOT_FOR_USERS:
            yield f"  {each.page:13}{each.title}"
    yield "A section's name is a topic too, and so is a link such as mocks.md#patterns. Any other word is searched for."


def show_topic(topic: str | None, is_whole: bool) -> None:
    """Carries out `studio docs`."""
    manual = read_manual()
    if not topic:
        Printer().say("\n".join(_index(manual)))
        return
    section = _find(topic, manual)
    parts = [each.text for each in (section, *section.inner)] if is_whole else _opening(section)
    Printer().say("\n\n".join(parts))
