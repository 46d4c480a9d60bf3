"""A review's summaries as tables of text, for the terminal and the page alike."""

from collections.abc import Sequence

from canfield_agents.evaluation.names import label
from canfield_agents.evaluation.records import played_out
from canfield_agents.evaluation.tables import ADJUSTED, Table, plus_minus
from canfield_agents.review import words
from canfield_agents.review.games import RESULTS, GameReview
from canfield_agents.review.summaries import Summary
from canfield_env import Rules

_RARE = ("unknown", "unfinished", "forfeit")  # these get a column only if there are any
_LISTED = 10


def _all_rules(summaries: Sequence[Summary]) -> list[Rules]:
    return [Rules.from_dict(summary["rules"]) for summary in summaries]


def heading(summaries: Sequence[Summary]) -> str:
    first, *others = dict.fromkeys(_all_rules(summaries))
    games = sum(summary["games"] for summary in summaries)
    return (
        f"{'Several rule sets' if others else first}, {games:,} game{'s' * (games != 1)}. "
        "Agents are ranked by their foundation cards less luck. "
        "Figures are for one game, with 95% intervals."
    )


def labels(summaries: Sequence[Summary]) -> list[str]:
    """Each agent's name, with its rules if those are not the same for all."""
    all_rules = _all_rules(summaries)
    is_mixed = len(set(all_rules)) > 1
    return [
        label(summary["name"], not summary["sees_all_cards"]) + f" under {rules}" * is_mixed
        for summary, rules in zip(summaries, all_rules, strict=True)
    ]


def agent_table(summaries: Sequence[Summary]) -> Table:
    results = [
        result
        for result in RESULTS
        if result not in _RARE or any(summary["results"][result] for summary in summaries)
    ]
    headings = "agent", "games", "cards less luck", "cost", "mistakes"
    named = zip(summaries, labels(summaries), strict=True)
    return (*headings, *(each.replace("_", " ") for each in results)), [
        (
            name,
            f"{summary['games']:,}",
            plus_minus(summary, ADJUSTED, ".1f"),
            plus_minus(summary, "mean_cost", ".2f"),
            f"{summary['mistakes']:,}",
            *(f"{summary['results'][result]:,}" for result in results),
        )
        for summary, name in sorted(named, key=lambda each: -(each[0][ADJUSTED] or 0))
    ]


def kind_table(summary: Summary, title: str) -> Table:
    return (title, "cost", "mistakes", "decisions", "most often better"), [
        (
            kind["kind"],
            plus_minus(kind, "mean_cost", ".2f"),
            f"{kind['mistakes']:,}",
            f"{kind['decisions']:,}",
            kind["most_often_better"] or "-",
        )
        for kind in summary["kinds"]
    ]


def mistake_table(games: Sequence[GameReview]) -> Table:
    numbered = enumerate(games, start=1)
    found = [(each, n, game) for n, game in numbered for each in game.decisions if each.is_mistake]
    title = f"the {_LISTED} costliest of {len(found):,} mistakes" if found[_LISTED:] else "mistakes"
    return (title, "move", "played", "better", "cost"), [
        (
            *_row(number, game, each.move, [each.expert_action]),
            words.cost_of(each),
        )
        for each, number, game in sorted(found, key=lambda each: -each[0].cost)[:_LISTED]
    ]


def loss_table(games: Sequence[GameReview]) -> Table:
    """The moves that lost open games."""
    found = [(n, game) for n, game in enumerate(games, start=1) if game.hindsight.winning_moves]
    title = f"the first {_LISTED} of {len(found):,} " * bool(found[_LISTED:]) + "proved losses"
    return (title, "move", "played", "would have won"), [
        _row(number, game, game.hindsight.losing_move or 0, game.hindsight.winning_moves)
        for number, game in found[:_LISTED]
    ]


def _row(number: int, game: GameReview, move: int, better: Sequence[int]) -> tuple[str, ...]:
    record = game.record
    name = played_out(record.deal, record.rules, record.actions[: move - 1]).move_name
    where = f"game {number}: {label(record.agent)}, {words.deal_of(record).lower()}"
    return where, str(move), name(record.actions[move - 1]), " or ".join(map(name, better))


def all_tables(games: Sequence[GameReview], summaries: Sequence[Summary]) -> list[Table]:
    """The agents, each one's moves by kind, and the worst moves."""
    named = zip(summaries, labels(summaries), strict=True)
    kinds = [kind_table(summary, f"moves of {name}") for summary, name in named]
    tables = agent_table(summaries), *kinds, mistake_table(games), loss_table(games)
    return [(headings, rows) for headings, rows in tables if rows]
