"""A model in training, with all that it needs to go on exactly where it was."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from canfield_agents import Agent
from canfield_agents.loading import agent_of
from canfield_agents.players.networks.making import arrays_of, check_size, load_arrays
from canfield_agents.players.sb3 import NOTED_KEYWORDS
from canfield_agents.players.weights import MLP, Weights
from canfield_env import Games
from canfield_env.deals.deal_list import DealList
from canfield_env.support import Array
from canfield_env.support.files import atomic
from canfield_train.learner import Learner, Point, under
from canfield_train.ppo.callbacks import Relay
from canfield_train.ppo.model import model_arguments, quick_model, seeded
from canfield_train.ppo.teaching import targets, teacher_weight
from canfield_train.settings import DEFAULT_MINUTES, Settings
from canfield_train.vec_env import CanfieldVecEnv, make_sb3_env

MODEL_FILE = "model.zip"
LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "explained_variance")


class PpoLearner(Learner):
    def __init__(
        self,
        settings: Settings,
        deals: DealList | None = None,
        callbacks: Sequence[BaseCallback] = (),
        env: CanfieldVecEnv | None = None,
    ) -> None:
        torch.set_num_threads(1)
        self._settings, self._is_taught = settings, settings.teacher is not None
        self._env = env or self._make_env(settings.num_envs, deals)
        self._env.batch.scale_rewards(settings.reward_scale)
        self._env.seed(settings.seed)
        self._env.reset()
        self._env.go_on_from(self._env.snapshot())
        self._generator = torch.Generator().manual_seed(settings.seed)
        self.model = quick_model(settings, self._env, self._generator)
        self._note_keywords(self.model)
        self.model.set_logger(Logger(None, []))
        self._policy = self.model.policy
        self.callbacks = Relay(callbacks, settings.steps, settings.reward_scale)

    @classmethod
    def check(cls, settings: Settings, initial: Path | None) -> None:
        if settings.auto_draw and not settings.memory and settings.game.visibility != "all":
            warnings.warn(
                "with auto_draw, most cards are buried without being in any observation, so no "
                "agent can remember them. To test memory, add --no-auto-draw.",
                stacklevel=5,
            )
        if settings.policy != MLP:
            check_size(settings.policy, settings.policy_kwargs, settings.observation, settings.game)
        if (settings.policy, settings.device, initial) != (MLP, "cpu", None):
            learner = cls(settings.changed({"num_envs": 2, "n_steps": 1, "batch_size": 2}))
            if initial:
                learner.start_from(initial)

    @property
    def counts(self) -> dict[str, int]:
        return {"steps": self.model.num_timesteps}

    @property
    def validations_due(self) -> int:
        return self.model.num_timesteps // self._settings.validation_steps

    def share(self, seconds: float) -> float:
        if self._settings.steps is not None:
            return self.model.num_timesteps / self._settings.steps
        return seconds / (60 * (self._settings.minutes or DEFAULT_MINUTES))

    def _make_env(self, rows: int, deals: DealList | None = None) -> CanfieldVecEnv:
        names = ("rules", "observation", "reward", "auto_draw", "memory", "threads")
        keywords = {name: getattr(self._settings, name) for name in names}
        return make_sb3_env(num_envs=rows, deals=deals, **keywords)

    def _note_keywords(self, model: MaskablePPO) -> None:
        """A zip has no env, but SB3 saves a model's attributes in it."""
        noted = {"memory": self._settings.memory, "auto_draw": self._settings.auto_draw}
        setattr(model, NOTED_KEYWORDS, noted)

    def learn(self, learning_rate: float, share: float = 0.0) -> Point:
        """One rollout and one update."""
        settings, model = self._settings, self.model
        model.lr_schedule = lambda _: learning_rate
        model.set_clock(share, settings.steps)
        assert self._policy.side is not None
        weight = teacher_weight(settings, share)
        games: list[Games] = []
        self._policy.side.games = games if weight else None
        model.teacher = (weight, lambda: targets(games, settings)) if weight else None
        # So that a user's dropout repeats after a resume. torch keeps only 32 bits.
        seed = np.random.SeedSequence([settings.seed, model.num_timesteps]).generate_state(1)[0]
        with seeded(int(seed), model.device.type):
            model.learn(settings.rollout, self.callbacks, log_interval=2, reset_num_timesteps=False)
        self.wants_stop = self.callbacks.wants_stop
        logged = self.model.logger.name_to_value
        losses = {
            name: float(logged[f"train/{name}"])
            for name in (*LOSSES, *["teacher_loss"] * bool(weight))
        }
        if not all(torch.isfinite(each).all() for each in self._policy.parameters()):
            raise FloatingPointError("training diverged: lower learning_rate or reward_scale")
        return losses

    def export(self) -> dict[str, Array]:
        """A copy of the policy's weights."""
        return self._policy.export()

    def weights(self, arrays: dict[str, Array], training: dict[str, Any]) -> Weights:
        settings = self._settings
        policy = settings.policy, settings.policy_kwargs, settings.memory, settings.auto_draw
        training = training | ({"teacher": "planner"} if self._is_taught else {})
        return Weights(arrays, settings.observation, settings.game, training, *policy)

    def agent(self, weights: Weights) -> Agent:
        return agent_of(weights, self._settings.game)

    def validated(self, point: Point) -> None:
        for key in ("win_rate", "mean_cards"):
            self.model.logger.record(f"validation/{key}", point[key])

    def start_from(self, path: Path) -> None:
        """Take the policy's weights from this file, which must be of the same kind of policy."""
        weights, settings = Weights.load(path), self._settings
        for key in ("policy", "observation"):
            if getattr(weights, key) != getattr(settings, key):
                raise ValueError(
                    f"init_from has the {key} {getattr(weights, key)}, not {getattr(settings, key)}"
                )
        widths = [len(bias) for _, bias in weights.layers[:-1]] if weights.policy == MLP else None
        if widths not in (None, list(settings.policy_layers)):
            raise ValueError(f"init_from needs policy_layers = {widths}")
        self._policy.start_from(weights.arrays, "init_from")
        self._is_taught |= "teacher" in weights.training

    def state(self) -> dict[str, Array]:
        """The weights, the optimiser, the generator, the games in play and what is kept of them."""
        policy = self._policy
        state = {f"games/{key}": array for key, array in self._env.snapshot().items()}
        state |= {f"network/{key}": array for key, array in arrays_of(policy).items()}
        state |= {"taught": np.array(True)} if self._is_taught else {}
        state["generator"] = self._generator.get_state().numpy()
        if policy.side and policy.side.state is not None:
            state["recurrent"] = policy.side.state.cpu().numpy()
        for name, parameter in policy.named_parameters():
            for moment, value in policy.optimizer.state.get(parameter, {}).items():
                state[f"adam/{name}/{moment}"] = value.cpu().numpy()
        return state

    def restore(self, state: dict[str, Array], steps: int) -> None:
        policy, device = self._policy, self.model.device
        load_arrays(policy, under("network/", state), "the checkpoint")
        for name, parameter in policy.named_parameters():
            moments = under(f"adam/{name}/", state).items()
            policy.optimizer.state[parameter] = {
                k: torch.tensor(m, device=device) for k, m in moments
            }
        self._generator.set_state(torch.tensor(state["generator"]))
        if policy.side and "recurrent" in state:
            policy.side.state = torch.tensor(state["recurrent"], device=device)
        self._env.go_on_from(under("games/", state))
        self.model.num_timesteps, self._is_taught = steps, "taught" in state

    def finish(self, folder: Path) -> None:
        if self._settings.policy == MLP and not self._settings.privileged:
            with atomic(folder / MODEL_FILE) as file:
                self._save_stock_model(file)
        self.callbacks.finish()

    def _save_stock_model(self, file: IO[bytes]) -> None:
        """Write a zip that `MaskablePPO.load` opens without any class of ours."""
        arguments = model_arguments(self._settings)
        with torch.random.fork_rng(devices=[]):
            stock = MaskablePPO("MlpPolicy", self._make_env(self._settings.num_envs), **arguments)
        stock.policy.load_state_dict(self.model.policy.state_dict())
        optimiser = stock.policy.optimizer.state_dict()
        optimiser["state"] = self.model.policy.optimizer.state_dict()["state"]
        stock.policy.optimizer.load_state_dict(optimiser)
        stock.num_timesteps = self.model.num_timesteps
        self._note_keywords(stock)
        stock.save(file)  # type: ignore[arg-type]
