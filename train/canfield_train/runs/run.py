"""Run folders: starting one, and going on with one."""

import json
import os
import platform
import shlex
import sys
import warnings
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from canfield_agents.players.policy import WEIGHTS_FILE
from canfield_env.deals.deal import FIRST_TRAINING_DEAL
from canfield_env.deals.files import as_deals, write_deals
from canfield_env.rules import ENV_VERSION
from canfield_env.support import extras
from canfield_env.support.files import atomic
from canfield_env.support.folders import fresh_name, locked, new_folder
from canfield_train.runs.checkpoints import BEST_FILE, MODEL_FILE, Checkpoint, load_checkpoint
from canfield_train.runs.config import read_config, write_config
from canfield_train.runs.curves import CSV_FILE, read_curve
from canfield_train.settings import KEYS, Settings

if TYPE_CHECKING:
    from canfield_train.runs.loop import Status

FORMAT_VERSION = 1
SETTINGS_FILE = "settings.toml"
RECORD_FILE = "run.json"
DEALS_FILE = "deals.txt"

_PACKAGES = "canfield-env gymnasium numpy numba torch stable-baselines3 sb3-contrib"
# With its length, the settings that may be edited between two starts of a run.
_FREE = {"threads", "checkpoint_seconds"}


def train(settings: Settings | None = None, out: str | os.PathLike[str] | None = None) -> Path:
    """Train a policy into a new run folder, by default under `runs/`, and give that folder."""
    folder = fresh_name("runs") if out is None else Path(out)
    create_run(folder, Settings() if settings is None else settings)
    return resume(folder)


def resume(
    folder: str | os.PathLike[str], *, steps: int | None = None, minutes: float | None = None
) -> Path:
    """Go on with a run from its last checkpoint. `steps` or `minutes` sets a new total length."""
    length = {"steps": steps, "minutes": minutes}
    advance_run(Path(folder), {key: value for key, value in length.items() if value is not None})
    return Path(folder)


def create_run(folder: Path, settings: Settings) -> None:
    extras.require("train", "training")
    if not isinstance(settings, Settings):
        raise ValueError(f"settings must be a Settings, not a {type(settings).__name__}")
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "env_version": ENV_VERSION,
        "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
        "versions": {"python": platform.python_version()}
        | {package: metadata.version(package) for package in _PACKAGES.split()},
    }
    with new_folder(folder, "a run is never overwritten; resume it, or choose another") as draft:
        settings = keep_deals(draft, settings)
        if settings.deal_file:
            record["deals_digest"] = as_deals(draft / DEALS_FILE).digest()
        with atomic(draft / RECORD_FILE, "w") as file:
            json.dump(record, file, indent=2)
        write_config(draft / SETTINGS_FILE, settings)


def keep_deals(folder: Path, settings: Settings) -> Settings:
    """Copy the curriculum, if any, into a folder, so that it does not depend on the original."""
    if settings.deal_file is not None:
        deals = as_deals(Path(settings.deal_file))
        if spent := np.count_nonzero((deals.codes >= 0) & (deals.codes < FIRST_TRAINING_DEAL)):
            warnings.warn(
                f"{settings.deal_file} holds {spent:,} test or validation deals, on which scores "
                f"will be too good. Training deals start at {FIRST_TRAINING_DEAL} (--first).",
                stacklevel=2,
            )
        with atomic(folder / DEALS_FILE, "w") as file:
            write_deals(file, deals)
    return with_kept_deals(settings)


def with_kept_deals(settings: Settings) -> Settings:
    return settings.changed({"deal_file": DEALS_FILE}) if settings.deal_file else settings


def read_settings(folder: Path) -> Settings:
    if not (folder / SETTINGS_FILE).is_file():
        raise ValueError(f"{folder} is not a run folder: {SETTINGS_FILE} is missing")
    return with_kept_deals(read_config(folder / SETTINGS_FILE)[0])


def advance_run(
    folder: Path, length: dict[str, Any], go_on: Callable[["Status"], bool] = lambda status: True
) -> "Status":
    """Train in a run folder to its end, or until `go_on` says no."""
    extras.require("train", "training")
    settings = read_settings(folder).changed(length)
    with locked(folder):
        checkpoint = load_checkpoint(folder)
        if checkpoint is not None:
            _check_fit(folder, settings, checkpoint, length)
        else:
            _check_untrained(folder)
        if settings.deal_file:
            _check_deals(folder, checkpoint)
        if length:
            write_config(folder / SETTINGS_FILE, settings)
        from canfield_train.runs.loop import Loop

        return Loop(folder, settings, checkpoint).run(go_on)


def _check_untrained(folder: Path) -> None:
    """Only a run that has learned nothing yet may start again."""
    kept = [name for name in (WEIGHTS_FILE, BEST_FILE, MODEL_FILE) if (folder / name).exists()]
    if kept or ((folder / CSV_FILE).exists() and len(read_curve(folder)) > 1):
        what = (
            f"weights but no checkpoint ({', '.join(kept)})"
            if kept
            else "a curve but no checkpoint"
        )
        raise ValueError(f"{folder} has {what}, so it cannot be resumed")


def _check_deals(folder: Path, checkpoint: Checkpoint | None) -> None:
    path = folder / DEALS_FILE
    deals = as_deals(path)
    try:
        digest = json.loads((folder / RECORD_FILE).read_bytes()).get("deals_digest")
    except (FileNotFoundError, ValueError):
        digest = None
    if digest is not None:
        is_whole = deals.digest() == digest
    else:  # release 1.0 kept none, but the games in play must come from the file
        in_play = checkpoint.arrays["games/deal_code"] if checkpoint else []
        is_whole = path.read_bytes().endswith(b"\n") and bool(np.isin(in_play, deals.codes).all())
    if not is_whole:
        raise ValueError(
            f"{path} was cut short or edited since the run began: put the original back"
        )


def changed_keys(was: Settings, now: Settings) -> list[str]:
    """The settings that differ, but for those that decide only where and how safely it trains."""
    return [key for key in KEYS if getattr(was, key) != getattr(now, key) and key not in _FREE]


def _check_fit(
    folder: Path, settings: Settings, checkpoint: Checkpoint, length: dict[str, Any]
) -> None:
    was = Settings().changed(checkpoint.settings)
    if fixed := [key for key in changed_keys(was, settings) if key not in ("steps", "minutes")]:
        raise ValueError(
            f"{folder / SETTINGS_FILE}: {fixed[0]} was {getattr(was, fixed[0])} when the run "
            "began, and cannot change"
        )
    too_few = length.get("steps", checkpoint.steps) + settings.rollout <= checkpoint.steps
    if too_few or 60 * length.get("minutes", checkpoint.seconds) < checkpoint.seconds:
        raise ValueError(
            f"{folder} has trained for {checkpoint.steps:,} steps and "
            f"{checkpoint.seconds / 60:.2f} minutes already: give the new total, which must be more"
        )
