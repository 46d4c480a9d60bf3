"""Deals in lines of text: one on each, or a table of them, perhaps under a title."""

from __future__ import annotations

import collections
import contextlib
import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from canfield_env.cards import find_card, words
from canfield_env.constants import DECK
from canfield_env.deals.deal import Deal, parse_number
from canfield_env.support import checks

MAX_LINE = 10_000

# What spreadsheets make of a cell.
_EXACT_FLOAT = re.compile(r"(\d{1,15})\.0+")  # a longer one may have lost digits
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
_TOO_NARROW = re.compile(r"""[\s"',;]*#{3,}[\s"',;]*""")
_COMMENT = re.compile(r"\s*#+\s*[^#\s]")
_NO_VALUE = re.compile(
    r"""[\s"',;]*(#(DIV/0|REF|VALUE|NUM|NULL|SPILL)!|#NAME\?|(?i:#?n/?a|nan|null|-?inf(inity)?))[\s"',;]*"""
)

# The heading and the last rows of a table.
_HEADINGS = (["deal"], ["deals"], ["deal_number"], ["deal", "number"])
_TOTAL = re.compile(r"\s*((grand |sub-?)?totals?|sum)[\s:]*", re.I)
_AVERAGE = re.compile(r"\s*(average|mean)[\s:]*", re.I)
_DOUBT = "it may be a row of totals, and not a deal: remove or rename it"

# What tells a title from a deal that is written wrongly.
_NUMBER_LIKE = re.compile(r"[-+−]?[\d.][\d._eE+-]*|\d+[A-Za-z]\d*|[\dOoIl]*\d[\dOoIl]*")
_NUMBER_CELL = re.compile(r"""[\s"',;]*\d+["']? *[,;\t]""")
_DATE = re.compile(r"\d{4}([-.])\d\d?\1\d\d?|\d\d?([-.])\d\d?\2\d{4}")
_CARD_LIKE = re.compile(r"(10|[1-9ATJQK])[^\W\d_]|[CSDH](10|[1-9ATJQK])|(10|[1-9ATJQK])\?+", re.I)
_MANY_CARDS = 5  # a title may name a few cards, or hold words like "as"
_COUNT_IN_WORDS = re.compile(r"""[\s"',;]*\d+ [\w -]*\b(deals|games)\b""", re.I)
_DAY_AND_YEAR = re.compile(r"\b\d\d?,? (19|20)\d\d\b")
_LIST_OF_NUMBERS = re.compile(r"(?<![\w.:/-])\d+([ \t]*[,;][ \t]*|[ \t]+| and )\d+(?![\w.:/-])")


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
        cells, size = _read_row(
            map(self._lines.__getitem__, range(at, len(self._lines))), delimiter
        )
        return cells, at + size

    def _table_here(self) -> _Table | None:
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
                if table := _Table.under(names, cells, delimiter):
                    self._at = body
                    return table
        return None

    def _skip_titles(self) -> _Table | None:
        """Go to the first line that is to be read. Gives the table, if it is a table's row."""
        title = ""
        for line in self._filled_lines():
            if table := self._table_here():
                return table
            found, is_headed = words(line.partition("#")[0]), words(title.lower()) in _HEADINGS
            if _is_no_value(line) or not found or not _is_title(line, found, words(title)):
                self._has_heading |= is_headed
                break
            if _may_hold_a_deal(found) or is_headed:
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

    def _column(self, table: _Table) -> Iterator[Deal | int]:
        seen: set[Deal | int] = set()
        while self._at < len(self._lines):
            line, after = self._lines[self._at], self._at + 1
            if self._is_skipped(self._at) and line.lstrip().startswith("#"):
                if _may_hold_a_deal(words(table.cell(_read_row(iter([line]), table.delimiter)[0]))):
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
        and any(_NUMBER_LIKE.fullmatch(word) for word in found)
        and not any(find_card(word) is not None for word in found)
    ):
        raise ValueError(
            f"{checks.brief(' '.join(found))} is not a deal number "
            "(write one per line, in plain digits)"
        )
    return Deal(tuple(found))


@dataclass
class _Table:
    """A table whose heading has been read.

    Attributes:
        repeats_deals: it has a column of agents, and so holds each deal once for each.
    """

    delimiter: str
    width: int
    column: int
    repeats_deals: bool

    def __post_init__(self) -> None:
        self._last_averages: list[tuple[int, str]] = []
        self._averages: collections.Counter[str] = collections.Counter()

    @staticmethod
    def under(names: list[str], cells: list[str], delimiter: str) -> _Table | None:
        """The table with this heading and first row, if one of several columns is the deal's."""
        named = [words(name.lower()) for name in names]
        columns = [named.index(each) for each in _HEADINGS if each in named]
        has_others = sum(map(bool, named)) > 1 or named[:1] == [[]]  # as pandas' index has
        cards = sum(find_card(cell.strip()) is not None for cell in cells)
        if not (columns and has_others and len(cells) > 1 and cards < 2):
            return None
        table = _Table(delimiter, len(names), columns[0], ["agent"] in named)
        return table if words(table.cell(cells)) or len(cells) == len(names) else None

    def cell(self, cells: list[str]) -> str:
        return "".join(cells[self.column : self.column + 1])

    def deal_in(self, cells: list[str], line: int) -> str:
        if any(map(words, cells[self.width :])):
            raise ValueError(f"it has more cells than the {self.width} that the heading names")
        if not words(self.cell(cells)):
            raise ValueError("its cell in the column deal is empty")
        if any(map(_TOTAL.fullmatch, cells)):
            raise ValueError(_DOUBT)
        if label := next(filter(_AVERAGE.fullmatch, cells), None):
            self._last_averages.append((line, label))
            self._averages[label] += 1
        else:
            self._last_averages.clear()
        return self.cell(cells)

    def footer(self) -> tuple[int, str] | None:
        """After the last row: a line that may be an average of those above, and what to say.

        "Average" may also be a level of difficulty. Then it comes again, or other rows follow it.
        """
        lone = (line for line, label in self._last_averages if self._averages[label] == 1)
        return next(((line, _DOUBT) for line in lone), None)


def _read_row(lines: Iterator[str], delimiter: str) -> tuple[list[str], int]:
    """The cells of the row that begins these lines, and how many lines it takes."""
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(f"{line}\n")
            yield taken[-1]

    cells = next(csv.reader(taking(), delimiter=delimiter, skipinitialspace=True), [])
    if len(taken) > 1:  # a quote that was never closed would swallow the rows below it
        try:
            next(csv.reader(taken, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise csv.Error("a cell begins with a quote that is not closed") from None
    return cells, len(taken)


def _is_title(line: str, found: list[str], above: list[str]) -> bool:
    """Whether a line may be skipped. When in doubt, it may not. `above` is the last title."""
    numbers_the_columns = found in ([str(first + n) for n in range(DECK)] for first in (0, 1))
    if numbers_the_columns or (len(found) == 1 and _DATE.fullmatch(found[0])):
        return True
    is_numbers = len(found) < DECK and all(map(_NUMBER_LIKE.fullmatch, found))
    is_noted_number = (
        _NUMBER_CELL.match(line)
        or (found[0].isdigit() and not _COUNT_IN_WORDS.match(line))
        or (len(above) == 1 and len(found) == 2 and found[1].isdigit())  # under a column's heading
    )
    if is_numbers or is_noted_number or looks_like_cards(words(line)):
        return False
    if _LIST_OF_NUMBERS.search(_DAY_AND_YEAR.sub("", line.partition("#")[0])):
        raise ValueError(
            f"{checks.brief(line)} may be a title or a list of deals: write one deal per line, "
            "or begin a title with #"
        )
    return True


def _may_hold_a_deal(found: list[str]) -> bool:
    """Whether skipping these words deserves a notice: they hold digits, or cards."""
    is_card = (find_card(word) is not None and word != "as" for word in found)
    return any(is_card) or any(char.isdigit() for word in found for char in word)


def looks_like_cards(found: list[str]) -> bool:
    """Whether these words are meant as a deal's cards, right or wrong."""
    cards = sum(find_card(word) is not None for word in found)
    near_cards = {word.upper() for word in found if _CARD_LIKE.fullmatch(word)}
    run_together = any(len(re.findall("[2-9][CSDH]", word.upper())) > 15 for word in found)
    split_up = sum(word.upper() in tuple("CSDH") for word in found) > 30
    return (
        split_up
        or cards >= min(_MANY_CARDS, len(found) // 2 + 1)
        or len(near_cards) > 30
        or run_together
    )
