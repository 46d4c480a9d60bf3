"""The model, set up as the settings say."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import llvmlite.binding
import numpy as np
import torch

from canfield_agents.players.networks import making
from canfield_agents.players.weights import MLP, MOVES
from canfield_train.ppo.algorithm import RunPPO, hidden_features
from canfield_train.ppo.buffer import QuickBuffer  # which the zips of release 1.1 look for here
from canfield_train.ppo.muon import AdamWithMuon
from canfield_train.ppo.policies import NetworkPolicy, QuickPolicy
from canfield_train.settings import Settings


@contextlib.contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the CPU and the device meanwhile. `torch.manual_seed` reseeds every GPU for good."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(seed)
        if device != "cpu":
            module = getattr(torch, device)
            stack.callback(module.set_rng_state, module.get_rng_state())
            module.manual_seed(seed)
        yield


def model_arguments(settings: Settings) -> dict[str, Any]:
    """The keywords that give a stock MaskablePPO the same network and settings."""
    same = ("n_steps", "batch_size", "n_epochs", "learning_rate", "gamma", "gae_lambda")
    same += ("clip_range", "ent_coef", "vf_coef", "max_grad_norm")  # type: ignore[assignment]
    layers = {"pi": list(settings.policy_layers), "vf": list(settings.value_layers)}
    return {
        **{name: getattr(settings, name) for name in same},
        "policy_kwargs": {"net_arch": layers, "activation_fn": torch.nn.ReLU},
        "device": "cpu",
    }


def quick_model(settings: Settings, env: Any) -> RunPPO:
    """A model whose only source of randomness after its first weights is its `generator`."""
    _keep_freed_memory()
    device = find_device(settings.device)
    arguments = model_arguments(settings)
    arguments.update(device=device, rollout_buffer_class=QuickBuffer)
    keywords = arguments["policy_kwargs"]
    keywords["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}
    if settings.privileged:
        keywords["hidden_size"] = hidden_features(env).shape[1]
        keywords["critic_layers"] = settings.value_layers
    if settings.policy != MLP:
        network = settings.policy, settings.policy_kwargs, settings.observation, settings.game
        keywords["make"] = functools.partial(making.make_network, *network, settings.actions)
    if settings.policy == MOVES:
        keywords["muon_ratio"] = settings.muon_rate / settings.learning_rate
        keywords["is_muon_scaled"] = settings.muon_scaled
    with seeded(settings.seed):
        model = RunPPO(QuickPolicy if settings.policy == MLP else NetworkPolicy, env, **arguments)
    policy = model.policy
    model.generator = torch.Generator()
    model.recurrent_state = policy.blank_state(env.num_envs)
    model.reward_scale = settings.reward_scale
    env.batch.scale_rewards(settings.reward_scale)
    # Not every operation of a user's network has a bfloat16 form, and `moves` would gain nothing.
    is_ours = settings.policy in (MLP, "cards", "lstm")
    policy.use_bfloat16 = settings.bfloat16 and is_ours and device == "cpu" and has_bfloat16()
    # Our own networks treat each row alone, so threads can share a batch. That is quicker than
    # torch's sharing of each operation, which any other network gets.
    if settings.policy in (MLP, "cards", MOVES) and device == "cpu":
        policy.threads = settings.threads
    if isinstance(policy.optimizer, AdamWithMuon):
        policy.optimizer.threads = policy.threads
    torch.set_num_threads(settings.threads // policy.threads)
    return model


def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block that was ever freed, up to 32 MiB, and returns the rest.

    Each minibatch would then fault its memory in anew, which slows the other workers too.
    """
    np.empty(31 * 2**20, np.uint8)


def find_device(name: str) -> str:
    """The device of that name, or for "auto" the best. SB3 would take the CPU for an absent one."""
    if name == "cpu":
        return name
    there = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        return next((each for each in there if there[each]), "cpu")
    if not there[name]:
        raise ValueError(
            f"the device {name} is not available to torch {torch.__version__} on this machine: "
            "use --device cpu or auto"
        )
    return name


def has_bfloat16() -> bool:
    """Whether the processor computes in bfloat16. Emulating it is slower than float32."""
    features = llvmlite.binding.get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))
