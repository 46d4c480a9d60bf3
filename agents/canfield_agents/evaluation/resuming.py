"""Whether the agent that goes on with a job is the one whose results the job has kept."""

import collections
import contextlib
import json
import logging
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

import canfield_env
from canfield_agents.agent import Player
from canfield_agents.evaluation.sources import Noted, Sources, sources_of
from canfield_agents.jobs.job import Job, Work
from canfield_agents.jobs.store import Store
from canfield_agents.players.chat import ChatAgent
from canfield_env.support import progress

# The sample of kept games that is played again: as many as take so long, within these limits.
_SAMPLE_SECONDS = 2.0
_FEWEST_GAMES, _MOST_GAMES = 16, 1024
# These are noted among a part's sources.
_MIXED = "(an earlier version)", ""  # which marks the part for good
_READ_AS_NOW = "(replies as read by)", canfield_env.__version__

_log = logging.getLogger(__name__)


class Kept(Protocol):
    """What a job keeps of one player's block of games, or of puzzles."""

    @property
    def seconds(self) -> float: ...
    @property
    def replies(self) -> list[tuple[int, str]]: ...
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
    """Two agents that a job keeps under one name would both be given the games of one."""
    namesakes = collections.defaultdict(list)
    for player in players if job.store else ():
        namesakes[part_of(player)].append(player)
    for first, *others in namesakes.values():
        if others and first.replies:
            raise ValueError(
                "two of these agents ask the same model in the same way, and a job would keep one "
                "set of games for both: give each an option of its own, such as seed=1"
            )
        for other in others:
            if not sources_of(other, set()).are_among({*sources_of(first, set()).digests.items()}):
                raise ValueError(
                    f"two of these agents are {_name_of(first)}, and may differ, but a job would "
                    "keep one set of games for both: give each an option of its own, such as seed=1"
                )


def is_mixed(job: Job, player: Player) -> bool:
    """Whether the job has gone on with this player although it had changed."""
    return job.store is not None and _MIXED in job.store.sources(part_of(player))


def recognise(
    job: Job,
    player: Player,
    work: Work[K],
    things: Sequence[Any],
    allow_changed: bool,
    work_for: Callable[[Player], Work[K]] | None = None,
) -> None:
    """Refuse a player that is not the one of the kept results, or else mark them as mixed.

    Args:
        work_for: gives the same work for another player. With it, the replies that another
            release kept can be shown to mean what they did.
    """
    if (store := job.store) is None:
        return
    for key in store.old_parts():
        if _without_patience(key) == _without_patience(ascii(_name_of(player))):
            job.upgrade(work, key)
    if not (done := sum(store.sizes(work.part).values())):
        store.forget_sources(work.part)
    noted = store.sources(work.part)
    sources, grows = sources_of(player, noted), done < len(things)

    change = None
    if not done:
        _warn_if_unknowable(player, sources)
    elif _MIXED in noted:
        change = "has changed since it began"
    elif not player.replies:
        change = _change_in_play(job, store, player, work, things, sources.are_among(noted))
        if not change and not sources.are_among(noted):
            store.forget_sources(work.part)  # the games that follow may not be the other's too
    else:
        change = _change_in_words(player, sources, noted)
        if not change and grows and _READ_AS_NOW not in noted:
            change = _change_in_reading(job, store, player, work_for, things)
    if change and not allow_changed:
        raise ValueError(
            f"{store.path.parent} holds results of {_name_of(player)}, which {change}. Choose "
            "another folder, or pass --allow-changed (in Python, allow_changed=True) to go on and "
            "have the result marked"
        )
    store.note(work.part, sources.digests | dict([_MIXED] if change else []))
    if player.replies and grows:
        store.note(work.part, dict([_READ_AS_NOW]))


def _without_patience(key: str) -> Any:
    """Format 2 knew `chat` by its name as typed, with options that never reach the model."""
    if not key.startswith("'chat:"):
        return key
    parts = re.split("[:,]", key.strip("'"))
    return {part for part in parts if not part.startswith(("timeout=", "retries="))}


def _change_in_play(
    job: Job, store: Store, player: Player, work: Work[K], things: Sequence[Any], is_same: bool
) -> str | None:
    """Play the kept games again: all, or if the agent is the same, a sample for what it reads."""

    def again(blocks: list[slice]) -> Iterator[tuple[slice, bool]]:
        with contextlib.closing(Job(job.pool).run(work, things, blocks)) as results:  # none is kept
            for rows, result in results:
                yield rows, store.get(work.part, rows.start, work.kind).begins_with(result)

    sizes = store.sizes(work.part)
    if is_same:
        first = store.get(work.part, next(iter(sizes)), work.kind)
        blocks = _sample(sizes, first.seconds / len(first))
    else:
        blocks = [slice(first, first + size) for first, size in sizes.items()]
        _log.info("%s may have changed, so it plays all of its kept games again.", player.name)
    done = 0
    with progress.bar(f"Checking {player.name}", sum(s.stop - s.start for s in blocks)) as show:
        for rows, is_alike in again(blocks):
            # A game may depend on the others of its block: by rounding, or by shared randomness.
            whole = slice(rows.start, rows.start + sizes[rows.start])
            if not is_alike and (rows == whole or (whole, False) in again([whole])):
                return (
                    "has changed since: it plays some of the kept games otherwise (as it also "
                    "would with random numbers that are not from the seeds of reset)"
                )
            show(done := done + rows.stop - rows.start)
    return None


def _sample(sizes: dict[int, int], seconds_a_game: float) -> list[slice]:
    """The first games of some kept blocks, which are spread from the first block to the last."""
    affordable = _SAMPLE_SECONDS / max(seconds_a_game, 1e-9)
    games = min(max(affordable, _FEWEST_GAMES), _MOST_GAMES)
    firsts = list(sizes)
    count = min(max(math.ceil(games / sizes[firsts[0]]), 2), len(firsts))
    chosen = [firsts[round(at)] for at in np.linspace(0, len(firsts) - 1, count)]
    return [slice(first, first + min(math.ceil(games / count), sizes[first])) for first in chosen]


def _warn_if_unknowable(player: Player, sources: Sources) -> None:
    if player.replies and sources.obstacle:
        warnings.warn(
            f"this job will not be able to go on with {player.name}, which it cannot tell from "
            f"another agent ({sources.obstacle}). Give the agent model_options: a dict of all that "
            "decides its replies",
            stacklevel=2,
        )


def _change_in_words(player: Player, sources: Sources, noted: Noted) -> str | None:
    """Replies are paid for and seldom repeat, so none is asked for again."""
    if sources.obstacle or not (noted or player.model_options is not None):
        obstacle = sources.obstacle or "the job has no note of it"
        return f"has no model_options, and cannot be told from another agent ({obstacle})"
    changed = sources.changed_since(noted)
    return f"has changed since in {', '.join(changed)}" if changed else None


def _change_in_reading(
    job: Job,
    store: Store,
    player: Player,
    work_for: Callable[[Player], Work[K]] | None,
    things: Sequence[Any],
) -> str | None:
    """Whether the games that another release kept went as they would now, by the same replies."""
    part = part_of(player)
    is_noted = _READ_AS_NOW[0] in dict(store.sources(part))
    if work_for is None or (job.begun_by.startswith("1.") and not is_noted):
        return "an earlier release asked in other words"
    for first, size in store.sizes(part).items():
        kept = store.get(part, first, work_for(player).kind)
        echo = replace(player, agent=_Echo(kept.replies), reset=None, see=None)
        again = work_for(echo).run(things[first : first + size])
        if again.replies != kept.replies or not kept.begins_with(again):
            return "gave replies that this release reads otherwise"
    return None


class _Echo:
    """Gives the replies of one game again."""

    def __init__(self, replies: Iterable[tuple[int, str]]) -> None:
        self._texts = (text for _, text in replies)

    def reply(self, text: str) -> str:
        return next(self._texts, "")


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
        if job.store:  # what an agent's own playing does to it is no change of the agent
            with contextlib.suppress(OSError):  # which must not hide the error that ended the job
                job.store.note(work.part, sources_of(player, job.store.sources(work.part)).digests)
