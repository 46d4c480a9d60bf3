"""The review of many games, and the ways to read it."""

import contextlib
import functools
import hashlib
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import canfield_env
from canfield_agents.evaluation.outputs import PathLike, refuse_irreplaceable
from canfield_agents.evaluation.records import Record, checked_records
from canfield_agents.evaluation.tables import Columns, write_csv
from canfield_agents.jobs.job import Job, Work, open_job
from canfield_agents.review import summaries
from canfield_agents.review.expert import (
    DEFAULT_SHUFFLES,
    LEAST_SHUFFLES,
    MOST_SHUFFLES,
    Decision,
    caveat,
)
from canfield_agents.review.hindsight import Hindsight
from canfield_agents.review.judging import GameReview, review_game
from canfield_agents.review.page import DEFAULT_MEGABYTES, MOST_MEGABYTES, make_page
from canfield_env.solver import DEFAULT_NODES, check_nodes
from canfield_env.support import checks, progress
from canfield_env.support.files import atomic

_COLUMNS = (
    *("game", "agent", "deal", "move", "action", "played", "kind"),
    *("expert_action", "expert_move", "cost", "standard_error", "mistake", "lost_the_game"),
    *("winning_moves", "verdict", "replaced"),
)
_METHOD = 2  # raise it when verdicts change, and a job reviews again what it had kept


@dataclass(repr=False)
class Review:
    """What each move of some games cost, by a fair expert's judgement.

    A notebook shows the tables of `canfield review`. These, the page and the `agents` of `summary`
    count a repeated game once, and their intervals count each deal once.

    Attributes:
        shuffles: of the unseen cards, behind each cost.
    """

    shuffles: int = DEFAULT_SHUFFLES
    _games: list[GameReview] = field(default_factory=list)
    _is_cut_short: bool = False

    @property
    def records(self) -> tuple[Record, ...]:
        """The games. In `table`, `game` counts them from 1."""
        return tuple(game.record for game in self._games)

    @property
    def summary(self) -> dict[str, Any]:
        """The JSON of `canfield review`: `agents` sums up, and `games` has every decision."""
        return {
            "version": canfield_env.__version__,
            "shuffles": self.shuffles,
            "agents": summaries.summarise(self._games),
            "games": [game.to_dict() for game in self._games],
        }

    def table(self) -> Columns:
        """A row for each move that was not forced, as columns that `pandas.DataFrame` takes."""
        rows = [row for at, game in enumerate(self._games, start=1) for row in _rows(at, game)]
        return {name: [row[name] for row in rows] for name in _COLUMNS}

    def write_csv(self, path: PathLike, overwrite: bool = False) -> None:
        """Write `table`. Unless told to `overwrite`, it replaces no records and no weights."""
        if not overwrite:
            refuse_irreplaceable(path)
        with atomic(path, "w") as file:
            write_csv(file, [self.table()])

    def write_html(
        self,
        path: PathLike,
        overwrite: bool = False,
        *,
        games: Iterable[int] | None = None,
        megabytes: int = DEFAULT_MEGABYTES,
    ) -> int:
        """Write a page for stepping through the games, and give how many are on it.

        Args:
            path, overwrite: as in `write_csv`.
            games: the numbers of those to show, as in `table`. The summary always covers all.
            megabytes: the page's limit. It keeps the costliest games, and then as many long
                replies whole as fit. A warning says what had no room.
        """
        megabytes = checks.integer("megabytes", megabytes, 1, MOST_MEGABYTES)
        wanted = summaries.distinct_games(self._games) if games is None else self._numbered(games)
        if not overwrite:
            refuse_irreplaceable(path)
        page = make_page(self._games, wanted, self.shuffles, self._is_cut_short, megabytes)
        with atomic(path, "w") as file:
            file.write(page.html)
        lacks = []
        if page.games < len(wanted):
            lacks.append(f"has room for the {page.games:,} costliest of {len(wanted):,} games")
        if page.shortened:
            lacks.append(f"shows only the ends of {page.shortened:,} of the replies")
        if lacks:
            warnings.warn(
                f"{path} {', and '.join(lacks)}. Raise its limit with --page-mb, or choose with "
                "--page-games (in Python, megabytes= and games=).",
                stacklevel=2,
            )
        return page.games

    def _numbered(self, games: Iterable[int]) -> dict[int, GameReview]:
        is_list = isinstance(games, Iterable) and not isinstance(games, str)
        if not (given := list(games) if is_list else []):
            raise ValueError(f"games must list some games by number, not {checks.brief(games)}")
        numbers = [checks.integer("a game's number", each, 1, len(self._games)) for each in given]
        return {number: self._games[number - 1] for number in numbers}

    def __repr__(self) -> str:
        games = summaries.distinct_games(self._games).values()
        mistakes = sum(len(game.mistakes) for game in games)
        return f"<Review of {len(games):,} games, with {mistakes:,} mistakes>"

    def _repr_html_(self) -> str:
        return summaries.report(self._games).as_html()


def _rows(number: int, game: GameReview) -> Iterator[dict[str, Any]]:
    record, positions = game.record, list(game.record.positions())
    for decision in game.decisions:
        name = positions[decision.move - 1].move_name
        yield game.entry_of(decision) | {
            "game": number,
            "agent": record.agent,
            "deal": str(record.deal) if record.deal.number is None else record.deal.number,
            "played": name(decision.action),
            "kind": game.kind_of(decision),
            "expert_move": name(decision.expert_action),
            "lost_the_game": decision.move == game.hindsight.losing_move,
            "winning_moves": "; ".join(map(name, decision.winning_moves)),
        }


def review_games(
    records: Iterable[Record],
    shuffles: int = DEFAULT_SHUFFLES,
    *,
    workers: int = 1,
    ray: str | None = None,
    max_nodes: int = DEFAULT_NODES,
    job: PathLike | None = None,
) -> Review:
    """Price each move in foundation cards, knowing only what its player knew.

    Args:
        records: as from `play_games` or `read_games`. They may mix agents and rules.
        shuffles: of the unseen cards, behind each cost. Four times as many halve its error.
        workers: as in `evaluate`, and so is `ray`. The review does not depend on them.
        max_nodes: for the solver, which adds whether a game was winnable and which move lost it.
        job: a folder that keeps each game's review as it finishes. A later call goes on from
            there, and reviews only the games that were added or changed.
    """
    shuffles = checks.integer("shuffles", shuffles, LEAST_SHUFFLES, MOST_SHUFFLES)
    max_nodes, listed = check_nodes(max_nodes), list(checked_records(records))
    if not listed:
        raise ValueError("there are no games to review")
    with open_job(
        job, workers, ray, command="review", shuffles=shuffles, max_nodes=max_nodes
    ) as opened:
        return Review(shuffles, list(review_on(opened, listed, shuffles, max_nodes)))


@dataclass(frozen=True)
class _Kept:
    """What a job keeps of a `GameReview`. In place of the record it has a `key`."""

    key: str
    decisions: tuple[Decision, ...]
    expected_cards: tuple[float, ...]
    hindsight: Hindsight
    luck: float


def review_on(
    job: Job, records: Sequence[Record], shuffles: int, max_nodes: int
) -> Iterator[GameReview]:
    """The review of each game, in order."""
    for rules in dict.fromkeys(record.rules for record in records):
        if note := caveat(rules):
            warnings.warn(note, stacklevel=3)
    keyed = [(_key(row, record), record) for row, record in enumerate(records)]
    keys = {key for key, _ in keyed}
    work = Work(
        part=f"reviews of {records[0].agent}",
        run=functools.partial(_review_block, shuffles, max_nodes),
        kind=_Kept,
        is_whole=lambda kept: kept.key in keys,
    )
    with (
        progress.bar("Reviewing", len(records)) as show,
        contextlib.closing(job.map(work, keyed)) as blocks,
    ):
        for rows, kept in blocks:
            record = records[rows.start]
            yield GameReview(record, kept.decisions, kept.expected_cards, kept.hindsight, kept.luck)
            show(rows.stop)


def _key(row: int, record: Record) -> str:
    """Says which game lies at which place, so that a kept review is never taken for another's."""
    actions = list(map(int, record.actions))
    game = json.dumps([_METHOD, record.rules.to_dict(), str(record.deal), actions, record.fair])
    return f"{row} {hashlib.sha256(game.encode()).hexdigest()}"


def _review_block(shuffles: int, max_nodes: int, block: Sequence[tuple[str, Record]]) -> _Kept:
    ((key, record),) = block
    game = review_game(record, shuffles, max_nodes)
    return _Kept(key, game.decisions, game.expected_cards, game.hindsight, game.luck)
