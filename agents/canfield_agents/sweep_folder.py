"""The files of a sweep's folder. A sweep writes them, and an evaluation plays its seeds."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from canfield_env import Rules
from canfield_env.support import checks
from canfield_env.support.archive import DamagedFileError
from canfield_env.support.files import atomic

FORMAT_VERSION = 1
PLAN_FILE = "sweep.toml"
BEST_FILE = "best.toml"
SUMMARY_FILE = "summary.json"
# These decide only where and how safely a run trains, so they may differ, and be edited.
FREE_SETTINGS = frozenset({"threads", "device", "checkpoint_seconds"})


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    head = {"format_version": FORMAT_VERSION, "config": str(folder / BEST_FILE)}
    with atomic(folder / SUMMARY_FILE, "w") as file:
        json.dump(head | dict(summary), file, indent=2)


def read_summary(folder: str | os.PathLike[str]) -> dict[str, Any]:
    path = Path(folder, SUMMARY_FILE)
    if not path.exists():
        raise ValueError(f"the sweep in {folder} has not finished: run it again to continue")
    try:
        summary = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise DamagedFileError(path, "sweep summary", error) from None
    with checks.located(path):
        checks.format_version(summary.get("format_version", 1), FORMAT_VERSION)
    return summary


def seed_runs(folder: str | os.PathLike[str]) -> dict[str, int]:
    """The run folder of each seed that did not fail, and the steps that it must have."""
    summary = read_summary(folder)
    try:
        runs = {
            str(Path(folder, PureWindowsPath(run["run"]).name)): run.get("steps") or 0
            for run in summary["seeds"]
            if "error" not in run
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise DamagedFileError(Path(folder, SUMMARY_FILE), "sweep summary", error) from None
    if failed := len(summary["seeds"]) - len(runs):
        warnings.warn(f"{failed} seed(s) of {folder} failed, and are left out", stacklevel=4)
    return runs


def check_seeds(runs: Mapping[str, int], trainings: Sequence[Mapping[str, Any]]) -> None:
    """Raise unless these runs are finished, and differ only in their seeds."""
    settings = [dict(training.get("settings", {})) for training in trainings]
    for own in settings:
        own["rules"] = Rules.from_dict(own.get("rules", {}))
    for run, own in zip(runs, settings, strict=True):
        for key in (
            own.keys() & settings[0].keys() | {"steps", "minutes", "teacher"}
        ) - FREE_SETTINGS:
            if key != "seed" and own.get(key) != settings[0].get(key):
                raise ValueError(
                    f"{run} differs from {next(iter(runs))} in {key}, not only in its seed"
                )
    for run, training, own in zip(runs, trainings, settings, strict=True):
        if training.get("steps", 0) < (runs[run] or own.get("steps") or 0):
            raise ValueError(f"{run} has not finished: run the sweep again to continue")
