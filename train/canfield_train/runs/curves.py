"""A run's learning curve, as CSV and for TensorBoard."""

import contextlib
import csv
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from canfield_env.support.files import atomic
from canfield_train.learner import Point

CSV_FILE = "progress.csv"
TENSORBOARD = "tensorboard"

log = logging.getLogger(__name__)


def read_curve(folder: Path) -> list[Point]:
    with open(folder / CSV_FILE, newline="", encoding="utf-8") as file:
        return [{key: float(row[key]) for key in row if row[key]} for row in csv.DictReader(file)]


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
    """Remove the TensorBoard files that we wrote, and none of the user's."""
    for events in (folder / TENSORBOARD).glob("events.out.tfevents.*.canfield"):
        events.unlink()


class CurveWriter:
    """Starts from a checkpoint's points and drops any later ones, so a resumed run repeats none."""

    def __init__(self, folder: Path, points: list[Point]) -> None:
        self._folder, self.points = folder, list(points)
        with only_warning():
            remove_events(folder)
            (folder / TENSORBOARD).mkdir(exist_ok=True)
        self._events = folder / TENSORBOARD / f"events.out.tfevents.{int(time.time())}.canfield"
        self._write(self.points)

    def add(self, point: Point) -> None:
        self.points.append(point)
        self._write([point])

    def _write(self, new: list[Point]) -> None:
        # TensorBoard's own writer works in a thread, where a full disk would go unreported.
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        if not new:
            return
        with only_warning(), atomic(self._folder / CSV_FILE, "w") as file:
            table = csv.DictWriter(file, sorted(self.points, key=len)[-1].keys())
            table.writeheader()
            table.writerows(self.points)
        with only_warning(), open(self._events, "ab") as events:
            for point in new:
                event = Event(wall_time=time.time(), step=int(point["steps"]))
                for name, value in point.items():
                    group = "validation" if name in ("win_rate", "mean_cards") else "train"
                    if name != "steps":
                        event.summary.value.add(tag=f"{group}/{name}", simple_value=value)
                RecordWriter(events).write(event.SerializeToString())
