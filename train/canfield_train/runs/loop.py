"""The training loop of one run folder, for any learner."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from canfield_agents import evaluate
from canfield_env.support.files import atomic
from canfield_train.base_settings import BaseSettings
from canfield_train.learner import Arrays, Point, under
from canfield_train.runs.checkpoints import Checkpoint, save_checkpoint
from canfield_train.runs.curves import CurveWriter, only_warning
from canfield_train.runs.inputs import initial_weights, own_deals
from canfield_train.runs.kinds import kind_of
from canfield_train.runs.plots import plot_curve

BEST_FILE = "best.npz"
PLOT_FILE = "curve.png"
_SCORES = ("win_rate", "mean_cards")


@dataclass(frozen=True)
class Status:
    """How far a run is. `done` is that in words, such as "1,024 steps"."""

    done: str
    share: float
    last_point: Point


class Loop:
    """Trains from a checkpoint. Only whole updates are saved, so stopping never changes a run."""

    def __init__(
        self,
        folder: Path,
        settings: BaseSettings,
        start: Checkpoint | None,
        callbacks: Sequence[Any],
    ) -> None:
        self._folder, self._settings, self._kind = folder, settings, kind_of(settings)
        self._learner = self._kind.learner(settings, own_deals(settings, folder), callbacks)
        self._seconds = start.seconds if start else 0.0
        self._curve = CurveWriter(folder, start.curve if start else [])
        self._best = under("best/", start.arrays) if start else {}
        # A planner's run of release 1.1 kept no best weights, so its earlier points do not compete.
        first = start.arrays.get("first_contender", 0) if start else 0
        self._first_contender = int(first) if self._best else len(self._curve.points)
        if start is not None:
            self._learner.restore(start.arrays, start.steps)
        elif path := initial_weights(settings, folder):
            self._learner.start_from(path)

    def run(self, go_on: Callable[[Status], bool]) -> Status:
        """Train to the end, or until `go_on` says no, and write every file of the run."""
        learner, settings, points = self._learner, self._settings, self._curve.points
        if not self._best and points and points[-1]["steps"] == learner.counts["steps"]:
            self._best, self._first_contender = learner.export(), len(points) - 1
        if not self._best:
            self._validate({})
        self._save()
        saved, origin = self._seconds, time.monotonic() - self._seconds
        while go_on(status := self.status) and status.share < 1 and not learner.wants_stop:
            due, began = learner.validations_due, self._seconds
            rate = settings.learning_rate * (1 - status.share)
            losses = learner.learn(rate, status.share)
            self._seconds = time.monotonic() - origin
            if learner.validations_due > due or self.status.share >= 1:
                self._validate({"learning_rate": rate, **losses})
            next_end = 2 * self._seconds - began
            if next_end - saved >= settings.checkpoint_seconds:
                self._save()
                saved = self._seconds
        self._save()
        self._plot()
        learner.finish(self._folder)
        return self.status

    @property
    def status(self) -> Status:
        *_, (unit, count) = self._learner.counts.items()
        share = self._learner.share(self._seconds)
        return Status(f"{count:,} {unit}", share, self._curve.points[-1])

    def _now(self) -> Point:
        return {**self._learner.counts, "seconds": round(self._seconds, 2)}

    def _validate(self, losses: Point) -> None:
        arrays, settings = self._learner.export(), self._settings
        agent = self._learner.agent(self._weights(arrays, self._now()))
        summary = evaluate(agent, settings.game, settings.validation).summary
        point = self._now() | {key: summary[key] for key in _SCORES} | losses
        self._curve.add(point)
        if self._best_point() is point:
            self._best = arrays
        self._learner.validated(point)

    def _best_point(self) -> Point:
        contenders = self._curve.points[self._first_contender :]
        return max(contenders, key=lambda point: [point[key] for key in _SCORES])

    def _save(self) -> None:
        arrays = self._learner.state() | {f"best/{key}": each for key, each in self._best.items()}
        if self._first_contender:
            arrays["first_contender"] = np.array(self._first_contender)
        progress = self._learner.counts["steps"], self._seconds, self._curve.points
        save_checkpoint(self._folder, Checkpoint(self._settings.to_dict(), *progress, arrays))
        latest = self._weights(self._learner.export(), self._now())
        latest.save(self._folder / self._kind.weights_file)
        self._weights(self._best, self._best_point()).save(self._folder / BEST_FILE)

    def _weights(self, arrays: Arrays, point: Point) -> Any:
        training = {"settings": self._settings.to_dict()} | {key: point[key] for key in self._now()}
        return self._learner.weights(arrays, training)

    def _plot(self) -> None:
        rules, deals = self._settings.game, self._settings.validation
        references = [evaluate(name, rules, deals) for name in ("random", "greedy")]
        with only_warning(), atomic(self._folder / PLOT_FILE) as file:
            plot_curve(self._curve.points, references, file)
