"""A model in training, with all that it needs to go on exactly where it was."""

from typing import IO, Any

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.logger import Logger

from canfield_agents.players.policy import Layer
from canfield_env.deals.deal_list import DealList
from canfield_env.support.arrays import Array
from canfield_train.ppo.model import model_arguments, quick_model
from canfield_train.settings import Settings
from canfield_train.vec_env import make_sb3_env

LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "explained_variance")


class Learner:
    def __init__(self, settings: Settings, deals: DealList | None = None) -> None:
        torch.set_num_threads(settings.threads)
        self._settings = settings
        self._env = self._make_env(settings.num_envs, deals)
        self._env.batch.scale_rewards(settings.reward_scale)
        self._env.seed(settings.seed)
        self._generator = torch.Generator().manual_seed(settings.seed)
        self.model = quick_model(settings, self._env, self._generator)
        self.model.set_logger(Logger(None, []))
        # SB3 would make one for each update, in a reference cycle with that update's observations.
        self._callback = CallbackList([])
        self._env.reset()
        self._env.go_on_from(self._env.batch.snapshot())

    def _make_env(self, rows: int, deals: DealList | None = None) -> Any:
        names = ("rules", "observation", "reward", "auto_draw")
        keywords = {name: getattr(self._settings, name) for name in names}
        return make_sb3_env(num_envs=rows, deals=deals, **keywords)

    def learn(self, learning_rate: float) -> dict[str, float]:
        """One rollout and one update. Gives the losses."""
        self.model.lr_schedule = lambda _: learning_rate
        steps = self._settings.rollout
        self.model.learn(steps, self._callback, log_interval=2, reset_num_timesteps=False)
        logged = self.model.logger.name_to_value
        losses = {name: float(logged[f"train/{name}"]) for name in LOSSES}
        if not all(torch.isfinite(each).all() for each in self.model.policy.parameters()):
            raise FloatingPointError("training diverged: lower learning_rate or reward_scale")
        return losses

    def layers(self) -> tuple[Layer, ...]:
        """A copy of the policy's weights."""
        policy = self.model.policy
        return tuple(
            (layer.weight.detach().numpy().copy(), layer.bias.detach().numpy().copy())
            for layer in (*policy.mlp_extractor.policy_net, policy.action_net)
            if isinstance(layer, torch.nn.Linear)
        )

    def state(self) -> dict[str, Array]:
        """The weights, the optimiser, the generator and the games in play."""
        policy = self.model.policy
        state = {f"games/{key}": array for key, array in self._env.batch.snapshot().items()}
        state["generator"] = self._generator.get_state().numpy()
        for name, parameter in policy.named_parameters():
            state[f"network/{name}"] = parameter.detach().numpy()
            for moment, value in policy.optimizer.state.get(parameter, {}).items():
                state[f"adam/{name}/{moment}"] = value.numpy()
        return state

    def restore(self, state: dict[str, Array], steps: int) -> None:
        policy = self.model.policy
        policy.load_state_dict(_tensors(under("network/", state)))
        for name, parameter in policy.named_parameters():
            policy.optimizer.state[parameter] = _tensors(under(f"adam/{name}/", state))
        self._generator.set_state(torch.tensor(state["generator"]))
        self._env.go_on_from(under("games/", state))
        self.model.num_timesteps = steps

    def save_stock_model(self, file: IO[bytes]) -> None:
        """Write a zip that `MaskablePPO.load` opens without any class of ours."""
        arguments = model_arguments(self._settings)
        with torch.random.fork_rng(devices=[]):
            stock = MaskablePPO("MlpPolicy", self._make_env(self._settings.num_envs), **arguments)
        stock.policy.load_state_dict(self.model.policy.state_dict())
        optimiser = stock.policy.optimizer.state_dict()
        optimiser["state"] = self.model.policy.optimizer.state_dict()["state"]
        stock.policy.optimizer.load_state_dict(optimiser)
        stock.num_timesteps = self.model.num_timesteps
        stock.save(file)  # type: ignore[arg-type]


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _tensors(arrays: dict[str, Array]) -> dict[str, torch.Tensor]:
    return {key: torch.tensor(array) for key, array in arrays.items()}
