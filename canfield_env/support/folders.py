"""Making and locking the folders of runs and sweeps."""

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from canfield_env.support.files import PARTIAL

LOCK = ".lock"


def fresh_name(parent: str) -> Path:
    """A folder under `parent` that does not exist yet, named for the time."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (Path(parent, stamp + (f"-{n}" if n > 1 else "")) for n in range(1, 10_000))
    return next(name for name in names if not name.exists())


def is_vacant(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and {p.name for p in folder.iterdir()} <= {LOCK})


@contextlib.contextmanager
def new_folder(folder: Path, advice: str) -> Iterator[Path]:
    """Gives a folder to fill, which then appears as `folder` at a stroke. Overwrites nothing."""
    taken = FileExistsError(f"{folder} already exists: {advice}")
    if not is_vacant(folder):
        raise taken
    if folder.exists():  # it may be a mount point or someone's working directory, so it must stay
        with locked(folder):
            if not is_vacant(folder):
                raise taken
            yield folder
        return
    draft = folder.with_name(f".{folder.name[:100]}.{os.getpid()}{PARTIAL}")
    try:
        draft.mkdir(parents=True)
        yield draft
        draft.rename(folder)
    except OSError as error:
        if error.errno == errno.ENOTEMPTY:
            raise taken from None
        if not str(error.filename).startswith(str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(folder)) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder against other processes. The system frees the lock if this one is killed."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(folder / LOCK).acquire(timeout=1)
    except Timeout:
        raise BlockingIOError(f"{folder} is in use by another process") from None
    with lock:
        for leftover in folder.glob(f".*{PARTIAL}"):
            if leftover.is_file():
                leftover.unlink()
        yield
