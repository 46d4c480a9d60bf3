"""A review's summaries as tables of text, for the terminal and the page alike."""

from collections.abc import Sequence

from canfield_agents.evaluation.names import label
from canfield_agents.evaluation.tables import Table, plus_minus
from canfield_agents.review.games import RESULTS
from canfield_agents.review.summaries import Summary
from canfield_env import Rules

_RARE = ("unknown", "unfinished")  # these get a column only if there are any


def _all_rules(summaries: Sequence[Summary]) -> list[Rules]:
    return [Rules.from_dict(summary["rules"]) for summary in summaries]


def heading(summaries: Sequence[Summary]) -> str:
    first, *others = dict.fromkeys(_all_rules(summaries))
    games = sum(summary["games"] for summary in summaries)
    return (
        f"{'Several rule sets' if others else first}, {games:,} game{'s' * (games != 1)}. "
        "Costs are in foundation cards a game, with 95% intervals."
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
    headings = ("agent", "games", "cost", "mistakes", *(each.replace("_", " ") for each in results))
    return headings, [
        (
            name,
            f"{summary['games']:,}",
            plus_minus(summary, "mean_cost", ".2f"),
            f"{summary['mistakes']:,}",
            *(f"{summary['results'][result]:,}" for result in results),
        )
        for summary, name in zip(summaries, labels(summaries), strict=True)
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


def all_tables(summaries: Sequence[Summary]) -> list[Table]:
    """The agents, and then each one's moves by kind."""
    named = zip(summaries, labels(summaries), strict=True)
    kinds = [kind_table(summary, f"moves of {name}") for summary, name in named if summary["kinds"]]
    return [agent_table(summaries), *kinds]
