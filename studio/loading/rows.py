"""Loads a fixture with `cases` to one case for each row of its table."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from studio.domain.case import BrokenFixture, Case
from studio.domain.case_ids import CaseId, FixtureFile
from studio.domain.problems import Invalid, KeyPath, Problem, StudioError
from studio.domain.values import Json
from studio.loading.discovery import relative
from studio.loading.documents import Document
from studio.loading.files import Dependent, read_bytes
from studio.loading.fixtures import load_case
from studio.loading.placeholders import FixtureTemplate
from studio.loading.references import References
from studio.loading.routes import ModelChoice
from studio.loading.specs import FixtureSpec
from studio.loading.tables import EXTENSIONS, Table, TableRow, listed_table, parse_once, parse_table

SHARED_BY_ROWS = "All rows share this fixture, so an edit for one would change them all. Edit it or the table by hand."
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SAVE_AS_CSV = "In a spreadsheet, save it as CSV UTF-8"
_ROWS_BETWEEN_PAUSES = 200


@dataclass(frozen=True, slots=True)
class RowDocument(Document):
    """A fixture as one row fills it. A problem with a value that the row gave is at the row's line."""

    template: FixtureTemplate
    table_file: str
    row: TableRow

    def problem(self, message: str, path: KeyPath) -> Problem:
        in_fixture = Document.problem(self, message, path)
        if not self.template.depends_on_row(path):
            return in_fixture
        return Problem(f"{message} (at {in_fixture.place})", self.table_file, self.row.line)

    def may_hold(self, text: str) -> bool:
        return text in self.template.content or text in self.row.content


@dataclass(slots=True)
class TableFixture:
    """A fixture with `cases`, and its table as it was last read."""

    file: FixtureFile
    document: Document
    template: FixtureTemplate
    references: References
    table: Table
    is_inline: bool
    """The table is written in the fixture's own file."""

    @classmethod
    def read(cls, file: FixtureFile, document: Document, references: References) -> "TableFixture":
        """Raises StudioError."""
        data = parse_once(document).value
        if not isinstance(data, dict) or "cases" not in data:
            raise document.error("the fixture has no `cases`")
        is_inline = not isinstance(data["cases"], str)
        if is_inline:
            table = listed_table(document, ("cases",))
            references.files.hand_over(file.path, Dependent.fixture(file), Dependent.table(file))
        else:
            table = _read_table(document, data["cases"], replace(references, dependent=Dependent.table(file)))
        return cls(file, document, FixtureTemplate(data), references, table, is_inline)

    def read_again(self) -> "TableFixture":
        """With the table as it is now. Raises StudioError."""
        document = self.document
        if self.is_inline:
            document = Document(document.file, self.references.files.read(self.file.path, Dependent.table(self.file)))
        return self.read(self.file, document, self.references)

    def row_ids(self, keyword: str | None, among: Collection[str] | None = None) -> list[str]:
        """Of the rows that -k selects."""
        ids = list(self.table.rows) if among is None else [row for row in among if row in self.table.rows]
        if not keyword:
            return ids
        return [row for row in ids if keyword.lower() in CaseId(self.file.id, row).name.lower()]

    async def load(self, row_ids: list[str], choice: ModelChoice | None) -> list[Case] | BrokenFixture:
        """The cases of these rows. Raises StudioError for a mistake that no row is to blame for."""
        if mistakes := [self.document.problem(str(each), each.path) for each in self.template.mistakes(self.table)]:
            raise StudioError(*mistakes)
        cases = []
        by_row: dict[str, Case | BrokenFixture] = {}
        problems = []
        for number, row_id in enumerate(row_ids, 1):
            if number % _ROWS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)  # Other fixtures and key presses are served meanwhile.
            loaded = await self._load_row(row_id, choice)
            by_row[row_id] = loaded
            if isinstance(loaded, BrokenFixture):
                problems += loaded.problems
            else:
                cases.append(loaded)
        if not problems:
            return cases
        self._refuse_shared_mistakes(row_ids)
        return BrokenFixture(
            list({str(each): each for each in problems}.values()), fixed_tags(self.template.data), by_row=by_row
        )

    async def _load_row(self, row_id: str, choice: ModelChoice | None) -> Case | BrokenFixture:
        row = self.table.rows[row_id]
        tags = fixed_tags(self.template.data)
        if row.fault:
            return BrokenFixture([Problem(row.fault, self.table.file, row.line)], tags)
        document = RowDocument(self.document.file, self.document.text, self.template, self.table.file, row)
        try:
            with document.at():
                filled = self.template.fill(row, self.table.has_types)
            spec = document.validate(FixtureSpec, filled)
            tags = spec.tags
            case = await load_case(self.file, document, spec, self.references, choice)
        except StudioError as error:
            return BrokenFixture(error.problems, tags)
        case.id = case.id._replace(row=row_id)
        return case

    def _refuse_shared_mistakes(self, row_ids: list[str]) -> None:
        """A mistake that is there before any row is filled in, such as an unknown key, is reported only once."""
        unfilled = self._invalid_parts(self.template.data)
        for row_id in row_ids if unfilled else ():
            with suppress(Invalid):
                filled = self._invalid_parts(self.template.fill(self.table.rows[row_id], self.table.has_types))
                if shared := [problem for problem in unfilled if problem in filled]:
                    raise StudioError(*shared)
                return

    def _invalid_parts(self, data: dict[str, Json]) -> list[Problem]:
        try:
            self.document.validate(FixtureSpec, data)
        except StudioError as error:
            return error.problems
        return []


def fixed_tags(data: dict[str, Json]) -> list[str] | None:
    """The tags of a fixture with `cases`, or None if they depend on the row or cannot be read."""
    tags = data.get("tags") or []
    if isinstance(tags, list) and all(isinstance(tag, str) and "{{" not in tag for tag in tags):
        return tags
    return None


def _read_table(document: Document, written: str, references: References) -> Table:
    if not written.lower().endswith(EXTENSIONS):
        raise document.error(f"`cases` names a .csv, .tsv, .json, .jsonl or .yaml file. {_SAVE_AS_CSV}", "cases")
    with document.at("cases"):
        path = references.path(written)
    try:
        table = Document.read(path, references.files, references.dependent)
    except StudioError:
        with suppress(OSError):
            if read_bytes(path).startswith(_WORKBOOK_SIGNATURES):
                message = f"this is a workbook, such as .xlsx, under another name. {_SAVE_AS_CSV}"
                raise StudioError(Problem(message, relative(path, references.dependent.root), 1)) from None
        raise
    return parse_table(table)
