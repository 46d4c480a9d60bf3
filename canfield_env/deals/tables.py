"""Deals in a table's column named `deal`."""

import collections
import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from canfield_env.cards import find_card, words

HEADINGS = (["deal"], ["deals"], ["deal_number"], ["deal", "number"])
_TOTAL = re.compile(r"\s*((grand |sub-?)?totals?|sum)[\s:]*", re.I)
_AVERAGE = re.compile(r"\s*(average|mean)[\s:]*", re.I)
_DOUBT = "it may be a row of totals, and not a deal: remove or rename it"


@dataclass
class Table:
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
    def under(names: list[str], cells: list[str], delimiter: str) -> "Table | None":
        """The table with this heading and first row, if one of several columns is the deal's."""
        named = [words(name.lower()) for name in names]
        columns = [named.index(each) for each in HEADINGS if each in named]
        has_others = sum(map(bool, named)) > 1 or named[:1] == [[]]  # as pandas' index has
        cards = sum(find_card(cell.strip()) is not None for cell in cells)
        if not (columns and has_others and len(cells) > 1 and cards < 2):
            return None
        table = Table(delimiter, len(names), columns[0], ["agent"] in named)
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


def read_row(lines: Iterator[str], delimiter: str) -> tuple[list[str], int]:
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
