"""A fair Monte Carlo tree search over card actions, with a network's priors and values.

It selects by PUCT and values a new leaf by the critic, as AlphaZero does. A node is what the player
knows, and each simulation plays one shuffle of the unseen cards (information set MCTS). The trees
of all games grow together, so that the network is asked about many leaves at once.

Usage: python examples/tree_search.py [DEALS] [NETWORK]
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import canfield_agents
from canfield_env import Games

Array = NDArray[Any]
SIMULATIONS, SHUFFLES = 64, 8
EXPLORATION = 12.0  # in cards, as the values are
TEMPERATURE = 3.0  # a trained policy is too sure of itself to explore by


@dataclass
class Node:
    """A position, with an entry for each of its legal actions. A return is a game's final cards."""

    actions: list[int]
    priors: Array
    value: float
    visits: Array
    totals: Array

    def select(self) -> int:
        means = (self.value + self.totals) / (1 + self.visits)
        doubts = self.priors * np.sqrt(1 + self.visits.sum()) / (1 + self.visits)
        return int((means + EXPLORATION * doubts).argmax())


class TreeSearch:
    name, observation, actions, games_at_once = "tree search", "piles", "cards", 32

    def __init__(self, network: Any) -> None:
        self.network, self.rules = network, network.rules

    def reset(self, seeds: Array) -> None:
        self.generators = [np.random.default_rng(seed) for seed in seeds]

    def act(self, piles: Array, masks: Array) -> Array:
        actions: Array = masks.argmax(axis=1)
        rows = np.flatnonzero(masks.sum(axis=1) > 1)
        if len(rows):  # only the observation goes in, so the search is fair
            guesses = [
                Games.from_piles([piles[row]] * SHUFFLES, self.rules, self.generators[row], "cards")
                for row in rows
            ]
            roots = self.search(Games.from_games(guesses, "cards"))
            actions[rows] = [root.actions[root.visits.argmax()] for root in roots]
        return actions

    def search(self, guesses: Games) -> list[Node]:
        """The root of each game's tree, given its shuffles side by side."""
        roots = self.expand(guesses[::SHUFFLES])
        trees: list[dict[bytes, Node]] = [{} for _ in roots]
        for _ in range(SIMULATIONS):
            self.simulate(guesses, roots, trees)
        return roots

    def simulate(self, guesses: Games, roots: list[Node], trees: list[dict[bytes, Node]]) -> None:
        """Walk down each tree to a new position or to the game's end, and back its value up."""
        paths = [[(root, root.select())] for root in roots]
        # Each action of a root meets the shuffles in the same order, so their luck cancels.
        turns = [root.visits[edge] % SHUFFLES for ((root, edge),) in paths]
        games = guesses[SHUFFLES * np.arange(len(roots)) + turns]
        walking = list(range(len(roots)))
        while walking:  # selection
            moved = games[walking]
            moved.play([node.actions[edge] for node, edge in (paths[row][-1] for row in walking)])
            games[walking] = moved
            reached = [
                (row, trees[row].get(key)) for row, key in zip(walking, moved.keys(), strict=True)
            ]
            walking = []
            for row, node in reached:
                if node:
                    paths[row].append((node, node.select()))
                    walking.append(row)
        returns, rows = (
            games.foundation_cards.astype(float),
            np.flatnonzero(~games.is_over).tolist(),
        )
        leaves = games[rows]
        for row, key, leaf in zip(rows, leaves.keys(), self.expand(leaves), strict=True):
            trees[row][key], returns[row] = leaf, leaf.value
        for path, cards in zip(paths, returns, strict=True):  # backup
            for node, edge in path:
                node.visits[edge] += 1
                node.totals[edge] += cards

    def expand(self, games: Games) -> list[Node]:
        seen, masks = games.observe(self.network.observation), games.masks()
        odds = self.network.probabilities(seen, masks) ** (1 / TEMPERATURE)
        priors = odds / odds.sum(axis=1, keepdims=True)
        values = games.foundation_cards + self.network.state_values(seen)
        nodes = []
        for mask, prior, value in zip(masks, priors, values, strict=True):
            legal = np.flatnonzero(mask).tolist()
            nodes.append(
                Node(legal, prior[legal], value, np.zeros(len(legal), int), np.zeros(len(legal)))
            )
        return nodes


if __name__ == "__main__":
    deals = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    network = canfield_agents.load(sys.argv[2] if len(sys.argv) > 2 else "ppo-cards")
    search = canfield_agents.evaluate(TreeSearch(network), deals=deals)
    bare = canfield_agents.evaluate(network, deals=deals)
    low, high = search.difference(bare)["mean_cards_ci"]
    print(f"tree search: {search.won.mean():.1%} won; the bare policy: {bare.won.mean():.1%} won")
    print(f"It gets {low:+.1f} to {high:+.1f} more cards up per game.")
