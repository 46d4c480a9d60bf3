"""A model in training, with all that it needs to go on exactly where it was."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.logger import Logger
from torch import Tensor

from canfield_agents import Agent, move_values
from canfield_agents.players.networks.making import arrays_of, check_size, load_arrays
from canfield_agents.players.networks.moves_policy import MovesPolicy
from canfield_agents.players.policy import agent_of
from canfield_agents.players.weights import MLP, MOVES, WEIGHTS_FILE, Weights
from canfield_agents.provenance import HELD_OUT_ATTRIBUTE
from canfield_env import Games
from canfield_env.deals.deal_list import DealList
from canfield_env.support import Array
from canfield_env.support.files import atomic
from canfield_env.support.threads import share
from canfield_train.learner import Learner, Point, under
from canfield_train.ppo.algorithm import Lesson
from canfield_train.ppo.model import model_arguments, quick_model, seeded
from canfield_train.ppo.team import FIRST, Team
from canfield_train.settings import DEFAULT_MINUTES, Settings
from canfield_train.vec_env import CanfieldVecEnv, make_sb3_env

MODEL_FILE = "model.zip"
_RATE_WITHOUT_MUON = 3e-3  # the most that suits `moves` under Adam alone
LOSSES = (
    "learning_rate",
    "policy_gradient_loss",
    "value_loss",
    "entropy_loss",
    "approx_kl",
    "explained_variance",
)


class PpoLearner(Learner):
    _settings: Settings

    def __init__(
        self,
        settings: Settings,
        deals: DealList | None = None,
        callbacks: Sequence[BaseCallback] = (),
        env: CanfieldVecEnv | None = None,
        team: Team | None = None,
    ) -> None:
        torch.set_num_threads(1)
        self._settings = settings
        self._env = env or self._make_env(settings.num_envs, deals)
        self.model = quick_model(settings, self._env)
        self.model.team, self._rank = team, team.rank if team else FIRST
        self.deal_anew()
        self.model.set_logger(Logger(None, []))
        self._policy = self.model.policy
        self._callbacks, self._has_begun = CallbackList(list(callbacks)), False

    def deal_anew(self) -> None:
        """Seed this worker's games and actions, as no other worker's and none of another time."""
        seed = (
            self._settings.seed if self._rank == FIRST else int(self._seeds(2).view(np.uint64)[0])
        )
        self.model.generator.manual_seed(seed)
        self._env.seed(seed)
        self._env.reset()
        self._env.go_on_from(self._env.snapshot())

    def _seeds(self, count: int) -> Array:
        """Words of 32 bits, for this worker at this step of this run."""
        entropy = self._settings.seed, self.model.num_timesteps
        branch = () if self._rank == FIRST else (self._rank,)
        return np.random.SeedSequence(entropy, spawn_key=branch).generate_state(count)

    @classmethod
    def check(cls, settings: Settings, initial: Path | None) -> None:
        if settings.auto_draw and not settings.memory and settings.game.visibility != "all":
            warnings.warn(
                "with auto_draw, most cards are buried without being in any observation, so no "
                "agent can remember them. To test memory, add --no-auto-draw.",
                stacklevel=7,
            )
        if settings.policy != MLP:
            check_size(settings.policy, settings.policy_kwargs, settings.encoder)
        if (settings.policy, settings.device, initial) != (MLP, "cpu", None):
            learner = cls(settings.smallest())
            if initial:
                learner.start_from(initial)

    @property
    def counts(self) -> dict[str, int]:
        return {"steps": self.model.num_timesteps}

    def share(self, seconds: float) -> float:
        if self._settings.steps is not None:
            return self.model.num_timesteps / self._settings.steps
        return seconds / (60 * (self._settings.minutes or DEFAULT_MINUTES))

    def _make_env(self, rows: int, deals: DealList | None = None) -> CanfieldVecEnv:
        names = ("rules", "observation", "reward", "auto_draw", "memory", "actions", "threads")
        keywords = {name: getattr(self._settings, name) for name in names}
        return make_sb3_env(num_envs=rows, deals=deals, **keywords)

    def learn(self, learning_rate: float, share: float = 0.0) -> Point:
        """One rollout and one update."""
        settings, model = self._settings, self.model
        model.scheduled_rate = learning_rate
        model.set_clock(share)
        # So that a user's dropout repeats after a resume, whatever a callback has drawn meanwhile.
        seed = int(self._seeds(1)[0])
        weight = _teacher_weight(settings, share)
        with seeded(seed, model.device.type):
            if not self._has_begun:
                self._has_begun = True
                model.begin(self._callbacks, settings.steps)
            rollout = model.roll_out(self._callbacks, keeps_games=weight > 0)
        if settings.steps:
            model.set_clock(model.num_timesteps / settings.steps)
        model.dump_logs()
        lesson = (
            Lesson(weight, targets(rollout.games, settings).to(model.device)) if weight else None
        )
        with seeded(seed, model.device.type):
            model.update(lesson)
        self.wants_stop = rollout.wants_stop
        if not all(torch.isfinite(each).all() for each in self._policy.parameters()):
            raise FloatingPointError("training diverged: lower learning_rate or reward_scale")
        names = (*LOSSES, "teacher_loss") if weight else LOSSES
        point = {name: float(model.logger.name_to_value[f"train/{name}"]) for name in names}
        if len(rollout.returns):
            point["episode_return"] = float(rollout.returns.mean())
            point["episode_length"] = float(rollout.lengths.mean())
        return point

    def export(self) -> dict[str, Array]:
        """A copy of the policy's weights."""
        return self._policy.export()

    def weights(self, arrays: dict[str, Array], training: dict[str, Any]) -> Weights:
        names = ("observation", "policy", "policy_kwargs", "memory", "auto_draw", "actions")
        trained_on = {name: getattr(self._settings, name) for name in names}
        return Weights(arrays, rules=self._settings.game, training=training, **trained_on)

    def agent(self, weights: Weights) -> Agent:
        return agent_of(weights, "policy", self._settings.game)

    def validated(self, point: Point) -> None:
        for key in ("win_rate", "mean_cards"):
            self.model.logger.record(f"validation/{key}", point[key])

    def start_from(self, path: Path) -> None:
        """Take the policy's weights from this file, which must be of the same kind of policy."""
        weights, settings = Weights.load(path), self._settings
        for key in ("actions", "policy", "observation"):
            if getattr(weights, key) != getattr(settings, key):
                raise ValueError(
                    f"init_from has the {key} {getattr(weights, key)}, not {getattr(settings, key)}"
                )
        widths = [len(bias) for _, bias in weights.layers[:-1]] if weights.policy == MLP else None
        if widths not in (None, list(settings.policy_layers)):
            raise ValueError(f"init_from needs policy_layers = {widths}")
        self._policy.start_from(weights.arrays, "init_from")

    def state(self) -> dict[str, Array]:
        """The weights and the optimiser, which all workers share, and this one's own state."""
        policy, state = self._policy, self.own_state()
        state |= {f"network/{key}": array for key, array in arrays_of(policy).items()}
        for name, parameter in policy.named_parameters():
            for moment, value in policy.optimizer.state.get(parameter, {}).items():
                state[f"adam/{name}/{moment}"] = value.cpu().numpy()
        return state

    def own_state(self) -> dict[str, Array]:
        """The generator, the games in play and what is kept of them."""
        state = {f"games/{key}": array for key, array in self._env.snapshot().items()}
        state["generator"] = self.model.generator.get_state().numpy()
        if self.model.recurrent_state is not None:
            state["recurrent"] = self.model.recurrent_state.cpu().numpy()
        return state

    def restore(self, state: dict[str, Array], steps: int) -> None:
        self.restore_shared(state, steps)
        self.restore_own(state)

    def restore_shared(self, state: dict[str, Array], steps: int) -> None:
        policy, device = self._policy, self.model.device
        load_arrays(policy, under("network/", state), "the checkpoint")
        for name, parameter in policy.named_parameters():
            moments = under(f"adam/{name}/", state).items()
            policy.optimizer.state[parameter] = {
                k: torch.tensor(m, device=device) for k, m in moments
            }
        self.model.num_timesteps = steps

    def restore_own(self, state: dict[str, Array]) -> None:
        self.model.generator.set_state(torch.tensor(state["generator"]))
        if "recurrent" in state:
            self.model.recurrent_state = torch.tensor(state["recurrent"], device=self.model.device)
        self._env.go_on_from(under("games/", state))

    def finish(self, folder: Path) -> None:
        if self._settings.policy in (MLP, MOVES) and not self._settings.privileged:
            with atomic(folder / MODEL_FILE) as file:
                self._save_stock_model(file, Weights.load(folder / WEIGHTS_FILE).training)
        if self._has_begun:
            self.model.dump_logs()
            self._callbacks.on_training_end()

    def _save_stock_model(self, file: IO[bytes], training: dict[str, Any]) -> None:
        """Write a zip for `MaskablePPO.load`. That of an MLP needs no class of ours."""
        settings, ours = self._settings, self._policy
        arguments, kind = model_arguments(settings), MaskableActorCriticPolicy
        if settings.policy == MOVES:
            rate = min(settings.learning_rate, _RATE_WITHOUT_MUON)
            arguments.update(policy_kwargs=dict(settings.policy_kwargs), learning_rate=rate)
            kind = MovesPolicy
        with torch.random.fork_rng(devices=[]):
            stock = MaskablePPO(kind, self._make_env(settings.num_envs), **arguments)
        if isinstance(stock.policy, MovesPolicy):  # its optimiser begins anew, since it lacks Muon
            load_arrays(stock.policy.network, ours.export(), "the run's weights")
        else:
            stock.policy.load_state_dict(ours.state_dict())
            optimiser = stock.policy.optimizer.state_dict()
            optimiser["state"] = ours.optimizer.state_dict()["state"]
            stock.policy.optimizer.load_state_dict(optimiser)
        stock.num_timesteps = self.model.num_timesteps
        if training["curriculum"]:  # SB3 saves and loads any attribute
            setattr(stock, HELD_OUT_ATTRIBUTE, training["held_out"])
        stock.save(file)  # type: ignore[arg-type]


def check_callbacks(callbacks: Any) -> list[BaseCallback]:
    listed = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    for each in listed:
        if not isinstance(each, BaseCallback):
            raise ValueError(f"a callback must be an SB3 BaseCallback, not a {type(each).__name__}")
    return listed


def _teacher_weight(settings: Settings, done: float) -> float:
    """Of the teacher's loss, when so much of the run is done."""
    left = max(1 - done / settings.teacher_share, 0.0)
    return settings.teacher_weight * left if settings.teacher else 0.0


def targets(steps: Sequence[Games], settings: Settings) -> Tensor:
    """The probabilities to teach: (steps * games, actions). They are 0 where there is no choice."""

    def of_step(games: Games) -> Array:
        masks = games.masks()
        rows, taught = masks.sum(axis=1) > 1, np.zeros(masks.shape, np.float32)
        values = move_values(games[rows], settings.teacher_nodes)
        gaps = values - np.nanmax(values, axis=1, keepdims=True)
        odds = np.nan_to_num(np.exp(gaps / settings.teacher_temperature))
        taught[rows] = odds / odds.sum(axis=1, keepdims=True)
        return taught

    return torch.from_numpy(np.concatenate(share(of_step, steps, settings.threads)))
