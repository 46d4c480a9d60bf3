"""Training a run folder for a stretch, here or on a machine that does not have the folder."""

import contextlib
import tempfile
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from canfield_agents.workers.pool import Pool, result_of
from canfield_env.support.files import atomic
from canfield_train.runs.checkpoints import LATEST
from canfield_train.runs.curves import CSV_FILE, only_warning, remove_events
from canfield_train.runs.run import advance_run

Files = dict[str, bytes]


@dataclass(frozen=True)
class Stage:
    """Training until a share of the run is done. Resuming is exact, so stages change no result."""

    folder: Path
    until: float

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
