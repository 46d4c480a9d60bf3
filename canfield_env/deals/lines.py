"""Deals in lines of text: one on each, or in a table's column named `deal`."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from canfield_env.cards import find_card, words
from canfield_env.deals.deal import Deal, parse_number
from canfield_env.deals.titles import NUMBER_LIKE, is_title, may_hold_a_deal
from canfield_env.engine.rules.cards import DECK
from canfield_env.support import checks

MAX_LINE = 10_000

_HEADINGS = (["deal"], ["deals"], ["deal_number"], ["deal", "number"])
_EXACT_FLOAT = re.compile(r"(\d{1,15})\.0+")  # a longer one may have lost digits
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
_TOO_NARROW = re.compile(r"""[\s"',;]*#{3,}[\s"',;]*""")
_TOTAL = re.compile(r"\s*((grand |sub-?)?totals?|sum|average|mean)[\s:]*", re.I)
_COMMENT = re.compile(r"\s*#+\s*[^#\s]")
_NO_VALUE = re.compile(
    r"""[\s"',;]*(#(DIV/0|REF|VALUE|NUM|NULL|SPILL)!|#NAME\?|(?i:#?n/?a|nan|null|-?inf(inity)?))[\s"',;]*"""
)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


@dataclass(frozen=True)
class _Table:
    delimiter: str
    width: int
    column: int
    repeats_deals: bool  # as `evaluate --csv` does, once for each agent

    @staticmethod
    def under(heading: str, first_row: str) -> "_Table | None":
        """The table with this heading, if one of its several columns is the deal's."""
        for delimiter in ",;\t|":
            names = [words(cell.lower()) for cell in _cells(heading, delimiter)]
            columns = [names.index(each) for each in _HEADINGS if each in names]
            cells = _cells(first_row, delimiter)
            is_card = [find_card(cell.strip()) is not None for cell in cells]
            has_others = sum(map(bool, names)) > 1 or names[:1] == [[]]  # as pandas' index has
            if columns and has_others and len(cells) > 1 and sum(is_card) < 2:
                column = columns[0]
                if any(map(words, cells[column : column + 1])) or len(cells) == len(names):
                    return _Table(delimiter, len(names), column, names[:2] == [["agent"], ["fair"]])
        return None

    def deal_in(self, row: str) -> str:
        cells = _cells(row, self.delimiter)
        if any(map(words, cells[self.width :])):
            raise ValueError(f"it has more cells than the {self.width} that the heading names")
        if not any(map(words, cells[self.column : self.column + 1])):
            raise ValueError("its cell in the column deal is empty")
        if any(map(_TOTAL.fullmatch, cells)):
            raise ValueError("it may be a row of totals, and not a deal: remove or rename it")
        return cells[self.column]


class LineReader:
    """Iterates over a text's deals. Afterwards `notices` says what it skipped or doubted."""

    def __init__(self, text: str, is_ours: bool) -> None:
        self.notices: list[str] = []
        self._text, self._number = text, 0
        self._has_heading = is_ours

    def __iter__(self) -> Iterator[Deal | int]:
        try:
            lines = self._lines()
            table, first = self._skip_titles(lines)
            lines = itertools.chain(first, lines)
            yield from self._plain(lines) if table is None else self._column(table, lines)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"line {self._number}: {error}") from None

    def _lines(self) -> Iterator[str]:
        """The lines that are neither blank nor comments."""
        every = (found[0] for found in re.finditer("^.*$", self._text, re.MULTILINE))
        before = ""
        for line, after in itertools.pairwise(itertools.chain(every, [""])):
            self._number += 1
            if len(line) > MAX_LINE:
                raise ValueError(f"longer than the limit of {MAX_LINE:,} characters")
            is_banner = line.startswith("#") and (_COMMENT.match(before) or _COMMENT.match(after))
            if not (is_banner and _TOO_NARROW.fullmatch(line)):
                first_cell = re.split("[,;\t]", line, maxsplit=1)[0]
                if words(line.partition("#")[0]) or _is_no_value(line) or _is_no_value(first_cell):
                    yield line
                elif re.fullmatch(r"\s*#\d+\s*", line):
                    self.notices.append(f"line {self._number} was skipped as a comment: {line}")
            before = line

    def _skip_titles(self, lines: Iterator[str]) -> tuple[_Table | None, list[str]]:
        """Gives the table if there is one, and the first line that is to be read."""
        title = ""
        for line in lines:
            found, above = words(line.partition("#")[0]), words(title)
            if table := _Table.under(title, line):
                return table, [line]
            if _is_no_value(line) or not found or not is_title(line, found, above):
                self._has_heading |= words(title.lower()) in _HEADINGS
                return None, [line]
            if may_hold_a_deal(found) or words(title.lower()) in _HEADINGS:
                self.notices.append(
                    f"line {self._number} was skipped as a title: {checks.brief(line)}"
                )
            title = line
        return None, []

    def _plain(self, lines: Iterator[str]) -> Iterator[Deal | int]:
        first: Deal | int | None = None
        first_line, others, written = self._number, 0, 0
        for line in lines:
            deal = _read_deal(line)
            if first is None:
                first = deal
            else:
                others, written = others + 1, written + isinstance(deal, Deal)
            yield deal
        if first == others > 0 and not self._has_heading:
            doubt = (
                f"{first} may be a count of the deals below it; if so, remove it, and if it is a "
                "deal number, put the heading 'deal' above it"
            )
            if written == others:
                self._number = first_line
                raise ValueError(doubt)
            self.notices.append(f"line {first_line} was read as a deal number, but {doubt}")

    def _column(self, table: _Table, rows: Iterator[str]) -> Iterator[Deal | int]:
        seen: set[Deal | int] = set()
        for row in rows:
            deal = _read_deal(table.deal_in(row))
            if deal not in seen:
                yield deal
            if table.repeats_deals:
                seen.add(deal)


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
