"""Deals in lines of text: one on each, or a table of them."""

import contextlib
import csv
import re
from collections.abc import Iterator

from canfield_env.cards import find_card, words
from canfield_env.constants import DECK
from canfield_env.deals.deal import Deal, parse_number
from canfield_env.deals.tables import HEADINGS, Table, read_row
from canfield_env.deals.titles import NUMBER_LIKE, is_title, may_hold_a_deal
from canfield_env.support import checks

MAX_LINE = 10_000

_EXACT_FLOAT = re.compile(r"(\d{1,15})\.0+")  # a longer one may have lost digits
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
_TOO_NARROW = re.compile(r"""[\s"',;]*#{3,}[\s"',;]*""")
_COMMENT = re.compile(r"\s*#+\s*[^#\s]")
_NO_VALUE = re.compile(
    r"""[\s"',;]*(#(DIV/0|REF|VALUE|NUM|NULL|SPILL)!|#NAME\?|(?i:#?n/?a|nan|null|-?inf(inity)?))[\s"',;]*"""
)


class LineReader:
    """Iterates over a text's deals. Afterwards `notices` says what it skipped or doubted."""

    def __init__(self, text: str, is_ours: bool) -> None:
        self.notices: list[str] = []
        self._text, self._has_heading = text, is_ours
        self._lines: list[str] = []
        self._at = 0  # the index of the line that is being read

    def __iter__(self) -> Iterator[Deal | int]:
        self._lines = self._text.split("\n")
        try:
            table = self._skip_titles()
            yield from self._plain() if table is None else self._column(table)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"line {self._at + 1}: {error}") from None

    def _is_skipped(self, at: int) -> bool:
        """Whether a line is blank or a comment."""
        line = self._lines[at]
        if len(line) > MAX_LINE:
            self._at = at
            raise ValueError(f"longer than the limit of {MAX_LINE:,} characters")
        if words(line.partition("#")[0]):
            return False
        if line.startswith("#") and _TOO_NARROW.fullmatch(line):  # a banner, beside a comment
            return any(map(_COMMENT.match, self._lines[max(at - 1, 0) : at + 2]))
        return not (_is_no_value(line) or _is_no_value(re.split("[,;\t]", line, maxsplit=1)[0]))

    def _filled_lines(self) -> Iterator[str]:
        """The lines that are not skipped, from the present one on."""
        while self._at < len(self._lines):
            line = self._lines[self._at]
            if not self._is_skipped(self._at):
                yield line
            elif re.fullmatch(r"\s*#\d+\s*", line):
                self._note(f"was skipped as a comment: {line}")
            self._at += 1

    def _note(self, what: str) -> None:
        self.notices.append(f"line {self._at + 1} {what}")

    def _row_at(self, at: int, delimiter: str) -> tuple[list[str], int]:
        """The cells of the row that begins at a line, and the line after that row."""
        cells, size = read_row(map(self._lines.__getitem__, range(at, len(self._lines))), delimiter)
        return cells, at + size

    def _table_here(self) -> Table | None:
        """If this line is a table's heading: that table, and the line after it is the next."""
        for delimiter in ",;\t|":
            with contextlib.suppress(csv.Error):
                names, body = self._row_at(self._at, delimiter)
                rows = range(body, len(self._lines))
                first = next((at for at in rows if not self._is_skipped(at)), None)
                if first is None:
                    return None
                try:
                    cells = self._row_at(first, delimiter)[0]
                except csv.Error:  # which `_column` says, with its line
                    cells = names
                if table := Table.under(names, cells, delimiter):
                    self._at = body
                    return table
        return None

    def _skip_titles(self) -> Table | None:
        """Go to the first line that is to be read. Gives the table, if it is a table's row."""
        title = ""
        for line in self._filled_lines():
            if table := self._table_here():
                return table
            found, is_headed = words(line.partition("#")[0]), words(title.lower()) in HEADINGS
            if _is_no_value(line) or not found or not is_title(line, found, words(title)):
                self._has_heading |= is_headed
                break
            if may_hold_a_deal(found) or is_headed:
                self._note(f"was skipped as a title: {checks.brief(line)}")
            title = line
        return None

    def _plain(self) -> Iterator[Deal | int]:
        first: Deal | int | None = None
        top, others, written = self._at, 0, 0
        for line in self._filled_lines():
            deal = _read_deal(line)
            if first is None:
                first = deal
            else:
                others, written = others + 1, written + isinstance(deal, Deal)
            yield deal
        if first == others > 0 and not self._has_heading:
            self._at, doubt = (
                top,
                f"{first} may be a count of the deals below it; if so, remove it, and if it is a "
                "deal number, put the heading 'deal' above it",
            )
            if written == others:
                raise ValueError(doubt)
            self._note(f"was read as a deal number, but {doubt}")

    def _column(self, table: Table) -> Iterator[Deal | int]:
        seen: set[Deal | int] = set()
        while self._at < len(self._lines):
            line, after = self._lines[self._at], self._at + 1
            if self._is_skipped(self._at) and line.lstrip().startswith("#"):
                if may_hold_a_deal(words(table.cell(read_row(iter([line]), table.delimiter)[0]))):
                    self._note(
                        f"was skipped as a comment: {checks.brief(line)} (if it is a row, put its "
                        "first cell in quotes)"
                    )
            else:
                cells, after = self._row_at(self._at, table.delimiter)
                if any(map(words, cells)):
                    deal = _read_deal(table.deal_in(cells, self._at))
                    if deal not in seen:
                        yield deal
                    if table.repeats_deals:
                        seen.add(deal)
            self._at = after
        if footer := table.footer():
            self._at, doubt = footer
            raise ValueError(doubt)


def _is_no_value(cell: str) -> bool:
    return bool(_NO_VALUE.fullmatch(cell) or _TOO_NARROW.fullmatch(cell))


def _read_deal(text: str) -> Deal | int:
    found = words(text.partition("#")[0])
    if _TOO_NARROW.fullmatch(text):
        raise ValueError(f"{text.strip()} is a cell that a spreadsheet could not show; widen it")
    if _NO_VALUE.fullmatch(text) or not found:
        raise ValueError(f"{checks.brief(text)} is a spreadsheet's mark for no value")
    if len(found) == 1:
        if _THOUSANDS.fullmatch(found[0]):
            low, high = found[0][:-4], found[0].replace(".", "")
            raise ValueError(f"{found[0]} is ambiguous: write {low} or {high}")
        exact = _EXACT_FLOAT.fullmatch(found[0])
        if (number := parse_number(exact[1] if exact else found[0])) is not None:
            return number
    if (
        len(found) < DECK
        and any(NUMBER_LIKE.fullmatch(word) for word in found)
        and not any(find_card(word) is not None for word in found)
    ):
        raise ValueError(
            f"{checks.brief(' '.join(found))} is not a deal number "
            "(write one per line, in plain digits)"
        )
    return Deal(tuple(found))
