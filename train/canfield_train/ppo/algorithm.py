"""sb3-contrib's MaskablePPO, with a teacher's loss, and an update that threads can share."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.utils import explained_variance, obs_as_tensor
from torch import Tensor
from torch.nn import functional

from canfield_train.ppo.buffer import QuickBuffer
from canfield_train.ppo.policies import QuickPolicy
from canfield_train.ppo.side_inputs import Inputs

_LOGGED = (
    "loss",
    "policy_gradient_loss",
    "value_loss",
    "entropy_loss",
    "approx_kl",
    "clip_fraction",
)


class RunPPO(MaskablePPO):
    """Its clock is that of the whole run, though each call of `learn` makes only one update.

    Untaught and in one piece, an update is the stock one, bit for bit.

    Attributes:
        teacher: the weight of the teacher's loss, and what gives its targets for the last rollout.
    """

    policy: QuickPolicy
    rollout_buffer: QuickBuffer
    teacher: tuple[float, Callable[[], Tensor]] | None = None
    _share, _run_steps = 0.0, 0

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "teacher"]

    def set_clock(self, share: float, run_steps: int | None) -> None:
        self._share, self._run_steps = share, run_steps or 0
        self._current_progress_remaining = 1 - share

    def _setup_learn(self, *arguments: Any, **keywords: Any) -> Any:
        prepared = super()._setup_learn(*arguments, **keywords)
        self._total_timesteps = self._run_steps or self._total_timesteps
        return prepared

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        share = num_timesteps / self._run_steps if self._run_steps else self._share
        self._current_progress_remaining = max(1 - share, 0.0)

    def collect_rollouts(self, env: Any, callback: Any, *arguments: Any) -> bool:
        """The stock rollout, less the infos, unless a callback may want them."""
        if callback.callbacks:
            return super().collect_rollouts(env, callback, *arguments)
        policy, buffer = self.policy, self.rollout_buffer
        policy.set_training_mode(False)
        buffer.reset()
        seen: Any = self._last_obs
        starts: Any = self._last_episode_starts
        with torch.no_grad():
            for _ in range(self.n_steps):
                masks = env.action_masks()
                actions, values, log_probs = policy(obs_as_tensor(seen, self.device), False, masks)
                chosen = actions.cpu().numpy()
                after, rewards, ends = env.step_without_infos(chosen)
                buffer.add(seen, chosen, rewards, starts, values, log_probs, action_masks=masks)
                seen, starts = after, ends
            last_values = policy.predict_values(obs_as_tensor(seen, self.device))
        buffer.compute_returns_and_advantage(last_values, starts)
        self._last_obs, self._last_episode_starts = seen, starts
        self.num_timesteps += self.n_steps * env.num_envs
        return True

    def train(self) -> None:
        policy, buffer = self.policy, self.rollout_buffer
        policy.set_training_mode(True)
        self._update_learning_rate(policy.optimizer)
        clips: list[Any] = [
            schedule and schedule(self._current_progress_remaining)  # type: ignore[operator]
            for schedule in (self.clip_range, self.clip_range_vf)
        ]
        lesson = self.teacher and (self.teacher[0], self.teacher[1]().to(self.device))
        kept, figures = buffer.side_inputs(), []
        parameters = [each for each in policy.parameters() if each.requires_grad]
        for _ in range(self.n_epochs):
            self._n_updates += 1
            for rows, games in buffer.minibatches(self.batch_size or buffer.values.size, kept):
                advantages = buffer.column(buffer.advantages, rows)
                if self.normalize_advantage:
                    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
                batch = rows, games, advantages, kept, clips, lesson, parameters
                pieces = policy.in_pieces(functools.partial(self._gradients, *batch), len(rows))
                figures.append(functools.reduce(Tensor.add, (each for each, _ in pieces)))
                if (
                    self.target_kl
                    and figures[-1][_LOGGED.index("approx_kl")] > 1.5 * self.target_kl
                ):
                    return self._log(figures, clips[0])
                for parameter, *gradients in zip(parameters, *(g for _, g in pieces), strict=True):
                    is_used = gradients[0] is not None
                    parameter.grad = functools.reduce(Tensor.add_, gradients) if is_used else None
                torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
                policy.optimizer.step()
        return self._log(figures, clips[0])

    def _gradients(
        self,
        rows: Tensor,
        games: Any,
        advantages: Tensor,
        kept: Inputs,
        clips: list[Any],
        lesson: tuple[float, Tensor] | None,
        parameters: list[Any],
        piece: slice,
    ) -> tuple[Tensor, list[Any]]:
        """A piece's part of a minibatch's figures, and of each parameter's gradient."""
        part, rows, advantages = len(rows[piece]) / len(rows), rows[piece], advantages[piece]
        data, (clip, value_clip) = self.rollout_buffer.take(rows, games, kept), clips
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
            losses.append(-(lesson[1][rows] * log_probs).sum(1).mean())
            loss = loss + lesson[0] * losses[-1]
        gradients = torch.autograd.grad(part * loss, parameters, allow_unused=True)
        # A gradient may be a view of another, or lie in another order than its parameter.
        own = [
            None if gradient is None else torch.empty_like(parameter).copy_(gradient)
            for parameter, gradient in zip(parameters, gradients, strict=True)
        ]
        return part * torch.stack([loss, *losses]).detach(), own

    def _log(self, figures: list[Any], clip: float) -> None:
        buffer, means = self.rollout_buffer, torch.stack(figures).double().mean(0).tolist()
        logged = dict(zip((*_LOGGED, "teacher_loss"), means, strict=False))
        explained = explained_variance(np.ravel(buffer.values), np.ravel(buffer.returns))
        for name, value in (logged | {"explained_variance": explained, "clip_range": clip}).items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
