"""Figures as tables: of text for a terminal or a notebook, and as CSV."""

import csv
import html
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

from canfield_agents.evaluation.names import csv_cell, label

Summary = dict[str, Any]
Table = tuple[Sequence[str], list[Sequence[str]]]  # the headings, and the rows
Columns = dict[str, Any]  # lists or arrays of one length, as `pandas.DataFrame` takes them

ADJUSTED = "mean_adjusted_cards"
# Each mean's heading and format.
_MEANS = {
    "mean_cards": ("cards", ".2f"),
    ADJUSTED: ("cards less luck", ".2f"),
    "mean_points": ("points", ".1f"),
    "mean_money": ("money ($)", ".2f"),
}
_TALK = (
    *("calls", "illegal_moves", "unreadable", "cut_off", "forfeits"),
    *("prompt_tokens", "reply_tokens"),
)


def plus_minus(summary: Summary, key: str, form: str) -> str:
    mean, interval = summary[key], summary[f"{key}_ci"]
    if mean is None:
        return "-"
    form = form.replace(".", "z.")  # no -0.00
    if interval is None:
        return f"{mean:{form}}"
    low, high = interval
    if math.isclose(mean - low, high - mean, abs_tol=1e-9):
        return f"{mean:{form}} ±{high - mean:{form.lstrip('+')}}"
    return f"{mean:{form}} ({low:{form}} to {high:{form}})"


def share(rate: float | None, interval: Sequence[float]) -> str:
    return "-" if rate is None else f"{rate:.2%} ({100 * interval[0]:.2f}-{100 * interval[1]:.2f})"


def label_of(summary: Summary) -> str:
    return label(summary["name"], summary.get("fair", True), summary["mixed"])


def _means(summary: Summary) -> dict[str, tuple[str, str]]:
    return {key: each for key, each in _MEANS.items() if key in summary}


def score_table(summaries: Sequence[Summary], deals: int) -> Table:
    means = _means(summaries[0])
    return ("agent", "wins", *(heading for heading, _ in means.values()), "ms per game"), [
        (
            label_of(each),
            share(each["win_rate"], each["win_rate_ci"]),
            *(plus_minus(each, key, form) for key, (_, form) in means.items()),
            f"{1000 * each['seconds'] / deals / len(each.get('seeds', [each])):.2f}",
        )
        for each in summaries
    ]


def difference_table(summaries: Sequence[Summary]) -> Table:
    means = {"win_rate": ("wins", ".2%")} | _means(summaries[0])
    return (f"difference from {label_of(summaries[0])}", *(each for each, _ in means.values())), [
        (
            label_of(each),
            *(plus_minus(each["difference"], k, f"+{f}") for k, (_, f) in means.items()),
        )
        for each in summaries[1:]
    ]


def unsettled(summaries: Sequence[Summary]) -> Iterator[str]:
    """A sentence for each agent whose difference from the first is not clear."""
    headings = {"win_rate": "wins", "mean_cards": "cards", ADJUSTED: "cards less luck"}
    for each in summaries[1:]:
        gap, lead = each["difference"], f"{label_of(each)} is not clearly better or worse"
        needed = [
            f"{deals:,} deals in {headings[key]}"
            for key, deals in gap.get("deals_to_settle", {}).items()
            if deals
        ]
        if needed:
            yield f"{lead}. A gap of this size takes about {', and '.join(needed)}."
        elif "deals_to_settle" not in gap and math.prod(gap["win_rate_ci"]) <= 0:
            yield f"{lead} in wins. With few seeds, more seeds help more than more deals."


def talk_table(summaries: Sequence[Summary]) -> Table:
    """The agents that reply in words. It has no rows if there is none."""
    keys = [key for key in _TALK if any(key in each for each in summaries)]
    return ("agent", *(key.replace("_", " ") for key in keys)), [
        (label_of(each), *(f"{each[key]:,}" if key in each else "-" for key in keys))
        for each in summaries
        if "calls" in each
    ]


def ceiling_table(summaries: Sequence[Summary]) -> Table:
    return ("agent", "winnable deals won"), [
        (label_of(each), share(each["winnable_won"], each["winnable_won_ci"])) for each in summaries
    ]


def as_html(caption: str, *tables: Table) -> str:
    """For a notebook, where `$` would otherwise begin a formula."""

    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    shown = "".join(
        f"<table>{row('th', headings)}{''.join(row('td', each) for each in rows)}</table>"
        for headings, rows in tables
    )
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>{shown}</div>'


def write_csv(file: IO[str], parts: Iterable[Mapping[str, Any]]) -> None:
    """Write columns that come in parts. The one of `agent` is the users' text."""
    table = csv.writer(file)
    for index, columns in enumerate(parts):
        if index == 0:
            table.writerow(columns)
        names = {name: csv_cell(name) for name in set(columns["agent"])}
        cells = {key: _cells(each) for key, each in columns.items()}
        cells["agent"] = [names[name] for name in columns["agent"]]
        table.writerows(zip(*cells.values(), strict=True))


def _cells(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return (column.view(np.uint8) if column.dtype == np.bool_ else column).tolist()
    return column
