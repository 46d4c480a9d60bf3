"""Positions written in card names, and other things that many tests need."""

import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from canfield_env import Game, Rules, action_name

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
IDS = ("Canfield-v0", "CanfieldCasino-v0", "CanfieldRelaxed-v0")
OBSERVATIONS = ("piles", "features", "lookahead", "cards")
RANKS, SUITS = "A23456789TJQK", "CSDH"
DECK = [rank + suit for rank in RANKS for suit in SUITS]
ACTIONS = {action_name(action): action for action in range(75)}
CANFIELD = (sys.executable, "-m", "canfield_train.cli")

# Every combination of the rules that decide what can be played.
PLAY_RULES = [
    Rules(column_moves=moves, force_base=force, draw=draw, passes=passes)
    for moves, force, draw, passes in itertools.product(
        ("none", "whole", "runs"), (False, True), (1, 2, 3), (1, 3, None)
    )
]
ALL_RULES = [
    Rules(**{**vars(rules), "visibility": visibility})
    for rules in PLAY_RULES
    for visibility in ("top", "fan", "all")
]


def dealt(reserve="", base="AS", columns="", stock="", **rules):
    """A new game. The reserve and stock are given from the top; other cards fill the rest."""
    reserve, columns, stock = reserve.split(), columns.split(), stock.split()
    rest = iter([card for card in DECK[::-1] if card not in {*reserve, base, *columns, *stock}])
    for pile, size in ((columns, 4), (reserve, 13), (stock, 34)):
        pile += itertools.islice(rest, size - len(pile))
    text = " ".join([*reserve[::-1], base, *columns, *stock])
    return Game(text, Rules.preset("classic", **rules))


def position(columns, reserve="", waste="", stock="", up="AS", base="A", **rules):
    """A game in play, with columns like `"9S 8H | 3C | | KD"`. The stock is given from its top,
    the other piles from their bottoms, and the foundations by their tops. Cards that are not named
    lie under the waste, so that none of them is in the way."""

    def code(name):
        return 4 * ((RANKS.index(name[0]) - RANKS.index(base)) % 13) + SUITS.index(name[1])

    def padded(names, size):
        return [*map(code, names), *[52] * (size - len(names))]

    columns = [column.split() for column in columns.split("|")]
    heights = dict.fromkeys(SUITS, 0) | {name[1]: code(name) // 4 + 1 for name in up.split()}
    named = {*itertools.chain(*columns), *f"{reserve} {waste} {stock}".split()}
    rest = [name for name in DECK if name not in named and code(name) // 4 >= heights[name[1]]]
    waste = rest + waste.split()
    piles = [
        *padded(reserve.split(), 13),
        *itertools.chain(*(padded(column, 13) for column in columns)),
        *padded(waste + stock.split(), 34),
        *heights.values(),
        *(RANKS.index(base), len(waste), 0, 0, 0, 0),
    ]
    return Game.from_piles(piles, Rules.preset("classic", **rules))


def legal(game):
    return {action_name(action) for action in game.legal_moves()}


def play(game, *names):
    for name in names:
        game.play(ACTIONS[name])
    return game


def card_action(card, target):
    """The id that sends a card "up", into a "space" or onto a card, in a game whose base is Ace."""
    where = {"up": 0, "space": 3}.get(target, 1 if target[1] in "CD" else 2)
    return 1 + 4 * DECK.index(card) + where


def random_legal(rng, masks):
    return (rng.random(np.shape(masks)) * masks).argmax(-1)


def wander(game, rng, steps):
    """Play up to so many random moves, drawing less often than chance would."""
    for _ in range(steps):
        moves = game.legal_moves()
        if moves:
            game.play(max(moves[rng.integers(len(moves))], moves[rng.integers(len(moves))]))
    return game


def mask_of(game):
    return np.isin(
        range(75 if game.rules.column_moves == "runs" else 27), game.legal_moves() or [0]
    )


def run_python(code, **options):
    """Run code in a new process, and give its output."""
    environment = {**os.environ, **options.pop("env", {})}
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def promised(ours, released):
    """`ours` without the keys that have joined since `released`, which the API allows."""
    if isinstance(ours, dict) and isinstance(released, dict):
        return {key: promised(ours[key], released[key]) for key in released if key in ours}
    if isinstance(ours, list) and isinstance(released, list) and len(ours) == len(released):
        return list(map(promised, ours, released))
    return ours


def wait_until(is_done, process):
    """Poll for something that a process will do, and fail if it ends or hangs first."""
    deadline = time.monotonic() + 300
    while not is_done():
        assert process.poll() is None, "the process has ended"
        if time.monotonic() > deadline:
            process.kill()
            raise TimeoutError("the process hangs")
        time.sleep(0.01)


def hearing_ctrl_c():
    """For `preexec_fn`. A shell's background job ignores Ctrl-C, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def twin_of(game, seed):
    """The game's twin: it looks the same to the player, and has other hidden cards."""
    twin = Game.from_piles(game.observe(), game.rules, seed)
    assert (twin.reserve, twin.stock, twin.waste) != (game.reserve, game.stock, game.waste)
    return twin
