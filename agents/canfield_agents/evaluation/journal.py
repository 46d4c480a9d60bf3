"""A job's folder, which keeps each block's result so that a job can go on, and grow."""

import contextlib
import errno
import itertools
import json
import os
import sqlite3
import time
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import canfield_env
from canfield_agents.sources import module_digests
from canfield_agents.workers.pool import Pool
from canfield_agents.workers.threads import on_threads
from canfield_env import Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.support import checks
from canfield_env.support.files import atomic, own_folder

FORMAT_VERSION = 2  # in 1, every block of an agent had one size, and none had its sources
JOB_FILE = "job.json"
RESULTS_FILE = "results.db"
STATE = "(its state)"  # among the sources, which are otherwise modules
_EARLIER = "(an earlier version)"  # a source that marks a part as mixed, and never matches
_COMMIT_SECONDS = 1.0  # a commit waits for the disk, so quick blocks share one


class Work(NamedTuple):
    """What is done to each block of deals, or of other things. Its result must be fit for JSON.

    Attributes:
        size_of: how many deals a kept result is for.
        is_whole: whether a kept result has all that is wanted now. If not, it is made again.
        threads: for work that waits for a server. So many blocks of one run here, side by side,
            and each is kept the moment it ends.
    """

    run: Callable[[Any], Any]
    block: int
    size_of: Callable[[Any], int] = len
    is_whole: Callable[[Any], bool] = bool
    threads: int = 0


class Part:
    """One agent's games, or the solving. This base class keeps nothing."""

    mixed = False  # the agent has changed since its first results

    def map(self, pool: Pool, work: Work, things: Sequence[Any]) -> Iterator[Any]:
        """The result for each block, in order."""
        if work.threads:
            return self._side_by_side(work, things)
        return self._on_pool(pool, work, things)

    def _on_pool(self, pool: Pool, work: Work, things: Sequence[Any]) -> Iterator[Any]:
        firsts = range(0, len(things), work.block)
        return pool.map(work.run, (things[first : first + work.block] for first in firsts))

    def _side_by_side(self, work: Work, things: Sequence[Any]) -> Iterator[Any]:
        done = {at: kept for at in range(len(things)) if (kept := self._read(at)) is not None}
        missing = [at for at in range(len(things)) if at not in done]
        finished = on_threads(lambda at: work.run(things[at : at + 1]), missing, work.threads)
        with contextlib.closing(finished):
            for wanted in range(len(things)):
                while wanted not in done:
                    at, done[at] = next(finished)
                    self._keep(at, done[at])
                yield done.pop(wanted)

    def _read(self, block: int) -> Any:
        return None

    def _keep(self, block: int, result: Any) -> None:
        pass

    def beside(self, name: str) -> "Part":
        """A part for what is computed from this one's results."""
        return self

    def note(self, sources: Mapping[str, str]) -> None:
        """These checksums, too, are of the agent that made the results."""


class Journal:
    """The results of a job. This base class, for a job without a folder, keeps nothing."""

    def part(
        self, name: str, fingerprint: str, sources: Mapping[str, str], allow_changed: bool = False
    ) -> Part:
        """Raises ValueError if the kept results of this name came from other files or sources."""
        return Part()


class _Block(NamedTuple):
    number: int
    rows: slice
    result: Any  # None if it is still to be made


class _KeptPart(Part):
    def __init__(self, journal: "_KeptJournal", key: str, fingerprint: str) -> None:
        self._journal, self._key, self._fingerprint = journal, key, fingerprint

    def _read(self, block: int) -> Any:
        return self._journal.read(self._key, block)

    def _keep(self, block: int, result: Any) -> None:
        self._journal.write(self._key, block, self._fingerprint, result)
        self._journal.commit()

    def beside(self, name: str) -> Part:
        return _KeptPart(self._journal, f"the {name} of {self._key}", self._fingerprint)

    def _on_pool(self, pool: Pool, work: Work, things: Sequence[Any]) -> Iterator[Any]:
        stretches = itertools.groupby(self._blocks(work, len(things)), lambda b: b.result is None)
        for is_missing, blocks in stretches:
            if not is_missing:
                yield from (block.result for block in blocks)
                continue
            asked, answered = itertools.tee(blocks)
            results = pool.map(work.run, (things[block.rows] for block in asked))
            for block, result in zip(answered, results, strict=True):
                self._journal.write(self._key, block.number, self._fingerprint, result)
                yield result
        self._journal.commit()

    def _blocks(self, work: Work, count: int) -> Iterator[_Block]:
        """The kept blocks, whatever their sizes; and then those that a new job would have."""
        number = done = 0
        while (result := self._read(number)) is not None:
            end = done + work.size_of(result)
            yield _Block(number, slice(done, end), result if work.is_whole(result) else None)
            number, done = number + 1, end
        if 0 < done < count and self._journal.version != canfield_env.__version__:
            warnings.warn(
                f"canfield-env {self._journal.version} began the results of {self._key}, and "
                f"{canfield_env.__version__} finishes them. Its players and solver may differ.",
                stacklevel=2,
            )
        while done < count:
            end = min(done - done % work.block + work.block, count)
            yield _Block(number, slice(done, end), None)
            number, done = number + 1, end

    def note(self, sources: Mapping[str, str]) -> None:
        for source in sources.items():
            self._journal.run("INSERT OR IGNORE INTO sources VALUES (?, ?, ?)", self._key, *source)


class _KeptJournal(Journal):
    def __init__(self, path: Path, version: str) -> None:
        self._path, self.version, self._committed = path, version, time.monotonic()
        with self._explained():
            self._database = sqlite3.connect(path)
        self.run(
            "CREATE TABLE IF NOT EXISTS blocks "
            "(part TEXT, block INTEGER, fingerprint TEXT, result BLOB, PRIMARY KEY (part, block))"
        )
        self.run(
            "CREATE TABLE IF NOT EXISTS sources "
            "(part TEXT, source TEXT, digest TEXT, PRIMARY KEY (part, source, digest))"
        )

    def part(
        self, name: str, fingerprint: str, sources: Mapping[str, str], allow_changed: bool = False
    ) -> Part:
        part = _KeptPart(self, key := ascii(name), fingerprint)
        if not self.run("SELECT 1 FROM blocks WHERE part = ? LIMIT 1", key):
            self.run("DELETE FROM sources WHERE part = ?", key)
        kept = self.run("SELECT source, digest FROM sources WHERE part = ?", key)
        now = module_digests(source for source, _ in kept) | dict(sources)
        changed = sorted({source for source, _ in kept if (source, now.get(source)) not in kept})
        refiled = self.run(
            "SELECT 1 FROM blocks WHERE part = ? AND fingerprint != ? LIMIT 1", key, fingerprint
        )
        part.mixed = bool(changed or refiled)
        if part.mixed and not allow_changed:
            where = f" in {', '.join(changed)}" if changed else ""
            raise ValueError(
                f"{self._path.parent} holds results of {name}, which has changed since{where}: "
                "choose another folder, or pass --allow-changed (in Python, allow_changed=True) "
                "to go on and have the result marked"
            )
        part.note(now | ({_EARLIER: ""} if part.mixed else {}))
        return part

    def read(self, part: str, block: int) -> Any:
        rows = self.run("SELECT result FROM blocks WHERE part = ? AND block = ?", part, block)
        with self._explained():
            return json.loads(zlib.decompress(rows[0][0])) if rows else None

    def write(self, part: str, block: int, fingerprint: str, result: Any) -> None:
        packed = zlib.compress(json.dumps(result).encode(), 1)  # with a checksum
        self.run("REPLACE INTO blocks VALUES (?, ?, ?, ?)", part, block, fingerprint, packed)
        if time.monotonic() - self._committed >= _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        with self._explained():
            self._database.commit()
        self._committed = time.monotonic()

    def close(self) -> None:
        with contextlib.closing(self._database), contextlib.suppress(sqlite3.Error):
            self._database.commit()  # what an interrupt left; a failure here costs a second's work

    def run(self, statement: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._database.execute(statement, values).fetchall()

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
def open_journal(
    out: str | os.PathLike[str] | None, rules: Rules, deals: DealList, **settings: Any
) -> Iterator[Journal]:
    """The journal in this folder, if any. `settings` are all else that decides the results."""
    if out is None:
        yield Journal()
        return
    folder = Path(out)
    job = {"format_version": FORMAT_VERSION, "version": canfield_env.__version__, **settings}
    job |= {"rules": rules.to_dict(), "deals": [len(deals), deals.digest()]}

    def write(home: Path) -> None:
        with atomic(home / JOB_FILE, "w") as file:
            json.dump(job, file, indent=2)

    with own_folder(folder, JOB_FILE, "job", write):
        stored = _check_job(folder / JOB_FILE, rules, deals, settings)
        job["version"] = stored["version"]
        if job != stored:
            write(folder)
        with contextlib.closing(_KeptJournal(folder / RESULTS_FILE, stored["version"])) as journal:
            yield journal


def _check_job(path: Path, rules: Rules, deals: DealList, settings: Mapping[str, Any]) -> Any:
    """What the file says, if this job is that one, or that one with more deals."""
    try:
        stored = json.loads(path.read_bytes())
        version, _, (count, digest) = stored["format_version"], stored["version"], stored["deals"]
        first_deals = deals if count == len(deals) else deals[:count]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is damaged, or does not describe a job") from None
    with checks.located(path):
        checks.format_version(version, FORMAT_VERSION)
        same = {key: stored.get(key) == value for key, value in settings.items()}
        same["rules"] = Rules.from_dict(stored.get("rules", {})) == rules
    same[f"deals (these must begin with its {count:,})"] = first_deals.digest() == digest
    for key in (key for key in same if not same[key]):
        raise ValueError(
            f"{path.parent} holds another job, which differs in its {key}: choose another"
        )
    return stored
