"""Behaviour cloning: a small network learns the planner's moves from a Minari dataset.

Needs the extras `minari` and `train`. Write the dataset first:

    canfield dataset planner --id canfield/planner-v0 --observation lookahead --auto-draw
    python examples/clone_planner.py canfield/planner-v0

If the dataset was written with `--values`, the network learns how good each move is, and not only
which one was made. That needs games with mistakes in them, such as `random`'s.
"""

import argparse

import minari
import numpy as np
import torch
from numpy.typing import NDArray

import canfield_agents

TEMPERATURE = 0.7  # in cards


class Clone(torch.nn.Module):
    """A policy, and an agent that plays its likeliest legal move."""

    name = "clone"
    auto_draw = True

    def __init__(self, observation: str, memory: bool, inputs: int, actions: int) -> None:
        super().__init__()
        self.observation, self.memory = observation, memory
        self.layers = torch.nn.Sequential(
            torch.nn.Flatten(),
            torch.nn.Linear(inputs, 256),
            torch.nn.ReLU(),
            torch.nn.Linear(256, actions),
        )

    def forward(self, observations: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.layers(observations.float())
        return logits.masked_fill(~masks, -1e8)

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        with torch.no_grad():
            logits = self.forward(torch.from_numpy(observations), torch.from_numpy(masks))
        return logits.argmax(dim=1).numpy()


def read_steps(dataset: minari.MinariDataset) -> list[torch.Tensor]:
    """Every step's observation, mask, action and target. No action follows a final observation."""
    steps = []
    for episode in dataset.iterate_episodes():
        masks = episode.infos["action_mask"][:-1] == 1
        targets = np.eye(masks.shape[1], dtype=np.float32)[episode.actions]
        if "move_values" in episode.infos:
            values = np.where(masks, episode.infos["move_values"][:-1], -np.inf)
            targets = torch.softmax(torch.from_numpy(values) / TEMPERATURE, 1).numpy()
        steps.append((episode.observations[:-1], masks, episode.actions, targets))
    return [torch.from_numpy(np.concatenate(part)) for part in zip(*steps, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Clone the agent of a dataset.")
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--test-deals", type=int, default=2000)
    given = parser.parse_args()
    torch.manual_seed(0)

    dataset = minari.load_dataset(given.dataset)
    assert dataset.env_spec is not None
    env = dataset.env_spec.kwargs
    observations, masks, actions, targets = read_steps(dataset)
    clone = Clone(env["observation"], env["memory"], observations[0].numel(), masks.shape[1])
    optimizer = torch.optim.Adam(clone.parameters(), lr=1e-3)
    for epoch in range(1, given.epochs + 1):
        agreed = 0
        for rows in torch.split(torch.randperm(len(actions)), 256):
            logits = clone(observations[rows], masks[rows])
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(logits, targets[rows]))
            optimizer.step()
            agreed += int((logits.argmax(dim=1) == actions[rows]).sum())
        print(f"Epoch {epoch}: the same move in {agreed / len(actions):.1%} of the steps")

    for agent in (clone, "greedy"):
        summary = canfield_agents.evaluate(agent, env["rules"], range(given.test_deals)).summary
        print(
            f"{summary['name']}: {summary['win_rate']:.1%} won, {summary['mean_cards']:.1f} cards"
        )


if __name__ == "__main__":
    main()
