"""Whether the agent that goes on with a job is the one whose results the job has kept."""

import argparse
import contextlib
import dataclasses
import enum
import hashlib
import inspect
import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from canfield_agents.agent import Player
from canfield_agents.jobs.job import Job, Work
from canfield_agents.jobs.store import Store
from canfield_agents.players.chat import ChatAgent
from canfield_agents.user_code import module_digests
from canfield_env.support import progress

# The sample of kept games that is played again: as many as take so long, within these limits.
_SAMPLE_SECONDS = 2.0
_FEWEST_GAMES, _MOST_GAMES = 16, 1024
_STATE = "its attributes"  # among a part's sources, which are otherwise modules
_MIXED = "(an earlier version)", ""  # a source that marks the part for good


class Kept(Protocol):
    """What a job keeps of one player's block of games, or of puzzles."""

    @property
    def seconds(self) -> float: ...
    def __len__(self) -> int: ...
    def begins_with(self, other: Self) -> bool: ...


K = TypeVar("K", bound=Kept)


def part_of(player: Player) -> str:
    """The name under which a job keeps this player's results."""
    if player.replies and player.model_options is not None:
        shown = {"memory": player.memory, "actions": player.actions}
        options = json.dumps(shown | dict(player.model_options), sort_keys=True, default=repr)
        kind = type(player.agent)
        name = "chat" if kind is ChatAgent else f"{kind.__module__}.{kind.__name__}"
        return f"{name} with {options}"
    name = _name_of(player)
    return f"{name}, sampling" if player.is_sampling else name


def _name_of(player: Player) -> str:
    return player.source or f"the object {player.name}"


def require_distinct(job: Job, players: Sequence[Player]) -> None:
    """Two agents in words that a job cannot tell apart would both be given the games of one."""
    parts = [part_of(player) for player in players if player.replies]
    if job.store and len(set(parts)) < len(parts):
        raise ValueError(
            "two of these agents ask the same model in the same way, and a job would keep one "
            "set of games for both: give each an option of its own, such as seed=1"
        )


def is_mixed(job: Job, player: Player) -> bool:
    """Whether the job has gone on with this player although it had changed."""
    return job.store is not None and _MIXED in job.store.sources(part_of(player))


def recognise(
    job: Job, player: Player, work: Work[K], things: Sequence[Any], allow_changed: bool
) -> None:
    """Refuse a player that is not the one of the kept results, or else mark them as mixed."""
    if (store := job.store) is None:
        return
    for key in store.old_parts():
        if _without_patience(key) == _without_patience(ascii(_name_of(player))):
            job.upgrade(work, key)
    sources = _sources(player) if player.replies else {}
    if not store.sizes(work.part):
        store.forget_sources(work.part)
        change = None
    elif is_mixed(job, player):
        change = "has changed since it began"
    elif player.replies:
        change = _changed_source(store.sources(work.part), sources)
    elif _plays_as_kept(job, store, work, things):
        change = None
    else:
        change = (
            "has changed since: it plays some of the kept games otherwise (as it also would with "
            "random numbers that are not from the seeds of reset)"
        )
    if change and not allow_changed:
        raise ValueError(
            f"{store.path.parent} holds results of {_name_of(player)}, which {change}. Choose "
            "another folder, or pass --allow-changed (in Python, allow_changed=True) to go on and "
            "have the result marked"
        )
    store.note(work.part, sources | dict([_MIXED] if change else []))


def _without_patience(key: str) -> Any:
    """Format 2 knew `chat` by its name as typed, with options that never reach the model."""
    if not key.startswith("'chat:"):
        return key
    parts = re.split("[:,]", key.strip("'"))
    return {part for part in parts if not part.startswith(("timeout=", "retries="))}


def _plays_as_kept(job: Job, store: Store, work: Work[K], things: Sequence[Any]) -> bool:
    def differing(blocks: list[slice]) -> Iterator[slice]:
        for rows, again in Job(job.pool).run(work, things, blocks):  # which keeps nothing
            if not store.get(work.part, rows.start, work.kind).begins_with(again):
                yield rows

    sizes = store.sizes(work.part)
    first = store.get(work.part, next(iter(sizes)), work.kind)
    for rows in differing(_sample(sizes, first.seconds / len(first))):
        # A game may depend on the others of its block: by rounding, or by shared random numbers.
        whole = slice(rows.start, rows.start + sizes[rows.start])
        if rows == whole or list(differing([whole])):
            return False
    return True


def _sample(sizes: dict[int, int], seconds_a_game: float) -> list[slice]:
    """The first games of some kept blocks, which are spread from the first block to the last."""
    affordable = _SAMPLE_SECONDS / max(seconds_a_game, 1e-9)
    games = min(max(affordable, _FEWEST_GAMES), _MOST_GAMES)
    firsts = list(sizes)
    count = min(max(math.ceil(games / sizes[firsts[0]]), 2), len(firsts))
    chosen = [firsts[round(at)] for at in np.linspace(0, len(firsts) - 1, count)]
    return [slice(first, first + min(math.ceil(games / count), sizes[first])) for first in chosen]


def _sources(player: Player) -> dict[str, str]:
    """Checksums of an agent that replies in words, whose games cannot be played again."""
    sources = module_digests(player.modules)
    if player.model_options is None:
        sources[_STATE] = _state_digest(player.agent)
        with contextlib.suppress(OSError, TypeError):  # for a notebook, which has no module
            code = inspect.getsource(player.agent.reply)
            sources["its reply"] = hashlib.sha256(code.encode()).hexdigest()
    return sources


def _changed_source(kept: set[tuple[str, str]], now: dict[str, str]) -> str | None:
    known = {source for source, _ in kept}
    changed = [source for source in now if source in known and (source, now[source]) not in kept]
    return f"has changed since in {', '.join(sorted(changed))}" if changed else None


def _state_digest(agent: Any) -> str:
    """Stands in for `model_options`: its plain attributes, such as a model's name or a prompt."""
    digest = hashlib.sha256()
    for name, value in sorted((vars(type(agent)) | getattr(agent, "__dict__", {})).items()):
        with contextlib.suppress(ValueError, TypeError):  # for what JSON cannot hold
            if not name.startswith("__"):
                digest.update(json.dumps([name, value], default=_plain).encode())
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    """Data as JSON can hold it. Of any other object, such as a client, only the type counts."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, PurePath | enum.Enum):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, argparse.Namespace | SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return type(value).__name__


def blocks_of(
    job: Job, player: Player, work: Work[K], things: Sequence[Any]
) -> Iterator[tuple[slice, K]]:
    """`job.map` for a player's work, with its progress."""
    try:
        with (
            progress.bar(player.name, len(things)) as show,
            contextlib.closing(job.map(work, things)) as blocks,
        ):
            for rows, kept in blocks:
                yield rows, kept
                show(rows.stop)
    finally:
        # What a live agent's own playing does to its attributes is no change of the agent.
        if job.store and player.replies and player.model_options is None and not player.source:
            with contextlib.suppress(OSError):  # which must not hide the error that ended the job
                job.store.note(work.part, {_STATE: _state_digest(player.agent)})
