"""PPO's rollout and update, in a subclass of MaskablePPO, where callbacks look for them."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.utils import explained_variance, obs_as_tensor, update_learning_rate
from torch import Tensor

from canfield_env import Games, split_piles
from canfield_env.support import Array
from canfield_train.ppo.buffer import Inputs, QuickBuffer
from canfield_train.ppo.loss import Coefficients, Figures, ppo_loss
from canfield_train.ppo.policies import QuickPolicy, pick
from canfield_train.ppo.team import Team
from canfield_train.vec_env import CanfieldVecEnv

_LOGGED = (*Figures._fields, "teacher_loss")


class Rollout(NamedTuple):
    """What a rollout gives besides the buffer.

    Attributes:
        games: at each step, if they were asked for.
        returns, lengths: of the episodes that ended, in the env's own units.
        wants_stop: a callback returned False.
    """

    games: list[Games]
    returns: Array
    lengths: Array
    wants_stop: bool


class Lesson(NamedTuple):
    """The weight of the teacher's loss, and its probabilities for each row of the rollout."""

    weight: float
    targets: Tensor


@dataclass(frozen=True)
class Plan:
    """How an update goes. A callback may have changed any of it, in the first worker's model."""

    learning_rate: float
    coefficients: Coefficients
    epochs: int
    batch_size: int
    normalizes_advantages: bool
    max_grad_norm: float
    target_kl: float | None


class RunPPO(MaskablePPO):
    """The learner calls `begin` once, and then `roll_out` and `update` in turn.

    Only these change what training depends on, so a callback may ask the policy anything. Untaught
    and in one piece, an update is the stock one, bit for bit.

    Attributes:
        generator: the only source of randomness for actions and minibatches.
        recurrent_state: of a recurrent network, for the games in play.
        scheduled_rate: the learning rate, unless a callback sets `lr_schedule`.
        team: the workers whose gradients are averaged, if there are several.
        shares_plan: whether they must hear from the first how to update, since it has callbacks.
    """

    policy: QuickPolicy
    rollout_buffer: QuickBuffer
    env: CanfieldVecEnv
    _last_obs: Any
    generator: torch.Generator
    recurrent_state: Tensor | None
    reward_scale: float
    scheduled_rate = 0.0
    team: Team | None = None
    shares_plan = False

    def _setup_lr_schedule(self) -> None:
        self.lr_schedule = lambda _: self.scheduled_rate

    def _excluded_save_params(self) -> list[str]:
        ours = "generator", "recurrent_state", "lr_schedule", "team"
        return [*super()._excluded_save_params(), *ours]

    def begin(self, callbacks: CallbackList, steps: int | None) -> None:
        """Start what callbacks see as one call of `learn`, for a run of so many steps in all."""
        self._setup_learn(0, callbacks, reset_num_timesteps=False)
        self._total_timesteps = steps or self.num_timesteps + self.rollout_buffer.values.size
        self.policy.set_training_mode(False)
        callbacks.on_training_start({"self": self, "total_timesteps": self._total_timesteps}, {})

    def set_clock(self, share: float) -> None:
        """Tell schedules how much of the whole run is done."""
        self._current_progress_remaining = max(1 - share, 0.0)

    def roll_out(self, callbacks: CallbackList, keeps_games: bool) -> Rollout:
        """Fill the buffer. The names are those that callbacks look for in their `locals`."""
        env, rollout_buffer, policy = self.env, self.rollout_buffer, self.policy
        rollout_buffer.reset()
        rollout_buffer.first_state = self.recurrent_state
        games, hidden, ended, wants_stop = [], [], [], False
        lengths = env.snapshot()["lengths"]
        callbacks.on_rollout_start()
        for n_steps in range(self.n_steps):  # noqa: B007
            seen, starts, action_masks = self._last_obs, env.at_start(), env.action_masks()
            obs_tensor = obs_as_tensor(seen, self.device)
            inputs, paid = self._inputs(obs_tensor), env.batch.rewards_so_far()
            with torch.no_grad():
                every, values, self.recurrent_state = policy.heads_in_pieces(inputs, action_masks)
                chosen = pick(every, False, self.generator)
            actions, log_probs = chosen[:, 0].cpu().numpy(), every.gather(1, chosen)[:, 0]
            if inputs.hidden is not None:
                hidden.append(inputs.hidden)
            if keeps_games:
                games.append(env.games)
            if callbacks.callbacks:
                new_obs, rewards, dones, infos = env.step(actions)
                self._note_episodes(infos, dones)
            else:  # a dict for each row costs more than its move
                new_obs, rewards, dones = env.step_without_infos(actions)
            lengths = np.where(starts, 0, lengths) + 1
            ended.append([(paid + rewards)[dones] / self.reward_scale, lengths[dones]])
            self.num_timesteps += env.num_envs * (self.team.size if self.team else 1)
            callbacks.update_locals(locals())
            wants_stop |= not callbacks.on_step()
            rollout_buffer.add(
                seen, actions, rewards, starts, values, log_probs, action_masks=action_masks
            )
            self._last_obs, self._last_episode_starts = new_obs, dones
        with torch.no_grad():
            inputs = self._inputs(obs_as_tensor(self._last_obs, self.device))
            rollout_buffer.compute_returns_and_advantage(
                policy.heads_in_pieces(inputs, None)[1], dones
            )
        rollout_buffer.hidden = torch.cat(hidden) if hidden else None
        callbacks.on_rollout_end()
        returns, lengths = np.concatenate(ended, axis=1)
        return Rollout(games, returns, lengths, wants_stop)

    def _inputs(self, observations: Any) -> Inputs:
        """Read from the env, so that the model's observation space stays the env's."""
        is_privileged = self.policy.privileged_critic is not None
        hidden = hidden_features(self.env).to(self.device) if is_privileged else None
        if self.recurrent_state is None:
            return Inputs(observations, hidden)
        starts = torch.from_numpy(self.env.at_start()).to(self.device)
        return Inputs(observations[None], hidden, starts[None], self.recurrent_state)

    def _note_episodes(self, infos: Sequence[dict[str, Any]], dones: Array) -> None:
        """As under a Monitor inside a wrapper that scales, returns are in the env's own units."""
        for row in np.flatnonzero(dones).tolist():
            episode = infos[row]["episode"]
            episode["r"] = round(episode["r"] / self.reward_scale, 6)
        self._update_info_buffer(list(infos), dones)

    def update(self, lesson: Lesson | None) -> None:
        """Learn from the rollout."""
        policy, figures = self.policy, list[Array]()
        plan = self._plan()
        if self.team and self.shares_plan:
            plan = self.team.from_first(plan)
        parameters = [each for each in policy.parameters() if each.requires_grad]
        update_learning_rate(policy.optimizer, plan.learning_rate)
        policy.set_training_mode(True)
        for rows in self._minibatches(plan):
            advantages = self.rollout_buffer.column(self.rollout_buffer.advantages, rows)
            if plan.normalizes_advantages:
                advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            work = functools.partial(self._gradient, rows, advantages, plan, lesson, parameters)
            gradient = functools.reduce(Tensor.add_, policy.in_pieces(work, len(rows)))
            if self.team:
                gradient = self.team.total(gradient).div_(self.team.size)
            figures.append(_unpack(gradient, parameters))
            if plan.target_kl and figures[-1][_LOGGED.index("approx_kl")] > 1.5 * plan.target_kl:
                break
            torch.nn.utils.clip_grad_norm_(parameters, plan.max_grad_norm)
            policy.optimizer.step()
        policy.set_training_mode(False)
        self._log(figures, plan)

    def _plan(self) -> Plan:
        schedules: Any = self.lr_schedule, self.clip_range, self.clip_range_vf
        rate, epsilon, value_epsilon = (
            each and each(self._current_progress_remaining) for each in schedules
        )
        return Plan(
            learning_rate=rate,
            coefficients=Coefficients(epsilon, self.vf_coef, self.ent_coef, value_epsilon),
            epochs=self.n_epochs,
            batch_size=self.batch_size or self.rollout_buffer.values.size,
            normalizes_advantages=self.normalize_advantage,
            max_grad_norm=self.max_grad_norm,
            target_kl=self.target_kl,
        )

    def _minibatches(self, plan: Plan) -> Iterator[Tensor]:
        for _ in range(plan.epochs):
            self._n_updates += 1
            yield from self.rollout_buffer.minibatches(plan.batch_size, self.generator)

    def _gradient(
        self,
        rows: Tensor,
        advantages: Tensor,
        plan: Plan,
        lesson: Lesson | None,
        parameters: list[Any],
        piece: slice,
    ) -> Tensor:
        """A piece's part of a minibatch's gradient and figures, packed so that parts add up."""
        part, rows = len(rows[piece]) / len(rows), rows[piece]
        old = self.rollout_buffer.take(rows)._replace(advantages=advantages[piece])
        values, log_probs, entropy, all_log_probs = self.policy.evaluate_all(
            old.observations, old.actions.long().flatten(), old.action_masks
        )
        loss, *figures = ppo_loss(log_probs, values.flatten(), entropy, old, plan.coefficients)
        if lesson:
            figures.append(-(lesson.targets[rows] * all_log_probs).sum(1).mean())
            loss = loss + lesson.weight * figures[-1]
        gradients = torch.autograd.grad(part * loss, parameters, allow_unused=True)
        return _pack(gradients, parameters, part * torch.stack([loss, *figures]).detach())

    def _log(self, figures: list[Array], plan: Plan) -> None:
        buffer, means = self.rollout_buffer, np.array(figures, np.float64).mean(axis=0).tolist()
        logged = dict(zip(_LOGGED, means, strict=False)) | {
            "explained_variance": explained_variance(buffer.values.ravel(), buffer.returns.ravel()),
            "clip_range": plan.coefficients.epsilon,
            "learning_rate": plan.learning_rate,
        }
        for name, value in logged.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")


def _pack(gradients: Sequence[Tensor | None], parameters: list[Tensor], figures: Tensor) -> Tensor:
    """One vector: each parameter's gradient, whether each had one, and the figures."""
    parts = [
        parameter.new_zeros(parameter.numel()) if gradient is None else gradient.flatten()
        for parameter, gradient in zip(parameters, gradients, strict=True)
    ]
    are_used = figures.new_tensor([gradient is not None for gradient in gradients])
    return torch.cat([*parts, are_used, figures])


def _unpack(packed: Tensor, parameters: Sequence[Tensor]) -> Array:
    """Give each parameter that the loss depends on its gradient, and return the figures."""
    sizes = [each.numel() for each in parameters]
    *parts, rest = torch.split(packed, [*sizes, len(packed) - sum(sizes)])
    are_used, figures = np.split(rest.cpu().numpy().copy(), [len(parameters)])
    for parameter, part, is_used in zip(parameters, parts, are_used, strict=True):
        gradient = torch.empty_like(parameter)  # a parameter's memory may lie in any order
        parameter.grad = gradient.copy_(part.view_as(parameter)) if is_used else None
    return figures


def hidden_features(env: CanfieldVecEnv) -> Tensor:
    """The `features` of each game with every card shown, and its reserve's cards from the top."""
    parts = split_piles(env.batch.state())
    is_card = parts.reserve < 52
    from_top = (is_card.sum(axis=1, keepdims=True) - 1 - np.arange(13)) % 13
    cards = np.take_along_axis(parts.reserve, from_top, axis=1).astype(np.int64)
    heights = (cards // 4 + 1) * (cards < 52)
    waits = (heights - np.take_along_axis(parts.foundations, cards % 4, axis=1)).clip(min=0)
    shown = env.batch.state("features"), heights / 13, waits / 13
    return torch.from_numpy(np.concatenate(shown, axis=1, dtype=np.float32))
