"""The move that a language model's reply chooses.

That is its last box outside its thoughts, or else the whole reply. Either must be one move and
nothing else, so a move that is only mentioned is never played. Each pass over the reply is linear
in its length, and only a short answer is looked at more closely.
"""

import re
import unicodedata

from canfield_env.cards import PLAIN, RANK_LETTERS, typed
from canfield_env.constants import LOOK
from canfield_env.text.reading import (
    Refusal,
    find_move,
    parse_move,
    why_no_draw,
    why_not,
    why_not_named,
)
from canfield_env.text.saying import MoveWords, Table, say_moves

_LONGEST_ANSWER = 1000  # characters, with all of its markup
_HOW_TO_ANSWER = "End your reply with one of the legal moves in a box: \\boxed{MOVE}."

# Tags such as <think>, </seed:think>, [THINK] and <|end_of_thought|>; then gpt-oss's channels, with
# their special tokens and without; then Gemma's.
_THOUGHT_MARK = re.compile(
    r"[<\[◁]\|?(?P<slash>/)?(?:(?:begin|start|(?P<end>end))_(?:of_)?)?(?:\w{1,20}:)?"
    r"(?P<tag>think|thinking|thoughts?|reasoning|analysis|scratchpad)\|?[>\]▷]"
    r"|<\|channel\|?>(?:analysis|thought)|\A\s*(?-i:analysis(?=[A-Z]))"
    r"|(?P<final><\|channel\|>final<\|message\|>|assistantfinal|<channel\|>)",
    re.IGNORECASE,
)
_BOX = re.compile(r"\\boxed\b\s*|(?P<tag><answer>)", re.IGNORECASE)
_BRACE = re.compile("[{}]")
_ANSWER_END = re.compile("</answer>", re.IGNORECASE)
_JOINED_TO_A_BOX = re.compile(
    r"(?:\}|</answer>)[\s$*,\\()]*(?:or|/|on|onto|to)[\s$*\\()]*\Z", re.IGNORECASE
)

# Only markup that cannot change the meaning is dropped: not \neg, \cancel or ~~this~~.
_LATEX_SUIT = re.compile(r"\\(?:var)?([csdh])(?:lub|pade|iamond|eart)(?:suit|s)?")
_ARROW = re.compile(r"\\(?:to|mapsto|(?:long)?rightarrow)(?![a-z])|[-=]+>|[→⇒⟶]")
_LATEX_FONTS = (
    r"(?:text|math)(?:bf|it|rm|tt|sf|sc|sl|up|normal)?|bf|it|rm|tt|sf|bm|boldsymbol|emph"
    r"|operatorname|ensuremath"
)
_LATEX_SIZES = r"(?:display|text|script)style|small|normalsize|large|huge|left|right|bigg?[lr]?"
_LATEX_FRAMES = r"boxed|[fhm]box|underline"
_LATEX_SPACES = r"q?quad|(?:en|thin|med|thick)?space"
_MARKUP = re.compile(
    rf"\\(?:{_LATEX_FONTS}|{_LATEX_SIZES}|{_LATEX_FRAMES}|{_LATEX_SPACES})(?![a-z])"
    r"|\\(?:(?:text)?color|hspace\*?)\s*\{[\w.!]*\}"
    r"|\\[\s,;:!()\[\]]|(?<!~)~(?!~)|[\s*_`$#{}()\[\]\"'“”‘’:]"
)
_RANK_WORDS = "ace two three four five six seven eight nine ten jack queen king"
_LETTERS = dict(zip(_RANK_WORDS.split(), RANK_LETTERS.lower(), strict=True))
_LONG_CARD = re.compile(rf"({'|'.join(_LETTERS)}|10|[2-9ajqk])of([csdh])(?:lub|pade|iamond|eart)s?")

# One move, without its spaces, since LaTeX has many ways to write those.
_CARD = "(?:10|[2-9atjqk])[csdh]"
_PILE = "(?:the)?(?:column[0-9]|waste|reserve)"
_MOVE = re.compile(
    r"(?:(?:my|the|final|best)*(?:answer|move)(?:is)?)?(?:move|play|put|place)?(?:the)?"
    rf"(?:(?P<word>draw|look)|(?P<card>{_CARD})(?:from{_PILE})?"
    r"(?:(?:to|on|in|the|an?|empty|its|goes|topof)*"
    rf"(?:(?P<up>up|foundations?)|col(?:umn)?(?P<column>[0-9]{{1,2}})|(?P<place>space|{_CARD})))?"
    r")[.!]?"
)


class UnreadableError(ValueError):
    """A reply does not choose one move. The message says how to answer."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"{fault} {_HOW_TO_ANSWER}")


def read_reply(game: Table, reply: str) -> int:
    """The legal action that a reply chooses.

    Raises:
        UnreadableError: if it does not choose one move.
        ValueError: with the rule that forbids its move. Neither message quotes the reply.
    """
    words = _chosen_move(reply)
    if words == ["look"]:
        raise ValueError("There is no move look here: a draw turns the stock.")
    if words == ["draw"]:
        return parse_move(game, "draw")
    return _move_of_card(game, say_moves(game), words, why_not)


def read_card_reply(game: Table, reply: str, legal: dict[int, MoveWords]) -> int:
    """As `read_reply`, where the `legal` actions name a card, or look."""
    words = _chosen_move(reply)
    if words == ["draw"]:
        raise ValueError("The draws are made for you: name a card and its place, or look.")
    if words == ["look"]:
        if LOOK not in legal:
            raise ValueError(why_no_draw(game) or "Drawing would show no unseen card.")
        return LOOK
    return _move_of_card(game, legal, words, why_not_named)


def _move_of_card(
    game: Table, legal: dict[int, MoveWords], words: list[str], refusal: Refusal
) -> int:
    moves = [move for move in legal.values() if move.card and typed(move.card) == words[0]]
    if len(words) == 1 and len(moves) > 1:
        raise UnreadableError("That card has more than one move: say where it goes.")
    return find_move(game, legal, words, refusal)


def _chosen_move(reply: str) -> list[str]:
    """The words of a reply's move: draw or look, or a card and perhaps its place."""
    said = _without_thoughts(reply)
    box = _last_box(said)
    answer = (said if box is None else box).strip()
    move = _MOVE.fullmatch(_plain(answer)) if len(answer) <= _LONGEST_ANSWER else None
    if move is None:
        fault = "The reply has no box, and is not" if box is None else "The last box does not hold"
        raise UnreadableError(f"{fault} just one move.")
    if move["word"]:
        return [move["word"]]
    card = move["card"].replace("t", "10")
    place = "up" if move["up"] else move["column"] or move["place"]
    return [card, place] if place else [card]


def _without_thoughts(reply: str) -> str:
    """A thought that never closes runs to the end, and one that never opened from the start."""
    said: list[str] = []
    start, open_tag = 0, None
    for mark in _THOUGHT_MARK.finditer(reply):
        tag = (mark["tag"] or "channel").lower()
        closes = mark["slash"] or mark["end"] or mark["final"]
        if not closes and open_tag is None:
            said.append(reply[start : mark.start()])
            open_tag = tag
        elif closes and open_tag is None:  # the chat template has supplied the opening mark
            said.clear()
            start = mark.end()
        elif closes and open_tag == tag:
            start, open_tag = mark.end(), None
    if open_tag is None:
        said.append(reply[start:])
    return " ".join(said)


def _last_box(text: str) -> str | None:
    """What it holds, or None if there is no box. An earlier one never stands in for the last."""
    closing = _closing_braces(text)
    boxes, end = [], 0
    for box in _BOX.finditer(text):
        if box.start() >= end:  # or else it is only a part of what a box holds
            boxes.append(box)
            end = closing.get(box.end(), 0)
    if not boxes:
        return None
    box = boxes[-1]
    if len(boxes) > 1 and _JOINED_TO_A_BOX.search(text[: box.start()][-40:]):
        raise UnreadableError("The reply offers more than one move, or splits one between boxes.")
    if box["tag"]:
        end_tag = _ANSWER_END.search(text, box.end())
        return text[box.end() : end_tag.start()] if end_tag else ""
    return text[box.end() + 1 : end] if end else ""


def _closing_braces(text: str) -> dict[int, int]:
    """Where each brace that closes does so, by where it opens."""
    closing, opened = {}, []
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            closing[opened.pop()] = brace.start()
    return closing


def _plain(answer: str) -> str:
    """In lower case, with suits as letters, and without markup and spaces."""
    text = unicodedata.normalize("NFKC", answer).translate(PLAIN).lower()
    text = _ARROW.sub("to", _LATEX_SUIT.sub(r"\1", _MARKUP.sub(" ", text)))
    text = text.replace(" ", "").removeprefix("<").removesuffix(">")
    return _LONG_CARD.sub(lambda card: _LETTERS.get(card[1], card[1]) + card[2], text)
