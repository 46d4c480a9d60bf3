"""The files of a sweep's folder. A sweep writes them, and an evaluation plays its seeds."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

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


@dataclass(frozen=True)
class _Seed:
    seed: int
    run: str
    steps: int = 0
    error: str | None = None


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


def _seeds(folder: str | os.PathLike[str]) -> list[_Seed]:
    try:
        return msgspec.convert(read_summary(folder).get("seeds"), list[_Seed])
    except msgspec.ValidationError as error:
        path = Path(folder, SUMMARY_FILE)
        raise DamagedFileError(path, "sweep summary", f"its seeds: {error}") from None


def seed_runs(folder: str | os.PathLike[str]) -> dict[str, int]:
    """The run folder of each seed that did not fail, and the steps that it must have."""
    return {
        str(Path(folder, PureWindowsPath(seed.run).name)): seed.steps
        for seed in _seeds(folder)
        if seed.error is None
    }


def failed_seeds(folder: str | os.PathLike[str]) -> dict[int, str]:
    """The seeds that `seed_runs` leaves out, and why each failed."""
    return {seed.seed: seed.error for seed in _seeds(folder) if seed.error is not None}


def check_seeds(runs: Mapping[str, int], trainings: Sequence[Mapping[str, Any]]) -> None:
    """Raise unless these runs are finished, and differ only in their seeds."""
    settings = [dict(training.get("settings", {})) for training in trainings]
    for own in settings:
        own["rules"] = Rules.from_dict(own.get("rules", {}))
    first_run, first = next(iter(runs)), settings[0]
    for run, own in zip(runs, settings, strict=True):
        # A key that one run lacks came with a later release, unless it is one that may be unset.
        keys = (own.keys() & first.keys()) | {"steps", "minutes", "teacher"}
        for key in sorted(keys - FREE_SETTINGS - {"seed"}):
            if own.get(key) != first.get(key):
                raise ValueError(f"{run} differs from {first_run} in {key}, not only in its seed")
    for run, training, own in zip(runs, trainings, settings, strict=True):
        if training.get("steps", 0) < (runs[run] or own.get("steps") or 0):
            raise ValueError(f"{run} has not finished: run the sweep again to continue")
