"""Text files as editors and spreadsheets save them."""

import codecs
import os
import re

_MARKS = (  # UTF-32 first: its little-endian mark begins with that of UTF-16
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LINE_END = re.compile("\r\r?\n|[\r\x85\u2028\u2029]")


def read_text(path: str | os.PathLike[str], max_bytes: int) -> str:
    """A file's text, from UTF-8, UTF-16 or Windows-1252, with `\\n` for every line end."""
    too_large = ValueError(f"{path}: the file is larger than the limit of {max_bytes // 2**20} MiB")
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > max_bytes:
            raise too_large
        data = file.read(max_bytes + 1)  # a pipe has no size
    if len(data) > max_bytes:
        raise too_large
    try:
        text = _decode(data)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path}: this is no text file in UTF-8 or UTF-16")
    return _LINE_END.sub("\n", text.lstrip("\ufeff").rstrip("\x1a"))


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if (
        data.count(0) > len(data) // 8
    ):  # UTF-16 without a mark: the zero bytes of its ASCII show the byte order
        little = data[1::2].count(0) >= data[::2].count(0)
        return data.decode("utf-16-le" if little else "utf-16-be")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252")
