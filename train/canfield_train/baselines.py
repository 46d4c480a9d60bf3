"""Our PPO as the baselines: `canfield benchmark cards canfield_train.baselines:graph`."""

from typing import Any

from canfield_agents import Agent, Task
from canfield_train.ppo.learner import PpoLearner
from canfield_train.settings import Settings
from canfield_train.vec_env import CanfieldVecEnv

POINTS = 10  # of a curve


def fit(task: Task, **keys: Any) -> Agent:
    """Spend the task's budget on PPO, with these settings."""
    settings = Settings(**task.track.keywords, steps=task.steps_left, seed=task.seed, **keys)
    envs = task.make_vec(settings.num_envs, autoreset_mode="same-step", threads=settings.threads)
    learner, updates = (
        PpoLearner(settings, env=CanfieldVecEnv(envs)),
        task.steps_left // settings.rollout,
    )
    for update in range(updates):
        if update % max(updates // POINTS, 1) == 0:
            task.validate(learner.agent(learner.weights(learner.export(), {})))
        learner.learn(settings.learning_rate * (1 - update / updates), update / updates)
    agent = learner.agent(learner.weights(learner.export(), {}))
    task.validate(agent)
    return agent


def ppo(task: Task) -> Agent:
    """The defaults of `canfield train`, in float32 as on any processor."""
    return fit(task, bfloat16=False)


def graph(task: Task) -> Agent:
    return fit(task, bfloat16=False, policy="cards")
