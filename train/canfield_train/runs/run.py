"""Run folders: starting one, and going on with one."""

import contextlib
import json
import os
import platform
import shlex
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import psutil

from canfield_agents.players.weights import BEST_FILE
from canfield_agents.provenance import DEALS_FILE
from canfield_agents.sweep_folder import FREE_SETTINGS
from canfield_agents.user_code import import_named
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import as_deals
from canfield_env.rules import ENV_VERSION
from canfield_env.support import checks
from canfield_env.support.files import atomic, fresh_name, locked, new_folder
from canfield_train.base_settings import LENGTHS, BaseSettings
from canfield_train.learner import Learner
from canfield_train.planner.settings import PlannerSettings
from canfield_train.runs.config import (
    KINDS,
    Config,
    initial_weights,
    keep_inputs,
    kind_of,
    own_deals,
    read_settings,
    with_kept_inputs,
    write_config,
)
from canfield_train.runs.curves import CSV_FILE, read_curve
from canfield_train.runs.loop import Checkpoint, Loop, Status, load_checkpoint
from canfield_train.settings import Settings

if TYPE_CHECKING:
    from canfield_train.ppo.team import Team

FORMAT_VERSION = 2
RECORD_FILE = "run.json"

_PACKAGES = "canfield-env gymnasium numpy numba torch stable-baselines3 sb3-contrib"
_LEAST_BYTES = 2**28  # that a worker takes, with torch

T = TypeVar("T")


def train(
    settings: Settings | None = None,
    out: str | os.PathLike[str] | None = None,
    callbacks: Sequence[Any] = (),
) -> Path:
    """Train a policy into a new run folder, by default under `runs/`, and give that folder.

    Under `torchrun`, every process calls this, and they are the run's workers. Only the first one's
    arguments count, and only it writes the folder.

    Args:
        settings: by default, three minutes of card actions on `classic`. If its `policy` is
            `module:Class`, that module is imported.
        out: a folder that does not exist yet, or is empty.
        callbacks: Stable-Baselines3's. One that returns False stops the run after that update.
            They see the first worker's games. Called from one, `lstm` starts from a blank state
            and a privileged critic gives NaN; a zip of either can play, but cannot learn on.

    Raises:
        ValueError: before a folder is made, if the settings cannot be trained, or their `deal_file`
            holds test or validation deals.
    """
    settings = Settings() if settings is None else settings
    if not isinstance(settings, Settings):
        raise ValueError(f"settings must be a Settings, not a {type(settings).__name__}")
    listed = checked_callbacks(callbacks)
    import_policy(settings.policy)
    folder = fresh_name("runs") if out is None else Path(out)

    def lead(team: "Team | None") -> None:
        create_run(folder, settings)
        advance_run(folder, {}, callbacks=listed, team=team)

    as_launched(lead)
    return folder


def train_planner(
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Path:
    """Train the planner's value network into a new run folder, and give that folder.

    Args:
        out: by default, a folder under `runs/`.
        config: a TOML file of settings.
        settings: such as `games` and `rules`. They go on top of the file.
    """
    folder = fresh_name("runs") if out is None else Path(out)
    create_run(folder, Config.read(config, PlannerSettings).settings(settings))
    return resume(folder)


def resume(
    folder: str | os.PathLike[str],
    *,
    steps: int | None = None,
    minutes: float | None = None,
    device: str | None = None,
    callbacks: Sequence[Any] = (),
    games: int | None = None,
    workers: int | None = None,
) -> Path:
    """Continue a run from its last checkpoint, and give its folder.

    Args:
        folder: of a run of PPO or of the planner.
        steps, minutes: a new total length; for a run of the planner, `games`.
        device, workers: where torch trains from now on, and on how many processes.
        callbacks: as in `train`. A run does not store them.
    """
    given = {
        "steps": steps,
        "minutes": minutes,
        "device": device,
        "games": games,
        "workers": workers,
    }
    changes = {key: value for key, value in given.items() if value is not None}
    listed = checked_callbacks(callbacks)
    as_launched(lambda team: advance_run(Path(folder), changes, callbacks=listed, team=team))
    return Path(folder)


def _is_under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def _check_room(settings: BaseSettings) -> None:
    """A run of a cluster, resumed on one machine, would otherwise start all its workers there."""
    workers, most = getattr(settings, "workers", 1), psutil.virtual_memory().total // _LEAST_BYTES
    if workers > most and not _is_under_torchrun():
        raise ValueError(
            f"this machine's memory holds at most {most} workers, not {workers}: give fewer, with "
            "--workers"
        )


def as_launched(lead: Callable[["Team | None"], T]) -> T | None:
    """Call `lead`; but under torchrun only in the first process, which the others follow."""
    if not _is_under_torchrun():
        return lead(None)
    checks.require_extra("train", "training")
    from canfield_train.ppo.workers import follow, torchrun_team

    with torchrun_team() as team:
        if team.is_first:
            return lead(team)
        follow(team)
    return None


def checked_callbacks(callbacks: Any) -> list[Any]:
    if not callbacks:
        return []
    checks.require_extra("train", "training")
    from canfield_train.ppo.learner import check_callbacks

    return check_callbacks(callbacks)


def import_policy(policy: str) -> None:
    """Import the module of a user's network. Only the user may name one, and never a file."""
    module, is_users, name = policy.partition(":")
    if is_users:
        import_named(module, name)


def check_trainable(settings: BaseSettings, elsewhere: bool = False) -> None:
    """Raise what only torch can tell. If it trains `elsewhere`, the device need not be here."""
    checks.require_extra("train", "training")
    here = settings.changed({"device": "cpu", "workers": 1}) if elsewhere else settings
    _check_room(here)
    kind_of(settings).learner.check(here, initial_weights(settings))


def create_run(
    folder: Path, settings: BaseSettings, elsewhere: bool = False, in_sweep: bool = False
) -> None:
    """Make the folder of a run that has not begun. A sweep has checked its runs' deals itself."""
    check_trainable(settings, elsewhere)
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "env_version": ENV_VERSION,
        "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
        "versions": {"python": platform.python_version()}
        | {package: metadata.version(package) for package in _PACKAGES.split()},
    }
    with new_folder(folder, "a run is never overwritten; resume it, or choose another") as draft:
        settings = keep_inputs(draft, settings, allow_held_out=in_sweep)
        if deals := own_deals(settings, draft):
            record["deals_digest"] = deals.digest()
        with atomic(draft / RECORD_FILE, "w") as file:
            json.dump(record, file, indent=2)
        write_config(draft / kind_of(settings).settings_file, settings)


def advance_run(
    folder: Path,
    changes: dict[str, Any],
    go_on: Callable[[Status], bool] = lambda status: True,
    callbacks: Sequence[Any] = (),
    team: "Team | None" = None,
) -> Status:
    """Train in a run folder to its end, or until `go_on` says no.

    `changes` may hold a new length, a device and a number of workers, which torchrun's `team` sets.
    """
    checks.require_extra("train", "training")
    settings = read_settings(folder)
    if team:
        changes = changes | {"workers": team.size}
    if (callbacks or "workers" in changes) and not isinstance(settings, Settings):
        raise ValueError(f"{folder} is a run of the planner, which takes no callbacks or workers")
    settings = settings.changed(changes)
    _check_room(settings)
    with locked(folder):
        checkpoint = load_checkpoint(folder)
        if checkpoint is not None:
            _check_fit(folder, settings, checkpoint, changes)
        else:
            _check_untrained(folder)
        if getattr(settings, "deal_file", None):
            _check_deals(folder, checkpoint)
        deals = own_deals(settings, folder)
        with _learner(settings, deals, callbacks, team) as learner:
            loop = Loop(folder, settings, checkpoint, learner, deals)
            if changes:
                write_config(folder / kind_of(settings).settings_file, settings)
            return loop.run(go_on)


def _learner(
    settings: Any, deals: DealList | None, callbacks: Sequence[Any], team: "Team | None"
) -> contextlib.AbstractContextManager[Learner]:
    if team is None and getattr(settings, "workers", 1) == 1:
        return contextlib.nullcontext(kind_of(settings).learner(settings, deals, callbacks))
    from canfield_train.ppo.workers import first_worker

    return first_worker(settings, deals, callbacks, team)


def _check_untrained(folder: Path) -> None:
    """Only a run that has learned nothing yet may start again."""
    names = *(kind.weights_file for kind in KINDS.values()), BEST_FILE, "model.zip"
    kept = [name for name in names if (folder / name).exists()]
    if kept:
        raise ValueError(
            f"{folder} has weights but no checkpoint ({', '.join(kept)}), so it cannot be resumed"
        )
    if (folder / CSV_FILE).exists() and len(read_curve(folder)) > 1:
        raise ValueError(f"{folder} has a curve but no checkpoint, so it cannot be resumed")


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


def changed_keys(was: BaseSettings, now: BaseSettings) -> list[str]:
    """The settings that differ, but for those that decide only where and how safely it trains."""
    keys = (key for key in now.__dataclass_fields__ if key not in FREE_SETTINGS)
    return [key for key in keys if getattr(was, key) != getattr(now, key)]


def _check_fit(
    folder: Path, settings: Any, checkpoint: Checkpoint, changes: dict[str, Any]
) -> None:
    was = with_kept_inputs(settings.from_keys(settings.from_format_1(checkpoint.settings)))
    if fixed := [key for key in changed_keys(was, settings) if key not in (*LENGTHS, "workers")]:
        raise ValueError(
            f"{folder / kind_of(settings).settings_file}: {fixed[0]} was {getattr(was, fixed[0])} "
            "when the run began, and cannot change"
        )
    done = {"steps": checkpoint.steps, "minutes": checkpoint.seconds / 60}
    done["games"] = int(checkpoint.arrays.get("games", 0))
    for unit in changes.keys() & LENGTHS:
        rounding = was.rollout * was.workers - 1 if unit == "steps" else 0
        if changes[unit] + rounding < done[unit]:
            raise ValueError(
                f"{folder} has trained for {round(done[unit], 2):,} {unit} already: give the new "
                "total, which must be more"
            )
