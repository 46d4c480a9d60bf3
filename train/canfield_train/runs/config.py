"""Settings files."""

import os
import tomllib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canfield_env.rules import PRESETS
from canfield_env.support import checks
from canfield_env.support.files import atomic
from canfield_env.support.text_files import read_text
from canfield_train.base_settings import PATHS, RULE_KEYS, BaseSettings, check_key
from canfield_train.settings import Settings

FORMAT_VERSION = 1
MAX_BYTES = 2**20
_SPACES = str.maketrans("\u00a0\u2009\u202f\u3000", "    ")


def read_config(
    path: str | os.PathLike[str], kind: type[BaseSettings] = Settings
) -> tuple[Any, dict[str, Any]]:
    """A TOML file's settings of this kind, and its `[sweep]` table, which only a sweep reads."""
    text = read_text(path, MAX_BYTES)
    with checks.located(path):
        table = _parse(text)
        checks.format_version(table.pop("format_version", 1), FORMAT_VERSION)
        for key in table:
            if key in RULE_KEYS:
                raise ValueError(f"{key} is a rule: put it in a [rules] table")
            check_key(key, (*kind.__dataclass_fields__, *["sweep"] * (kind is Settings)))
        sweep = table.pop("sweep", {})
        if not isinstance(sweep, dict):
            raise ValueError("sweep must be a table")
        for key in PATHS:
            if isinstance(table.get(key), str) and table[key]:
                table[key] = _beside(Path(path), table[key], kind)
        return kind().changed(table), sweep


def _beside(config: Path, name: str, kind: type[BaseSettings]) -> str:
    """A path in a file is relative to that file.

    The planner's may also name a preset; or a path in the current folder, as in release 1.1.
    """
    beside = config.parent / name
    if kind is Settings or not (name in PRESETS or os.path.exists(name)):
        return str(beside)
    if name not in PRESETS and beside.exists() and not beside.samefile(name):
        warnings.warn(f"{config}: {name} is that of the current folder, not {beside}", stacklevel=3)
    return name


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(text.translate(_SPACES))  # as pasted from a web page


def write_config(
    path: Path, settings: BaseSettings, sweep: Mapping[str, Any] | None = None
) -> None:
    import tomli_w

    table = {"format_version": FORMAT_VERSION, **settings.to_dict()}
    with atomic(path) as file:
        tomli_w.dump(table | ({"sweep": sweep} if sweep else {}), file)
