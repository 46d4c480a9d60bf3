"""A job's folder, which keeps each block's result so that a stopped job can go on."""

import contextlib
import errno
import itertools
import json
import sqlite3
import time
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import canfield_env
from canfield_agents.workers.pool import Pool
from canfield_env.support.files import atomic
from canfield_env.support.folders import locked, new_folder

FORMAT_VERSION = 1
JOB_FILE = "job.json"
RESULTS_FILE = "results.db"
_COMMIT_SECONDS = 1.0  # a commit waits for the disk, so quick blocks share one

T = TypeVar("T")


class Part:
    """One agent's games, or the solving. This base class keeps nothing."""

    def map(self, pool: Pool, job: Callable[[T], Any], blocks: Iterable[T]) -> Iterator[Any]:
        """The job's result for each block, in order. A result must be fit for JSON."""
        return pool.map(job, blocks)


class Journal:
    """The results of a job. This base class, for a job without a folder, keeps nothing."""

    def part(self, name: str, fingerprint: Callable[[], str] = str) -> Part:
        """Raises ValueError if the kept results of this name came from another fingerprint."""
        return Part()


class _KeptPart(Part):
    def __init__(self, journal: "_KeptJournal", name: str, fingerprint: str) -> None:
        self._journal, self._name, self._fingerprint = journal, name, fingerprint

    def map(self, pool: Pool, job: Callable[[T], Any], blocks: Iterable[T]) -> Iterator[Any]:
        kept = 0
        while (result := self._journal.read(self._name, kept)) is not None:
            yield result
            kept += 1
        for index, result in enumerate(pool.map(job, itertools.islice(blocks, kept, None)), kept):
            if index == kept > 0 and self._journal.version != canfield_env.__version__:
                warnings.warn(
                    f"canfield-env {self._journal.version} began the results of {self._name}, and "
                    f"{canfield_env.__version__} finishes them. Its players and solver may differ.",
                    stacklevel=2,
                )
            self._journal.write(self._name, index, self._fingerprint, result)
            yield result
        self._journal.commit()


class _KeptJournal(Journal):
    def __init__(self, path: Path, version: str) -> None:
        self._path, self.version, self._committed = path, version, time.monotonic()
        with self._explained():
            self._database = sqlite3.connect(path)
        self._run(
            "CREATE TABLE IF NOT EXISTS blocks "
            "(part TEXT, block INTEGER, fingerprint TEXT, result BLOB, PRIMARY KEY (part, block))"
        )

    def part(self, name: str, fingerprint: Callable[[], str] = str) -> Part:
        key, now = ascii(name), fingerprint()
        if self._run("SELECT 1 FROM blocks WHERE part = ? AND fingerprint != ?", key, now):
            raise ValueError(
                f"{self._path.parent} holds results of {name}, which has changed since: "
                "choose another folder"
            )
        return _KeptPart(self, key, now)

    def read(self, part: str, block: int) -> Any:
        row = self._run("SELECT result FROM blocks WHERE part = ? AND block = ?", part, block)
        with self._explained():
            return row and json.loads(zlib.decompress(row[0]))

    def write(self, part: str, block: int, fingerprint: str, result: Any) -> None:
        packed = zlib.compress(json.dumps(result).encode(), 1)  # with a checksum
        self._run("INSERT INTO blocks VALUES (?, ?, ?, ?)", part, block, fingerprint, packed)
        if time.monotonic() - self._committed >= _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        with self._explained():
            self._database.commit()
        self._committed = time.monotonic()

    def close(self) -> None:
        with contextlib.closing(self._database), contextlib.suppress(sqlite3.Error):
            self._database.commit()  # what an interrupt left; a failure here costs a second's work

    def _run(self, statement: str, *values: Any) -> Any:
        with self._explained():
            return self._database.execute(statement, values).fetchone()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            advice = "what was kept is safe, and the same command goes on"
            raise OSError(errno.EIO, f"{error}; {advice}", str(self._path)) from None
        except (sqlite3.DatabaseError, zlib.error) as error:
            raise ValueError(
                f"{self._path} is damaged ({error}): delete it to start the job again"
            ) from None


@contextlib.contextmanager
def open_journal(folder: Path | None, job: Callable[[], Mapping[str, Any]]) -> Iterator[Journal]:
    """The journal in this folder, if any. `job` gives all that decides the results, as JSON."""
    if folder is None:
        yield Journal()
        return
    wanted = job()
    if not (folder / JOB_FILE).exists():
        with (
            new_folder(folder, "it is not a job's folder; choose another") as draft,
            atomic(draft / JOB_FILE, "w") as file,
        ):
            versions = {"format_version": FORMAT_VERSION, "version": canfield_env.__version__}
            json.dump(versions | dict(wanted), file, indent=2)
    with locked(folder):
        version = _check_job(folder / JOB_FILE, wanted)
        with contextlib.closing(_KeptJournal(folder / RESULTS_FILE, version)) as journal:
            yield journal


def _check_job(path: Path, wanted: Mapping[str, Any]) -> str:
    """Gives the version of canfield-env that began the job."""
    try:
        stored = json.loads(path.read_bytes())
        version, is_newer = str(stored["version"]), stored["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is damaged, or does not describe a job") from None
    if is_newer:
        raise ValueError(f"{path} has a format version that needs a newer canfield-env")
    for key, value in wanted.items():
        if stored.get(key) != value:
            raise ValueError(
                f"{path.parent} holds another job, which differs in its {key}: choose another"
            )
    return version
