"""Random steps under all rules, with the invariants checked after each.

Usage: python -m tests.soak STEPS        (with NUMBA_BOUNDSCHECK=1, every index is checked too)
"""

import sys

import numpy as np

import canfield_agents
from canfield_env import CanfieldVectorEnv, encode, solve
from tests.helpers import ALL_RULES, random_legal

OBSERVATION = {"piles": "lookahead", "cards": "cards"}


def soak(rules, rows, steps, seed, actions):
    """Gives the number of games that ended."""
    envs = CanfieldVectorEnv(rows, rules, "piles", on_illegal="raise", actions=actions)
    rng = np.random.default_rng(seed)
    piles, info = envs.reset(seed=seed)
    cards, games = np.ones(rows), 0
    for step in range(steps):
        piles, rewards, ended, _, info = envs.step(random_legal(rng, info["action_mask"]))
        # Rebuilding refuses all but 52 different cards in sound piles, with counters that fit.
        assert encode(piles, rules, "piles").tobytes() == piles.tobytes()
        cards += rewards
        if ended.any():
            assert (info["foundation_cards"][ended] == cards[ended]).all()
            cards[ended], games = 1, games + ended.sum()
        if step % 64 == 0:
            seen = encode(piles[:64], rules, OBSERVATION[actions], actions=actions)
            assert 0 <= seen.min() <= seen.max() <= 1
    return games


def main(total):
    rows = 1024 if total > 10**8 else 64
    steps, games = -(-total // (2 * rows * len(ALL_RULES))), 0
    for seed, rules in enumerate(ALL_RULES):
        games += sum(soak(rules, rows, steps, seed, actions) for actions in OBSERVATION)
        solve(seed, rules, max_nodes=20_000)
        canfield_agents.evaluate("search:budget=2,nodes=100", rules, [seed])
    print(f"{2 * rows * steps * len(ALL_RULES):,} steps and {games:,} games held the invariants")


if __name__ == "__main__":
    main(int(float(sys.argv[1])))
