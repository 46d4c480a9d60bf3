"""The files that a run's settings name. A run or a sweep keeps its own copies of them."""

import hashlib
import warnings
from pathlib import Path

import numpy as np

from canfield_agents.players.weights import WEIGHTS_FILE, Weights
from canfield_env.deals.deal import FIRST_TRAINING_DEAL
from canfield_env.deals.files import as_deals, write_deals
from canfield_env.support.files import atomic
from canfield_train.settings import Settings

DEALS_FILE = "deals.txt"
INITIAL_FILE = "initial.npz"


def initial_weights(settings: Settings) -> Path | None:
    if settings.init_from is None:
        return None
    path = Path(settings.init_from)
    return path / WEIGHTS_FILE if path.is_dir() else path


def keep_deals(folder: Path, settings: Settings) -> Settings:
    """Copy them into a folder, so that it does not depend on the originals."""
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
    if path := initial_weights(settings):
        with atomic(folder / INITIAL_FILE) as file:
            file.write(path.read_bytes())
    return with_kept_deals(settings)


def with_kept_deals(settings: Settings) -> Settings:
    """The settings as a folder stores them, naming its own copies."""
    names = {"deal_file": DEALS_FILE, "init_from": INITIAL_FILE}
    return settings.changed({key: name for key, name in names.items() if getattr(settings, key)})


def inputs_digest(settings: Settings, folder: Path | None = None) -> str:
    """A checksum of the deals and weights that the settings name, from `folder` if it is given."""
    home, digest = folder or Path(), hashlib.sha256()
    if settings.deal_file:
        digest.update(as_deals(home / settings.deal_file).digest().encode())
    if path := initial_weights(settings):
        for array in Weights.load(home / path).arrays.values():
            digest.update(array.tobytes())
    return digest.hexdigest()
