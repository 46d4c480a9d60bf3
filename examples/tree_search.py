"""A fair Monte Carlo tree search (UCT), batched over many games with `Games`.

Each game gets a tree for each of several determinizations, which are shuffles of its unseen cards.
All the trees grow together, by one node a round. Usage: python examples/tree_search.py [DEALS]
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canfield_agents
from canfield_env import Games, Rules

Array = NDArray[Any]
SHUFFLES, ROUNDS, EXPLORATION = 6, 8, 8.0


class TreeSearch:
    name, observation, auto_draw = "tree search", "piles", True

    def __init__(self, rules: Rules) -> None:
        self.rules, self.greedy = rules, canfield_agents.load("greedy", rules)

    def reset(self, seeds: Array) -> None:
        self.rng = np.random.default_rng(seeds)

    def act(self, piles: Array, masks: Array) -> Array:
        actions: Array = masks.argmax(axis=1)
        rows = np.flatnonzero(masks.sum(axis=1) > 1)
        if len(rows):  # only the observation goes in, so the search is fair
            roots = Games.from_piles(piles[rows].repeat(SHUFFLES, axis=0), self.rules, self.rng)
            totals, visits = (each.reshape(len(rows), SHUFFLES, -1) for each in self.search(roots))
            values = (totals / visits.clip(min=1)).mean(axis=1)
            values[np.arange(len(rows)), self.greedy.act(piles[rows], masks[rows])] += 0.5
            actions[rows] = np.where(masks[rows], values, -1).argmax(axis=1)
        return actions

    def search(self, roots: Games) -> tuple[Array, Array]:
        """The summed scores and the visits of each root's actions."""
        size = len(roots)
        tree = roots[np.tile(np.arange(size), ROUNDS + 1)]  # round k adds the k-th `size` nodes
        legal = tree.masks()
        child = np.full(legal.shape, -1)
        totals, visits = np.zeros(legal.shape), np.zeros(legal.shape)
        for first in range(size, len(tree), size):
            nodes, action, walking, path = np.arange(size), np.zeros(size, int), np.arange(size), []
            while len(walking):  # selection, down to an edge that has no node yet
                at = nodes[walking]
                tried = visits[at] + 1e-9
                doubt = np.sqrt(np.log(2 + tried.sum(axis=1, keepdims=True)) / tried)
                bounds = np.where(legal[at], totals[at] / tried + EXPLORATION * doubt, -1)
                action[walking] = bounds.argmax(axis=1)
                path.append((walking, at, action[walking]))
                below = child[at, action[walking]]
                walking = walking[below >= 0]
                nodes[walking] = below[below >= 0]
            leaves, slots = tree[nodes], np.arange(first, first + size)  # expansion
            leaves.play(action)
            tree[slots], legal[slots], child[nodes, action] = leaves, leaves.masks(), slots
            scores = self.play_out(leaves)
            for trees, at, taken in path:  # backpropagation
                totals[at, taken] += scores[trees]
                visits[at, taken] += 1
        return totals[:size], visits[:size]

    def play_out(self, games: Games) -> Array:
        """The foundation cards that greedy play ends with."""
        cards, rows = games.foundation_cards, np.arange(len(games))
        while len(rows):
            cards[rows] += games.play(self.greedy.act(games.observe(), games.masks()))
            rows, games = rows[~games.is_over], games[~games.is_over]
        return cards


if __name__ == "__main__":
    deals = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    search = canfield_agents.evaluate(TreeSearch(Rules()), deals=deals)
    greedy = canfield_agents.evaluate("greedy", deals=deals)
    low, high = search.difference(greedy)["mean_cards_ci"]
    print(f"tree search: {search.won.mean():.1%} won; greedy: {greedy.won.mean():.1%} won")
    print(f"It gets {low:+.1f} to {high:+.1f} more cards up per game.")
