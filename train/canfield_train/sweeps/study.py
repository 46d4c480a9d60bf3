"""The file in which Optuna keeps a search."""

import contextlib
import errno
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

import optuna
import sqlalchemy

from canfield_env.support.files import atomic

STUDY_FILE = "study.db"
STORAGE_ERRORS = (
    optuna.exceptions.StorageInternalError,
    sqlalchemy.exc.SQLAlchemyError,
    sqlite3.OperationalError,
)


@contextlib.contextmanager
def open_study(folder: Path) -> Iterator[optuna.storages.RDBStorage]:
    """A fault of the disk becomes an OSError, after which the same sweep can go on."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    path = folder / STUDY_FILE
    try:
        if not path.exists():
            _create(path)
        _check(path)
        with _storage(path) as storage:
            yield storage
    except STORAGE_ERRORS as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        raise OSError(errno.EIO, f"{cause}; the same command goes on", str(path)) from None


@contextlib.contextmanager
def _storage(path: Path) -> Iterator[optuna.storages.RDBStorage]:
    url = sqlalchemy.URL.create("sqlite", database=str(path.resolve()))
    storage = optuna.storages.RDBStorage(url.render_as_string())
    try:
        yield storage
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _create(path: Path) -> None:
    """Optuna makes its tables one at a time, and could never open half of them."""
    with tempfile.TemporaryDirectory() as scratch, atomic(path) as file:
        with _storage(Path(scratch, STUDY_FILE)):
            pass
        file.write(Path(scratch, STUDY_FILE).read_bytes())


def _check(path: Path) -> None:
    try:
        with contextlib.closing(sqlite3.connect(path)) as database:
            verdict = database.execute("PRAGMA integrity_check").fetchone()[0]
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok" or (path.stat().st_size == 0 and any(path.parent.glob("trial-*"))):
        raise ValueError(
            f"{path} is damaged ({'it is empty' if verdict == 'ok' else verdict}): delete it, and "
            "the search starts again, using each trial's folder that still fits"
        )
