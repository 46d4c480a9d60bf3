"""The training loop of one run folder."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canfield_agents import evaluate
from canfield_agents.players.policy import agent_of
from canfield_agents.players.weights import WEIGHTS_FILE, Weights
from canfield_env.deals.files import as_deals
from canfield_env.support.arrays import Array
from canfield_env.support.files import atomic
from canfield_train.ppo.learner import Learner, under
from canfield_train.runs.checkpoints import BEST_FILE, MODEL_FILE, Checkpoint, save_checkpoint
from canfield_train.runs.curves import CurveWriter, Point
from canfield_train.runs.plots import plot_curve
from canfield_train.settings import DEFAULT_MINUTES, Settings

PLOT_FILE = "curve.png"


@dataclass(frozen=True)
class Status:
    """How far a run is."""

    steps: int
    share: float
    last_point: Point


class Loop:
    """Trains from a checkpoint. Only whole updates are saved, so stopping never changes a run."""

    def __init__(
        self, folder: Path, settings: Settings, start: Checkpoint | None, callbacks: Sequence[Any]
    ) -> None:
        self._folder, self._settings = folder, settings
        deals = None if settings.deal_file is None else as_deals(folder / settings.deal_file)
        self._learner = Learner(settings, deals, callbacks)
        if start is None and settings.init_from:
            self._learner.start_from(folder / settings.init_from)
        self._steps, self._seconds, self._best = 0, 0.0, self._learner.export()
        if start is not None:
            self._learner.restore(start.arrays, start.steps)
            self._steps, self._seconds = start.steps, start.seconds
            self._best = under("best/", start.arrays)
        self._curve = CurveWriter(folder, start.curve if start else [])

    def run(self, go_on: Callable[[Status], bool]) -> Status:
        """Train to the end, or until `go_on` says no, and write every file of the run."""
        if not self._curve.points:
            self._validate({})
        self._save()
        callbacks = self._learner.callbacks
        every, saved = self._settings.validation_steps, self._seconds
        origin = time.monotonic() - self._seconds
        while go_on(self.status) and self.status.share < 1 and not callbacks.wants_stop:
            before, began = self._steps, self._seconds
            rate = self._settings.learning_rate * (1 - self.status.share)
            losses = self._learner.learn(rate)
            self._steps, self._seconds = before + self._settings.rollout, time.monotonic() - origin
            if self._steps // every > before // every or self.status.share >= 1:
                self._validate({"learning_rate": rate, **losses})
            next_end = 2 * self._seconds - began
            if next_end - saved >= self._settings.checkpoint_seconds:
                self._save()
                saved = self._seconds
        self._save()
        self._export()
        callbacks.finish()
        return self.status

    @property
    def status(self) -> Status:
        settings = self._settings
        if settings.steps is not None:
            share = self._steps / settings.steps
        else:
            share = self._seconds / (60 * (settings.minutes or DEFAULT_MINUTES))
        return Status(self._steps, share, self._curve.points[-1])

    def _validate(self, losses: dict[str, float]) -> None:
        arrays, rules = self._learner.export(), self._settings.game
        agent = agent_of(self._weights(arrays, self._steps, self._seconds), rules)
        summary = evaluate(agent, rules, self._settings.validation).summary
        point = {"steps": self._steps, "seconds": round(self._seconds, 2)}
        point |= {key: summary[key] for key in ("win_rate", "mean_cards")} | losses
        self._curve.add(point)
        if self._best_point() is point:
            self._best = arrays
        for key in ("win_rate", "mean_cards"):
            self._learner.model.logger.record(f"validation/{key}", point[key])

    def _best_point(self) -> Point:
        return max(self._curve.points, key=lambda point: (point["win_rate"], point["mean_cards"]))

    def _save(self) -> None:
        best = {f"best/{key}": array for key, array in self._best.items()}
        progress = self._steps, self._seconds, self._curve.points
        arrays = self._learner.state() | best
        save_checkpoint(self._folder, Checkpoint(self._settings.to_dict(), *progress, arrays))
        latest, point = self._learner.export(), self._best_point()
        self._weights(latest, self._steps, self._seconds).save(self._folder / WEIGHTS_FILE)
        self._weights(self._best, int(point["steps"]), point["seconds"]).save(
            self._folder / BEST_FILE
        )

    def _weights(self, arrays: dict[str, Array], steps: int, seconds: float) -> Weights:
        settings = self._settings
        training = {"settings": settings.to_dict(), "steps": steps, "seconds": round(seconds, 2)}
        policy = settings.policy, settings.policy_kwargs, settings.memory, settings.auto_draw
        return Weights(arrays, settings.observation, settings.game, training, *policy)

    def _export(self) -> None:
        if self._learner.is_stock:
            with atomic(self._folder / MODEL_FILE) as file:
                self._learner.save_stock_model(file)
        references = [
            evaluate(name, self._settings.game, self._settings.validation)
            for name in ("random", "greedy")
        ]
        with atomic(self._folder / PLOT_FILE) as file:
            plot_curve(self._curve.points, references, file)
