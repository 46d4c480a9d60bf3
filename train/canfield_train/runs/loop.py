"""The training loop of one run folder, for any learner, and its checkpoints."""

import bisect
import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from canfield_agents.players.weights import BEST_FILE
from canfield_agents.provenance import Provenance
from canfield_env.constants import DECK
from canfield_env.deals.deal_list import DealList
from canfield_env.rules import ENV_VERSION
from canfield_env.support.archive import DamagedFileError, read_archive, write_archive
from canfield_env.support.files import atomic, replace
from canfield_train.base_settings import BaseSettings
from canfield_train.learner import Arrays, Learner, Point, under
from canfield_train.runs.config import initial_weights, kind_of
from canfield_train.runs.curves import SCORES, CurveWriter, only_warning
from canfield_train.runs.plots import plot_curve

FORMAT_VERSION = 2  # which may hold the games of several workers
LATEST = "checkpoint.npz"
PREVIOUS = "checkpoint-previous.npz"
PLOT_FILE = "curve.png"

# The curve has a point at each of these shares of the run, besides those of the settings' interval.
_POINTS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)

log = logging.getLogger(__name__)


@dataclass
class Checkpoint:
    """A run between two updates.

    Attributes:
        origin: of the weights that it started from. Runs before release 2.0 lack it.
    """

    settings: dict[str, Any]
    steps: int
    seconds: float
    curve: list[dict[str, int | float]]
    origin: Provenance | None = None
    arrays: dict[str, Any] = dataclasses.field(default_factory=dict)


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """At every moment of this, one of the two files is whole."""
    header = dataclasses.asdict(dataclasses.replace(checkpoint, arrays={}))
    del header["arrays"]
    header["env_version"] = ENV_VERSION
    with atomic(folder / LATEST) as file:
        write_archive(file, "checkpoint", FORMAT_VERSION, header, checkpoint.arrays)
        file.flush()  # a full disk must show before the last good checkpoint moves
        if (folder / LATEST).exists():
            replace(folder / LATEST, folder / PREVIOUS)


def load_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest whole checkpoint, or None if the run has not written one."""
    damaged: list[Path] = []
    for path in (folder / LATEST, folder / PREVIOUS):
        if not path.exists():
            continue
        try:
            checkpoint = _read_checkpoint(path)
        except DamagedFileError:
            damaged.append(path)
            continue
        for bad in damaged:  # set aside, or the next save would put it in the good one's place
            bad.replace(bad.with_suffix(".damaged"))
            log.warning(
                "%s is damaged; continuing from %s, at step %d.", bad, path, checkpoint.steps
            )
        return checkpoint
    if damaged:
        raise ValueError(
            f"{' and '.join(map(str, damaged))}: damaged, and the run has no other checkpoint"
        )
    return None


def _read_checkpoint(path: Path) -> Checkpoint:
    header, arrays = read_archive(path, "checkpoint", FORMAT_VERSION)
    if header.get("env_version") != ENV_VERSION:
        raise ValueError(
            f"{path} is for env version {header.get('env_version')}, not {ENV_VERSION}"
        )
    try:
        return msgspec.convert(header | {"arrays": arrays}, Checkpoint)
    except msgspec.ValidationError as error:
        raise DamagedFileError(path, "checkpoint", error) from None


@dataclass(frozen=True)
class Status:
    """How far a run is.

    Attributes:
        done: that in words, such as "1,024 steps".
        score: its latest validation in words, which say when that was unless it is of now.
    """

    share: float
    done: str
    score: str


class Loop:
    """Trains from a checkpoint. Only whole updates are saved, so stopping never changes a run."""

    def __init__(
        self,
        folder: Path,
        settings: BaseSettings,
        start: Checkpoint | None,
        learner: Learner,
        deals: DealList | None,
    ) -> None:
        self._folder, self._settings, self._kind = folder, settings, kind_of(settings)
        self._learner, self._writer = learner, CurveWriter(folder)
        self._origin = self._find_origin(start).trained_on(deals)
        self._seconds = start.seconds if start else 0.0
        self._curve = start.curve if start else []
        self._best = under("best/", start.arrays) if start else {}
        # A planner's run of release 1.1 kept no best weights, so its earlier points do not compete.
        first = start.arrays.get("first_contender", 0) if start else 0
        self._first_contender = int(first) if self._best else len(self._curve)
        if start is not None:
            self._learner.restore(start.arrays, start.steps)
        elif path := initial_weights(settings, folder):
            self._learner.start_from(path)

    def _find_origin(self, start: Checkpoint | None) -> Provenance:
        if start and start.origin:
            return start.origin
        path = initial_weights(self._settings, self._folder)
        if path is None:
            return Provenance()
        if start and not path.exists():  # an older run, which noted only whether it was taught
            return Provenance(steps=None, teacher="planner" if "taught" in start.arrays else None)
        return Provenance.of(self._kind.weights.load(path).training)

    def run(self, go_on: Callable[[Status], bool]) -> Status:
        """Train to the end, or until `go_on` says no, and write every file of the run."""
        learner, settings = self._learner, self._settings
        if not self._best:
            self._find_first_best()
        with contextlib.closing(self._writer):
            self._save()
            saved, clock_start = self._seconds, time.monotonic() - self._seconds
            while go_on(status := self.status) and status.share < 1 and not learner.wants_stop:
                count, began = self._count, self._seconds
                rate = settings.learning_rate * (1 - status.share)
                figures = learner.learn(rate, status.share)
                self._seconds = time.monotonic() - clock_start
                if self._is_point_due(count, status.share):
                    self._validate({"learning_rate": rate, **figures})
                next_end = 2 * self._seconds - began
                if next_end - saved >= settings.checkpoint_seconds:
                    self._save()
                    saved = self._seconds
            self._save()
        with only_warning(), atomic(self._folder / PLOT_FILE) as file:
            plot_curve(self._curve, settings, file)
        learner.finish(self._folder)
        return self.status

    @property
    def status(self) -> Status:
        point, unit = self._curve[-1], self._kind.unit
        score = f"{point['win_rate']:.1%} of {self._deals_of(point):,} validation deals won"
        if point[unit] != self._count:
            score += f" at {point[unit]:,} {unit}"
        return Status(self._learner.share(self._seconds), f"{self._count:,} {unit}", score)

    @property
    def _count(self) -> int:
        return self._learner.counts[self._kind.unit]

    def _is_point_due(self, count_before: int, share_before: float) -> bool:
        """After the update that began there."""
        interval: int = getattr(self._settings, f"validation_{self._kind.unit}")
        share = self._learner.share(self._seconds)
        has_passed_a_share = bisect.bisect(_POINTS, share) > bisect.bisect(_POINTS, share_before)
        return has_passed_a_share or self._count // interval > count_before // interval

    def _find_first_best(self) -> None:
        if self._curve and self._curve[-1]["steps"] == self._learner.counts["steps"]:
            self._best, self._first_contender = self._learner.export(), len(self._curve) - 1
        else:
            self._validate({})

    def _now(self) -> Point:
        return {**self._learner.counts, "seconds": round(self._seconds, 2)}

    def _validate(self, figures: Point) -> None:
        """Every point plays the same deals, so that the curve moves only as the policy does."""
        arrays = self._learner.export()
        cards = np.array(self._learner.final_cards(arrays, self._settings.validation))
        scores = {"win_rate": float(np.mean(cards == DECK)), "mean_cards": float(cards.mean())}
        point = self._now() | scores | {"deals": len(cards)} | figures
        self._curve.append(point)
        if self._best_point() is point:
            self._best = arrays
        self._learner.validated(point)

    def _deals_of(self, point: Point) -> float:
        """Release 2.0 played only some of them for most points, and earlier ones did not say."""
        return point.get("deals", self._settings.validation_deals)

    def _best_point(self) -> Point:
        """The best of those on all the deals, or if there is none, the latest."""
        contenders, deals = self._curve[self._first_contender :], self._settings.validation_deals
        full = [point for point in contenders if self._deals_of(point) == deals]
        return max(full or contenders[-1:], key=lambda point: [point[key] for key in SCORES])

    def _save(self) -> None:
        arrays = self._learner.state() | {f"best/{key}": each for key, each in self._best.items()}
        if self._first_contender:
            arrays["first_contender"] = np.array(self._first_contender)
        checkpoint = Checkpoint(
            settings=self._settings.to_dict(),
            steps=self._learner.counts["steps"],
            seconds=self._seconds,
            curve=self._curve,
            origin=self._origin,
            arrays=arrays,
        )
        save_checkpoint(self._folder, checkpoint)
        latest = self._weights(self._learner.export(), self._now())
        latest.save(self._folder / self._kind.weights_file)
        self._weights(self._best, self._best_point()).save(self._folder / BEST_FILE)
        self._writer.write(self._curve)

    def _weights(self, arrays: Arrays, point: Point) -> Any:
        counts = {key: point[key] for key in self._now()}
        return self._learner.weights(arrays, self._origin.record(self._settings.to_dict()) | counts)
