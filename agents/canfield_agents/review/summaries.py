"""What the reviews of many games say of each agent: as figures, and as tables of text."""

import collections
from collections.abc import Sequence

import numpy as np

from canfield_agents.evaluation.intervals import score_entries
from canfield_agents.evaluation.luck import adjusted
from canfield_agents.evaluation.records import Record, by_player, deal_title, played_out
from canfield_agents.evaluation.tables import (
    ADJUSTED,
    Report,
    Summary,
    Table,
    label,
    mean_column,
    score_table,
)
from canfield_agents.review.judging import RESULTS, GameReview
from canfield_env import Outcome, Rules
from canfield_env.actions import MOVES
from canfield_env.constants import DECK
from canfield_env.support import Array

_RARE = ("unknown", "unfinished", "forfeit")  # these get a column only if there are any
_LISTED = 10


def distinct_games(games: Sequence[GameReview]) -> dict[int, GameReview]:
    """The games by their numbers from 1, without those that repeat another.

    A game that was saved unfinished is repeated by the record that goes on with it.
    """
    by_deal: dict[object, list[Record]] = collections.defaultdict(list)
    longest_first = sorted(enumerate(games, start=1), key=lambda each: -len(each[1].record.actions))
    numbered = {}
    for number, game in longest_first:
        record = game.record
        others = by_deal[record.agent, record.rules, record.deal]
        if not any(_is_repeated(record, other) for other in others):
            others.append(record)
            numbered[number] = game
    return dict(sorted(numbered.items()))


def _is_repeated(record: Record, other: Record) -> bool:
    if record.outcome == Outcome.PLAYING:
        return other.actions[: len(record.actions)] == record.actions
    return record.actions == other.actions


def summarise(reviews: Sequence[GameReview]) -> list[Summary]:
    """A summary for each agent under each of its rules, in the order of their first games."""
    games = list(distinct_games(reviews).values())
    return [
        {"name": name, "rules": rules.to_dict()} | _summary([games[row] for row in rows])
        for (name, rules), rows in by_player(game.record for game in games).items()
    ]


def _summary(games: Sequence[GameReview]) -> Summary:
    records = [game.record for game in games]
    is_fair = all(record.fair for record in records)
    cards = _by_deal(games, [record.foundation_cards for record in records])
    adjusted_cards = _by_deal(games, adjusted(records, [game.luck for game in games]))
    less_luck = score_entries(ADJUSTED, adjusted_cards, (1, DECK))
    results = collections.Counter(game.result for game in games)
    kinds = sorted({game.kind_of(each) for game in games for each in game.decisions})
    kind_summaries = [_kind_summary(kind, games) for kind in kinds]
    return {
        "sees_all_cards": not is_fair,
        "games": len(games),
        **_mean_cost(games, [game.cost for game in games]),
        "mean_cards": float(cards.mean()),
        **(less_luck if is_fair else dict.fromkeys(less_luck)),
        "mistakes": sum(len(game.mistakes) for game in games),
        "replaced_actions": sum(len(record.replaced) for record in records),
        "results": {result: results[result] for result in RESULTS},
        "kinds": sorted(kind_summaries, key=lambda each: -each["mean_cost"]),
    }


def _kind_summary(kind: str, games: Sequence[GameReview]) -> Summary:
    """The part of `mean_cost` that is due to the moves of one kind."""
    by_game = [[each for each in game.decisions if game.kind_of(each) == kind] for game in games]
    decisions = [each for own in by_game for each in own]
    better = [MOVES[each.better_moves[0]].kind for each in decisions if each.is_mistake]
    return {
        "kind": kind,
        "decisions": len(decisions),
        "mistakes": len(better),
        **_mean_cost(games, [sum(each.cost.cards for each in own) for own in by_game]),
        "most_often_better": max(better, key=better.count, default=None),
    }


def _mean_cost(games: Sequence[GameReview], costs: Sequence[float]) -> Summary:
    """Costs are skewed as cards are: most games have little, and a few lose the whole deck."""
    by_deal = _by_deal(games, costs)
    return score_entries("mean_cost", by_deal, (min(0, *by_deal), max(DECK, *by_deal)))


def _by_deal(games: Sequence[GameReview], values: Sequence[float] | Array) -> Array:
    """The mean of each deal's games. They are alike, so an interval counts them as one."""
    _, deals = np.unique([str(game.record.deal) for game in games], return_inverse=True)
    return np.bincount(deals, values) / np.bincount(deals)


def heading(games: Sequence[GameReview]) -> str:
    first, *others = dict.fromkeys(game.record.rules for game in games)
    count = len(distinct_games(games))
    counted = "1 game" if count == 1 else f"{count:,} games"
    if count < len(games):
        counted += f" in {len(games):,} records, since a repeated game counts once"
    return (
        f"{'Several rule sets' if others else first}, {counted}. "
        "Agents are ranked by their foundation cards less luck. "
        "Figures are for one game, with 95% intervals."
    )


def labels(summaries: Sequence[Summary]) -> list[str]:
    """Each agent's name, with its rules if those are not the same for all."""
    names = [label(each["name"], not each["sees_all_cards"]) for each in summaries]
    all_rules = [Rules.from_dict(each["rules"]) for each in summaries]
    if len(set(all_rules)) == 1:
        return names
    return [f"{name} under {rules}" for name, rules in zip(names, all_rules, strict=True)]


def agent_table(summaries: Sequence[Summary]) -> Table:
    results = [
        result
        for result in RESULTS
        if result not in _RARE or any(summary["results"][result] for summary in summaries)
    ]
    rows = [
        summary | summary["results"] | {"name": name}
        for summary, name in zip(summaries, labels(summaries), strict=True)
    ]
    rows.sort(key=lambda row: -(row[ADJUSTED] or 0))
    replaced = ["replaced_actions"] if any(row["replaced_actions"] for row in rows) else []
    return score_table(rows, ["games", ADJUSTED, "mean_cost", "mistakes", *replaced, *results])


def kind_table(summary: Summary, title: str) -> Table:
    costs = mean_column(summary["kinds"], "mean_cost", ".2f")
    return (title, "cost", "mistakes", "decisions", "most often better"), [
        (
            kind["kind"],
            cost,
            f"{kind['mistakes']:,}",
            f"{kind['decisions']:,}",
            kind["most_often_better"] or "-",
        )
        for kind, cost in zip(summary["kinds"], costs, strict=True)
    ]


def mistake_table(games: Sequence[GameReview]) -> Table:
    """The costliest mistakes."""
    numbered = distinct_games(games)
    found = [(each, number) for number, game in numbered.items() for each in game.mistakes]
    found.sort(key=lambda each: -each[0].cost.cards)
    rows: list[Sequence[str]] = []
    for mistake, number in found[:_LISTED]:
        record = numbered[number].record
        position = played_out(record.deal, record.rules, record.actions[: mistake.move - 1])
        where = f"game {number}: {label(record.agent)}, {deal_title(record.deal).lower()}"
        better = " or ".join(map(position.move_name, mistake.better_moves))
        cost = f"{mistake.cost}, and the win" if mistake.winning_moves else str(mistake.cost)
        played = position.move_name(mistake.action)
        if mistake.move in record.replaced:
            played += " (by the env)"
        rows.append((where, str(mistake.move), played, better, cost))
    title = "mistakes"
    if len(found) > _LISTED:
        title = f"the {_LISTED} costliest of {len(found):,} mistakes"
    return (title, "move", "played", "better", "cost"), rows


def report(games: Sequence[GameReview]) -> Report:
    """The agents, each one's moves by kind, and the worst moves."""
    summaries = summarise(games)
    named = zip(summaries, labels(summaries), strict=True)
    kinds = [kind_table(summary, f"moves of {name}") for summary, name in named]
    return Report(heading(games), agent_table(summaries), *kinds, mistake_table(games))
