"""What the reviews of many games say of each agent."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from canfield_agents.evaluation.intervals import mean_entries
from canfield_agents.evaluation.luck import adjusted
from canfield_agents.evaluation.records import by_player
from canfield_agents.evaluation.tables import ADJUSTED
from canfield_agents.review.games import RESULTS, Decision, GameReview
from canfield_env.actions import MOVES

Summary = dict[str, Any]


def kind_of(action: int) -> str:
    """An action's name without the columns' numbers, such as `"waste to column"`."""
    source, target = (place if isinstance(place, str) else "column" for place in MOVES[action][:2])
    return "draw" if source == "stock" else f"{source} to {target}"


def summarise(reviews: Iterable[GameReview]) -> list[Summary]:
    """A summary for each agent under each of its rules, in the order of their first games."""
    games = list(reviews)
    return [
        {"name": name, "rules": rules.to_dict()} | _summary([games[row] for row in rows])
        for (name, rules), rows in by_player(game.record for game in games).items()
    ]


def _summary(games: Sequence[GameReview]) -> Summary:
    records, lucks = [game.record for game in games], [game.luck for game in games]
    is_fair = all(record.fair for record in records)
    less_luck = mean_entries(ADJUSTED, adjusted(records, lucks))
    results = collections.Counter(game.result for game in games)
    kinds = sorted({kind_of(each.action) for game in games for each in game.decisions})
    return {
        "sees_all_cards": not is_fair,
        "games": len(games),
        **mean_entries("mean_cost", np.array([game.cost for game in games])),
        "mean_cards": float(np.mean([game.record.foundation_cards for game in games])),
        **(less_luck if is_fair else dict.fromkeys(less_luck)),
        "mistakes": sum(each.is_mistake for game in games for each in game.decisions),
        "results": {result: results[result] for result in RESULTS},
        "kinds": sorted(
            (_kind_summary(kind, games) for kind in kinds), key=lambda each: -each["mean_cost"]
        ),
    }


def _kind_summary(kind: str, games: Sequence[GameReview]) -> Summary:
    """The part of `mean_cost` that is due to the moves of one kind."""
    by_game = [[each for each in game.decisions if kind_of(each.action) == kind] for game in games]
    decisions = [each for own in by_game for each in own]
    mistakes = [each for each in decisions if each.is_mistake]
    return {
        "kind": kind,
        "decisions": len(decisions),
        "mistakes": len(mistakes),
        **mean_entries("mean_cost", np.array([sum(each.cost for each in own) for own in by_game])),
        "most_often_better": _most_often_better(mistakes),
    }


def _most_often_better(mistakes: Sequence[Decision]) -> str | None:
    better = collections.Counter(kind_of(each.expert_action) for each in mistakes)
    return better.most_common(1)[0][0] if better else None
