"""A run's learning curve, as CSV and for TensorBoard."""

import contextlib
import csv
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from canfield_env.support import checks
from canfield_env.support.files import atomic
from canfield_train.learner import Point

CSV_FILE = "progress.csv"
TENSORBOARD = "tensorboard"
SCORES = ("win_rate", "mean_cards")  # on validation deals
_OURS = ".canfield"  # ends the names of our event files, to tell them from the user's

log = logging.getLogger(__name__)


def read_curve(folder: Path) -> list[Point]:
    path = folder / CSV_FILE
    with open(path, newline="", encoding="utf-8-sig") as file, checks.located(path):
        rows = csv.DictReader(file)
        return [{key: float(row[key]) for key in row if key and row[key]} for row in rows]


@contextlib.contextmanager
def only_warning() -> Iterator[None]:
    """A curve is made from the checkpoint, so a run goes on if one cannot be written.

    On Windows that happens whenever a spreadsheet has the file open.
    """
    try:
        yield
    except OSError as error:
        log.warning(
            "%s could not be written (%s). The run goes on.",
            error.filename or "A curve",
            error.strerror,
        )


def remove_events(folder: Path) -> None:
    for events in (folder / TENSORBOARD).glob(f"events.out.tfevents.*{_OURS}"):
        events.unlink()


class CurveWriter:
    """Replaces what an earlier start of the run wrote, so that a resumed one repeats no point."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rows = self._events = 0  # the points that each file has
        self._board: Any = None

    def write(self, points: Sequence[Point]) -> None:
        """Bring both files up to this curve, which only grows."""
        if self._rows < len(points):
            with only_warning():
                self._write_table(points)
                self._rows = len(points)
        if self._events < len(points):
            with only_warning():
                self._add_events(points[self._events :])
                self._events = len(points)

    def close(self) -> None:
        if self._board is not None:
            with only_warning():
                self._board.close()

    def _write_table(self, points: Sequence[Point]) -> None:
        columns = dict.fromkeys(key for point in points for key in point)
        with atomic(self._folder / CSV_FILE, "w") as file:
            table = csv.DictWriter(file, list(columns))
            table.writeheader()
            table.writerows(points)

    def _add_events(self, points: Sequence[Point]) -> None:
        if self._board is None:
            from torch.utils.tensorboard import SummaryWriter

            remove_events(self._folder)
            self._board = SummaryWriter(self._folder / TENSORBOARD, filename_suffix=_OURS)
        began = time.time() - points[-1]["seconds"]  # had the run never paused
        for point in points:
            step, when = int(point["steps"]), began + point["seconds"]
            for name in point.keys() - {"steps"}:
                group = "validation" if name in (*SCORES, "deals") else "train"
                self._board.add_scalar(f"{group}/{name}", point[name], step, when)
        self._board.flush()
