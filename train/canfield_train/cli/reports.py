"""Evaluations as tables, JSON and CSV."""

import csv
import math
from collections.abc import Sequence
from typing import IO, Any

from canfield_agents import Results
from canfield_agents.evaluation.ceiling import VERDICTS, Ceiling
from canfield_env import Outcome
from canfield_env.deals.deal_list import DealList
from canfield_train.cli.names import csv_cell, label

Summary = dict[str, Any]
Table = tuple[Sequence[str], list[Sequence[str]]]

_CSV_COLUMNS = ("agent", "fair", "deal", "won", "foundation_cards", "points", "money", "outcome")
_CSV_BLOCK = 2**16
_MEANS = (("mean_cards", ".2f"), ("mean_points", ".1f"), ("mean_money", ".2f"))


def summarise(all_results: Sequence[Results], ceiling: Ceiling | None) -> list[Summary]:
    """Each agent's summary, its difference from the first, and its share of the winnable deals."""
    return [
        results.summary
        | {"difference": results.difference(all_results[0]) if index else None}
        | (ceiling.share_won(results) if ceiling else {})
        for index, results in enumerate(all_results)
    ]


def plus_minus(summary: Summary, key: str, form: str) -> str:
    mean, interval = summary[key], summary[f"{key}_ci"]
    if interval is None:
        return f"{mean:{form}}"
    low, high = interval
    if math.isclose(mean - low, high - mean, abs_tol=1e-9):
        return f"{mean:{form}} ±{high - mean:{form.lstrip('+')}}"
    return f"{mean:{form}} ({low:{form}} to {high:{form}})"


def _share(rate: float | None, interval: Sequence[float]) -> str:
    return "-" if rate is None else f"{rate:.2%} ({100 * interval[0]:.2f}-{100 * interval[1]:.2f})"


def score_table(all_results: Sequence[Results], summaries: list[Summary]) -> Table:
    return ("agent", "wins", "cards", "points", "money ($)", "ms per game"), [
        (
            label(results),
            _share(summary["win_rate"], summary["win_rate_ci"]),
            *(plus_minus(summary, key, form) for key, form in _MEANS),
            f"{1000 * results.seconds / results.outcome.size:.2f}",
        )
        for results, summary in zip(all_results, summaries, strict=True)
    ]


def difference_table(all_results: Sequence[Results], summaries: list[Summary]) -> Table:
    forms = (("win_rate", ".2%"), *_MEANS)
    return (f"difference from {label(all_results[0])}", "wins", "cards", "points", "money ($)"), [
        (
            label(results),
            *(plus_minus(summary["difference"], key, f"+{form}") for key, form in forms),
        )
        for results, summary in zip(all_results[1:], summaries[1:], strict=True)
    ]


def ceiling_table(all_results: Sequence[Results], summaries: list[Summary]) -> Table:
    return ("agent", "winnable deals won"), [
        (label(results), _share(summary["winnable_won"], summary["winnable_won_ci"]))
        for results, summary in zip(all_results, summaries, strict=True)
    ]


def ceiling_line(ceiling: Ceiling) -> str:
    summary = ceiling.summary
    counts = ", ".join(f"{summary[verdict]:,} {verdict}" for verdict in VERDICTS)
    share = _share(summary["winnable_rate"], summary["winnable_ci"])
    return f"Winnable: {share}, counting unknown deals both ways.\n{counts}."


def write_csv(file: IO[str], all_results: Sequence[Results], ceiling: Ceiling | None) -> None:
    table = csv.writer(file)
    table.writerow(_CSV_COLUMNS + ("verdict",) * (ceiling is not None))
    outcomes = [outcome.name.lower() for outcome in Outcome]
    for results in (each for whole in all_results for each in whole.seeds or [whole]):
        deals, lead = DealList.of(results.deals), (csv_cell(results.name), int(results.fair))
        numbers = results.won.view("u1"), results.foundation_cards, results.points, results.money
        for first in range(0, len(deals), _CSV_BLOCK):
            rows = slice(first, first + _CSV_BLOCK)
            columns = [deals[rows].labels(), *(each[rows].tolist() for each in numbers)]
            columns.append([outcomes[each] for each in results.outcome[rows]])
            if ceiling:
                columns.append([VERDICTS[each] for each in ceiling.verdicts[rows]])
            table.writerows(lead + row for row in zip(*columns, strict=True))
