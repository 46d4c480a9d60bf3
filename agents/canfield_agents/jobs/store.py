"""Finished work, kept in SQLite so that a job can go on, and grow."""

import contextlib
import errno
import json
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sized
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

_COMMIT_SECONDS = 1.0  # a commit waits for the disk, so quick blocks share one
_TABLES = (
    "results (part TEXT, first INTEGER, size INTEGER, result BLOB, PRIMARY KEY (part, first))",
    "sources (part TEXT, source TEXT, digest TEXT, PRIMARY KEY (part, source, digest))",
    # Up to format 2 the results were here, by their number and without their size.
    "blocks (part TEXT, block INTEGER, fingerprint TEXT, result BLOB, PRIMARY KEY (part, block))",
)

R = TypeVar("R")


class Store:
    """The results of a job's parts, such as one agent's games, or the solving.

    A part is a list of things to do. Each result is for `size` of them, from the `first`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._committed = time.monotonic()
        with self._explained():
            self._database = sqlite3.connect(path)
        for table in _TABLES:
            self._run(f"CREATE TABLE IF NOT EXISTS {table}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.closing(self._database), contextlib.suppress(sqlite3.Error):
            self._database.commit()  # what an interrupt left; a failure here costs a second's work

    def sizes(self, part: str) -> dict[int, int]:
        """The size of each kept result by its `first`, in order."""
        query = "SELECT first, size FROM results WHERE part = ? ORDER BY first"
        return dict(self._run(query, ascii(part)))

    def get(self, part: str, first: int, kind: type[R]) -> R:
        query = "SELECT result FROM results WHERE part = ? AND first = ?"
        ((packed,),) = self._run(query, ascii(part), first)
        return self._unpack(packed, kind)

    def put(self, part: str, first: int, size: int, result: object) -> None:
        """Keep a result. It reaches the disk now, unless another did within the last second."""
        # Python's own JSON, since it keeps NaN and whatever characters a reply may hold.
        text = json.dumps(msgspec.to_builtins(result))
        packed = zlib.compress(text.encode(), 1)  # with a checksum
        self._run("REPLACE INTO results VALUES (?, ?, ?, ?)", ascii(part), first, size, packed)
        if time.monotonic() - self._committed >= _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        with self._explained():
            self._database.commit()
        self._committed = time.monotonic()

    def sources(self, part: str) -> set[tuple[str, str]]:
        """What was noted of the agent that made a part: names, each with one checksum or more."""
        return set(self._run("SELECT source, digest FROM sources WHERE part = ?", ascii(part)))

    def note(self, part: str, sources: Mapping[str, str]) -> None:
        for source, digest in sources.items():
            self._run("INSERT OR IGNORE INTO sources VALUES (?, ?, ?)", ascii(part), source, digest)

    def forget_sources(self, part: str) -> None:
        self._run("DELETE FROM sources WHERE part = ?", ascii(part))

    def old_parts(self) -> list[str]:
        """The keys of the parts that are still as format 1 or 2 kept them."""
        return [key for (key,) in self._run("SELECT DISTINCT part FROM blocks")]

    def convert(self, key: str, part: str, kind: type[Sized]) -> None:
        """Move what format 1 or 2 kept under a key to this part."""
        query = "SELECT block, result FROM blocks WHERE part = ? ORDER BY block"
        rows, extra = [], 0
        for number, packed in self._run(query, key):
            size = len(self._unpack(packed, kind))
            rows.append((ascii(part), number + extra, size, packed))
            extra += size - 1  # a number is missing only among blocks of one game each
        if rows:
            with self._explained(), self._database as database:  # all of it, or none
                database.executemany("REPLACE INTO results VALUES (?, ?, ?, ?)", rows)
                database.execute("DELETE FROM blocks WHERE part = ?", [key])
                moving = "UPDATE OR REPLACE sources SET part = ? WHERE part = ?"
                database.execute(moving, [ascii(part), key])

    def _unpack(self, packed: bytes, kind: type[R]) -> R:
        with self._explained():
            return msgspec.convert(json.loads(zlib.decompress(packed)), kind)

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._database.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            advice = "what was kept is safe, and the same command goes on"
            raise OSError(errno.EIO, f"{error}; {advice}", str(self.path)) from None
        except (sqlite3.DatabaseError, zlib.error, msgspec.ValidationError) as error:
            raise ValueError(
                f"{self.path} is damaged ({error}): delete it to start the job again"
            ) from None
