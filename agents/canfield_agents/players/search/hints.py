"""Hints for a person: the guided search's move, and what it expects after each move."""

import numpy as np

from canfield_agents.players.planner.plans import NO_STEP, PLAN
from canfield_agents.players.policy import shipped_ppo_cards
from canfield_agents.players.search.endgame import Endgames
from canfield_agents.players.search.guided_search import GuidedSearch, begin_steps
from canfield_agents.players.search.network_model import at_choices
from canfield_agents.players.search.rollout_search import returns_after, roll_out
from canfield_env import Game
from canfield_env.constants import DECK
from canfield_env.games import games_of
from canfield_env.piles import rebuild_games
from canfield_env.support import Array

_SHUFFLES = 32
_SOLVER_NODES = 1_000_000
_SEED = np.zeros(1, np.int64)


def hint(game: Game) -> tuple[dict[int, float], int]:
    """The foundation cards to expect after each legal move of a running game, and the best move.

    The search goes by more than these means: by proofs, safe moves and the policy. So its move gets
    at least the figure of any other. It reads only what the player has seen.
    """
    rules, piles = game.rules, game.observe()[None]
    search = GuidedSearch(shipped_ppo_cards(rules), rules, _SHUFFLES, depth=None)
    blanked = rebuild_games(piles, rules)
    expected = {move: _cards_after(search, blanked, move) for move in game.legal_moves()}
    for move, cards in _cards_after_candidates(search, blanked):
        expected[move] = max(expected[move], cards)
    (best,) = Endgames(rules, _SOLVER_NODES).winning_actions(piles, np.arange(1)).tolist()
    if best == NO_STEP:
        (best,) = search.choose(blanked, np.zeros(1, PLAN), _SEED).tolist()
        expected[best] = max(expected.values())
    else:
        expected[best] = DECK
    least = game.foundation_cards
    return {move: float(np.clip(cards, least, DECK)) for move, cards in expected.items()}, best


def _cards_after(search: GuidedSearch, game: Array, move: int) -> float:
    """If the policy plays on from a move of the piles."""
    copies, numbers = games_of(game.repeat(_SHUFFLES), search.rules), np.arange(_SHUFFLES)
    shuffled = search.model.determinize(copies, _SEED.repeat(_SHUFFLES), numbers)
    shuffled.play([move] * _SHUFFLES)
    games = at_choices(shuffled)
    return float(np.mean(games.foundation_cards + roll_out(search.model, games, search.settings)))


def _cards_after_candidates(search: GuidedSearch, game: Array) -> list[tuple[int, float]]:
    """The first move of each candidate, and its cards. A draw begins many, of which one is best."""
    root, numbers = games_of(game, search.rules, "cards"), np.arange(_SHUFFLES)
    actions, logits, _ = search.model.predict(root)
    is_step = logits > -np.inf
    returns = returns_after(search.model, root, _SEED, actions, is_step, numbers, search.settings)
    cards = root.foundation_cards + returns[is_step].mean(axis=1)
    moves = begin_steps(game.repeat(len(cards)), np.zeros(len(cards), PLAN), actions[is_step])
    return list(zip(moves.tolist(), cards.tolist(), strict=True))
