"""The runs of a sweep, trained in stages here or on machines that do not have their folders."""

import contextlib
import logging
import sys
import tempfile
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from canfield_agents.workers.pool import Pool, result_of
from canfield_env.support.files import atomic
from canfield_train.learner import Point
from canfield_train.runs.config import inputs_digest, kind_of, read_settings, with_kept_inputs
from canfield_train.runs.curves import CSV_FILE, only_warning, remove_events
from canfield_train.runs.loop import LATEST, load_checkpoint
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
        policy: a user's network that this process has imported, and so a worker may.
    """

    folder: Path
    until: float
    policy: str | None

    def submit(self, pool: Pool) -> Future[Files]:
        if pool.shares_disk:
            return pool.submit(self._run_in, self.folder.resolve())
        return pool.submit(self._run_on_copy, _read(self.folder))

    def collect(self, future: Future[Files]) -> None:
        """Raise what the stage raised, or bring its files home."""
        files = result_of(future)
        if files:
            remove_events(self.folder)
            _write(self.folder, files)

    def _run_in(self, folder: Path) -> Files:
        if self.policy:
            import_policy(self.policy)
        advance_run(folder, {}, lambda status: status.share < self.until)
        return {}

    def _run_on_copy(self, files: Files) -> Files:
        with tempfile.TemporaryDirectory() as name:
            _write(Path(name), files)
            self._run_in(Path(name))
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
    running: dict[Future[Files], tuple[Job, Stage]] = {}

    def go_on(job: Job, error: Exception | None = None) -> None:
        try:
            stage = next(job) if error is None else job.throw(error)
        except StopIteration:
            return
        running[stage.submit(pool)] = job, stage

    while True:
        while len(running) < pool.size and (new := next(jobs, None)) is not None:
            go_on(new)
        if not running:
            return
        for future in pool.wait(running):
            job, stage = running.pop(future)
            try:
                stage.collect(future)
            except Exception as error:
                go_on(job, error)
            else:
                go_on(job)


def train_to(
    folder: Path, settings: Settings, share: float, pool: Pool
) -> Generator[Stage, None, Point]:
    """Make the run if need be, have it trained up to a share, and give its validation there."""
    if not (folder / kind_of(settings).settings_file).exists():
        create_run(folder, settings, elsewhere=not pool.shares_disk, in_sweep=True)
    _check_run(folder, settings)
    is_imported = settings.policy.partition(":")[0] in sys.modules
    stage = Stage(folder, share, settings.policy if is_imported else None)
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
