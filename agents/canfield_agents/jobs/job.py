"""A job: work in blocks, run on a pool and kept in a folder as it finishes."""

import contextlib
import functools
import itertools
import json
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

import canfield_env
from canfield_agents.jobs.pool import Pool, open_pool, open_threads
from canfield_agents.jobs.store import Store
from canfield_env import Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.support import checks
from canfield_env.support.files import atomic, own_folder

# Up to 2, blocks were kept in order and by their number. Up to 3, agents had no digest.
FORMAT_VERSION = 4
JOB_FILE = "job.json"
RESULTS_FILE = "results.db"
_AHEAD = 2  # blocks in flight for each worker, so that none waits for its next
_SLOW_SECONDS = 1.0  # a block that took longer goes to the disk at once

R = TypeVar("R")


@dataclass(frozen=True)
class Work(Generic[R]):
    """What is done to each block of deals, or of other things.

    Attributes:
        part: its name in the store.
        run: gives the result for a slice of the things.
        kind: the type of that result, which msgspec must be able to convert from JSON.
        block: how many things to give it at once.
        is_whole: whether a kept result has all that is wanted now. If not, it is made again.
        threads: for work that waits for a server. So many blocks run side by side in this
            process, in place of the job's pool.
    """

    part: str
    run: Callable[[Any], R]
    kind: type[R]
    block: int = 1
    is_whole: Callable[[R], bool] | None = None
    threads: int = 0


class _Task(NamedTuple):
    rows: slice
    things: Any
    started: float


@dataclass(frozen=True)
class Job:
    """Where work runs, and where it is kept. By default it runs here, and nothing is kept.

    Attributes:
        begun_by: the version of canfield-env that made its folder.
    """

    pool: Pool = field(default_factory=Pool)
    store: Store | None = None
    begun_by: str = canfield_env.__version__

    def map(self, work: Work[R], things: Sequence[Any]) -> Generator[tuple[slice, R], None, None]:
        """Each block's rows with its result, in order. Only what the store lacks is run."""
        blocks, to_check = itertools.tee(self._blocks(work, len(things)))
        missing = (rows for rows, is_kept in to_check if not is_kept)
        early: dict[int, R] = {}  # results that came before their turn, by their first row
        with contextlib.closing(self.run(work, things, missing)) as finished:
            for rows, is_kept in blocks:
                if is_kept and self.store:
                    yield rows, self.store.get(work.part, rows.start, work.kind)
                    continue
                while rows.start not in early:
                    done, result = next(finished)
                    early[done.start] = result
                yield rows, early.pop(rows.start)
        if self.store:
            self.store.commit()

    def upgrade(self, work: Work[Any], key: str = "") -> None:
        """Take up what a job of format 1 or 2 kept of this work, under its name or this key."""
        if self.store:
            self.store.convert(key or ascii(work.part), work.part, work.kind)

    def _blocks(self, work: Work[R], count: int) -> Iterator[tuple[slice, bool]]:
        """Each block's rows, and whether it is kept. New blocks fill the gaps among the kept."""
        done = 0
        for first, size in (self.store.sizes(work.part) if self.store else {}).items():
            if first >= count:
                break
            yield from ((rows, False) for rows in _slices(done, first, work.block))
            done = first + size
            yield slice(first, done), self._is_whole(work, first)
        yield from ((rows, False) for rows in _slices(done, count, work.block))

    def _is_whole(self, work: Work[R], first: int) -> bool:
        if work.is_whole is None or self.store is None:
            return True
        return work.is_whole(self.store.get(work.part, first, work.kind))

    def run(
        self, work: Work[R], things: Sequence[Any], blocks: Iterable[slice]
    ) -> Generator[tuple[slice, R], None, None]:
        """Run and keep these blocks. Gives each one's rows and result, as they end."""
        tasks = (_Task(rows, things[rows], time.monotonic()) for rows in blocks)
        run = functools.partial(_run_task, work.run)
        where = open_threads(work.threads) if work.threads else contextlib.nullcontext(self.pool)
        with where as pool:
            for task, result in pool.as_completed(run, tasks, _AHEAD if pool.is_remote else 1):
                if self.store:
                    self.store.put(work.part, task.rows.start, len(task.things), result)
                    if work.threads or time.monotonic() - task.started > _SLOW_SECONDS:
                        self.store.commit()
                yield task.rows, result


def _run_task(run: Callable[[Any], R], task: _Task) -> R:
    return run(task.things)


def _slices(first: int, end: int, size: int) -> Iterator[slice]:
    """Blocks that end at multiples of their size, as those of a new job would."""
    while first < end:
        stop = min(first - first % size + size, end)
        yield slice(first, stop)
        first = stop


@contextlib.contextmanager
def open_job(
    folder: str | os.PathLike[str] | None,
    workers: int = 1,
    ray: str | None = None,
    *,
    command: str,
    rules: Rules | None = None,
    deals: DealList | None = None,
    **settings: Any,
) -> Iterator[Job]:
    """A job on these workers. It is kept in the folder, if there is one, or goes on from there.

    `settings` are all else that decides its results, as JSON can hold them. A folder is refused
    if it was begun with others, or with deals that are not the first of these.
    """
    with contextlib.ExitStack() as stack:
        store, begun_by = None, canfield_env.__version__
        if folder is not None:
            described = {"command": command, **settings}
            begun_by = stack.enter_context(_own(Path(folder), described, rules, deals))
            store = stack.enter_context(Store(Path(folder, RESULTS_FILE)))
        yield Job(stack.enter_context(open_pool(workers, ray)), store, begun_by)


@dataclass(frozen=True)
class _Description:
    """What every `job.json` says, besides the settings of its command."""

    format_version: int
    version: str  # of the canfield-env that began it
    rules: dict[str, Any] | None
    deals: tuple[int, str] | None  # how many, and their checksum


@contextlib.contextmanager
def _own(
    folder: Path, settings: Mapping[str, Any], rules: Rules | None, deals: DealList | None
) -> Iterator[str]:
    """Hold the job's folder, which is made if need be. Gives the version that began it."""

    def write(home: Path, version: str = canfield_env.__version__) -> None:
        description = _Description(
            FORMAT_VERSION,
            version,
            rules=None if rules is None else rules.to_dict(),
            deals=None if deals is None else (len(deals), deals.digest()),
        )
        with atomic(home / JOB_FILE, "w") as file:
            json.dump(vars(description) | dict(settings), file, indent=2)

    with own_folder(folder, JOB_FILE, "job", write):
        stored = _check(folder / JOB_FILE, settings, rules, deals)
        has_grown = deals is not None and stored.deals is not None and stored.deals[0] < len(deals)
        if has_grown or stored.format_version < FORMAT_VERSION:
            write(folder, stored.version)
        yield stored.version


def _check(
    path: Path, settings: Mapping[str, Any], rules: Rules | None, deals: DealList | None
) -> _Description:
    """What the file says, if this job is that one, or that one with more deals."""

    def refuse(what: str) -> ValueError:
        return ValueError(
            f"{path.parent} holds another job, which differs in its {what}: choose another"
        )

    try:
        fields = json.loads(path.read_bytes())
        stored = msgspec.convert(fields, _Description)
    except (ValueError, msgspec.ValidationError):
        raise ValueError(f"{path} is damaged, or does not describe a job") from None
    with checks.located(path):
        checks.format_version(stored.format_version, FORMAT_VERSION)
        stored_rules = None if stored.rules is None else Rules.from_dict(stored.rules)
    for key, value in settings.items():
        if fields.get(key) != value:
            raise refuse(key)
    if stored_rules != rules:
        raise refuse(f"rules ({stored_rules})" if stored_rules else "rules")
    if deals is not None and stored.deals is not None:
        count, digest = stored.deals
        if (deals if count == len(deals) else deals[:count]).digest() != digest:
            raise refuse(f"deals (these must begin with its {count:,})")
    return stored
