"""The files that a run's settings name. A run or a sweep keeps its own copies of them."""

import hashlib
import warnings
from pathlib import Path
from typing import TypeVar

import numpy as np

from canfield_agents.players.planner.weights import shipped_file
from canfield_agents.players.weights import Weights
from canfield_env.deals.deal import FIRST_TRAINING_DEAL
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import as_deals, write_deals
from canfield_env.rules import PRESETS
from canfield_env.support.files import atomic
from canfield_train.base_settings import PATHS, BaseSettings
from canfield_train.planner.settings import PlannerSettings
from canfield_train.runs.kinds import kind_of
from canfield_train.settings import Settings

DEALS_FILE = "deals.txt"
INITIAL_FILE = "initial.npz"


S = TypeVar("S", bound=BaseSettings)


def _named_files(settings: BaseSettings) -> dict[str, str]:
    named = {key: name for key in PATHS if (name := getattr(settings, key, None))}
    is_shipped = isinstance(settings, PlannerSettings) and settings.init_from in PRESETS
    return {} if is_shipped else named


def initial_weights(settings: BaseSettings, folder: Path = Path()) -> Path | None:
    """The file of `init_from`, which may be relative to a folder."""
    if settings.init_from is None:
        return None
    if "init_from" not in _named_files(settings):
        return shipped_file(PRESETS[settings.init_from])
    path = folder / settings.init_from
    return path / kind_of(settings).weights_file if path.is_dir() else path


def own_deals(settings: BaseSettings, folder: Path = Path()) -> DealList | None:
    """The deals of `deal_file`, likewise."""
    name = _named_files(settings).get("deal_file")
    return None if name is None else as_deals(folder / name)


def keep_inputs(folder: Path, settings: S) -> S:
    """Copy them into a folder, so that it does not depend on the originals."""
    named = _named_files(settings)
    if deals := own_deals(settings):
        if spent := np.count_nonzero((deals.codes >= 0) & (deals.codes < FIRST_TRAINING_DEAL)):
            warnings.warn(
                f"{named['deal_file']} holds {spent:,} test or validation deals, on which scores "
                f"will be too good. Training deals start at {FIRST_TRAINING_DEAL} (--first).",
                stacklevel=2,
            )
        with atomic(folder / DEALS_FILE, "w") as file:
            write_deals(file, deals)
    if "init_from" in named and (path := initial_weights(settings)):
        with atomic(folder / INITIAL_FILE) as file:
            file.write(path.read_bytes())
    return with_kept_inputs(settings)


def with_kept_inputs(settings: S) -> S:
    """The settings as a folder stores them, naming its own copies."""
    names = {"deal_file": DEALS_FILE, "init_from": INITIAL_FILE}
    return settings.changed({key: names[key] for key in _named_files(settings)})


def inputs_digest(settings: Settings, folder: Path = Path()) -> str:
    """A checksum of the deals and weights that the settings name."""
    digest = hashlib.sha256()
    if deals := own_deals(settings, folder):
        digest.update(deals.digest().encode())
    if path := initial_weights(settings, folder):
        for array in Weights.load(path).arrays.values():
            digest.update(array.tobytes())
    return digest.hexdigest()
