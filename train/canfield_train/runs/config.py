"""Settings files."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canfield_env.support import checks
from canfield_env.support.files import atomic
from canfield_env.support.text_files import read_text
from canfield_train.settings import KEYS, PATHS, RULE_KEYS, Settings, check_key

FORMAT_VERSION = 1
MAX_BYTES = 2**20
_SPACES = str.maketrans("\u00a0\u2009\u202f\u3000", "    ")


def read_config(path: str | os.PathLike[str]) -> tuple[Settings, dict[str, Any]]:
    """A TOML file's settings, and its `[sweep]` table, which only a sweep reads."""
    text = read_text(path, MAX_BYTES)
    try:
        table = _parse(text)
        version = checks.integer("format_version", table.pop("format_version", 1), 1, 10**6)
        if version > FORMAT_VERSION:
            raise ValueError(f"format version {version} needs a newer canfield-env")
        for key in table:
            if key in RULE_KEYS:
                raise ValueError(f"{key} is a rule: put it in a [rules] table")
            check_key(key, (*KEYS, "sweep"))
        sweep = table.pop("sweep", {})
        if not isinstance(sweep, dict):
            raise ValueError("sweep must be a table")
        for key in PATHS:
            if isinstance(table.get(key), str) and table[key]:
                table[key] = str(Path(path).parent / table[key])
        return Settings().changed(table), sweep
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(text.translate(_SPACES))  # as pasted from a web page


def write_config(path: Path, settings: Settings, sweep: Mapping[str, Any] | None = None) -> None:
    import tomli_w

    table = {"format_version": FORMAT_VERSION, **settings.to_dict()}
    with atomic(path) as file:
        tomli_w.dump(table | ({"sweep": sweep} if sweep else {}), file)
