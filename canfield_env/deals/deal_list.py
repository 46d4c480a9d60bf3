"""Many deals, held compactly."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import overload

import numpy as np
from numpy.typing import NDArray

from canfield_env.cards import NAMES
from canfield_env.constants import DECK, LAST_DEAL
from canfield_env.deals.deal import NO_DECKS, Deal, DealLike, as_deal, check_number
from canfield_env.engine.rules.dealing import fill_decks, hash_decks
from canfield_env.support import checks

MAX_DEALS = 100_000_000
_INDEX = {name: card for card, name in enumerate(NAMES)}


class DealList(Sequence[Deal]):
    """A sequence of deals that takes 8 bytes for a numbered one, and 60 for a written one.

    `codes` holds each deal's number, or `~row` for the deal in that row of `written`.
    """

    def __init__(self, codes: NDArray[np.int64], written: NDArray[np.uint8] = NO_DECKS) -> None:
        self.codes, self.written = codes, written

    @staticmethod
    def of(deals: Iterable[DealLike]) -> "DealList":
        if isinstance(deals, DealList):
            return deals
        if isinstance(deals, range):
            return _numbered(deals)
        if isinstance(deals, np.ndarray) and deals.ndim == 1 and deals.dtype.kind in "iu":
            _check_count(len(deals))
            if ((deals >= 0) & (deals <= LAST_DEAL)).all():  # or else the loop names the row
                return DealList(deals.astype(np.int64))
        if not isinstance(deals, Iterable) or isinstance(deals, bytes):
            raise ValueError(
                f"deals must be a sequence of deals or a file's path, not {checks.brief(deals)}"
            )
        if isinstance(deals, Sized):
            _check_count(len(deals))
        codes, cards = array("q"), bytearray()
        for each in deals:
            try:
                deal = as_deal(each) if isinstance(each, str | Deal) else None
                number = check_number(each) if deal is None else deal.number
            except ValueError as error:
                is_one = isinstance(deals, Sized) and len(deals) == 1
                raise ValueError(error if is_one else f"row {len(codes)}: {error}") from None
            if number is not None:
                codes.append(number)
            elif deal is not None:
                codes.append(~(len(cards) // DECK))
                cards.extend(map(_INDEX.__getitem__, deal.cards))
            _check_count(len(codes))
        return DealList(np.array(codes, np.int64), np.array(cards, np.uint8).reshape(-1, DECK))

    @staticmethod
    def checked(codes: NDArray[np.int64], written: NDArray[np.uint8]) -> "DealList":
        """From arrays that were stored. Compiled code checks no index, so they must be sound."""
        kinds: object = (codes.dtype, codes.ndim, written.dtype, written.shape[1:])
        if (
            kinds != (np.int64, 1, np.uint8, (DECK,))
            or (np.sort(written) != np.arange(DECK)).any()
            or (~codes >= len(written)).any()
        ):
            raise ValueError("its deals are not deals")
        return DealList(codes, written)

    def first_of_each(self) -> slice | NDArray[np.intp]:
        """An index that takes each deal once. A deal that comes again is no fresh trial."""
        if len(self.written) == 0 and (self.codes[1:] > self.codes[:-1]).all():
            return slice(None)
        return np.sort(np.unique(self.hashes(), return_index=True)[1])

    def hashes(self) -> NDArray[np.int64]:
        """A number for each deal, which is the same whether it is numbered or written as cards."""
        return np.concatenate([block.seeds(0) for block in self.blocks(2**16)])

    def decks(self) -> NDArray[np.uint8]:
        """The cards, (n, 52), with ranks counted from the Ace."""
        decks = np.empty((len(self), DECK), np.uint8)
        fill_decks(decks, self.codes, self.written)
        return decks

    def seeds(self, seed: int) -> NDArray[np.int64]:
        """A seed for each game: a lossy hash of its cards, which does not give the deal away."""
        seeds = np.empty(len(self), np.int64)
        key = np.random.SeedSequence(seed).generate_state(1, np.uint64).view(np.int64)[0]
        hash_decks(self.decks(), key, seeds)
        return seeds

    def digest(self) -> str:
        """A checksum, by which a stored job knows its deals again."""
        digest = hashlib.sha256()
        for block in self.blocks(2**16):
            digest.update(block.codes.astype("<i8").tobytes() + block.written.tobytes())
        return digest.hexdigest()

    def labels(self) -> list[int | str]:
        """Each deal's number if it has one, else its text: a line of a deal file."""
        return [code if code >= 0 else str(self[at]) for at, code in enumerate(self.codes.tolist())]

    def select(self, rows: slice | NDArray[np.bool_]) -> "DealList":
        codes = self.codes[rows].copy()
        is_written = codes < 0
        written = self.written[~codes[is_written]]
        codes[is_written] = ~np.arange(len(written))
        return DealList(codes, written)

    def blocks(self, size: int) -> Iterator["DealList"]:
        return (self[first : first + size] for first in range(0, len(self), size))

    def __len__(self) -> int:
        return len(self.codes)

    @overload
    def __getitem__(self, index: int) -> Deal: ...
    @overload
    def __getitem__(self, index: slice) -> "DealList": ...
    def __getitem__(self, index: int | slice) -> "Deal | DealList":
        if isinstance(index, slice):
            return self.select(index)
        code = int(self.codes[index])
        if code >= 0:
            return Deal.from_number(code)
        return Deal(tuple(NAMES[card] for card in self.written[~code].tolist()))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DealList):
            same = np.array_equal
            if same(self.codes, other.codes) and same(self.written, other.written):
                return True
        return (
            isinstance(other, Sequence)
            and len(self) == len(other)
            and all(ours == theirs for ours, theirs in zip(self, other, strict=True))
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} deals>"


def _check_count(count: int) -> None:
    if count > MAX_DEALS:
        raise ValueError(f"too many deals: the limit is {MAX_DEALS:,}")


def _numbered(numbers: range) -> DealList:
    if not numbers:
        return DealList(np.zeros(0, np.int64))
    first, last = check_number(numbers[0]), check_number(numbers[-1])
    count = (last - first) // numbers.step + 1
    _check_count(count)
    codes = np.arange(count, dtype=np.int64)
    codes *= numbers.step if count > 1 else 0
    codes += first
    return DealList(codes)
