"""The two newest checkpoints of a run."""

import dataclasses
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from canfield_env.rules import ENV_VERSION
from canfield_env.support import Array
from canfield_env.support.archive import DamagedFileError, read_archive, write_archive
from canfield_env.support.files import atomic, replace

FORMAT_VERSION = 1
LATEST = "checkpoint.npz"
PREVIOUS = "checkpoint-previous.npz"

log = logging.getLogger(__name__)


@dataclass
class Checkpoint:
    """A run between two updates."""

    settings: dict[str, Any]
    steps: int = 0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)
    arrays: dict[str, Array] = field(default_factory=dict)


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """At every moment of this, one of the two files is whole."""
    header = {"env_version": ENV_VERSION, **vars(checkpoint)}
    arrays = header.pop("arrays")
    with atomic(folder / LATEST) as file:
        write_archive(file, "checkpoint", FORMAT_VERSION, header, arrays)
        file.flush()  # a full disk must show before the last good checkpoint moves
        if (folder / LATEST).exists():
            replace(folder / LATEST, folder / PREVIOUS)


def load_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest whole checkpoint, or None if the run has not written one."""
    damaged: list[Path] = []
    for path in (folder / LATEST, folder / PREVIOUS):
        if not path.exists():
            continue
        try:
            checkpoint = _read(path)
        except DamagedFileError:
            damaged.append(path)
            continue
        for bad in damaged:  # set aside, or the next save would put it in the good one's place
            bad.replace(bad.with_suffix(".damaged"))
            log.warning(
                "%s is damaged; continuing from %s, at step %d.", bad, path, checkpoint.steps
            )
        return checkpoint
    if damaged:
        raise ValueError(
            f"{' and '.join(map(str, damaged))}: damaged, and the run has no other checkpoint"
        )
    return None


def _read(path: Path) -> Checkpoint:
    header, arrays = read_archive(path, "checkpoint", FORMAT_VERSION)
    if header.get("env_version") != ENV_VERSION:
        raise ValueError(
            f"{path} is for env version {header.get('env_version')}, not {ENV_VERSION}"
        )
    names = [each.name for each in dataclasses.fields(Checkpoint) if each.name != "arrays"]
    try:
        return Checkpoint(**{name: header[name] for name in names}, arrays=arrays)
    except KeyError as error:
        raise DamagedFileError(path, "checkpoint", f"it lacks {error}") from None
