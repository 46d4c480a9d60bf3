"""The container of our stored formats: an .npz of plain arrays and one JSON header. No pickles."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from canfield_env.support import Array, checks

_HEADER = "header"
_MAX_BYTES = 2**32
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError)


class DamagedFileError(ValueError):
    def __init__(self, path: str | os.PathLike[str], kind: str, cause: object) -> None:
        super().__init__(f"{path} is damaged, or is not a {kind} file ({cause})")


def write_archive(
    file: IO[bytes], kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    text = json.dumps({"format": f"canfield {kind}", "format_version": version, **header})
    entries: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays}
    np.savez(file, **entries)


def read_archive(
    path: str | os.PathLike[str], kind: str, newest: int
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays. The zip's checksums find damage anywhere in them."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                    raise ValueError("it unpacks to more than 4 GiB")
                if archive.testzip() is not None:
                    raise ValueError("a checksum is wrong")
            file.seek(0)
            arrays = dict(np.load(file, allow_pickle=False))
            header = dict(json.loads(arrays.pop(_HEADER).tobytes()))
            found, version = header.pop("format"), int(header.pop("format_version"))
        except (*_DAMAGE, OSError) as error:
            raise DamagedFileError(path, kind, error) from None
    if found != f"canfield {kind}":
        raise ValueError(f"{path} is a {found} file, not a {kind} file")
    with checks.located(path):
        checks.format_version(version, newest)
    return header, arrays


def kind_of_archive(path: str | os.PathLike[str]) -> str | None:
    """The `kind` that it was written with, or None if it is no archive of ours."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return str(json.loads(arrays[_HEADER].tobytes())["format"]).removeprefix("canfield ")
    except (*_DAMAGE, OSError):
        return None
