"""One run of a sweep."""

import logging
from collections.abc import Generator
from pathlib import Path

from canfield_train.runs.curves import Point, read_curve
from canfield_train.runs.run import SETTINGS_FILE, create_run
from canfield_train.settings import Settings
from canfield_train.sweeps.stages import Stage

# A run is trained in this many stages. After each but the last a trial may be pruned, and a cluster
# sends its files home.
STAGES = 4

log = logging.getLogger(__name__)


def train_to(folder: Path, settings: Settings, share: float) -> Generator[Stage, None, Point]:
    """Make the run if need be, have it trained up to a share, and give its validation there."""
    if not (folder / SETTINGS_FILE).exists():
        create_run(folder, settings)
    try:
        yield Stage(folder, share)
    except ChildProcessError:  # when one worker dies, its neighbours' stages are lost with it
        yield Stage(folder, share)
    return read_curve(folder)[-1]


def note_failure(folder: Path, error: Exception) -> str:
    """Log why a run failed. A fault of the disk is no fault of the run, and ends the sweep."""
    if isinstance(error, OSError) and error.errno is not None:
        raise error
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    log.warning("%s failed: %s", folder, cause)
    return cause


def note_result(folder: Path, point: Point, how: str = "finished") -> None:
    log.info("%s %s: %.1f%% of validation deals won", folder, how, 100 * point["win_rate"])
