"""Text files as editors and spreadsheets save them."""

import io
import json
import os
import re
from collections.abc import Iterator

_LINE_END = re.compile("\r\r?\n|[\r\x85\u2028\u2029]")


def read_text(path: str | os.PathLike[str], max_bytes: int) -> str:
    """A file's text, from UTF-8, UTF-16 or Windows-1252, with `\\n` for every line end."""
    from bs4 import UnicodeDammit

    too_large = ValueError(f"{path}: the file is larger than the limit of {max_bytes // 2**20} MiB")
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > max_bytes:
            raise too_large
        data = file.read(max_bytes + 1)  # a pipe has no size
    if len(data) > max_bytes:
        raise too_large
    if not data:
        return ""
    text = UnicodeDammit(data, [json.detect_encoding(data), "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise ValueError(f"{path}: this is not a text file in UTF-8 or UTF-16")
    return _LINE_END.sub("\n", text.lstrip("\ufeff").rstrip("\x1a"))


def read_lines(path: str | os.PathLike[str]) -> Iterator[str]:
    """The lines of a JSON Lines file of any size, in UTF-8, UTF-16 or UTF-32."""
    with open(path, "rb") as file:
        yield from io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")
