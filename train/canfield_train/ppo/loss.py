"""PPO's loss, under the names of Schulman et al. (2017), arXiv:1707.06347."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from sb3_contrib.common.maskable.buffers import MaskableRolloutBufferSamples
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Coefficients:
    """The paper's.

    Attributes:
        epsilon: how far from 1 the ratio of probabilities may still gain.
        c1, c2: the weights of the value's error and of the entropy.
        value_epsilon: how far a value may move, which the paper does not limit.
    """

    epsilon: float
    c1: float
    c2: float
    value_epsilon: float | None = None


class Figures(NamedTuple):
    """The loss and its parts, as Stable-Baselines3 logs them."""

    loss: Tensor
    policy_gradient_loss: Tensor
    value_loss: Tensor
    entropy_loss: Tensor
    approx_kl: Tensor
    clip_fraction: Tensor


def ppo_loss(
    log_probs: Tensor,
    values: Tensor,
    entropy: Tensor,
    old: MaskableRolloutBufferSamples,
    given: Coefficients,
) -> Figures:
    """The paper's equation 9, negated: -L_CLIP + c1 * L_VF - c2 * S.

    Args:
        log_probs, values, entropy: (n,), by the network as it is now, for the actions of `old`.
        old: those n samples, as the rollout left them.
    """
    log_ratio = log_probs - old.old_log_prob
    ratio = log_ratio.exp()  # r_t(theta)
    clipped = ratio.clamp(1 - given.epsilon, 1 + given.epsilon)
    l_clip = torch.min(old.advantages * ratio, old.advantages * clipped).mean()

    if (most := given.value_epsilon) is not None:
        values = old.old_values + (values - old.old_values).clamp(-most, most)
    l_vf = functional.mse_loss(old.returns, values)
    s = entropy.mean()

    loss = -l_clip - given.c2 * s + given.c1 * l_vf
    with torch.no_grad():
        approx_kl = (ratio - 1 - log_ratio).mean()
        clip_fraction = ((ratio - 1).abs() > given.epsilon).float().mean()
    return Figures(loss, -l_clip, l_vf, -s, approx_kl, clip_fraction)
