"""A run folder of the planner: starting one, and training in it."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from canfield_agents import evaluate
from canfield_agents.players.planner import PLANNER_FILE, PlannerAgent
from canfield_agents.players.planner.self_play import play_deals
from canfield_agents.players.planner.weights import PlannerWeights, shipped_weights
from canfield_env.deals.deal import FIRST_TRAINING_DEAL, FIRST_VALIDATION_DEAL
from canfield_env.rules import PRESETS
from canfield_env.support import extras
from canfield_env.support.files import atomic
from canfield_env.support.folders import locked, new_folder
from canfield_train.planner.learner import Learner
from canfield_train.planner.settings import (
    PlannerSettings,
    read_planner_config,
    write_planner_config,
)
from canfield_train.runs.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from canfield_train.runs.curves import CurveWriter, Point

SETTINGS_FILE = "planner.toml"
PLOT_FILE = "curve.png"
_DEALS_A_SEED = 2**32
_FREE = {"games", "checkpoint_seconds"}  # these may change between two starts of a run


def create_run(folder: Path, settings: PlannerSettings) -> None:
    """Make a run folder with its first checkpoint, so that it no longer needs `init_from`."""
    extras.require("train", "training")
    start = None if settings.init_from is None else _starting_weights(settings).network
    with new_folder(folder, "a run is never overwritten; resume it, or choose another") as draft:
        arrays = Learner(settings, start).arrays() | {"games": np.array(0)}
        save_checkpoint(draft, Checkpoint(settings.to_dict(), arrays=arrays))
        write_planner_config(draft / SETTINGS_FILE, settings)


def _starting_weights(settings: PlannerSettings) -> PlannerWeights:
    source = str(settings.init_from)
    path = Path(source, PLANNER_FILE) if Path(source).is_dir() else source
    weights = shipped_weights(PRESETS[source]) if source in PRESETS else PlannerWeights.load(path)
    width, units = weights.network.hidden.shape
    if (width, units) != (settings.width, settings.units):
        raise ValueError(
            f"init_from: {source} has width {width} and {units} units, "
            f"not width {settings.width} and {settings.units} units"
        )
    return weights


def read_settings(folder: Path) -> PlannerSettings:
    if not (folder / SETTINGS_FILE).is_file():
        raise ValueError(f"{folder} is not a run folder of the planner: {SETTINGS_FILE} is missing")
    return read_planner_config(folder / SETTINGS_FILE)


def advance_run(
    folder: Path, games: int | None = None, go_on: Callable[["Run"], bool] = lambda run: True
) -> "Run":
    """Train in a run folder to its end, or until `go_on` says no. `games` is a new total."""
    extras.require("train", "training")
    settings = read_settings(folder).changed({} if games is None else {"games": games})
    with locked(folder):
        checkpoint = load_checkpoint(folder)
        if checkpoint is None:
            raise ValueError(f"{folder} has no checkpoint, so it cannot be resumed")
        for key, was in vars(PlannerSettings().changed(checkpoint.settings)).items():
            if key not in _FREE and was != getattr(settings, key):
                raise ValueError(f"{folder / SETTINGS_FILE}: {key} was {was}, and cannot change")
        run = Run(folder, settings, checkpoint)
        if games is not None:
            if games < run.games:
                raise ValueError(
                    f"{folder} has trained on {run.games:,} games already: give the new total"
                )
            write_planner_config(folder / SETTINGS_FILE, settings)
        run.train(go_on)
        return run


class Run:
    """Plays a round of games, fits the network to them, and repeats.

    A round depends only on the checkpoint before it, so stopping never changes a run.

    Attributes:
        games: the games played so far.
    """

    def __init__(self, folder: Path, settings: PlannerSettings, start: Checkpoint) -> None:
        self._folder, self._settings, self._learner = folder, settings, Learner(settings)
        self._learner.restore(start.arrays)
        self.games, self._steps, self._seconds = (
            int(start.arrays["games"]),
            start.steps,
            start.seconds,
        )
        self._curve = CurveWriter(folder, start.curve)
        self._validation = range(FIRST_VALIDATION_DEAL, FIRST_TRAINING_DEAL)[
            : settings.validation_deals
        ]

    @property
    def share(self) -> float:
        """How much of the run is done."""
        return self.games / self._settings.games

    @property
    def last_point(self) -> Point:
        return self._curve.points[-1]

    def train(self, go_on: Callable[["Run"], bool]) -> None:
        if not self._curve.points:
            self._validate({})
        every, saved = self._settings.validation_games, self._seconds
        origin = time.monotonic() - self._seconds
        while go_on(self) and self.share < 1:
            before, errors = self.games, self._learn_from_round()
            self._seconds = time.monotonic() - origin
            if self.games // every > before // every or self.share >= 1:
                self._validate(errors)
            if self._seconds - saved >= self._settings.checkpoint_seconds:
                self._save()
                saved = self._seconds
        self._save()
        self._plot()

    def _learn_from_round(self) -> Point:
        settings = self._settings
        first = FIRST_TRAINING_DEAL + settings.seed * _DEALS_A_SEED
        deals = range(first, first + settings.games)[self.games :][: settings.round_games]
        solver_nodes = settings.solver_nodes if settings.solver_share > 0 else 0
        network, rate = self._learner.network(), settings.learning_rate * (1 - self.share)
        examples = play_deals(
            network, settings.rules, deals, settings.nodes, solver_nodes, settings.spread
        )
        errors = self._learner.learn(examples, rate, np.random.default_rng(deals[0]))
        self.games, self._steps = self.games + len(deals), self._steps + len(examples.siblings)
        return {"learning_rate": rate, **errors}

    def _weights(self) -> PlannerWeights:
        settings, seconds = self._settings, round(self._seconds, 2)
        training = {"settings": settings.to_dict(), "games": self.games, "seconds": seconds}
        return PlannerWeights(self._learner.network(), settings.rules, training)

    def _validate(self, errors: Point) -> None:
        agent = PlannerAgent(self._weights(), self._settings.rules)
        summary = evaluate(agent, deals=self._validation).summary
        point = {"steps": self._steps, "games": self.games, "seconds": round(self._seconds, 2)}
        self._curve.add(point | {key: summary[key] for key in ("win_rate", "mean_cards")} | errors)

    def _save(self) -> None:
        weights, arrays = self._weights(), self._learner.arrays() | {"games": np.array(self.games)}
        progress = self._steps, self._seconds, self._curve.points
        save_checkpoint(self._folder, Checkpoint(self._settings.to_dict(), *progress, arrays))
        weights.save(self._folder / PLANNER_FILE)

    def _plot(self) -> None:
        from canfield_train.runs.plots import plot_curve

        greedy = evaluate("greedy", self._settings.rules, self._validation)
        with atomic(self._folder / PLOT_FILE) as file:
            plot_curve(self._curve.points, [greedy], file)
