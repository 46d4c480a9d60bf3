"""Writing a file or a folder whole or not at all, and locking a folder."""

import contextlib
import errno
import glob
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

PARTIAL = ".partial"
_RETRY_SECONDS = (0.02, 0.1, 0.4)
LOCK = ".lock"
_UNFINISHED = ".unfinished"  # marks a folder that was there, while its first files are written


@contextlib.contextmanager
def atomic(path: str | os.PathLike[str], mode: str = "wb") -> Iterator[IO[Any]]:
    """Open a file that takes the place of `path` only once the block has ended well."""
    options: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    given = Path(path)
    stream = _standard_stream(given)
    if stream or (given.exists() and not given.is_file()):  # these cannot be replaced
        with named(given), open(os.dup(stream) if stream else given, mode, **options) as file:
            yield file
        return
    target = given.resolve()
    partial = draft_of(target)
    try:
        with named(given, partial):
            if target.exists() and not os.access(target, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            with open(partial, mode, **options) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(OSError):
                shutil.copymode(target, partial)
            replace(partial, target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def replace(source: Path, target: Path) -> None:
    """`os.replace`, tried a few times: Windows refuses while another program reads the target."""
    for seconds in _RETRY_SECONDS:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(seconds)
    return os.replace(source, target)


@contextlib.contextmanager
def named(path: Path, draft: Path | None = None) -> Iterator[None]:
    """Make the system's errors about this file name it, and not its draft or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno in (None, errno.EPIPE) or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, and not after long work, if `atomic` could not write there. Changes nothing."""
    if Path(path).is_fifo():  # its reader would take our closing it for the end
        return
    with contextlib.suppress(_TrialError), atomic(path):
        raise _TrialError


class _TrialError(Exception):
    """Ends a block of `atomic`, so that nothing is written."""


def draft_of(target: Path) -> Path:
    """This process's name for a draft of a file or folder.

    Drafts of killed processes are removed. In a container, such a one may have had our own id.
    """
    import psutil

    lead = f".{target.name[:100]}."
    for stale in target.parent.glob(f"{glob.escape(lead)}[0-9]*{PARTIAL}"):
        owner = stale.name.removeprefix(lead).removesuffix(PARTIAL)
        if owner.isdecimal() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(stale, ignore_errors=True)
            with contextlib.suppress(OSError):
                stale.unlink()
    return target.with_name(f"{lead}{os.getpid()}{PARTIAL}")


def _standard_stream(path: Path) -> int | None:
    """1 or 2, if the path leads where standard output or standard error goes."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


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
def atomic_folder(folder: Path, advice: str, overwrite: bool = False) -> Iterator[Path]:
    """Gives a hidden folder to fill, which appears as `folder` only once the block has ended well.

    Raises:
        FileExistsError: with the advice, if `folder` then holds files and is not to be overwritten.
    """
    draft, old = draft_of(folder), draft_of(folder.with_name(f"old-{folder.name}"))
    try:
        draft.mkdir(parents=True)
        yield draft
        if overwrite and folder.exists():
            folder.rename(old)
        draft.rename(folder)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST) and folder.exists():
            raise _taken(folder, advice) from None
        if not str(error.filename).startswith(str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(folder)) from None
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)


def _taken(folder: Path, advice: str) -> FileExistsError:
    return FileExistsError(f"{folder} already exists: {advice}")


@contextlib.contextmanager
def new_folder(folder: Path, advice: str) -> Iterator[Path]:
    """As `atomic_folder`, but refuses a taken folder at once, and fills an empty one in place."""
    if not is_vacant(folder):
        raise _taken(folder, advice)
    if not folder.exists():
        with atomic_folder(folder, advice) as draft:
            yield draft
        return
    with _lock(folder):  # it may be a mount point or someone's working directory, so it must stay
        if not is_vacant(folder):
            raise _taken(folder, advice)
        (folder / _UNFINISHED).touch()
        yield folder
        (folder / _UNFINISHED).unlink()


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
