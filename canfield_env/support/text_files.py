"""Text files as editors and spreadsheets save them."""

import codecs
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from canfield_env.support.files import named
from canfield_env.support.progress import stops_deferred

_LINE_END = re.compile("\r\r?\n|[\r\x85\u2028\u2029]")


def _decoded(data: bytes, encoding: str) -> str:
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, [encoding, "windows-1252"]).unicode_markup or ""


def read_text(path: str | os.PathLike[str], max_bytes: int) -> str:
    """A file's text, from UTF-8, UTF-16 or Windows-1252, with `\\n` for every line end."""
    too_large = ValueError(f"{path}: the file is larger than the limit of {max_bytes // 2**20} MiB")
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > max_bytes:
            raise too_large
        data = file.read(max_bytes + 1)  # a pipe has no size
    if len(data) > max_bytes:
        raise too_large
    if not data:
        return ""
    text = _decoded(data, json.detect_encoding(data))
    if "\0" in text:
        raise ValueError(f"{path}: this is not a text file in UTF-8 or UTF-16")
    return _LINE_END.sub("\n", text.lstrip("\ufeff").rstrip("\x1a"))


def read_lines(path: str | os.PathLike[str]) -> Iterator[str]:
    """The lines of a JSON Lines file of any size, in the encodings of `read_text`."""
    with open(path, "rb") as file:
        encoding = json.detect_encoding(file.peek(4))
        if not encoding.startswith("utf-8"):
            yield from io.TextIOWrapper(file, encoding, errors="replace")
            return
        for line in io.TextIOWrapper(file, "latin-1"):  # which only splits it
            yield line if line.isascii() else _decoded(line.encode("latin-1"), "utf-8-sig")


def append_lines(path: str | os.PathLike[str], lines: Iterable[str]) -> None:
    """Add lines of ASCII to a JSON Lines file in its own encoding: all of them, or none."""
    text = "".join(lines)
    with stops_deferred(), named(Path(path)), open(path, "a+b", buffering=0) as file:
        size = file.tell()
        file.seek(0)
        start = file.read(4)
        encoding: str = json.detect_encoding(start)
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if start.startswith(codecs.BOM_LE) else "-be"
        encoding = encoding.removesuffix("-sig")
        line_end = "\n".encode(encoding)
        file.seek(max(size - len(line_end), 0))
        data = (line_end if file.read() not in (b"", line_end) else b"") + text.encode(encoding)
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
