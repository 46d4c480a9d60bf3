"""Digests of every observation along many games. tests/data/trajectories.json holds the values."""

import hashlib

import numpy as np

from canfield_env import CanfieldVectorEnv, Rules, encode

ROWS = 64
PART_MOVES, OUTCOME = 107, 108
FEATURES, PER_ACTION, IS_BEST = 328, 10, 8
# The rules, and the steps of each row: 100,000 in all under the presets.
GAMES = {
    "classic": (Rules.preset("classic"), 530),
    "casino": (Rules.preset("casino"), 530),
    "relaxed": (Rules.preset("relaxed"), 530),
    "fan, draw 2": (Rules(visibility="fan", draw=2, passes=3), 100),
    "open, draw 1": (Rules("runs", True, 1, visibility="all"), 100),
}


def rounded(array):
    """To three decimals, since processors may round a last bit differently."""
    return np.floor(np.asarray(array, float) * 1000 + 0.3).astype("<i4")


def choose(step, lookahead, masks):
    """Odd rows play at random. Even rows follow the playouts, and so reach endgames too."""
    rows, actions = np.indices(masks.shape)
    noise = (rows * 7919 + actions * 104_729 + step * 1_299_709) ** 2 % 1009
    noise = np.where(rows % 4 == 0, 100 - actions, noise)
    is_best = lookahead[:, FEATURES + IS_BEST :: PER_ACTION] * (rows % 2 == 0)
    return ((1 + noise + 2000 * is_best * (1 + (actions > 0))) * masks).argmax(axis=1)


def trajectory(rules, steps):
    envs = CanfieldVectorEnv(ROWS, rules, "lookahead", on_illegal="raise")
    twins = CanfieldVectorEnv(ROWS, rules, "piles", on_illegal="raise")
    (lookahead, info), (piles, _) = envs.reset(seed=0), twins.reset(seed=0)
    hashes, wins = {}, 0
    for step in range(steps):
        masks = info["action_mask"]
        shown = {"piles": piles, "features": encode(piles, rules), "lookahead": lookahead}
        # Release 1.0 called some games stuck that the limit on part moves had stalled.
        at_limit = piles[:, PART_MOVES] == 32
        piles[at_limit, OUTCOME] = piles[at_limit, OUTCOME].clip(max=2)
        actions = choose(step, lookahead, masks)
        lookahead, rewards, ended, _, info = envs.step(actions)
        piles = twins.step(actions)[0]
        wins += int(np.sum(info.get("is_success", 0)))
        for name, array in (shown | {"masks": masks, "rewards": rewards, "ends": ended}).items():
            hashes.setdefault(name, hashlib.sha256()).update(rounded(array).tobytes())
    return {name: each.hexdigest()[:16] for name, each in hashes.items()} | {"wins": wins}


def trajectories():
    return {name: trajectory(*GAMES[name]) for name in GAMES}
