"""Masked PPO with a learnt recurrent memory: the memory track's baselines, in one file.

The reward is too weak a signal to teach a recurrence where 34 cards lie. So this one learns by
predicting each card that turns up, and PPO reads the `features` of the table that it believes in.

Usage: canfield benchmark memory examples.recurrent_ppo:recurrent --out entries/recurrent
"""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from canfield_agents import Task
from canfield_env import encode
from examples.remembering_agent import EMPTY, TALON, UNSEEN, WASTE_SIZE, Memory

FEATURES, ACTIONS, SLOTS = 328, 27, 34


class Tape(nn.Module):
    """A state with a cell for each place of the talon, which begins by knowing no rule.

    At each step, learnt gates say whether a cell keeps its card, takes a neighbour's, or takes what
    is shown there. All cells share the gates' weights.
    """

    def __init__(self) -> None:
        super().__init__()
        self.place, self.action = nn.Embedding(6, 8), nn.Embedding(ACTIONS, 8)
        self.choice = nn.Sequential(nn.ReLU(), nn.Linear(8, 4))
        self.optimiser = torch.optim.Adam(self.parameters(), 0.05)

    def gates(self, piles: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The gates' logits for each action and kind of cell, and each cell's index into those."""
        shown = piles[..., TALON]
        kinds = (shown - EMPTY + 1).clamp(min=0)  # a card, none, or an unseen one
        kinds += 3 * (torch.arange(SLOTS) < piles[..., WASTE_SIZE, None])
        logits = self.choice(self.action.weight[:, None] + self.place.weight).flatten(0, 1)
        return logits, 6 * actions[..., None] + kinds

    def step(self, state: Tensor, piles: Tensor, actions: Tensor) -> Tensor:
        """In play each gate takes its likeliest choice, so that a cell holds one card."""
        logits, cells = self.gates(piles, actions)
        choices = torch.stack([state, state.roll(1, 1), state.roll(-1, 1), piles[:, TALON]])
        return choices.gather(0, logits.argmax(1)[cells][None])[0]

    def fit(self, piles: Tensor, actions: Tensor, starts: Tensor) -> None:
        """One gradient step through a rollout, (steps, n, ...), with a mix of cards in a cell."""
        logits, cells = self.gates(piles, actions)
        shown = functional.one_hot(piles[..., TALON], UNSEEN + 1).float()
        state, loss = shown[0], torch.zeros(())
        for gates, now, start in zip(logits.softmax(1)[cells], shown, starts, strict=True):
            own, left, right, write = gates.split(1, 2)
            state = torch.where(start[:, None, None], now, state)
            recalled = own * state + left * state.roll(1, 1) + right * state.roll(-1, 1)
            likelihood = (recalled * now).sum(2) / (own + left + right)[..., 0]
            loss = loss - ((likelihood + 0.01).log() * now[..., :EMPTY].sum(2)).sum()
            state = recalled + write * now
        self.optimiser.zero_grad()
        torch.autograd.backward(loss)
        self.optimiser.step()


def believed(piles: Any, cards: Any) -> Any:
    """`piles` with the tape's cards in its unseen places, but for any that would then be double."""
    whole, rows = piles.copy(), np.arange(len(piles))[:, None]
    cards = np.where(piles[:, TALON] == UNSEEN, cards, UNSEEN)
    places = np.full((len(piles), UNSEEN + 1), -1)
    places[rows, cards] = np.arange(SLOTS)
    places[rows, piles[:, : TALON.stop]] = -1
    is_up = cards // 4 < piles[rows, TALON.stop + cards % 4]
    fits = (places[rows, cards] == np.arange(SLOTS)) & (cards < EMPTY) & ~is_up
    whole[:, TALON] = np.where(fits, cards, piles[:, TALON])
    return whole


class Player(nn.Module):
    """The network, and the agent. `recall` is "nothing", the "tape", or "all" that was seen."""

    def __init__(self, recall: str) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Linear(FEATURES, 256), nn.ReLU())
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, n)) for n in (ACTIONS, 1)
        )
        self.recall, self.tape = recall, Tape()

    def forward(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        """Each action's log-probability, and the value. The features end with the mask."""
        acting, judging = self.first(seen).chunk(2, 1)
        logits = self.actor(acting).masked_fill(seen[:, -ACTIONS:] == 0, -1e8)
        return logits.log_softmax(1), self.critic(judging)[:, 0]

    def reset(self, seeds: Any) -> None:
        self.memory, self.state = Memory(len(seeds)), torch.full((len(seeds), SLOTS), UNSEEN)
        self.actions = torch.zeros(len(seeds), dtype=torch.int64)

    def look(self, piles: Any, masks: Any) -> tuple[Any, Tensor]:
        """Take in a step of every game. Gives which have a choice, and their features."""
        rows = masks.sum(1) > 1
        if self.recall == "tape":
            self.state = self.tape.step(self.state, torch.as_tensor(piles).long(), self.actions)
            piles = believed(piles[rows], self.state.numpy()[rows])
        else:
            piles = (self.memory.recall(piles) if self.recall == "all" else piles)[rows]
        self.actions = torch.as_tensor(masks.argmax(1))
        return rows, torch.as_tensor(encode(piles, "classic"))

    @torch.no_grad()
    def act(self, observations: Any, masks: Any) -> Any:
        rows, seen = self.look(observations, masks)
        self.actions[rows] = self(seen)[0].argmax(1)
        return self.actions.numpy()


def learn(
    task: Task,
    recall: str,
    rows: int = 512,
    steps: int = 48,
    batch: int = 512,
    rate: float = 1.5e-3,
    trace: float = 0.88,  # GAE's lambda for each decision; a forced move is none
    entropy: float = 0.02,
) -> Player:
    torch.manual_seed(task.seed)
    torch.set_num_threads(1)
    player, envs = Player(recall), task.make_vec(rows, autoreset_mode="same-step")
    optimiser = torch.optim.Adam(player.parameters(), fused=True)
    (piles, info), ended = envs.reset(), np.ones(rows, bool)
    player.reset(range(rows))

    updates = task.steps_left // (rows * steps)
    for update in range(updates):
        if update % max(updates // 10, 1) == 0:
            task.validate(copy.deepcopy(player))
        history, every_step, decisions = [], [], []
        with torch.no_grad():
            for _ in range(steps):
                history.append((torch.tensor(piles).long(), player.actions, torch.tensor(ended)))
                chooses, seen = player.look(piles, info["action_mask"])
                values = torch.zeros(rows)
                log_probs, values[chooses] = player(seen)
                chosen = torch.multinomial(log_probs.exp(), 1)
                decisions.append((seen, chosen, log_probs.gather(1, chosen)))
                player.actions[chooses] = chosen[:, 0]
                piles, reward, ended, _, info = envs.step(player.actions.numpy())
                every_step.append((values, *map(torch.tensor, (chooses, reward / 20, ended))))
                player.memory.forget(ended)
                player.state[ended] = UNSEEN
        if recall == "tape" and update < 80:  # by when it has learnt all that it can
            player.tape.fit(*(torch.stack(each)[:, :8] for each in zip(*history, strict=True)))

        # A row's last decision has no later value to learn from, and only serves as one.
        goal, goals = torch.full((rows,), torch.nan), []
        for values, chooses, earned, ends in reversed(every_step):
            goal = earned.float() + goal.masked_fill(ends, 0)
            goals.append(torch.stack([goal, goal - values])[:, chooses])
            later = torch.where(goal.isnan(), values, torch.lerp(values, goal, trace))
            goal = torch.where(chooses, later, goal)
        targets, gains = torch.cat(goals[::-1], 1)
        usable = (~gains.isnan()).nonzero()[:, 0]
        gains = ((gains - gains[usable].mean()) / gains[usable].std())[:, None]
        seen, chosen, old = map(torch.cat, zip(*decisions, strict=True))

        optimiser.param_groups[0]["lr"] = rate * (1 - update / updates)
        for part in usable[torch.randperm(len(usable))].chunk(max(len(usable) // batch, 1)):
            log_probs, values = player(seen[part])
            ratio, gain = (log_probs.gather(1, chosen[part]) - old[part]).exp(), gains[part]
            loss = -torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain).mean()
            loss += entropy * (log_probs.softmax(1) * log_probs).sum(1).mean()
            optimiser.zero_grad()
            torch.autograd.backward(loss + functional.mse_loss(values, targets[part]) / 2)
            nn.utils.clip_grad_norm_(player.parameters(), 0.5)
            optimiser.step()
    task.validate(player)
    return player


def forgetful(task: Task) -> Player:
    return learn(task, "nothing")


def recurrent(task: Task) -> Player:
    return learn(task, "tape")


def reference(task: Task) -> Player:
    """Its memory is written by hand, and gives exactly what `memory=True` shows."""
    return learn(task, "all")
