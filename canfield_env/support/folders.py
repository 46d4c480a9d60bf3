"""Making and locking the folders of runs, sweeps and jobs."""

import contextlib
import errno
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from canfield_env.support.files import PARTIAL, draft_of

LOCK = ".lock"
_UNFINISHED = ".unfinished"  # marks a folder that was there, while its first files are written


def fresh_name(parent: str) -> Path:
    """A folder under `parent` that does not exist yet, named for the time."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (Path(parent, stamp + (f"-{n}" if n > 1 else "")) for n in range(1, 10_000))
    return next(name for name in names if not name.exists())


def is_vacant(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    names = {path.name for path in folder.iterdir()}
    return names <= {LOCK} or _UNFINISHED in names


@contextlib.contextmanager
def new_folder(folder: Path, advice: str) -> Iterator[Path]:
    """Gives a folder to fill, which then appears as `folder` at a stroke. Overwrites nothing."""
    taken = FileExistsError(f"{folder} already exists: {advice}")
    if not is_vacant(folder):
        raise taken
    if folder.exists():  # it may be a mount point or someone's working directory, so it must stay
        with _lock(folder):
            if not is_vacant(folder):
                raise taken
            (folder / _UNFINISHED).touch()
            yield folder
            (folder / _UNFINISHED).unlink()
        return
    draft = draft_of(folder)
    try:
        draft.mkdir(parents=True)
        yield draft
        draft.rename(folder)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST) and folder.exists():
            raise taken from None
        if not str(error.filename).startswith(str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(folder)) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def own_folder(
    folder: Path, marker: str, kind: str, fill: Callable[[Path], object]
) -> Iterator[None]:
    """Hold the folder of a job or a sweep. If it lacks its `marker` file, `fill` a new one."""
    if not (folder / marker).exists():
        try:
            with new_folder(folder, f"it is not a {kind}'s folder; choose another") as draft:
                fill(draft)
        except FileExistsError:
            if not (folder / marker).exists():  # or else another process has just made it
                raise
    with locked(folder):
        yield


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a finished folder against other processes. A killed one's lock is freed for it."""
    with _lock(folder):
        for leftover in [*folder.glob(f".*{PARTIAL}"), folder / _UNFINISHED]:
            if leftover.is_file():
                leftover.unlink()
        yield


def _lock(folder: Path) -> contextlib.AbstractContextManager[object]:
    from filelock import FileLock, Timeout

    try:
        return FileLock(folder / LOCK).acquire(timeout=1)
    except Timeout:
        raise BlockingIOError(f"{folder} is in use by another process") from None
