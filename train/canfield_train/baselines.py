"""Our PPO as the baselines: `canfield benchmark cards canfield_train.baselines:graph`."""

from typing import Any

from canfield_agents import Agent, Task
from canfield_train.ppo.learner import PpoLearner
from canfield_train.settings import Settings
from canfield_train.vec_env import CanfieldVecEnv

POINTS = 10  # of a curve


def fit(task: Task, **keys: Any) -> Agent:
    """Spend the task's budget on PPO, in float32 as on any processor, with these settings."""
    keys = {"num_envs": 256, "bfloat16": False, **keys, **task.track.keywords}
    settings = Settings(steps=task.steps_left, seed=task.seed, **keys)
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


def ppo(task: Task) -> Agent:
    """For the track `features`."""
    keys = {"n_steps": 32, "gamma": 0.99, "gae_lambda": 0.93, "ent_coef": 0.03}
    return fit(task, batch_size=512, n_epochs=2, learning_rate=1e-3, **keys)


def mlp(task: Task) -> Agent:
    return fit(task, batch_size=512, n_epochs=2, learning_rate=1e-3)


def graph(task: Task) -> Agent:
    keys = {"n_epochs": 2, "gamma": 0.99, "gae_lambda": 0.88}
    return fit(task, policy="cards", n_steps=8, batch_size=256, **keys)


def open_ppo(task: Task) -> Agent:
    return fit(task, policy="cards", n_steps=8, batch_size=256)
