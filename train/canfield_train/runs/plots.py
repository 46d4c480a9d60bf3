"""The learning curves in folders, as a plot."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from canfield_agents import evaluate, sweep_folder
from canfield_agents.tracks.entry import ENTRY_FILE, read_about
from canfield_agents.tracks.track import as_track
from canfield_env import VALIDATION_DEALS, Rules
from canfield_env.support import checks
from canfield_train.base_settings import BaseSettings
from canfield_train.runs.config import KINDS, read_settings
from canfield_train.runs.curves import SCORES, read_curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AXES = ("steps", "time")
_Curve = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class _Method:
    """A run, a sweep or an entry: a curve for each seed, on at most so many validation deals."""

    name: str
    rules: Rules
    actions: str
    curves: Sequence[_Curve]
    deals: int = 1000
    failed_seeds: int = 0


def plot_curves(
    folders: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    labels: Sequence[str] | str | None = None,
    x: str = "steps",
) -> "Figure":
    """Lay learning curves over one another: wins and cards on validation deals.

    Several seeds are drawn as their mean, with a band from the worst to the best. Level lines show
    what `greedy` scores under the same rules, and random play with the same kind of actions.

    Args:
        folders: those of runs, sweeps and benchmark entries. A run may still be training.
        labels: a name for each, in place of its path.
        x: `"steps"`, or `"time"`: that of training, which runs and sweeps record.

    Returns:
        A Matplotlib figure, which a notebook shows and `savefig` writes.
    """
    checks.require_extra("plot", "a plot")
    listed = [folders] if isinstance(folders, str | os.PathLike) else list(folders)
    if not listed:
        raise ValueError("give at least one folder of a run, a sweep or an entry")
    methods = [_read(Path(folder)) for folder in listed]
    if checks.choice("x", x, _AXES) == "time":
        for method in methods:
            if not all("seconds" in point for curve in method.curves for point in curve):
                raise ValueError(f"the curve of {method.name} has no times: plot it by steps")
    if labels is not None:
        names = [labels] if isinstance(labels, str) else [*map(str, labels)]
        if not len(set(names)) == len(names) == len(methods):
            raise ValueError(f"give {len(methods)} different labels, one for each folder")
        methods = [replace(each, name=name) for each, name in zip(methods, names, strict=True)]
    return _draw(methods, by_time=x == "time")


def plot_curve(points: _Curve, settings: BaseSettings, file: IO[bytes]) -> None:
    """Write the picture in a run's own folder."""
    method = _Method(
        "policy", settings.game, _actions(settings), [points], settings.validation_deals
    )
    _draw([method]).savefig(file, format="png")


def _read(folder: Path) -> _Method:
    if (folder / ENTRY_FILE).is_file():
        about = read_about(folder)
        curves = [seed["curve"] for seed in about["seeds"] if seed["curve"]]
        track = as_track(about["track"])
        method = _Method(str(folder), track.rules, track.interface["actions"], curves)
    elif (folder / sweep_folder.PLAN_FILE).is_file():
        runs = [Path(run) for run in sweep_folder.seed_runs(folder)]
        method = _of_runs(folder, runs, failed_seeds=len(sweep_folder.failed_seeds(folder)))
    elif any((folder / kind.settings_file).is_file() for kind in KINDS.values()):
        method = _of_runs(folder, [folder])
    else:
        raise ValueError(f"{folder} is not the folder of a run, a sweep or an entry")
    if not method.curves:
        raise ValueError(f"{folder} has no curve: its learner never called task.validate")
    for curve in method.curves:
        if not curve or not all(point.keys() >= {"steps", *SCORES} for point in curve):
            raise ValueError(f"the curve of {folder} lacks its steps, win_rate or mean_cards")
    return method


def _of_runs(folder: Path, runs: Sequence[Path], failed_seeds: int = 0) -> _Method:
    settings = read_settings(runs[0])
    curves = [read_curve(run) for run in runs]
    played = settings.game, _actions(settings)
    return _Method(str(folder), *played, curves, settings.validation_deals, failed_seeds)


def _actions(settings: BaseSettings) -> str:
    return getattr(settings, "actions", "piles")  # as the planner's are


def _draw(methods: Sequence[_Method], by_time: bool = False) -> "Figure":
    from canfield_agents.evaluation.plots import plot_learning

    all_rules = list(dict.fromkeys(method.rules for method in methods))
    is_mixed = len(all_rules) > 1
    deals = VALIDATION_DEALS[: max(method.deals for method in methods)]
    levels = {}
    for rules in all_rules:
        kinds = dict.fromkeys(method.actions for method in methods if method.rules == rules)
        agents = {
            f"random {kind[:-1]} actions" if len(kinds) > 1 else "random": f"random:actions={kind}"
            for kind in kinds
        }
        for name, agent in (agents | {"greedy": "greedy"}).items():
            levels[f"{name} ({rules})" if is_mixed else name] = evaluate(
                agent, rules, deals
            ).summary
    curves = {_label(method, with_rules=is_mixed): method.curves for method in methods}
    title = f"{'; '.join(map(str, all_rules))}: {_deals_played(methods)}"
    return plot_learning(title, curves, levels, by_time)


def _deals_played(methods: Sequence[_Method]) -> str:
    """In words. The points of an entry do not say how many they had."""
    counts = [p.get("deals") for method in methods for curve in method.curves for p in curve]
    known = [int(count) for count in counts if count]
    if len(known) < len(counts):
        return "validation deals"
    span = " to ".join(f"{count:,}" for count in sorted({min(known), max(known)}))
    return f"{span} validation deals a point"


def _label(method: _Method, with_rules: bool) -> str:
    notes = []
    if len(method.curves) > 1:
        notes.append(f"{len(method.curves)} seeds")
    if method.failed_seeds:
        notes.append(f"{method.failed_seeds} failed")
    if with_rules:
        notes.append(str(method.rules))
    return f"{method.name} ({', '.join(notes)})" if notes else method.name
