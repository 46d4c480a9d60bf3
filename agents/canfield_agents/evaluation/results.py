"""The results of an evaluation."""

import collections
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation import tables
from canfield_agents.evaluation.intervals import (
    Interval,
    deals_to_settle,
    mean_entries,
    paired_share_entries,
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

FORMAT_VERSION = 1
_KIND = "results"
_OF_A_SEED = ("name", "fair", "seconds", "mixed", "replaced_actions", "talk")
_OF_A_GAME = ("foundation_cards", "outcome", "adjusted_cards")
_OUTCOMES = [outcome.name.lower() for outcome in Outcome]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """How one agent did. The arrays have one entry for each deal, in the order of `deals`.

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

    def __post_init__(self) -> None:
        played = int(np.count_nonzero(self.outcome))
        games = len(self.deals) * (len(self.seeds) or 1)
        if not played == games == np.size(self.outcome) == np.size(self.foundation_cards):
            raise ValueError(
                f"{self.name} has no results, as it finished {played:,} of {games:,} deals"
            )

    @property
    def won(self) -> NDArray[np.bool_]:
        won: NDArray[np.bool_] = self.outcome == Outcome.WON
        return won

    @property
    def points(self) -> NDArray[np.int16]:
        return self.foundation_cards * np.int16(POINTS_PER_CARD)

    @property
    def money(self) -> NDArray[np.float64]:
        return money_by_cards(self.rules)[self.foundation_cards]

    @property
    def summary(self) -> dict[str, Any]:
        """`win_rate`, `mean_cards`, `mean_points` and `mean_money`, each with its 95% `_ci`."""
        bounds, adjusted = score_bounds(self.rules), self.adjusted_cards
        return {
            "name": self.name,
            "fair": self.fair,
            "wins": int(np.count_nonzero(self.won)),
            **share_entries("win_rate", self.won),
            **mean_entries("mean_cards", self.foundation_cards, bounds["mean_cards"]),
            **mean_entries("mean_points", self.points, bounds["mean_points"]),
            **mean_entries("mean_money", self.money, bounds["mean_money"]),
            **({} if adjusted is None else mean_entries(ADJUSTED, adjusted)),
            **(self.talk or {}),
            "seconds": self.seconds,
            "mixed": self.mixed,
            "replaced_actions": self.replaced_actions,
            **({"seeds": [each.summary for each in self.seeds]} if self.seeds else {}),
        }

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
        entries: dict[str, Any] = {"from": baseline.name}
        entries |= paired_share_entries("win_rate", self.won, baseline.won)
        ours, theirs = score_bounds(self.rules), score_bounds(baseline.rules)
        for key, score in SCORES.items():
            bounds = ours[key][0] - theirs[key][1], ours[key][1] - theirs[key][0]
            entries |= mean_entries(key, score(self), bounds, score(baseline))
        if self.adjusted_cards is not None and baseline.adjusted_cards is not None:
            entries |= mean_entries(ADJUSTED, self.adjusted_cards, baseline=baseline.adjusted_cards)
        if not self.seeds and not baseline.seeds:
            keys = filter(entries.__contains__, ("win_rate", "mean_cards", ADJUSTED))
            entries["deals_to_settle"] = {
                key: deals_to_settle(entries[key], entries[f"{key}_ci"], len(self.deals))
                for key in keys
            }
        return entries

    def table(self) -> tables.Columns:
        """A row for each game, as columns that `pandas.DataFrame` takes. They are `--csv`'s."""
        parts = [columns_of(each, slice(None)) for each in self.seeds or [self]]
        return {
            key: (
                np.concatenate([part[key] for part in parts])
                if isinstance(first, np.ndarray)
                else [cell for part in parts for cell in part[key]]
            )
            for key, first in parts[0].items()
        }

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Keep them, to pair with later results. The file holds plain arrays, and no pickle.

        Unless told to `overwrite`, it replaces no weights and no records.
        """
        if not overwrite:
            refuse_irreplaceable(path, own_kind=_KIND)
        deals = DealList.of(self.deals)
        about = [{key: getattr(each, key) for key in _OF_A_SEED} for each in (self, *self.seeds)]
        header = {"rules": self.rules.to_dict(), **about[0], "seeds": about[1:]}
        arrays = {key: vars(self)[key] for key in _OF_A_GAME if vars(self).get(key) is not None}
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
            cards, outcome = arrays["foundation_cards"], arrays["outcome"]
            if not (
                (cards >= 1) & (cards <= DECK) & (outcome > 0) & (outcome <= max(Outcome))
            ).all():
                raise ValueError("it holds scores that no game can have")

            def results(about: Any, row: Any, seeds: tuple[Results, ...] = ()) -> Results:
                given = {key: about[key] for key in _OF_A_SEED if key in about}
                scores = {key: arrays[key][row] for key in _OF_A_GAME if key in arrays}
                return Results(rules=rules, deals=deals, seeds=seeds, **given, **scores)

            seeds = tuple(results(about, row) for row, about in enumerate(header["seeds"]))
            return results(header, ..., seeds)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise DamagedFileError(path, _KIND, error) from None

    def __repr__(self) -> str:
        summary = self.summary
        return (
            f"<Results of {tables.label_of(summary)} on {len(self.deals):,} deals of {self.rules}: "
            f"{summary['win_rate']:.1%} won, {summary['mean_cards']:.1f} cards>"
        )

    def _repr_html_(self) -> str:
        summaries, deals = [each.summary for each in (self, *self.seeds)], len(self.deals)
        caption = f"{self.rules}, {deals:,} deals, with 95% intervals"
        return tables.as_html(caption, tables.score_table(summaries, deals))


def columns_of(results: Results, rows: slice) -> tables.Columns:
    """Some rows of the table of one seed's results."""
    cards, outcome = results.foundation_cards[rows], results.outcome[rows]
    adjusted = results.adjusted_cards
    return {
        "agent": [results.name] * len(cards),
        "fair": np.full(len(cards), results.fair),
        "deal": DealList.of(results.deals[rows]).labels(),
        "won": outcome == Outcome.WON,
        "foundation_cards": cards,
        "points": cards * np.int16(POINTS_PER_CARD),
        "money": money_by_cards(results.rules)[cards],
        "outcome": [_OUTCOMES[each] for each in outcome],
        **({} if adjusted is None else {"adjusted_cards": adjusted[rows]}),
    }


def together(name: str, seeds: Sequence[Results]) -> Results:
    """The results of a sweep, from those of its seeds on the same deals."""
    cards = np.stack([each.foundation_cards for each in seeds])
    outcome, seconds = np.stack([each.outcome for each in seeds]), sum(e.seconds for e in seeds)
    fair, first = all(each.fair for each in seeds), seeds[0]
    marks = any(each.mixed for each in seeds), sum(each.replaced_actions for each in seeds)
    adjusted = [each.adjusted_cards for each in seeds if each.adjusted_cards is not None]
    talk = collections.Counter[str]()
    for each in seeds:
        talk.update(each.talk)
    played = first.rules, first.deals, cards, outcome, seconds
    added = np.stack(adjusted) if adjusted else None, dict(talk) or None
    return Results(name, fair, *played, (*seeds,), *marks, *added)


# Each mean of a summary but the win rate, and the value of each deal that it is the mean of.
SCORES: dict[str, Callable[[Results], NDArray[Any]]] = {
    "mean_cards": lambda results: results.foundation_cards,
    "mean_points": lambda results: results.points,
    "mean_money": lambda results: results.money,
}


def score_bounds(rules: Rules) -> dict[str, Interval]:
    """The least and the greatest that each mean can be."""
    money = money_by_cards(rules)[1:]
    return {
        "win_rate": (0, 1),
        "mean_cards": (1, len(money)),
        "mean_points": (POINTS_PER_CARD, POINTS_PER_CARD * len(money)),
        "mean_money": (money.min(), money.max()),
    }
