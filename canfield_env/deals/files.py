"""The one reader of deal files."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import IO, TypeAlias

from canfield_env.cards import words
from canfield_env.deals.deal import Deal, DealLike
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.json_files import JSON_LEAD, read_json
from canfield_env.deals.lines import LineReader
from canfield_env.deals.titles import looks_like_cards
from canfield_env.support import checks
from canfield_env.support.text_files import read_text

MAX_FILE_BYTES = 256 * 2**20
FORMAT_VERSION = 1
FORMAT_LINE = f"# canfield deals, format {FORMAT_VERSION}"

Deals: TypeAlias = Iterable[DealLike] | str | os.PathLike[str]

_MOST_NOTICES = 5
_FORMAT = re.compile(r"# canfield deals, format (\d{1,9})\b")


def read_deals(path: str | os.PathLike[str]) -> Sequence[Deal]:
    """The deals of a file with one deal or deal number per line, a column `deal`, or JSON.

    It warns of each line with digits or cards that it skips as a title.

    Raises:
        ValueError: with the file, line and cause, if a line is wrong or there is no deal.
        OSError: if the file cannot be opened.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"a deal file's path must be a string or a Path, not {checks.brief(path)}")
    text = read_text(path, MAX_FILE_BYTES)
    stated = _FORMAT.match(text)
    with checks.located(f"{path}, line 1"):
        checks.format_version(int(stated[1]) if stated else 1, FORMAT_VERSION)
    lead, lines = JSON_LEAD.match(text), LineReader(text, is_ours=bool(stated))
    try:
        deals = DealList.of(read_json(text, lead.end()) if lead else lines)
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    if lines.notices:
        more = len(lines.notices) - _MOST_NOTICES
        shown = lines.notices[:_MOST_NOTICES] + [f"and {more:,} more lines"] * (more > 0)
        warnings.warn(f"{path}: {'; '.join(shown)}", stacklevel=2)
    if not deals:
        raise ValueError(f"{path}: there is no deal in this file")
    return deals


def write_deals(file: IO[str], deals: DealList) -> None:
    file.write(f"{FORMAT_LINE}\n")
    for block in deals.blocks(2**16):
        file.writelines(f"{label}\n" for label in block.labels())


def as_deals(deals: Deals) -> DealList:
    """What a `deals=` argument names: a deal file, or deals in any form."""
    if isinstance(deals, str) and not os.path.exists(deals) and looks_like_cards(words(deals)):
        raise ValueError("deals takes a sequence or a file's path; put a single deal in a list")
    found = DealList.of(read_deals(deals) if isinstance(deals, str | os.PathLike) else deals)
    if not found:
        raise ValueError("deals is empty: give at least one deal")
    return found
