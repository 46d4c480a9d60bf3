"""Our PPO as the baselines: `canfield benchmark cards canfield_train.baselines:graph`."""

from typing import Any

from canfield_agents import Agent, Task
from canfield_train.ppo.learner import PpoLearner
from canfield_train.settings import Settings
from canfield_train.vec_env import CanfieldVecEnv

POINTS = 10  # of a curve
_TUNED = {"n_epochs": 2, "ent_coef": 0.04, "gae_lambda": 0.8}  # for both networks


def fit(task: Task, **keys: Any) -> Agent:
    """Spend the task's budget on PPO, in float32 as on any processor, with these settings."""
    keys = {"num_envs": 256, "bfloat16": False, **keys, **task.track.keywords}
    keys = {"actions": "piles"} | keys  # as in an env
    settings = Settings(steps=task.steps_left, seed=task.seed, **keys)
    if settings.workers != 1:
        raise ValueError("a track counts the steps of one process: use threads, and not workers")
    envs = task.make_vec(settings.num_envs, autoreset_mode="same-step", threads=settings.threads)
    learner = PpoLearner(settings, env=CanfieldVecEnv(envs))
    updates = task.steps_left // settings.rollout
    for update in range(updates):
        if update % max(updates // POINTS, 1) == 0:
            task.validate(learner.agent(learner.weights(learner.export(), {})))
        learner.learn(settings.learning_rate * (1 - update / updates), update / updates)
    agent = learner.agent(learner.weights(learner.export(), {}))
    task.validate(agent)
    return agent


def ppo(task: Task, batch_size: int = 1024) -> Agent:
    """For the track `features`."""
    keys = {"policy_layers": (256, 128), "value_layers": (256, 128), "learning_rate": 1.5e-3}
    return fit(task, num_envs=512, batch_size=batch_size, gamma=0.995, **keys, **_TUNED)


def mlp(task: Task) -> Agent:
    """The same network, for the track `cards`."""
    return ppo(task, batch_size=512)


def graph(task: Task) -> Agent:
    """For the track `cards`; and as `ppo`, for `open`."""
    return fit(task, policy="cards", batch_size=256, gamma=0.99, **_TUNED)


def moves(task: Task, **keys: Any) -> Agent:
    """For the tracks `moves` and `open-moves`. Options are settings of training."""
    return fit(task, **keys)
