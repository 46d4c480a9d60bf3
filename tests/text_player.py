"""A player that reads nothing but the text, with the planner behind it."""

import re

import numpy as np

from canfield_agents import load
from canfield_env import Game, Outcome
from tests.helpers import mask_of

RANKS = ["a", *map(str, range(2, 11)), "j", "q", "k"]


def piles_of(text):
    base = RANKS.index(re.search(r"Base rank (\w+)", text)[1])

    def cards(title, size=0):
        codes = []
        listed = re.search(rf"^{title}[^:]*:(.*)", text, re.MULTILINE)[1]
        for unseen, rank, suit in re.findall(r"\((\d+) unseen\)|\b(\w+)([csdh])\b", listed):
            known = 4 * ((RANKS.index(rank) - base) % 13) + "csdh".index(suit) if rank else 53
            codes += [known] * int(unseen or 1)
        return codes + [52] * (size - len(codes))

    def number(before):
        return int(found[1]) if (found := re.search(rf"{before} (\d+)", text)) else 0

    heights = {card % 4: card // 4 + 1 for card in cards("Foundations")}
    waste, end = cards("Waste"), re.search(r"Game over: (\w+)", text)
    piles = cards("Reserve", 13) + [card for at in range(4) for card in cards(f"Column {at}", 13)]
    piles += waste + cards("Stock", 34 - len(waste)) + [heights.get(suit, 0) for suit in range(4)]
    piles += [base, len(waste), number("Pass") - 1, number("Turn-overs since progress:")]
    piles += [number("parts since progress:"), Outcome[end[1].upper()] if end else 0]
    return np.array(piles, np.uint8)


class TextPlanner:
    def __init__(self, rules):
        self.rules, self.planner = rules, load("planner", rules)

    def reset(self, seeds):
        self.planner.reset(seeds)

    def reply(self, text):
        game = Game.from_piles(piles_of(text), self.rules)
        (action,) = self.planner.act(piles_of(text)[None], mask_of(game)[None])
        return f"Let me think. \\boxed{{{game.move_name(action)}}}"
