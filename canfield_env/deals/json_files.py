"""Deals in JSON: Solvitaire's, and those of our own results and game records."""

import json
import re
from collections.abc import Iterator
from typing import Any

from canfield_env.cards import RANK_LETTERS, words
from canfield_env.deals.deal import Deal, as_deal
from canfield_env.support import checks

# Matches up to where the JSON begins, if it does.
JSON_LEAD = re.compile(r'(?:\s*+(?:#|//).*+)*+\s*+(?=(?:\[\s*+)?\{\s*+["}])')
_NUMERIC_RANK = re.compile(r"^1[0-3]?(?=[CSDH]$)", re.I)


def read_json(text: str, at: int) -> Iterator[Deal]:
    """One object, several in a row, or a list of them."""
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


def deal_of_entry(entry: dict[str, Any]) -> Deal:
    """The deal of one of our own JSON objects, which has `deal` and perhaps `deal_number`."""
    deal, number = as_deal(entry["deal"]), entry.get("deal_number", -1)
    if number == -1:
        return deal
    if (numbered := Deal.from_number(number)) != deal:
        raise ValueError(f"its cards are not those of deal number {number}")
    return numbered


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
