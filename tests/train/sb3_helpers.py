"""Small Stable-Baselines3 models, and the games that they play."""

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
)

from canfield_agents import evaluate, play_games

DEALS = range(5)
CARD_ACTIONS = {"observation": "cards", "actions": "cards"}
torch.set_num_threads(1)


def single(auto_draw=True, **keywords):
    return gymnasium.make("canfield_env:Canfield-v0", infos="full", auto_draw=auto_draw, **keywords)


def envs(wrap=lambda env: env, rows=1, **keywords):
    return DummyVecEnv([lambda: wrap(single(**keywords))] * rows)


def model_on(env, algorithm=MaskablePPO):
    kind = "MultiInput" if isinstance(env.observation_space, gymnasium.spaces.Dict) else "Mlp"
    settings = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "policy_kwargs": {"net_arch": [16]}}
    if algorithm is RecurrentPPO:
        kind += "Lstm"
        settings["policy_kwargs"]["lstm_hidden_size"] = 16
    if algorithm is DQN:
        settings = {"buffer_size": 100}
    return algorithm(f"{kind}Policy", env, **settings, seed=0, device="cpu")


def trained(env, algorithm=MaskablePPO):
    return model_on(env, algorithm).learn(16)


def cards_in_its_own_env(model):
    """As a user would find them, in the first row. This changes the env."""
    env, cards = model.get_env(), []
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().training = False
    if env.has_attr("update_running_mean"):
        env.env_method("set_wrapper_attr", "update_running_mean", False)
    for deal in DEALS:
        env.unwrapped.set_options({"deal": deal})
        seen, state, ended = env.reset(), None, [False]
        while not ended[0]:
            keywords = {}
            if isinstance(model, MaskablePPO):
                keywords["action_masks"] = np.stack(env.env_method("action_masks"))
            action, state = model.predict(seen, state, deterministic=True, **keywords)
            seen, _, ended, infos = env.step(action)
        cards.append(infos[0]["foundation_cards"])
    return cards


def cards(agent, rules=None, **options):
    return evaluate(agent, rules, DEALS, **options).foundation_cards.tolist()


def games(agent, **options):
    return [record.actions for record in play_games(agent, deals=DEALS, **options)]


def transformed(change):
    return lambda env: gymnasium.wrappers.TransformObservation(env, change, env.observation_space)
