"""The results of an evaluation."""

import collections
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation import tables
from canfield_agents.evaluation.intervals import (
    Interval,
    deals_to_settle,
    paired_share_entries,
    score_entries,
    share_entries,
)
from canfield_agents.evaluation.outputs import refuse_irreplaceable
from canfield_agents.evaluation.tables import ADJUSTED
from canfield_env import Deal, Outcome, Rules
from canfield_env.batch import money_by_cards
from canfield_env.constants import DECK, POINTS_PER_CARD
from canfield_env.deals.deal_list import DealList
from canfield_env.support.archive import DamagedFileError, read_archive, write_archive
from canfield_env.support.files import atomic

FORMAT_VERSION = 2  # which added `failed_seeds`
_KIND = "results"
_ARRAYS = ("foundation_cards", "outcome", "adjusted_cards")
_OUTCOMES = [outcome.name.lower() for outcome in Outcome]


class _Header(msgspec.Struct):
    """What a file holds of a `Results` besides its rules, deals and arrays."""

    name: str
    fair: bool
    seconds: float
    mixed: bool = False
    replaced_actions: int = 0
    talk: dict[str, int] | None = None
    failed_seeds: tuple[int, ...] = ()
    seeds: "tuple[_Header, ...]" = ()


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """How one agent did. The arrays have one entry for each deal, in the order of `deals`.

    A notebook shows its figures as a table. A deal that repeats counts once in every figure.

    Attributes:
        name: the agent's name.
        fair: False if the agent saw the hidden cards.
        rules: the rules played.
        deals: the deals played.
        foundation_cards: 1 to 52.
        outcome: `Outcome` values.
        seconds: the time spent playing, summed over the workers.
        seeds: for a sweep, each seed's results. Its own arrays are then (seeds, deals), and its
            intervals are over both.
        mixed: True if the agent changed during its job, which went on with `allow_changed`.
        replaced_actions: how many of a model's choices were illegal, so that the lowest legal
            action was played for it.
        adjusted_cards: with `adjust_luck`, each game's cards less its luck. They may leave 1 to 52.
        talk: for an agent that replies in words, the counts of its calls and of its faults.
        failed_seeds: the seeds of a sweep whose training failed. The figures leave them out.
    """

    name: str
    fair: bool
    rules: Rules
    deals: Sequence[Deal]
    foundation_cards: NDArray[np.int16]
    outcome: NDArray[np.int8]
    seconds: float

    seeds: tuple["Results", ...] = ()
    mixed: bool = False
    replaced_actions: int = 0
    adjusted_cards: NDArray[np.float64] | None = None
    talk: dict[str, int] | None = None
    failed_seeds: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        played = int(np.count_nonzero(self.outcome))
        games = len(self.deals) * (len(self.seeds) or 1)
        if not played == games == np.size(self.outcome) == np.size(self.foundation_cards):
            raise ValueError(
                f"{self.name} has no results, as it finished {played:,} of {games:,} deals"
            )

    @property
    def won(self) -> NDArray[np.bool_]:
        """Which games were won."""
        won: NDArray[np.bool_] = self.outcome == Outcome.WON
        return won

    @property
    def points(self) -> NDArray[np.int16]:
        """Each game's points."""
        return self.foundation_cards * np.int16(POINTS_PER_CARD)

    @property
    def money(self) -> NDArray[np.float64]:
        """Each game's net result in dollars, by the rules' payout."""
        return money_by_cards(self.rules)[self.foundation_cards]

    @property
    def summary(self) -> dict[str, Any]:
        """`win_rate`, `mean_cards`, `mean_points` and `mean_money`, each with its 95% `_ci`."""
        once, bounds = DealList.of(self.deals).first_of_each(), score_bounds(self.rules)
        won = self.won[..., once]
        summary = {
            "name": self.name,
            "fair": self.fair,
            "deals": won.shape[-1],
            "games": self.outcome.size,
            "wins": int(np.count_nonzero(won)),
            **share_entries("win_rate", won),
        }
        for key, scores in _scores(self).items():
            has_jackpot = _has_jackpot(key, self.rules)
            summary |= score_entries(key, scores[..., once], bounds[key], has_jackpot=has_jackpot)
        summary["forfeits"] = int(np.count_nonzero(self.outcome == Outcome.FORFEIT))
        summary |= self.talk or {}
        summary["seconds"] = self.seconds
        summary["mixed"] = self.mixed
        summary["replaced_actions"] = self.replaced_actions
        if self.seeds:
            summary["seeds"] = [each.summary for each in self.seeds]
            summary["failed_seeds"] = list(self.failed_seeds)
        return summary

    def difference(self, baseline: "Results") -> dict[str, Any]:
        """The means of `summary` less the baseline's, with intervals from pairing deal by deal."""
        if self.deals != baseline.deals:
            raise ValueError("results can only be paired if they are for the same deals, in order")
        if self.rules != baseline.rules:
            warnings.warn(
                f"{self.name} played {self.rules} and {baseline.name} played {baseline.rules}, so "
                "the difference is also one of the rules",
                stacklevel=2,
            )
        once = DealList.of(self.deals).first_of_each()
        won = self.won[..., once]
        entries: dict[str, Any] = {"from": baseline.name}
        entries |= paired_share_entries("win_rate", won, baseline.won[..., once])

        their_scores = _scores(baseline)
        for key, scores in _scores(self).items():
            if key in their_scores:
                ours, theirs = score_bounds(self.rules)[key], score_bounds(baseline.rules)[key]
                bounds = ours[0] - theirs[1], ours[1] - theirs[0]
                paired = their_scores[key][..., once]
                has_jackpot = _has_jackpot(key, self.rules) or _has_jackpot(key, baseline.rules)
                entries |= score_entries(key, scores[..., once], bounds, paired, has_jackpot)
        if not self.seeds and not baseline.seeds:
            entries["deals_to_settle"] = {
                key: deals_to_settle(entries[key], entries[f"{key}_ci"], len(won))
                for key in ("win_rate", "mean_cards", ADJUSTED)
                if key in entries
            }
        return entries

    def table(self) -> tables.Columns:
        """A row for each game, as columns that `pandas.DataFrame` takes. They are `--csv`'s."""
        parts = [columns_of(each, slice(None)) for each in self.seeds or [self]]
        columns: tables.Columns = {}
        for key, first in parts[0].items():
            if isinstance(first, np.ndarray):
                columns[key] = np.concatenate([part[key] for part in parts])
            else:
                columns[key] = [cell for part in parts for cell in part[key]]
        return columns

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Keep them, to pair with later results. The file holds plain arrays, and no pickle.

        Unless told to `overwrite`, it replaces no weights and no records.
        """
        if not overwrite:
            refuse_irreplaceable(path, own_kind=_KIND)
        header = msgspec.to_builtins(msgspec.convert(self, _Header, from_attributes=True))
        header["rules"] = self.rules.to_dict()
        deals = DealList.of(self.deals)
        arrays = {key: getattr(self, key) for key in _ARRAYS if getattr(self, key) is not None}
        arrays |= {"deal_codes": deals.codes, "written_deals": deals.written}
        with atomic(path) as file:
            write_archive(file, _KIND, FORMAT_VERSION, header, arrays)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Results":
        """What `save` wrote."""
        header, arrays = read_archive(path, _KIND, FORMAT_VERSION)
        try:
            rules = Rules.from_dict(header["rules"])
            deals = DealList.checked(arrays["deal_codes"], arrays["written_deals"])
            scores = {key: arrays[key] for key in _ARRAYS if key in arrays}
            for key, most in (("foundation_cards", DECK), ("outcome", max(Outcome))):
                if scores[key].min() < 1 or scores[key].max() > most:
                    raise ValueError("it holds scores that no game can have")
            return _stored(msgspec.convert(header, _Header), rules, deals, scores)
        except (LookupError, TypeError, ValueError, AttributeError, msgspec.MsgspecError) as error:
            raise DamagedFileError(path, _KIND, error) from None

    def __repr__(self) -> str:
        summary = self.summary
        return (
            f"<Results of {tables.label_of(summary)} on {summary['deals']:,} deals of "
            f"{self.rules}: {summary['win_rate']:.1%} won, {summary['mean_cards']:.1f} cards>"
        )

    def _repr_html_(self) -> str:
        summary = self.summary
        return tables.results_report(self.rules, [summary, *summary.get("seeds", ())]).as_html()


def _scores(results: Results) -> dict[str, NDArray[Any]]:
    """Each mean of a summary but the win rate, and the values that it is the mean of."""
    scores: dict[str, NDArray[Any]] = {
        "mean_cards": results.foundation_cards,
        "mean_points": results.points,
        "mean_money": results.money,
    }
    if results.adjusted_cards is not None:
        scores[ADJUSTED] = results.adjusted_cards
    return scores


def _has_jackpot(key: str, rules: Rules) -> bool:
    return key == "mean_money" and rules.payout.jackpot is not None


def _stored(header: _Header, rules: Rules, deals: DealList, scores: dict[str, Any]) -> Results:
    seeds = tuple(
        _stored(seed, rules, deals, {key: array[row] for key, array in scores.items()})
        for row, seed in enumerate(header.seeds)
    )
    fields = msgspec.structs.asdict(header)
    fields["seeds"] = seeds
    return Results(rules=rules, deals=deals, **fields, **scores)


def columns_of(results: Results, rows: slice) -> tables.Columns:
    """Some rows of the table of one seed's results."""
    cards, outcome = results.foundation_cards[rows], results.outcome[rows]
    columns = {
        "agent": [results.name] * len(cards),
        "fair": np.full(len(cards), results.fair),
        "deal": DealList.of(results.deals[rows]).labels(),
        "won": outcome == Outcome.WON,
        "foundation_cards": cards,
        "points": cards * np.int16(POINTS_PER_CARD),
        "money": money_by_cards(results.rules)[cards],
        "outcome": [_OUTCOMES[each] for each in outcome],
    }
    if results.adjusted_cards is not None:
        columns["adjusted_cards"] = results.adjusted_cards[rows]
    return columns


def together(name: str, seeds: Sequence[Results], failed_seeds: Sequence[int] = ()) -> Results:
    """The results of a sweep, from those of its seeds on the same deals."""
    adjusted = [each.adjusted_cards for each in seeds if each.adjusted_cards is not None]
    talk = collections.Counter[str]()
    for each in seeds:
        talk.update(each.talk)
    return Results(
        name=name,
        fair=all(each.fair for each in seeds),
        rules=seeds[0].rules,
        deals=seeds[0].deals,
        foundation_cards=np.stack([each.foundation_cards for each in seeds]),
        outcome=np.stack([each.outcome for each in seeds]),
        seconds=sum(each.seconds for each in seeds),
        seeds=tuple(seeds),
        mixed=any(each.mixed for each in seeds),
        replaced_actions=sum(each.replaced_actions for each in seeds),
        adjusted_cards=np.stack(adjusted) if adjusted else None,
        talk=dict(talk) or None,
        failed_seeds=tuple(failed_seeds),
    )


def score_bounds(rules: Rules) -> dict[str, Interval]:
    """The least and the greatest that each mean can be."""
    money = money_by_cards(rules)[1:]
    return {
        "win_rate": (0, 1),
        "mean_cards": (1, DECK),
        ADJUSTED: (1, DECK),
        "mean_points": (POINTS_PER_CARD, POINTS_PER_CARD * DECK),
        "mean_money": (money.min(), money.max()),
    }
