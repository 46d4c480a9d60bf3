"""One player on many deals, block by block: its results, and the records of its games."""

import collections
import contextlib
import functools
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Any, TypeVar

import numpy as np
from numba.core import event

from canfield_agents import rollouts
from canfield_agents.agent import Player
from canfield_agents.evaluation import resuming
from canfield_agents.evaluation.luck import adjusted_on
from canfield_agents.evaluation.outputs import PathLike
from canfield_agents.evaluation.records import Record, record_line
from canfield_agents.evaluation.results import Results
from canfield_agents.jobs.job import Job, Work, open_job
from canfield_agents.loading import BUILT_IN
from canfield_agents.provenance import require_unseen
from canfield_env import Outcome, Rules
from canfield_env.batch import MAX_ENVS, check_seed
from canfield_env.deals.deal_list import DealList
from canfield_env.support import Array, checks

MOST_THREADS = 256
_HERE = Job()

R = TypeVar("R")


@dataclass(frozen=True)
class Evaluation:
    """What every agent of an evaluation plays. The fields are the arguments of `evaluate`."""

    rules: Rules
    deals: DealList
    seed: int = 0
    games_at_once: int | None = None
    adjust_luck: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", check_seed(self.seed))
        checks.flag("adjust_luck", self.adjust_luck)
        if self.games_at_once is not None:
            checks.integer("games_at_once", self.games_at_once, 1, MAX_ENVS)

    def open_job(
        self,
        folder: PathLike | None,
        workers: int = 1,
        ray: str | None = None,
        command: str = "evaluate",
        **settings: Any,
    ) -> contextlib.AbstractContextManager[Job]:
        return open_job(
            folder,
            workers,
            ray,
            command=command,
            rules=self.rules,
            deals=self.deals,
            seed=self.seed,
            **settings,
        )

    def recognise(self, player: Player, job: Job, allow_changed: bool = False) -> None:
        """Make sure, before a job goes on, that the games which it has kept are this player's."""
        work_for = functools.partial(self._work, keeps_moves=True)
        resuming.recognise(job, player, work_for(player), self.deals, allow_changed, work_for)

    def kept_records(self, player: Player, job: Job) -> Iterator[Record]:
        """The games that `records` would give without playing them."""
        if job.store:
            part = resuming.part_of(player)
            for first, size in job.store.sizes(part).items():
                if (played := job.store.get(part, first, Played)).has_records():
                    yield from self._records(player, slice(first, first + size), played)

    def records(self, player: Player, job: Job = _HERE) -> Iterator[Record]:
        """Each game, in the order of the deals."""
        for rows, played in self._blocks(player, job, needs_moves=True):
            yield from self._records(player, rows, played)

    def results(self, player: Player, job: Job = _HERE, games: IO[str] | None = None) -> Results:
        """The player's results. The file `games` takes the record of every game."""
        cards = np.zeros(len(self.deals), np.int16)
        outcome = np.zeros(len(self.deals), np.int8)
        seconds, replaced, talk = 0.0, 0, collections.Counter[str]()
        records: list[Record] = []
        for rows, played in self._blocks(player, job, games is not None or self.adjust_luck):
            cards[rows], outcome[rows] = _unpack(played.cards), _unpack(played.outcome)
            seconds += played.seconds
            replaced += played.replaced
            talk.update(played.talk)
            if games is not None:
                games.writelines(map(record_line, self._records(player, rows, played)))
            if self.adjust_luck:
                records += self._records(player, rows, played)
        return Results(
            name=player.name,
            fair=player.fair,
            rules=self.rules,
            deals=self.deals,
            foundation_cards=cards,
            outcome=outcome,
            seconds=seconds,
            mixed=resuming.is_mixed(job, player),
            replaced_actions=replaced,
            adjusted_cards=adjusted_on(job, records, resuming.part_of(player)) if records else None,
            talk=dict(talk) or None,
        )

    def _work(self, player: Player, keeps_moves: bool) -> "Work[Played]":
        run = functools.partial(_play, player, self.rules, self.seed, keeps_moves)
        return work_of(player, run, Played, self.games_at_once)

    def _blocks(
        self, player: Player, job: Job, needs_moves: bool
    ) -> "Iterator[tuple[slice, Played]]":
        require_unseen(player, self.deals)
        # A later call may ask for the records, and must then not have to play again.
        is_worth_keeping = job.store is not None and not player.is_instant
        work = self._work(player, keeps_moves=needs_moves or is_worth_keeping)
        if needs_moves:
            work = replace(work, is_whole=Played.has_records)
        return resuming.blocks_of(job, player, work, self.deals)

    def _records(self, player: Player, rows: slice, played: "Played") -> Iterator[Record]:
        cards, outcomes = _unpack(played.cards).tolist(), _unpack(played.outcome).tolist()
        name, steps = player.source or player.name, played.card_actions
        is_custom = name.partition(":")[0] in BUILT_IN and not _is_shipped(player)
        for row, (deal, moves) in enumerate(zip(self.deals[rows], played.moves(), strict=True)):
            yield Record(
                agent=name,
                rules=self.rules,
                deal=deal,
                actions=tuple(moves),
                foundation_cards=cards[row],
                outcome=Outcome(outcomes[row]),
                fair=player.fair,
                replies=tuple(played.replies),  # in a block of one game
                replaced=tuple(played.replaced_moves[row]) if played.replaced else (),
                custom=is_custom,
                card_actions=tuple(bytes.fromhex(steps[row])) if steps else None,
            )


def _is_shipped(player: Player) -> bool:
    """Whether it has neither code nor weights of the user's."""
    is_ours = type(player.agent).__module__.startswith("canfield_agents.")
    return is_ours and not player.files and player.trained_rules is None


def work_of(
    player: Player, run: Callable[[Any], R], kind: type[R], games_at_once: int | None
) -> Work[R]:
    """A player's work in blocks. Games in words are blocks of one, which run side by side."""
    part, size = resuming.part_of(player), player.games_at_once
    most = MOST_THREADS if player.replies else MAX_ENVS
    size = checks.integer(
        "games_at_once", size if games_at_once is None else games_at_once, 1, most
    )
    if player.replies:
        return Work(part, run, kind, threads=size)
    return Work(part, run, kind, block=size)


@dataclass(frozen=True)
class Played:
    """What a job keeps of a block of games. Small numbers are bytes in hex.

    A job of format 1 may have lists in their place, and `records` in place of `actions`.
    """

    cards: str | list[int]
    outcome: str | list[int]
    seconds: float
    replaced: int = 0
    actions: list[str] | None = None
    replies: list[tuple[int, str]] = field(default_factory=list)
    talk: dict[str, int] = field(default_factory=dict)
    records: str | None = None
    replaced_moves: list[list[int]] = field(default_factory=list)
    card_actions: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(_unpack(self.cards))

    def has_moves(self) -> bool:
        return bool(self.actions or self.records)

    def has_records(self) -> bool:
        """Up to release 2.0 a job counted the replaced moves, but did not keep which they were."""
        return self.has_moves() and bool(self.replaced_moves or not self.replaced)

    def moves(self) -> list[bytes]:
        if self.records:
            return [bytes(json.loads(line)["actions"]) for line in self.records.splitlines()]
        return [bytes.fromhex(line) for line in self.actions or ()]

    def begins_with(self, other: "Played") -> bool:
        """Whether its first games are the other's: by their moves if it has them."""
        if self.has_moves():
            return self.moves()[: len(other)] == other.moves()
        return np.array_equal(_unpack(self.cards)[: len(other)], _unpack(other.cards))


def _play(player: Player, rules: Rules, seed: int, keeps_moves: bool, deals: DealList) -> Played:
    compiling: list[float] = []  # or loading what was compiled; neither is time spent playing
    with event.install_timer("numba:compiler_lock", compiling.append):
        started = time.perf_counter()
        rollout = rollouts.play(player, rollouts.Block(rules, deals, deals.seeds(seed)))
        cards, outcome = rollout.scores()
        seconds = time.perf_counter() - started
    card_actions = rollout.card_actions() if keeps_moves and player.actions == "cards" else []
    return Played(
        cards=bytes(cards.tolist()).hex(),
        outcome=bytes(outcome.tolist()).hex(),
        seconds=seconds - sum(compiling),
        replaced=rollout.replaced_actions,
        actions=[bytes(moves).hex() for moves in rollout.moves()] if keeps_moves else None,
        replies=rollout.replies,
        talk=dict(rollout.talk),
        replaced_moves=rollout.replaced_moves() if keeps_moves and rollout.replaced else [],
        card_actions=[bytes(steps).hex() for steps in card_actions],
    )


def _unpack(numbers: str | list[int]) -> Array:
    packed = bytes.fromhex(numbers) if isinstance(numbers, str) else bytes(numbers)
    return np.frombuffer(packed, np.uint8)
