"""Figures as text: one report for a terminal and a notebook, and CSV. Users' names stay text."""

import csv
import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, Any

import numpy as np

Summary = dict[str, Any]
Table = tuple[Sequence[str], list[Sequence[str]]]  # the headings, and the rows
Columns = dict[str, Any]  # lists or arrays of one length, as `pandas.DataFrame` takes them

ADJUSTED = "mean_adjusted_cards"
UNFAIR = "sees all cards"
MIXED = "changed during the job"
_LOPSIDED = 0.05  # an interval whose sides differ by more than this share is shown by its ends
_SEEDS_LISTED = 5
_UNCLEAR = "not clearly better or worse"


def printable(text: str) -> str:
    """The text with escapes for control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def label(name: str, fair: bool = True, mixed: bool = False) -> str:
    """An agent's name, with what a reader must know of it."""
    text = printable(name)
    if not fair:
        text += f" ({UNFAIR})"
    if mixed:
        text += f" ({MIXED})"
    return text


def label_of(summary: Summary) -> str:
    text = label(summary["name"], summary.get("fair", True), summary.get("mixed", False))
    if failed := len(summary.get("failed_seeds", ())):
        text += f" ({failed} of {failed + len(summary['seeds'])} seeds failed)"
    return text


def plus_minus(summary: Summary, key: str, form: str) -> str:
    """A mean with its interval."""
    return mean_column([summary], key, form)[0]


def mean_column(summaries: Sequence[Summary], key: str, form: str) -> list[str]:
    """Each one's mean with its interval. If one is lopsided, all are shown by their ends."""
    means = [(each.get(key), each.get(f"{key}_ci")) for each in summaries]
    by_ends = any(
        abs((ends[1] - mean) - (mean - ends[0])) > _LOPSIDED * (ends[1] - ends[0]) / 2
        for mean, ends in means
        if mean is not None and ends is not None
    )
    return [_with_interval(mean, interval, form, by_ends) for mean, interval in means]


def _with_interval(
    mean: float | None, interval: Sequence[float] | None, form: str, by_ends: bool
) -> str:
    if mean is None:
        return "-"
    form = form.replace(".", "z.")  # no -0.00
    if interval is None:
        return f"{mean:{form}}"
    low, high = interval
    if by_ends:
        return f"{mean:{form}} ({low:{form}} to {high:{form}})"
    return f"{mean:{form}} ±{(high - low) / 2:{form.lstrip('+')}}"


def share(rate: float | None, interval: Sequence[float]) -> str:
    """A rate with its interval."""
    return "-" if rate is None else f"{rate:.2%} ({100 * interval[0]:.2f}-{100 * interval[1]:.2f})"


def _count_or_share(summary: Summary, key: str) -> str:
    if f"{key}_ci" in summary:
        return share(summary[key], summary[f"{key}_ci"])
    return "unknown" if summary[key] is None else f"{summary[key]:,}"


def _wins_by_seed(summary: Summary, key: str) -> str:
    rates = [100 * seed["win_rate"] for seed in summary[key]]
    if len(rates) > _SEEDS_LISTED:
        return f"{len(rates)}, from {min(rates):.1f} to {max(rates):.1f}"
    return ", ".join(f"{rate:.1f}" for rate in rates) or "-"


def _milliseconds(summary: Summary, key: str) -> str:
    return f"{1000 * summary[key] / summary['games']:.2f}"


_MEAN_FORMATS = {"mean_cards": ".2f", ADJUSTED: ".2f", "mean_points": ".1f", "mean_money": ".2f"}
_FAULTS = ("replaced_actions", "forfeits")
_TALK = (
    *("calls", "illegal_moves", "unreadable", "cut_off", "forfeits"),
    *("prompt_tokens", "reply_tokens"),
)
_COLUMN_FORMATS = _MEAN_FORMATS | {"mean_cost": ".2f"}
# What writes the cell for a key that is no mean. Any other key is a count or a share.
_CELLS: dict[str, Callable[[Summary, str], str]] = {
    "seeds": _wins_by_seed,
    "seconds": _milliseconds,
}
_HEADINGS = {
    "win_rate": "wins",
    "winnable_won": "winnable deals won",
    "share_of_best": "share of the best",
    "mean_cards": "cards",
    ADJUSTED: "cards less luck",
    "mean_cost": "cost",
    "mean_points": "points",
    "mean_money": "money ($)",
    "replaced_actions": "illegal actions",
    "seconds": "ms per game",
}


def _heading(key: str) -> str:
    return _HEADINGS.get(key, key.replace("_", " "))


def _column(summaries: Sequence[Summary], key: str) -> list[str]:
    if key in _COLUMN_FORMATS:
        return mean_column(summaries, key, _COLUMN_FORMATS[key])
    cell = _CELLS.get(key, _count_or_share)
    return [cell(each, key) if key in each else "-" for each in summaries]


def score_table(summaries: Sequence[Summary], keys: Sequence[str], first: str = "agent") -> Table:
    """A row for each summary, and a column for each of these keys that one of them has.

    Beside the scores, illegal actions and forfeit games get a column if there were any.
    """
    shown = [key for key in keys if any(key in each for each in summaries)]
    if "win_rate" in shown or "solved" in shown:
        acting = [each for each in summaries if "calls" not in each]  # the others have a table
        shown += [key for key in _FAULTS if any(each.get(key) for each in acting)]
    columns = [_column(summaries, key) for key in shown]
    return (first, *map(_heading, shown)), list(
        zip(map(label_of, summaries), *columns, strict=True)
    )


def difference_table(
    differences: Iterable[tuple[str, Summary]], keys: Sequence[str], first: str
) -> Table:
    """A row for each label, with what `Results.difference` gave for these keys."""
    pairs = list(differences)
    formats = {"win_rate": ".2%"} | _MEAN_FORMATS
    shown = [key for key in keys if all(key in gap for _, gap in pairs)]
    names, gaps = [name for name, _ in pairs], [gap for _, gap in pairs]
    columns = [mean_column(gaps, key, f"+{formats[key]}") for key in shown]
    return (first, *map(_heading, shown)), list(zip(names, *columns, strict=True))


def verdict(ours: str, theirs: str, difference: Summary) -> str:
    """What is clear of one agent's difference from another, in wins and in cards."""
    keys_by_finding: dict[str, list[str]] = {}
    for key in ("win_rate", "mean_cards", ADJUSTED):
        if key in difference:
            keys_by_finding.setdefault(_finding(difference[f"{key}_ci"]), []).append(key)
    findings = []
    for finding, keys in sorted(keys_by_finding.items()):
        joint = " or in " if finding == _UNCLEAR else " and in "
        findings.append(f"{finding} in {joint.join(map(_heading, keys))}")
    sentence = f"Beside {theirs}, {ours} is {', but '.join(findings)}."

    if "deals_to_settle" in difference:
        needed = difference["deals_to_settle"].items()
        if counts := [f"{deals:,} deals in {_heading(key)}" for key, deals in needed if deals]:
            sentence += f" A gap of this size takes about {', and '.join(counts)}."
    elif _UNCLEAR in keys_by_finding:
        sentence += " With few seeds, more seeds may help more than more deals."
    return sentence


def _finding(interval: Sequence[float] | None) -> str:
    if interval and interval[0] > 0:
        return "clearly better"
    if interval and interval[1] < 0:
        return "clearly worse"
    return _UNCLEAR


class Report:
    """Tables, and the sentences between them. Print it, or let a notebook show it.

    A table without rows, or an empty text, is left out.
    """

    def __init__(self, *parts: str | Table) -> None:
        self.parts = [part for part in parts if (part if isinstance(part, str) else part[1])]

    def __repr__(self) -> str:
        return "\n\n".join(part if isinstance(part, str) else as_text(part) for part in self.parts)

    def as_html(self) -> str:
        body = "".join(map(_as_html, self.parts))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'  # or `$` begins a formula

    _repr_html_ = as_html


def results_report(rules: object, summaries: Sequence[Summary], ceiling: str = "") -> Report:
    """What `canfield evaluate` prints, from the `agents` of its JSON.

    `ceiling` says how many of the deals can be won, if they were solved.
    """
    first = label_of(summaries[0])
    gaps = [(label_of(each), each["difference"]) for each in summaries if each.get("difference")]
    return Report(
        f"{rules}, {summaries[0]['deals']:,} deals, with 95% intervals",
        score_table(summaries, ("win_rate", "seeds", *_MEAN_FORMATS, "seconds")),
        difference_table(gaps, ("win_rate", *_MEAN_FORMATS), f"difference from {first}"),
        "\n".join(verdict(name, first, gap) for name, gap in gaps),
        _talk_table(summaries),
        score_table([each for each in summaries if "winnable_won" in each], ["winnable_won"]),
        ceiling,
    )


def puzzles_report(rules: object, summaries: Sequence[Summary]) -> Report:
    """What `canfield evaluate --puzzles` prints, from the `agents` of its JSON."""
    levels = list(summaries[0]["levels"])
    rows = [each.copy() for each in summaries]
    for row in rows:
        for level, scores in row["levels"].items():
            row |= {level: scores["solved"], f"{level}_ci": scores["solved_ci"]}
    return Report(
        f"{rules}, {summaries[0]['puzzles']:,} puzzles, with 95% intervals",
        score_table(rows, ["solved", *levels]),
        _talk_table(summaries),
    )


def _talk_table(summaries: Sequence[Summary]) -> Table:
    return score_table([each for each in summaries if "calls" in each], _TALK)


def as_text(table: Table) -> str:
    """A table whose cells are plain text, and never cut or wrapped."""
    import rich.box
    import rich.console
    import rich.table
    from rich.text import Text

    headings, rows = table
    layout = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for index, heading in enumerate(headings):
        layout.add_column(Text(heading), justify="right" if index else "left", no_wrap=True)
    for row in rows:
        layout.add_row(*map(Text, row))
    console = rich.console.Console(width=10_000, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(layout)
    return captured.get().removesuffix("\n")


def _as_html(part: str | Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    if isinstance(part, str):
        return "".join(f"<p>{html.escape(line)}</p>" for line in part.splitlines())
    headings, rows = part
    return f"<table>{row('th', headings)}{''.join(row('td', each) for each in rows)}</table>"


def write_csv(file: IO[str], parts: Iterable[Mapping[str, Any]]) -> None:
    """Write columns that come in parts. The one of `agent` is the users' text."""
    table = csv.writer(file)
    for index, columns in enumerate(parts):
        if index == 0:
            table.writerow(columns)
        names = {name: _csv_text(name) for name in set(columns["agent"])}
        cells = {key: _csv_cells(each) for key, each in columns.items()}
        cells["agent"] = [names[name] for name in columns["agent"]]
        table.writerows(zip(*cells.values(), strict=True))


def _csv_text(text: str) -> str:
    """The text, led by an apostrophe if a spreadsheet would take it for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv_cells(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return (column.view(np.uint8) if column.dtype == np.bool_ else column).tolist()
    return column
