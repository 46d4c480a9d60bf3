"""sb3-contrib's MaskablePPO, one update at a time, with a teacher and with threads."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.utils import explained_variance, obs_as_tensor
from torch import Tensor
from torch.nn import functional

from canfield_env import Games, split_piles
from canfield_env.support import Array
from canfield_train.ppo.buffer import Inputs, QuickBuffer
from canfield_train.ppo.policies import QuickPolicy, pick
from canfield_train.vec_env import CanfieldVecEnv

_LOGGED = (
    "loss",
    "policy_gradient_loss",
    "value_loss",
    "entropy_loss",
    "approx_kl",
    "clip_fraction",
    "teacher_loss",
)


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


class RunPPO(MaskablePPO):
    """The learner calls `begin` once, and then `roll_out` and `update` in turn.

    Only these change what training depends on, so a callback may ask the policy anything. Untaught
    and in one piece, an update is the stock one, bit for bit.

    Attributes:
        generator: the only source of randomness for actions and minibatches.
        recurrent_state: of a recurrent network, for the games in play.
        scheduled_rate: the learning rate, unless a callback sets `lr_schedule`.
    """

    policy: QuickPolicy
    rollout_buffer: QuickBuffer
    env: CanfieldVecEnv
    _last_obs: Any
    generator: torch.Generator
    recurrent_state: Tensor | None
    reward_scale: float
    scheduled_rate = 0.0

    def _setup_lr_schedule(self) -> None:
        self.lr_schedule = lambda _: self.scheduled_rate

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "generator", "recurrent_state", "lr_schedule"]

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
            self.num_timesteps += env.num_envs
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
        policy, figures = self.policy, list[Tensor]()
        policy.set_training_mode(True)
        self._update_learning_rate(policy.optimizer)
        clips: list[Any] = [
            schedule and schedule(self._current_progress_remaining)  # type: ignore[operator]
            for schedule in (self.clip_range, self.clip_range_vf)
        ]
        for _ in range(self.n_epochs):
            self._n_updates += 1
            if not self._epoch(clips, lesson, figures):
                break
        policy.set_training_mode(False)
        self._log(figures, clips[0])

    def _epoch(self, clips: list[Any], lesson: Lesson | None, figures: list[Tensor]) -> bool:
        """One pass over the rollout. False means that `target_kl` cut it short."""
        policy, buffer = self.policy, self.rollout_buffer
        parameters = [each for each in policy.parameters() if each.requires_grad]
        for rows in buffer.minibatches(self.batch_size or buffer.values.size, self.generator):
            advantages = buffer.column(buffer.advantages, rows)
            if self.normalize_advantage:
                advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            work = functools.partial(self._gradients, rows, advantages, clips, lesson, parameters)
            pieces = policy.in_pieces(work, len(rows))
            figures.append(functools.reduce(Tensor.add, (each for each, _ in pieces)))
            if self.target_kl and figures[-1][_LOGGED.index("approx_kl")] > 1.5 * self.target_kl:
                return False
            for parameter, *gradients in zip(parameters, *(g for _, g in pieces), strict=True):
                is_used = gradients[0] is not None
                parameter.grad = functools.reduce(Tensor.add_, gradients) if is_used else None
            torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
            policy.optimizer.step()
        return True

    def _gradients(
        self,
        rows: Tensor,
        advantages: Tensor,
        clips: list[Any],
        lesson: Lesson | None,
        parameters: list[Any],
        piece: slice,
    ) -> tuple[Tensor, list[Any]]:
        """A piece's part of a minibatch's figures, and of each parameter's gradient."""
        part, rows, advantages = len(rows[piece]) / len(rows), rows[piece], advantages[piece]
        data, (clip, value_clip) = self.rollout_buffer.take(rows), clips
        values, taken, entropy, log_probs = self.policy.evaluate_all(
            data.observations, data.actions.long().flatten(), data.action_masks
        )
        log_ratio, values = taken - data.old_log_prob, values.flatten()
        ratio = log_ratio.exp()
        gain = torch.min(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip))
        if value_clip is not None:
            values = data.old_values + (values - data.old_values).clamp(-value_clip, value_clip)
        losses = [-gain.mean(), functional.mse_loss(data.returns, values), -entropy.mean()]
        loss = losses[0] + self.ent_coef * losses[2] + self.vf_coef * losses[1]
        with torch.no_grad():
            losses += [(ratio - 1 - log_ratio).mean(), ((ratio - 1).abs() > clip).float().mean()]
        if lesson:
            losses.append(-(lesson.targets[rows] * log_probs).sum(1).mean())
            loss = loss + lesson.weight * losses[-1]
        gradients = torch.autograd.grad(part * loss, parameters, allow_unused=True)
        # A gradient may be a view of another, or lie in another order than its parameter.
        own = [
            None if gradient is None else torch.empty_like(parameter).copy_(gradient)
            for parameter, gradient in zip(parameters, gradients, strict=True)
        ]
        return part * torch.stack([loss, *losses]).detach(), own

    def _log(self, figures: list[Any], clip: float) -> None:
        buffer, means = self.rollout_buffer, torch.stack(figures).double().mean(0).tolist()
        logged = dict(zip(_LOGGED, means, strict=False))
        explained = explained_variance(np.ravel(buffer.values), np.ravel(buffer.returns))
        for name, value in (logged | {"explained_variance": explained, "clip_range": clip}).items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")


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
