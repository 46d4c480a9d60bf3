"""Double DQN with Tianshou, whose Q-learners read masks.

Usage: python with_tianshou.py [STEPS]
"""

import gymnasium
import numpy as np
import torch
from report import report, steps_wanted
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

ROWS = 32
steps = steps_wanted(40_000)
torch.manual_seed(0)
np.random.seed(0)


def make_env() -> gymnasium.Env[object, int]:
    return gymnasium.make(
        "canfield_env:Canfield-v0",
        observation="lookahead",
        layout="tianshou",
        infos="full",  # its buffer stacks the infos
        auto_draw=True,
        on_illegal="raise",
    )


envs = DummyVectorEnv([make_env] * ROWS)
envs.seed(0)
network = Net(state_shape=598, action_shape=27, hidden_sizes=[128])
policy = DiscreteQLearningPolicy(model=network, action_space=envs.action_space[0], eps_training=0.1)
algorithm = DQN(
    policy=policy,
    optim=AdamOptimizerFactory(lr=1e-3),
    gamma=0.99,
    n_step_return_horizon=5,
    target_update_freq=100,
)
collector = Collector(algorithm, envs, VectorReplayBuffer(50_000, ROWS), exploration_noise=True)
algorithm.run_training(
    OffPolicyTrainerParams(
        training_collector=collector,
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=4 * ROWS,
        update_step_num_gradient_steps_per_sample=1 / ROWS,
        batch_size=128,
        show_progress=False,
    )
)

report(steps, lambda observations: network(observations)[0], "lookahead")
