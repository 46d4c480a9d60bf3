"""The one reader of deal files. It reads JSON itself, and leaves other text to `lines`."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, TypeAlias

from canfield_env.cards import RANK_LETTERS, words
from canfield_env.deals.deal import Deal, DealLike, deal_of_entry
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.lines import LineReader, looks_like_cards
from canfield_env.support import checks
from canfield_env.support.text_files import read_text

MAX_FILE_BYTES = 256 * 2**20
FORMAT_VERSION = 1
FORMAT_LINE = f"# canfield deals, format {FORMAT_VERSION}"

Deals: TypeAlias = Iterable[DealLike] | str | os.PathLike[str]

_MOST_NOTICES = 5
_FORMAT = re.compile(r"# canfield deals, format (\d{1,9})\b")
# Matches up to where the JSON begins, if it does.
_JSON_LEAD = re.compile(r'(?:\s*+(?:#|//).*+)*+\s*+(?=(?:\[\s*+)?\{\s*+["}])')
_NUMERIC_RANK = re.compile(r"^1[0-3]?(?=[CSDH]$)", re.I)


def read_deals(path: str | os.PathLike[str]) -> Sequence[Deal]:
    """The deals of a file with one deal or deal number per line, a column `deal`, or JSON.

    It warns of each line with digits or cards that it skips as a title.

    Raises:
        ValueError: with the file, line and cause, if a line is wrong or there is no deal.
        OSError: if the file cannot be opened.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"a deal file's path must be a string or a Path, not {checks.brief(path)}")
    text = read_text(path, MAX_FILE_BYTES)
    stated = _FORMAT.match(text)
    with checks.located(f"{path}, line 1"):
        checks.format_version(int(stated[1]) if stated else 1, FORMAT_VERSION)
    lead, lines = _JSON_LEAD.match(text), LineReader(text, is_ours=bool(stated))
    try:
        deals = DealList.of(_read_json(text, lead.end()) if lead else lines)
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    if lines.notices:
        shown = lines.notices[:_MOST_NOTICES]
        if more := len(lines.notices) - len(shown):
            shown.append(f"and {more:,} more lines")
        warnings.warn(f"{path}: {'; '.join(shown)}", stacklevel=2)
    if not deals:
        raise ValueError(f"{path}: there is no deal in this file")
    return deals


def write_deals(file: IO[str], deals: DealList) -> None:
    file.write(f"{FORMAT_LINE}\n")
    for block in deals.blocks(2**16):
        file.writelines(f"{label}\n" for label in block.labels())


def as_deals(deals: Deals) -> DealList:
    """What a `deals=` argument names: a deal file, or deals in any form."""
    if isinstance(deals, str) and not os.path.exists(deals) and looks_like_cards(words(deals)):
        raise ValueError("deals takes a sequence or a file's path; put a single deal in a list")
    found = DealList.of(read_deals(deals) if isinstance(deals, str | os.PathLike) else deals)
    if not found:
        raise ValueError("deals is empty: give at least one deal")
    return found


def _read_json(text: str, at: int) -> Iterator[Deal]:
    """Solvitaire's deals, or those of our results and records: one object, several, or a list."""
    decoder, filled = json.JSONDecoder(), re.compile(r"\S")
    played: set[Deal] = set()  # records hold a deal once for each agent
    while start := filled.search(text, at):
        at, item = start.start(), ""
        try:
            value, end = decoder.raw_decode(text, at)
            value = value.get("results", value) if isinstance(value, dict) else value
            for index, each in enumerate(value if isinstance(value, list) else [value], start=1):
                item = f", deal {index} of the list" if isinstance(value, list) else ""
                deal = _deal_of(each)
                if "agent" not in each or deal not in played:
                    yield deal
                if "agent" in each:
                    played.add(deal)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}: broken JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, at) + 1
            raise ValueError(f"line {line}{item}: {error}") from None
        at = end


def _deal_of(entry: Any) -> Deal:
    if not isinstance(entry, dict):
        raise ValueError(f"a JSON deal is an object, not {checks.brief(entry)}")
    if "agents" in entry:
        raise ValueError(
            "this is the summary of an evaluation, which lists no deals; use its --csv"
        )
    return deal_of_entry(entry) if "deal" in entry else _solvitaire_deal(entry)


def _flatten(value: Any) -> list[str]:
    if isinstance(value, list):
        return [word for each in value for word in _flatten(each)]
    cards = [] if value is None else words(str(value))
    return [_NUMERIC_RANK.sub(_rank_letter, card) for card in cards]


def _rank_letter(rank: re.Match[str]) -> str:
    """Solvitaire also writes the ranks as 1 to 13."""
    return RANK_LETTERS[int(rank[0]) - 1]


def _solvitaire_deal(deal: Any) -> Deal:
    piles = []
    sizes = {"reserve": 13, "foundations": 1, "tableau piles": 4, "stock": 34, "waste": 0}
    for key, size in sizes.items():
        piles.append(_flatten(deal.get(key)))
        if len(piles[-1]) != size:
            raise ValueError(f'"{key}" must hold {size} cards at the deal, not {len(piles[-1])}')
    if any(len(_flatten(column)) != 1 for column in deal["tableau piles"]):
        raise ValueError('each of the "tableau piles" must hold one card')
    reserve, foundation, columns, stock, _ = piles
    stock.reverse()  # every pile is listed bottom first
    return Deal((*reserve, *foundation, *columns, *stock))
