"""Random legal play on 1,024 games at once."""

import gymnasium
import numpy as np

envs = gymnasium.make_vec("canfield_env:Canfield-v0", num_envs=1024)
rng = np.random.default_rng(0)
observations, info = envs.reset(seed=0)

# Count each row's first game only. The first games to end would mostly be short, lost ones.
cards = np.zeros(envs.num_envs, int)
while not cards.all():
    masks = info["action_mask"]  # int8, (1024, 27)
    actions = (rng.random(masks.shape) * masks).argmax(axis=1)
    observations, rewards, terminated, truncated, info = envs.step(actions)
    if terminated.any():  # these rows are dealt anew by the next step, which ignores their actions
        first = terminated & (cards == 0)
        cards[first] = info["foundation_cards"][first]

print(f"{len(cards)} games: {np.mean(cards == 52):.1%} won, {cards.mean():.2f} cards")
