"""The runs of a sweep, trained in stages here or on machines that do not have their folders."""

import collections
import contextlib
import logging
import sys
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path

from canfield_agents.jobs.pool import Pool, result_of
from canfield_env.support.files import atomic
from canfield_train.learner import Point
from canfield_train.runs.config import inputs_digest, kind_of, read_settings, with_kept_inputs
from canfield_train.runs.curves import CSV_FILE, only_warning, remove_events
from canfield_train.runs.loop import LATEST, Status, load_checkpoint
from canfield_train.runs.run import advance_run, changed_keys, create_run, import_policy
from canfield_train.settings import Settings

# A run is trained in this many stages. After each but the last a trial may be pruned, and a cluster
# sends its files home.
STAGES = 4

log = logging.getLogger(__name__)

Files = dict[str, bytes]


@dataclass(frozen=True)
class Stage:
    """Training until a share of the run is done. Resuming is exact, so stages change no result.

    Attributes:
        policy: a user's network that the sweep's process has imported, and so a worker may.
        files: the folder's, for a worker that cannot see it.
    """

    folder: Path
    until: float
    policy: str | None
    files: Files | None


def _train(stage: Stage) -> Files | None:
    """What a worker does. One that was sent files gives them back as they are afterwards."""

    def go_on(status: Status) -> bool:
        return status.share < stage.until

    if stage.policy:
        import_policy(stage.policy)
    if stage.files is None:
        advance_run(stage.folder, {}, go_on)
        return None
    with tempfile.TemporaryDirectory() as name:
        _write(Path(name), stage.files)
        advance_run(Path(name), {}, go_on)
        return _read(Path(name))


def _read(folder: Path) -> Files:
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _write(folder: Path, files: Files) -> None:
    for name in sorted(files, key=lambda name: name != LATEST):  # the rest can be made from it
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        is_curve = name == CSV_FILE or name.endswith(".png")
        with (
            only_warning() if is_curve else contextlib.nullcontext(),
            atomic(folder / name) as file,
        ):
            file.write(files[name])


# A job yields the stages that it wants trained. It goes on when one is done, or gets its exception.
Job = Generator[Stage, None, None]


def run_jobs(pool: Pool, jobs: Iterator[Job]) -> None:
    """Run as many jobs at a time as the pool has workers. A job is made only when one is free."""
    ready: collections.deque[Stage] = collections.deque()
    job_in: dict[Path, Job] = {}

    def go_on(job: Job, error: Exception | None = None) -> None:
        with contextlib.suppress(StopIteration):
            stage = next(job) if error is None else job.throw(error)
            job_in[stage.folder] = job
            ready.append(stage)

    def take() -> Stage | None:
        while not ready and (new := next(jobs, None)) is not None:
            go_on(new)
        return ready.popleft() if ready else None

    for stage, future in pool.schedule(_train, take):
        try:
            if files := result_of(future):
                remove_events(stage.folder)
                _write(stage.folder, files)
        except Exception as error:
            go_on(job_in.pop(stage.folder), error)
        else:
            go_on(job_in.pop(stage.folder))


def train_to(
    folder: Path, settings: Settings, share: float, pool: Pool
) -> Generator[Stage, None, Point]:
    """Make the run if need be, have it trained up to a share, and give its validation there."""
    if not (folder / kind_of(settings).settings_file).exists():
        create_run(folder, settings, elsewhere=not pool.shares_disk, in_sweep=True)
    _check_run(folder, settings)
    is_imported = settings.policy.partition(":")[0] in sys.modules
    stage = Stage(
        folder=folder.resolve(),
        until=share,
        policy=settings.policy if is_imported else None,
        files=None if pool.shares_disk else _read(folder),
    )
    try:
        yield stage
    except ChildProcessError:  # when one worker dies, its neighbours' stages are lost with it
        yield stage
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
