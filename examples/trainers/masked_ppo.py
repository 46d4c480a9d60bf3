"""Masked PPO with our network, in one file in the style of CleanRL.

Usage: python masked_ppo.py [STEPS]
"""

import gymnasium
import torch
from report import report, steps_wanted
from torch import Tensor, nn
from torch.distributions import Categorical

from canfield_train import MovesNetwork

ROWS, LENGTH, BATCH, RATE, GAMMA, LAMBDA = 256, 8, 512, 3e-3, 1.0, 0.8
steps = steps_wanted(1_000_000)
torch.manual_seed(0)

envs = gymnasium.make_vec(
    "canfield_env:CanfieldMoves-v0",
    ROWS,
    layout="dict",
    on_illegal="raise",
    autoreset_mode="same-step",  # so that every step is a real move
)
network = MovesNetwork(envs.single_observation_space["observation"], envs.single_action_space)
optimiser = torch.optim.Adam(network.parameters(), RATE, eps=1e-5)


def policy(observations: Tensor, masks: Tensor) -> tuple[Categorical, Tensor]:
    logits, values = network(observations)
    return Categorical(logits=logits.masked_fill(~masks, -1e8), validate_args=False), values[:, 0]


seen, _ = envs.reset(seed=0)
for done in range(0, steps, ROWS * LENGTH):
    optimiser.param_groups[0]["lr"] = RATE * (1 - done / steps)
    rollout = []
    with torch.no_grad():
        for _ in range(LENGTH):
            observation, mask = torch.tensor(seen["observation"]), torch.tensor(seen["action_mask"])
            choices, value = policy(observation, mask)
            action = choices.sample()
            seen, reward, ended, _, _ = envs.step(action.numpy())
            outcome = value, 0.05 * torch.tensor(reward).float(), GAMMA * torch.tensor(~ended)
            rollout.append((observation, mask, action, choices.log_prob(action), *outcome))
        *moves, values, rewards, discounts = map(torch.stack, zip(*rollout, strict=True))
        next_values = torch.cat([values[1:], network(torch.tensor(seen["observation"]))[1].T])
        advantages = rewards + discounts * next_values - values
        for step in reversed(range(LENGTH - 1)):
            advantages[step] += LAMBDA * discounts[step] * advantages[step + 1]
    data = [each.flatten(0, 1) for each in (*moves, advantages, advantages + values)]

    for rows in torch.randperm(ROWS * LENGTH).split(BATCH):
        observation, mask, action, old_log_prob, advantage, target = (each[rows] for each in data)
        choices, value = policy(observation, mask)
        ratio = (choices.log_prob(action) - old_log_prob).exp()
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        optimiser.zero_grad()
        # The cards' rows learn much more from the value than from the policy, so it weighs more.
        (6 * (value - target) ** 2 - gain - 0.04 * choices.entropy()).mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()

report(steps, lambda observations: network(observations)[0], "cards")
