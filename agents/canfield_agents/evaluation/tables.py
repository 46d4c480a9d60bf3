"""Figures as tables: of text for a terminal or a notebook, and as CSV."""

import csv
import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

import numpy as np

from canfield_agents.evaluation.names import csv_cell, label

Summary = dict[str, Any]
Table = tuple[Sequence[str], list[Sequence[str]]]  # the headings, and the rows
Columns = dict[str, Any]  # lists or arrays of one length, as `pandas.DataFrame` takes them

_MEANS = (("mean_cards", ".2f"), ("mean_points", ".1f"), ("mean_money", ".2f"))
_SCORES = ("wins", "cards", "points", "money ($)")


def plus_minus(summary: Summary, key: str, form: str) -> str:
    mean, interval = summary[key], summary[f"{key}_ci"]
    if interval is None:
        return f"{mean:{form}}"
    low, high = interval
    if math.isclose(mean - low, high - mean, abs_tol=1e-9):
        return f"{mean:{form}} ±{high - mean:{form.lstrip('+')}}"
    return f"{mean:{form}} ({low:{form}} to {high:{form}})"


def share(rate: float | None, interval: Sequence[float]) -> str:
    return "-" if rate is None else f"{rate:.2%} ({100 * interval[0]:.2f}-{100 * interval[1]:.2f})"


def label_of(summary: Summary) -> str:
    return label(summary["name"], summary["fair"], summary["mixed"])


def score_table(summaries: Sequence[Summary], deals: int) -> Table:
    return ("agent", *_SCORES, "ms per game"), [
        (
            label_of(each),
            share(each["win_rate"], each["win_rate_ci"]),
            *(plus_minus(each, key, form) for key, form in _MEANS),
            f"{1000 * each['seconds'] / deals / len(each.get('seeds', [each])):.2f}",
        )
        for each in summaries
    ]


def difference_table(summaries: Sequence[Summary]) -> Table:
    forms = (("win_rate", ".2%"), *_MEANS)
    return (f"difference from {label_of(summaries[0])}", *_SCORES), [
        (label_of(each), *(plus_minus(each["difference"], key, f"+{form}") for key, form in forms))
        for each in summaries[1:]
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
