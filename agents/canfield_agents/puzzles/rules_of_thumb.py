"""Ways to answer a puzzle without a search. A set of puzzles must not reward any of them.

A rule of thumb takes the action that has the most of some trait, or the least. "Up whenever
possible" is one, and so is "the talon card that takes the fewest draws".
"""

import numpy as np

from canfield_agents.puzzles.puzzle import Puzzle
from canfield_env import Games, split_piles
from canfield_env.constants import DRAW, INTO_SPACE, TARGETS, UP
from canfield_env.games import as_pile_actions
from canfield_env.support import Array


def leads(puzzle: Puzzle) -> Array:
    """Each rule's score in this puzzle, less a guess's.

    A rule stands three times, as its ties go to the first action, to the last, or by chance.
    """
    legal = sorted(puzzle.winning + puzzle.losing)
    wins, scores = np.isin(legal, puzzle.winning), []
    for values in _traits(puzzle, legal).values():
        for best in (values.max(), values.min()):
            tied = wins[values == best]
            scores += [tied[0], tied[-1], tied.mean()]
    differences: Array = np.array(scores, float) - wins.mean()
    return differences


def _traits(puzzle: Puzzle, legal: list[int]) -> dict[str, Array]:
    """What one can see of each action at a glance, or just after making it."""
    game = puzzle.game()
    piles, games = split_piles(game.observe()), Games.from_games(game, "cards")[[0] * len(legal)]
    draws = np.array([each.count(DRAW) for each in as_pile_actions(games, [legal], False)])
    cards, targets = np.divmod(np.array(legal) - 1, TARGETS)
    from_talon = np.isin(cards, piles.talon)
    places = np.where(from_talon, (cards[:, None] == piles.talon).argmax(axis=1), -1)
    cards_up = games.play(legal)
    frees_reserve = (split_piles(games.observe()).reserve != piles.reserve).any(axis=1)
    return {
        "its id": np.array(legal),
        "goes up": targets == UP,
        "fills a space": targets == INTO_SPACE,
        "takes a talon card": from_talon,
        "takes a card of the waste": from_talon & (places < piles.waste_size),
        "takes the waste's top": from_talon & (draws == 0),
        "takes the reserve's top": np.isin(cards, piles.reserve),
        "frees a card of the reserve": frees_reserve,
        "the reserve, then the table, then up": 4 * frees_reserve
        + 2 * ~from_talon
        + (targets == UP),
        "needs no draw": draws == 0,
        "its draws": draws,
        "its draws, with the table's cards last": np.where(from_talon, draws, np.inf),
        "its place in the talon": places,
        "its place, with the table's cards last": np.where(from_talon, places, np.inf),
        "its card's other moves": (cards[:, None] == cards).sum(axis=1),
        "the cards that go up": cards_up,
        "the actions that follow": games.masks().sum(axis=1),
        "ends the game": games.is_over,
    }
