"""Compiles the kernels once, in two halves at a time, so that no worker of pytest repeats it."""

import subprocess
import sys

from tests.helpers import ROOT

HALVES = (
    """
import gymnasium, numpy as np
from canfield_agents import evaluate, play_games
from canfield_env import Game, Games, solve
for name in ("piles", "features", "lookahead", "cards"):
    Games([0]).observe(name, memory=False)
env = gymnasium.make("Canfield-v0", privileged=True)
env.reset(seed=0), env.step(0), env.reset(options={"game": Game.from_piles(Game(0).observe())})
games = Games([0])
games.play(games.masks().argmax(1)), games.foundation_cards, solve(15)
by_card = {"observation": "cards", "actions": "cards", "on_illegal": "raise"}
env, envs = gymnasium.make("Canfield-v0", **by_card), gymnasium.make_vec("Canfield-v0", **by_card)
env.step(env.reset(seed=0)[1]["action_mask"].argmax())
envs.step(envs.reset(seed=0)[1]["action_mask"].argmax(1)), envs.batch.all_actions([])
games = Games([0], actions="cards")
games.play(games.masks().argmax(1))
try:
    Game(0).parse_move("kd up")
except ValueError:
    pass
list(play_games("random", deals=[0]))
evaluate("search:budget=1,nodes=1", deals=[0])
""",
    """
from canfield_agents import evaluate, move_values
from canfield_agents.players.planner.self_play import encode_positions, play_deals
from canfield_agents.players.planner.weights import shipped_weights
from canfield_agents.players.search.hints import hint
from canfield_env import Games, Rules
move_values(Games([0]), 1)
evaluate("greedy", deals=[0], adjust_luck=True)
network = shipped_weights(Rules()).network
encode_positions(play_deals(network, Rules(), range(1), 2, 1, 1.0).positions)
evaluate(["planner:nodes=1", "search:guided=true,budget=1,nodes=1"], deals=[0])
hint(Games([0])[0])
import torch
from canfield_agents.players.networks.making import make_network
make_network("cards", {}, "cards", Rules())(torch.zeros(1, 52, 27))[0].sum().backward()
make_network("moves", {}, "cards", Rules(), "cards")(torch.zeros(1, 52, 32))[0].sum().backward()
""",
)


def warm():
    """A failure here is for the tests to report."""
    for process in [subprocess.Popen([sys.executable, "-c", half], cwd=ROOT) for half in HALVES]:
        process.wait()
