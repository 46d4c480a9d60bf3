"""Run folders: starting one, and going on with one."""

import json
import os
import platform
import shlex
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from canfield_agents.players.weights import WEIGHTS_FILE
from canfield_env.deals.files import as_deals
from canfield_env.rules import ENV_VERSION
from canfield_env.support import extras
from canfield_env.support.files import atomic
from canfield_env.support.folders import fresh_name, locked, new_folder
from canfield_train.runs.checkpoints import BEST_FILE, MODEL_FILE, Checkpoint, load_checkpoint
from canfield_train.runs.config import read_config, write_config
from canfield_train.runs.curves import CSV_FILE, read_curve
from canfield_train.runs.inputs import DEALS_FILE, initial_weights, keep_deals, with_kept_deals
from canfield_train.settings import KEYS, Settings

if TYPE_CHECKING:
    from canfield_train.runs.loop import Status

FORMAT_VERSION = 1
SETTINGS_FILE = "settings.toml"
RECORD_FILE = "run.json"

_PACKAGES = "canfield-env gymnasium numpy numba torch stable-baselines3 sb3-contrib"
# With its length, the settings that may be edited between two starts of a run.
_FREE = {"threads", "device", "checkpoint_seconds"}


def train(
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    callbacks: Sequence[Any] = (),
) -> Path:
    """Train a policy into a new run folder, by default under `runs/`, and give that folder.

    `callbacks` are Stable-Baselines3's. One that returns False stops the run after that update.
    """
    folder, listed = fresh_name("runs") if out is None else Path(out), checked_callbacks(callbacks)
    create_run(folder, Settings() if settings is None else settings)
    return resume(folder, callbacks=listed)


def resume(
    folder: str | os.PathLike[str],
    *,
    steps: int | None = None,
    minutes: float | None = None,
    device: str | None = None,
    callbacks: Sequence[Any] = (),
) -> Path:
    """Continue a run from its last checkpoint. `steps` or `minutes` sets a new total length."""
    given = {"steps": steps, "minutes": minutes, "device": device}
    changes = {key: value for key, value in given.items() if value is not None}
    advance_run(Path(folder), changes, callbacks=checked_callbacks(callbacks))
    return Path(folder)


def checked_callbacks(callbacks: Any) -> list[Any]:
    if not callbacks:
        return []
    extras.require("train", "training")
    from canfield_train.ppo.callbacks import check_callbacks

    return check_callbacks(callbacks)


def check_trainable(settings: Settings) -> None:
    """Raise what only torch can tell: of the device, the network, and the initial weights."""
    if (settings.policy, settings.device, settings.init_from) != ("mlp", "cpu", None):
        from canfield_train.ppo.learner import Learner

        learner = Learner(settings.changed({"num_envs": 2, "n_steps": 1, "batch_size": 2}))
        if path := initial_weights(settings):
            learner.start_from(path)


def create_run(folder: Path, settings: Settings) -> None:
    extras.require("train", "training")
    if not isinstance(settings, Settings):
        raise ValueError(f"settings must be a Settings, not a {type(settings).__name__}")
    check_trainable(settings)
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


def read_settings(folder: Path) -> Settings:
    if not (folder / SETTINGS_FILE).is_file():
        raise ValueError(f"{folder} is not a run folder: {SETTINGS_FILE} is missing")
    return with_kept_deals(read_config(folder / SETTINGS_FILE)[0])


def advance_run(
    folder: Path,
    changes: dict[str, Any],
    go_on: Callable[["Status"], bool] = lambda status: True,
    callbacks: Sequence[Any] = (),
) -> "Status":
    """Train in a run folder to its end, or until `go_on` says no.

    `changes` may hold a new length and a device.
    """
    extras.require("train", "training")
    settings = read_settings(folder).changed(changes)
    with locked(folder):
        checkpoint = load_checkpoint(folder)
        if checkpoint is not None:
            _check_fit(folder, settings, checkpoint, changes)
        else:
            _check_untrained(folder)
        if settings.deal_file:
            _check_deals(folder, checkpoint)
        from canfield_train.runs.loop import Loop

        loop = Loop(folder, settings, checkpoint, callbacks)
        if changes:
            write_config(folder / SETTINGS_FILE, settings)
        return loop.run(go_on)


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
        in_play: Any = checkpoint.arrays["games/deal_code"] if checkpoint else []
        is_whole = path.read_bytes().endswith(b"\n") and bool(np.isin(in_play, deals.codes).all())
    if not is_whole:
        raise ValueError(
            f"{path} was cut short or edited since the run began: put the original back"
        )


def changed_keys(was: Settings, now: Settings) -> list[str]:
    """The settings that differ, but for those that decide only where and how safely it trains."""
    return [key for key in KEYS if getattr(was, key) != getattr(now, key) and key not in _FREE]


def _check_fit(
    folder: Path, settings: Settings, checkpoint: Checkpoint, changes: dict[str, Any]
) -> None:
    was = Settings().changed(checkpoint.settings)
    if fixed := [key for key in changed_keys(was, settings) if key not in ("steps", "minutes")]:
        raise ValueError(
            f"{folder / SETTINGS_FILE}: {fixed[0]} was {getattr(was, fixed[0])} when the run "
            "began, and cannot change"
        )
    too_few = changes.get("steps", checkpoint.steps) + settings.rollout <= checkpoint.steps
    if too_few or 60 * changes.get("minutes", checkpoint.seconds) < checkpoint.seconds:
        raise ValueError(
            f"{folder} has trained for {checkpoint.steps:,} steps and "
            f"{checkpoint.seconds / 60:.2f} minutes already: give the new total, which must be more"
        )
