"""The move that a longer reply ends with."""

import re
import unicodedata

from canfield_env.cards import PLAIN, RANK_LETTERS
from canfield_env.text.moves import moved_card, typed
from canfield_env.text.parsing import parse_move
from canfield_env.text.table import Table

_TAIL = 4000  # characters that are read. A move before these is not how the reply ends.
_SUIT = "clubs?|spades?|diamonds?|hearts?"
_RANK = "10|[2-9atjqk]"
_CARD = rf"(?:{_RANK})[csdh]"
_PLACE = rf"up|foundations?|space|(?:column|col) ?[0-9]{{1,2}}|{_CARD}"
_MOVE = (
    rf"\b(?:draw|{_CARD}(?: (?:to|on|onto|into|the|a|an|empty|its|goes|top of)\b)* (?:{_PLACE}))\b"
)
_ANY = re.compile(_MOVE)
_BARE = re.compile(rf"(?:(?:move|play) )?({_CARD})[.!]?")
_LABEL = r"(?:\w+ ){0,2}(?:answer|move) (?:is )?"
_OPENING = re.compile(rf"(?:{_LABEL})?({_MOVE}) ?[.!\n]")  # an answer, with its reasons to follow
_BOXED = re.compile(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}|<answer>([^<]*)</answer>")
_RANK_WORDS = "ace two three four five six seven eight nine ten jack queen king"
_LETTERS = dict(zip(_RANK_WORDS.split(), RANK_LETTERS.lower(), strict=True))
_LONG_CARD = re.compile(rf"\b({'|'.join(_LETTERS)}|10|[2-9]) of ({_SUIT})\b")
_PILE = "(?:the )?(?:column ?[0-9]|waste|reserve)"
_SOURCE = re.compile(rf"\bfrom {_PILE}\b|\((?:in )?{_PILE}\)(?= (?:to|on|up))")
_LATEX_SUIT = re.compile(r"[\s}$]{0,4}\\(club|spade|diamond|heart)suit")
_DRESS = re.compile(r"\\[a-z]+|[-=]+>|[→⇒]|[*_`$\\{}\[\]()<>\"'“”‘’:~]")
# What stands between two moves that are offered together, or before one that is turned down.
_EITHER = re.compile(r"(?:[\s,;/|&]|\b(?:or|and|then|else|maybe|perhaps|either|move|play)\b)*")
_LISTED = re.compile(r"[\s,;.]*\n\s*(?:[-+•]|[0-9]+\.?)?\s*")
_DENIED = re.compile(r"\b(?:not|never|don t|won t|can t|cannot|than|instead of|avoid)(?: \w+)? $")


class UnreadableError(ValueError):
    """A reply names no move, or not just one."""


def read_reply(game: Table, reply: str) -> int:
    """The legal action that a reply ends with, or that it puts in its last box.

    Raises:
        ValueError: with the reason, which never quotes the reply and is ASCII.
    """
    text = unicodedata.normalize("NFKC", reply[-_TAIL:])[-_TAIL:].translate(PLAIN).lower()
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    boxes = list(_BOXED.finditer(text))
    if boxes:
        parts = [_plain(box[1] or box[2] or "") for box in boxes]
        is_joined = len(boxes) > 1 and _EITHER.fullmatch(
            _plain(text[boxes[-2].end() : boxes[-1].start()])
        )
        text = " or ".join(parts[-2:] if is_joined else parts[-1:])
    try:
        return _last_move(game, _plain(text), is_boxed=bool(boxes))
    except ValueError as error:
        raise type(error)(str(error).translate(PLAIN)) from None


def _plain(text: str) -> str:
    text = _LATEX_SUIT.sub(lambda suit: suit[1][0], text)
    text = _LONG_CARD.sub(lambda card: _LETTERS.get(card[1], card[1]) + card[2][0], text)
    return re.sub(r"[^\S\n]+", " ", _DRESS.sub(" ", _SOURCE.sub("", text))).strip()


def _last_move(game: Table, text: str, is_boxed: bool) -> int:
    last_line = text.rpartition("\n")[2].strip()
    if bare := _BARE.fullmatch(re.sub(f"^{_LABEL}", "", last_line)):
        fitting = [a for a in game.legal_moves() if a and typed(moved_card(game, a)) == bare[1]]
        if len(fitting) > 1:
            raise UnreadableError("That card has more than one move: say where it goes.")
        return parse_move(game, bare[1])
    moves = [each for each in _ANY.finditer(text) if not _DENIED.search(text[: each.start()][-30:])]
    if not moves:
        raise UnreadableError("The reply names no move.")
    for earlier, later in zip(moves[-2::-1], moves[::-1], strict=False):
        between = text[earlier.end() : later.start()]
        if not (is_boxed or _EITHER.fullmatch(between) or _LISTED.fullmatch(between)):
            break
        if _words(earlier[0]) != _words(later[0]):
            raise UnreadableError("The reply ends with more than one move.")
    last, opening = _words(moves[-1][0]), _OPENING.match(text)
    if opening and _words(opening[1]) != last:
        raise UnreadableError("The reply opens with one move and ends with another.")
    return parse_move(game, last)


def _words(move: str) -> str:
    """As `parse_move` reads it: a card, and a place."""
    first, *rest = move.split()
    place = rest[-1].removeprefix("column").removeprefix("col") if rest else ""
    return f"{first} {'up' if place.startswith('foundation') else place}"
