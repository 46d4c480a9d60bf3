"""Each hand-built vector operation against the plain loop that it stands for."""

import ast
import itertools

import numba
import numpy as np
import pytest

from canfield_env.engine.core import lanes

pytestmark = pytest.mark.processor

PILE_SIZES = (16, 40)
CAP = 53
_RANDOM = np.random.default_rng(0).integers(-(2**63), 2**63, (3, 60))
SETS = [0, -1, 2**63 - 1, -(2**63), *(1 << n for n in range(63))]
SETS += [*_RANDOM[0].tolist(), *np.bitwise_and.reduce(_RANDOM).tolist()]


def members(bits):
    return {n for n in range(64) if bits >> n & 1}


def with_constants(source, *constants):
    """Sizes must be constants when a function is compiled, so they go into its source."""
    return numba.njit(eval(source.format(*constants), vars(lanes)))


def piles(size):
    """Records with a pile, as the engine has them, between bytes that nothing may touch."""
    kind = np.dtype([("before", "u1", (3,)), ("pile", "u1", (size,)), ("after", "u1", (64,))])
    rng = np.random.default_rng(size)
    records = rng.integers(0, 118, (12, kind.itemsize), np.uint8).view(kind)[:, 0]
    for row, edge in enumerate((0, 51, 52, 53, 64, 127, 128, 255)):
        records["pile"][row] = edge
    return records


def assert_writes(write, dtype, expected, *arguments):
    for at in (0, 3):
        out = np.full(len(expected) + 20, 99, dtype)
        wanted = out.copy()
        wanted[at : at + len(expected)] = expected
        write(out, at, *arguments)
        assert out.tobytes() == wanted.tobytes(), arguments


@pytest.mark.parametrize("size", PILE_SIZES)
def test_slots_holding(size):
    find = with_constants("lambda game, cards: slots_holding(game.pile, {}, cards)", CAP)
    for game, cards in itertools.product(piles(size), SETS):
        pile = game["pile"].tolist()
        expected = {slot for slot, card in enumerate(pile) if cards >> min(card, CAP) & 1}
        assert members(find(game, cards)) == expected


@pytest.mark.parametrize("size", [32, 40])
def test_slots_from(size):
    find = with_constants("lambda game: slots_from(game.pile, {})", CAP)
    for game in piles(size):
        assert members(find(game)) == set(np.flatnonzero(game["pile"] >= CAP))


@pytest.mark.parametrize("size", PILE_SIZES)
def test_cards_in_slots(size):
    find = with_constants("lambda game, slots: cards_in_slots(game.pile, {}, slots)", CAP)
    for game, slots in itertools.product(piles(size), SETS):
        expected = {min(int(game["pile"][slot]), CAP) for slot in members(slots) if slot < size}
        assert members(find(game, slots)) == expected


@pytest.mark.parametrize("size", PILE_SIZES)
def test_close_gap(size):
    close = with_constants("lambda game, slot: close_gap(game.pile, slot)")
    for slot in range(size):
        games, expected = piles(size), piles(size)
        expected["pile"][:, slot:-1] = expected["pile"][:, slot + 1 :]
        for game in games:
            close(game, slot)
        assert games.tobytes() == expected.tobytes()


@pytest.mark.parametrize(("size", "slots"), [(13, 16), (16, 16), (34, 40), (40, 40)])
def test_write_capped(size, slots):
    source = "lambda out, at, game: write_capped(out, at, {}, game.pile, {})"
    write = with_constants(source, size, CAP)
    for game in piles(slots):
        assert_writes(write, np.uint8, np.minimum(game["pile"][:size], CAP), game)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("size", [8, 9, 27, 40, 48, 64])
def test_write_flags(size, dtype):
    write = with_constants("lambda out, at, bits: write_flags(out, at, {}, bits)", size)
    for bits in SETS:
        assert_writes(write, dtype, [bits >> n & 1 for n in range(size)], bits)


@pytest.mark.parametrize("size", [1, 8, 21])
def test_write_each(size):
    write = with_constants("lambda out, at, values: write_each(out, at, values)")
    values = tuple(np.linspace(-1, 1, size, dtype=np.float32))
    assert_writes(write, np.float32, values, values)


@pytest.mark.parametrize("size", [1, 8, 25])
def test_write_shares(size):
    write = with_constants("lambda out, at, pairs: write_shares(out, at, pairs)")
    wholes = np.resize([13, 1, 52, 34, 4, 32, 3], size)
    for first in range(-2, 256):
        parts = first + np.arange(size)
        expected = np.float32(np.minimum(parts, wholes)) * np.float32(1 / wholes)
        pairs = tuple(zip(parts.tolist(), wholes.tolist(), strict=True))
        assert_writes(write, np.float32, expected, pairs)


@pytest.mark.parametrize("step", [16, 18])
def test_write_memberships(step):
    source = "lambda out, at, sets, cards: write_memberships(out, at, {}, sets, cards)"
    write, rng = with_constants(source, step), np.random.default_rng(0)
    for first, second in itertools.product(range(64), (0, 31, 32, 63)):
        sets = (0, -1, *rng.choice(SETS, 14).tolist())
        rows = [[each >> card & 1 for each in sets] for card in (first, second)]
        expected = [*rows[0], *[99] * (step - 16), *rows[1]]
        assert_writes(write, np.float32, expected, sets, (first, second))


@pytest.mark.parametrize(("size", "cap"), [(4, 3), (8, 3), (16, 1)])
def test_write_overlaps(size, cap):
    source = "lambda out, at, sets, cards: write_overlaps(out, at, sets, cards, {})"
    write, rng = with_constants(source, cap), np.random.default_rng(0)
    for cards in SETS:
        sets = (0, -1, *rng.choice(SETS, size - 2).tolist())
        sizes = np.array([min(len(members(each & cards)), cap) for each in sets], np.float32)
        assert_writes(write, np.float32, sizes * np.float32(1 / cap), sets, cards)


@pytest.mark.parametrize("sizes", [(6, 1), (2, 4), (4, 4), (3, 3)])
def test_overlapping(sizes):
    find = with_constants("lambda ones, others: overlapping(ones, others)")
    rng = np.random.default_rng(0)
    for choices in [[0], [-1], *[SETS] * 500]:
        ones, others = (tuple(rng.choice(choices, size).tolist()) for size in sizes)
        pairs = enumerate(itertools.product(ones, others))
        assert members(find(ones, others)) == {n for n, (one, other) in pairs if one & other}


@pytest.mark.parametrize("slots", [13, 16])
def test_write_run(slots):
    source = "lambda out, at, run, rank: write_run(out, at, {}, run, rank, 52)"
    write = with_constants(source, slots)
    rng = np.random.default_rng(0)
    for rank, size, _ in itertools.product(range(13), range(14), range(8)):
        cards = [4 * (rank - down) + int(rng.integers(4)) for down in range(min(size, rank + 1))]
        run = sum(1 << card for card in cards)
        assert_writes(write, np.uint8, cards + [52] * (slots - len(cards)), run, rank)


def test_local_copy():
    @numba.njit
    def copy_and_spoil(games):
        copy = lanes.local_copy(games[-1])
        games[-1] = games[0]
        games[1] = copy

    games = piles(40)
    expected = games[-1].tobytes()
    copy_and_spoil(games)
    assert games[1].tobytes() == expected != games[-1].tobytes()


def test_every_operation_has_a_test():
    with open(lanes.__file__) as file:
        functions = [each for each in ast.parse(file.read()).body if type(each) is ast.FunctionDef]
    operations = {each.name for each in functions if each.decorator_list}
    assert operations
    assert {f"test_{name}" for name in operations} <= globals().keys()
