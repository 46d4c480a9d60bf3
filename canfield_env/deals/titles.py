"""Telling a title above the first deal from a deal that is written wrongly."""

import re

from canfield_env.cards import find_card, words
from canfield_env.constants import DECK
from canfield_env.support import checks

NUMBER_LIKE = re.compile(r"[-+−]?[\d.][\d._eE+-]*|\d+[A-Za-z]\d*|[\dOoIl]*\d[\dOoIl]*")
_NUMBER_CELL = re.compile(r"""[\s"',;]*\d+["']? *[,;\t]""")
_DATE = re.compile(r"\d{4}([-.])\d\d?\1\d\d?|\d\d?([-.])\d\d?\2\d{4}")
_CARD_LIKE = re.compile(r"(10|[1-9ATJQK])[^\W\d_]|[CSDH](10|[1-9ATJQK])|(10|[1-9ATJQK])\?+", re.I)
_MANY_CARDS = 5  # a title may name a few cards, or hold words like "as"
_COUNT_IN_WORDS = re.compile(r"""[\s"',;]*\d+ [\w -]*\b(deals|games)\b""", re.I)
_DAY_AND_YEAR = re.compile(r"\b\d\d?,? (19|20)\d\d\b")
_LIST_OF_NUMBERS = re.compile(r"(?<![\w.:/-])\d+([ \t]*[,;][ \t]*|[ \t]+| and )\d+(?![\w.:/-])")


def is_title(line: str, found: list[str], above: list[str]) -> bool:
    """Whether a line may be skipped. When in doubt, it may not. `above` is the last title."""
    numbers_the_columns = found in ([str(first + n) for n in range(DECK)] for first in (0, 1))
    if numbers_the_columns or (len(found) == 1 and _DATE.fullmatch(found[0])):
        return True
    is_numbers = len(found) < DECK and all(map(NUMBER_LIKE.fullmatch, found))
    is_noted_number = (
        _NUMBER_CELL.match(line)
        or (found[0].isdigit() and not _COUNT_IN_WORDS.match(line))
        or (len(above) == 1 and len(found) == 2 and found[1].isdigit())  # under a column's heading
    )
    if is_numbers or is_noted_number or looks_like_cards(words(line)):
        return False
    if _LIST_OF_NUMBERS.search(_DAY_AND_YEAR.sub("", line.partition("#")[0])):
        raise ValueError(
            f"{checks.brief(line)} may be a title or a list of deals: write one deal per line, "
            "or begin a title with #"
        )
    return True


def may_hold_a_deal(found: list[str]) -> bool:
    """Whether skipping these words deserves a notice: they hold digits, or cards."""
    is_card = (find_card(word) is not None and word != "as" for word in found)
    return any(is_card) or any(char.isdigit() for word in found for char in word)


def looks_like_cards(found: list[str]) -> bool:
    """Whether these words are meant as a deal's cards, right or wrong."""
    cards = sum(find_card(word) is not None for word in found)
    near_cards = {word.upper() for word in found if _CARD_LIKE.fullmatch(word)}
    run_together = any(len(re.findall("[2-9][CSDH]", word.upper())) > 15 for word in found)
    split_up = sum(word.upper() in tuple("CSDH") for word in found) > 30
    return (
        split_up
        or cards >= min(_MANY_CARDS, len(found) // 2 + 1)
        or len(near_cards) > 30
        or run_together
    )
