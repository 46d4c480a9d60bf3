"""One run of a sweep."""

import logging
from collections.abc import Generator
from pathlib import Path

from canfield_agents.workers.pool import Pool
from canfield_train.learner import Point
from canfield_train.runs.checkpoints import load_checkpoint
from canfield_train.runs.inputs import inputs_digest, with_kept_inputs
from canfield_train.runs.kinds import kind_of
from canfield_train.runs.run import (
    changed_keys,
    create_run,
    read_settings,
)
from canfield_train.settings import Settings
from canfield_train.sweeps.stages import Stage

# A run is trained in this many stages. After each but the last a trial may be pruned, and a cluster
# sends its files home.
STAGES = 4

log = logging.getLogger(__name__)


def train_to(
    folder: Path, settings: Settings, share: float, pool: Pool
) -> Generator[Stage, None, Point]:
    """Make the run if need be, have it trained up to a share, and give its validation there."""
    if not (folder / kind_of(settings).settings_file).exists():
        create_run(folder, settings, elsewhere=not pool.shares_disk)
    _check_run(folder, settings)
    try:
        yield Stage(folder, share)
    except ChildProcessError:  # when one worker dies, its neighbours' stages are lost with it
        yield Stage(folder, share)
    checkpoint = load_checkpoint(folder)  # progress.csv may be behind
    assert checkpoint is not None
    return checkpoint.curve[-1]


class ForeignRunError(ValueError):
    """A folder of the sweep holds another run than it should, so no summary would be right."""


def _check_run(folder: Path, settings: Settings) -> None:
    found, wanted = read_settings(folder), with_kept_inputs(settings)
    problems = [
        f"its {key} is {getattr(found, key)}, not {getattr(wanted, key)}"
        for key in changed_keys(found, wanted)
    ]
    if not problems and inputs_digest(found, folder) != inputs_digest(settings):
        problems.append("its deals or its initial weights differ")
    if problems:
        raise ForeignRunError(
            f"{folder} holds a run with other settings than the sweep's ({problems[0]}): "
            "move it away, and the sweep will train its own"
        )


def note_failure(folder: Path, error: Exception) -> str:
    """Log why a run failed. A fault of the disk or the cluster is not the run's, and is raised."""
    if isinstance(error, OSError | ForeignRunError) and not isinstance(error, ChildProcessError):
        raise error
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    log.warning("%s failed: %s", folder, cause)
    return cause


def note_result(folder: Path, point: Point, how: str = "finished") -> None:
    log.info("%s %s: %.1f%% of validation deals won", folder, how, 100 * point["win_rate"])
