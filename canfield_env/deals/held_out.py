"""Telling the test and validation deals from the others, by their numbers or by their cards."""

import functools
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from canfield_env.deals.deal import TEST_DEALS, TRAINING_DEALS, VALIDATION_DEALS
from canfield_env.deals.deal_list import DealList

_RECOGNISED = 1_000_000  # so many test deals, and validation deals, are known by their cards too

Numbers: TypeAlias = NDArray[np.int64]
Spans: TypeAlias = tuple[tuple[int, int], ...]  # each a first and a last number; they may overlap


def held_out_numbers(deals: DealList) -> Numbers:
    """The numbers of the test and validation deals among these, also of those written as cards."""
    numbered = deals.codes[(deals.codes >= 0) & (deals.codes < TRAINING_DEALS.start)]
    decks = deals.written[~deals.codes[deals.codes < 0]]
    if len(decks) == 0:
        return numbered
    tops, numbers = _index()
    nearest = numbers.take(tops.searchsorted(_tops(decks)), mode="clip").astype(np.int64)
    is_same = (DealList(nearest).decks() == decks).all(axis=1)
    return np.concatenate([numbered, nearest[is_same]])


def _tops(decks: NDArray[np.uint8]) -> Numbers:
    """The first ten cards as one number, which no two recognised deals share."""
    tops: Numbers = decks[:, :10] @ 52 ** np.arange(10, dtype=np.int64)
    return tops


@functools.cache
def _index() -> tuple[Numbers, NDArray[np.uint32]]:
    """The `_tops` of the recognised deals in order, and the number of each."""
    parts = [DealList.of(each[:_RECOGNISED]).codes for each in (TEST_DEALS, VALIDATION_DEALS)]
    known = DealList(np.concatenate(parts))
    tops = np.concatenate([_tops(block.decks()) for block in known.blocks(2**16)])
    order = tops.argsort()
    return tops[order], known.codes[order].astype(np.uint32)


def held_out_spans(deals: DealList) -> Spans:
    """The same numbers in short, so that a range of any length is one pair."""
    numbers = np.sort(held_out_numbers(deals))
    firsts = numbers[np.diff(numbers, prepend=numbers[:1] - 2) > 1]
    lasts = numbers[np.diff(numbers, append=numbers[-1:] + 2) > 1]
    return tuple(zip(firsts.tolist(), lasts.tolist(), strict=True))


def joined(*parts: Iterable[tuple[int, int]]) -> Spans:
    """The spans of all the parts, each once."""
    return tuple(sorted({(first, last) for part in parts for first, last in part}))


def within(numbers: Numbers, spans: Spans) -> Numbers:
    """Those of the numbers that lie in a span."""
    firsts, lasts = np.sort(np.array(spans, np.int64).reshape(-1, 2), axis=0).T
    begun, ended = firsts.searchsorted(numbers, "right"), lasts.searchsorted(numbers, "left")
    inside: Numbers = numbers[begun > ended]
    return inside
