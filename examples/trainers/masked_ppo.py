"""Masked PPO in one file, in the style of CleanRL. Usage: python masked_ppo.py [STEPS]"""

import gymnasium
import torch
from report import report, steps_wanted
from torch import Tensor, nn
from torch.distributions import Categorical

ROWS, LENGTH, BATCH, GAMMA, LAMBDA = 256, 16, 512, 0.999, 0.85
steps = steps_wanted(300_000)
torch.manual_seed(0)

envs = gymnasium.make_vec(
    "canfield_env:Canfield-v0",
    ROWS,
    observation="lookahead",
    layout="dict",
    auto_draw=True,
    on_illegal="raise",
    autoreset_mode="same-step",  # so that every step is a real move
)
actor, critic = (
    nn.Sequential(nn.Linear(598, 128), nn.ReLU(), nn.Linear(128, outputs)) for outputs in (27, 1)
)
parameters = [*actor.parameters(), *critic.parameters()]
optimiser = torch.optim.Adam(parameters, 2e-3, eps=1e-5)


def policy(observations: Tensor, masks: Tensor) -> Categorical:
    return Categorical(logits=actor(observations).masked_fill(~masks, -1e8))


seen, _ = envs.reset(seed=0)
for done in range(0, steps, ROWS * LENGTH):
    optimiser.param_groups[0]["lr"] = 2e-3 * (1 - done / steps)
    rollout = []
    with torch.no_grad():
        for _ in range(LENGTH):
            observation, mask = torch.tensor(seen["observation"]), torch.tensor(seen["action_mask"])
            choices = policy(observation, mask)
            action = choices.sample()
            seen, reward, ended, _, _ = envs.step(action.numpy())
            outcome = 0.05 * torch.tensor(reward).float(), GAMMA * torch.tensor(~ended)
            rollout.append((observation, mask, action, choices.log_prob(action), *outcome))
        *moves, rewards, discounts = map(torch.stack, zip(*rollout, strict=True))
        values = critic(torch.cat([moves[0], torch.tensor(seen["observation"])[None]]))[..., 0]
        advantages = rewards + discounts * values[1:] - values[:-1]
        for step in reversed(range(LENGTH - 1)):
            advantages[step] += LAMBDA * discounts[step] * advantages[step + 1]
    data = [each.flatten(0, 1) for each in (*moves, advantages, advantages + values[:-1])]

    for rows in torch.randperm(ROWS * LENGTH).split(BATCH):
        observation, mask, action, old_log_prob, advantage, target = (each[rows] for each in data)
        choices = policy(observation, mask)
        ratio = (choices.log_prob(action) - old_log_prob).exp()
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        error = (critic(observation)[:, 0] - target) ** 2
        optimiser.zero_grad()
        (0.5 * error - gain - 0.02 * choices.entropy()).mean().backward()
        nn.utils.clip_grad_norm_(parameters, 0.5)
        optimiser.step()

report(steps, actor, "lookahead")
