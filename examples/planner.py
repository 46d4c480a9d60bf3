"""A fair planner: guess the unseen cards, and see how often the solver wins after each move."""

import gymnasium
import numpy as np
from numpy.typing import NDArray

from canfield_env import Game, solve

GUESSES = 8
rng = np.random.default_rng(0)


def wins_after(guess: Game, action: int) -> bool:
    game = guess.copy()
    game.play(action)
    return solve(game, max_nodes=200).verdict == "winnable"


def plan(piles: NDArray[np.uint8]) -> int:
    """It reads only the observation, so it cannot know the true order of the unseen cards."""
    guesses = [Game.from_piles(piles, "classic", rng) for _ in range(GUESSES)]
    actions = guesses[0].legal_moves()
    if len(actions) < 2:  # a forced move, or a game that was over at the deal
        return max(actions, default=0)
    # Ties go to the higher action, so that it draws (action 0) only if that is better.
    return max((sum(wins_after(guess, a) for guess in guesses), a) for a in actions)[1]


env = gymnasium.make("canfield_env:Canfield-v0", observation="piles", auto_draw=True)
for deal in range(5):
    piles, info = env.reset(options={"deal": deal})
    terminated = False
    while not terminated:
        piles, reward, terminated, truncated, info = env.step(plan(piles))
    print(f"Deal {deal}: {info['outcome'].name.lower()} with {info['foundation_cards']} cards")
