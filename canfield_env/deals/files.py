"""The one reader of deal files."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, TypeAlias

from canfield_env.cards import find_card, words
from canfield_env.deals.deal import Deal, DealLike, parse_number
from canfield_env.deals.deal_list import DealList
from canfield_env.engine.rules.cards import DECK
from canfield_env.support import checks
from canfield_env.support.text_files import read_text

MAX_FILE_BYTES = 256 * 2**20
MAX_LINE = 10_000
FORMAT_VERSION = 1
FORMAT_LINE = f"# canfield deals, format {FORMAT_VERSION}"

Deals: TypeAlias = Iterable[DealLike] | str | os.PathLike[str]

_FORMAT = re.compile(r"# canfield deals, format (\d{1,9})\b")
_JSON = re.compile(r'(?:\s*+(?:#|//).*+)*+\s*+(?=(?:\[\s*+)?\{\s*+["}])')  # ends where it begins
_NUMBER_LIKE = re.compile(r"[-+−]?[\d.][\d._eE+-]*|\d+[A-Za-z]\d*|[\dOoIl]*\d[\dOoIl]*")
_NUMBER_CELL = re.compile(r"""[\s"',;]*\d+["']? *[,;\t]""")
_EXACT_FLOAT = re.compile(r"(\d{1,15})\.0+")  # a longer one may have lost digits
_NO_VALUE = re.compile(
    r"""[\s"',;]*(#(DIV/0|REF|VALUE|NUM|NULL|SPILL)!|#NAME\?|(?i:#?n/?a|nan|null|-?inf(inity)?))[\s"',;]*"""
)
_DATE = re.compile(r"\d{4}([-.])\d\d?\1\d\d?|\d\d?([-.])\d\d?\2\d{4}")
_CARD_LIKE = re.compile(r"(10|[1-9ATJQK])[^\W\d_]|[CSDH](10|[1-9ATJQK])|(10|[1-9ATJQK])\?+", re.I)
_MANY_CARDS = 5  # a title may name a few cards, or hold words like "as"


def read_deals(path: str | os.PathLike[str]) -> Sequence[Deal]:
    """The deals of a file that holds one deal or deal number a line, or Solvitaire's JSON.

    Raises:
        ValueError: with the file, line and cause, if a line is wrong or there is no deal.
        OSError: if the file cannot be opened.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"a deal file's path must be a string or a Path, not {checks.brief(path)}")
    text = read_text(path, MAX_FILE_BYTES)
    try:
        lead = _JSON.match(text)
        deals = DealList.of(_read_json(text, lead.end()) if lead else _read_lines(text))
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    if not deals:
        raise ValueError(f"{path}: there is no deal in this file")
    return deals


def write_deals(file: IO[str], deals: DealList) -> None:
    file.write(f"{FORMAT_LINE}\n")
    for block in deals.blocks(2**16):
        file.writelines(f"{label}\n" for label in block.labels())


def as_deals(deals: Deals) -> DealList:
    """What a `deals=` argument names: a deal file, or deals in any form."""
    if isinstance(deals, str) and not os.path.exists(deals) and _looks_like_cards(words(deals)):
        raise ValueError("deals takes a sequence or a file's path; put a single deal in a list")
    found = DealList.of(read_deals(deals) if isinstance(deals, str | os.PathLike) else deals)
    if not found:
        raise ValueError("deals is empty: give at least one deal")
    return found


def _read_lines(text: str) -> Iterator[Deal | int]:
    stated = _FORMAT.match(text)
    if stated and int(stated[1]) > FORMAT_VERSION:
        raise ValueError(f"line 1: format {stated[1]} needs a newer canfield-env")
    above: list[str] | None = []  # the last title, until the first deal
    for number, line in enumerate(re.finditer("^.*$", text, re.MULTILINE), start=1):
        try:
            if line.end() - line.start() > MAX_LINE:
                raise ValueError(f"longer than the limit of {MAX_LINE:,} characters")
            if _NO_VALUE.fullmatch(line[0]):
                raise ValueError(f"{checks.brief(line[0])} is a spreadsheet's mark for no value")
            content = line[0].partition("#")[0]
            if not (found := words(content)):
                continue
            if above is not None and _is_title(line[0], found, above):
                above = found
            else:
                above = None
                yield _read_line(found)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None


def _is_title(line: str, found: list[str], above: list[str]) -> bool:
    """Whether a line above the first deal may be skipped. When in doubt, it may not."""
    numbers_the_columns = found in ([str(first + n) for n in range(DECK)] for first in (0, 1))
    if numbers_the_columns or (len(found) == 1 and _DATE.fullmatch(found[0])):
        return True
    is_numbers = len(found) < DECK and all(map(_NUMBER_LIKE.fullmatch, found))
    is_noted_number = (
        _NUMBER_CELL.match(line)
        or (found[0].isdigit() and not re.search("deal|game", line, re.I))
        or (len(above) == 1 and len(found) == 2 and found[1].isdigit())  # under a column's heading
    )
    return not (is_numbers or is_noted_number or _looks_like_cards(words(line)))


def _looks_like_cards(found: list[str]) -> bool:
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


def _read_line(found: list[str]) -> Deal | int:
    if len(found) == 1:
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


def _read_json(text: str, at: int) -> Iterator[Deal]:
    """Solvitaire's deals: one object, several in a row, or a list of them."""
    decoder, filled = json.JSONDecoder(), re.compile(r"\S")
    while start := filled.search(text, at):
        at, item = start.start(), ""
        try:
            value, end = decoder.raw_decode(text, at)
            for index, each in enumerate(value if isinstance(value, list) else [value], start=1):
                item = f", deal {index} of the list" if isinstance(value, list) else ""
                yield _solvitaire_deal(each)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}: broken JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, at) + 1
            raise ValueError(f"line {line}{item}: {error}") from None
        at = end


def _flatten(value: Any) -> list[str]:
    if isinstance(value, list):
        return [word for each in value for word in _flatten(each)]
    return [] if value is None else words(str(value))


def _solvitaire_deal(deal: Any) -> Deal:
    if not isinstance(deal, dict):
        raise ValueError(f"a JSON deal is an object, not {checks.brief(deal)}")
    piles = []
    sizes = {"reserve": 13, "foundations": 1, "tableau piles": 4, "stock": 34, "waste": 0}
    for key, size in sizes.items():
        piles.append(_flatten(deal.get(key)))
        if len(piles[-1]) != size:
            raise ValueError(f'"{key}" must hold {size} cards at the deal, not {len(piles[-1])}')
    if any(len(_flatten(column)) != 1 for column in deal["tableau piles"]):
        raise ValueError('each of the "tableau piles" must hold one card')
    reserve, foundation, columns, stock, _ = piles
    return Deal(
        (*reserve, *foundation, *columns, *reversed(stock))
    )  # piles are listed bottom first
