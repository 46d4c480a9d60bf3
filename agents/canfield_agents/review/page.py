"""The review as one HTML file that needs nothing else.

The script knows no rules: it is given every position, and every move in words.
"""

import collections
import json
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from canfield_agents.evaluation.records import Record, deal_title
from canfield_agents.review import summaries
from canfield_agents.review.comments import comment
from canfield_agents.review.expert import Decision, caveat
from canfield_agents.review.hindsight import Hindsight
from canfield_agents.review.judging import GameReview
from canfield_env import Game, Outcome, Rules, split_piles
from canfield_env.cards import NAMES, UNSEEN_NAME, card_name
from canfield_env.constants import DRAW
from canfield_env.render.scene import Scene
from canfield_env.text.replies import read_card_reply
from canfield_env.text.saying import LAST_PASS, describe_result, is_last_pass, say_move

DEFAULT_MEGABYTES, MOST_MEGABYTES = 3, 500  # a browser's script holds no longer text
_LETTERS = dict(zip(NAMES, string.ascii_letters, strict=True))  # a card takes one byte
_REPLY_END = 60  # characters that stay of a reply without room. The move stands at the end.


@dataclass(frozen=True)
class Page:
    """The HTML, how many of the wanted games are on it, and how many replies are shortened."""

    html: str
    games: int
    shortened: int


@dataclass(frozen=True)
class _LongReply:
    """One that is `shown` by its end, until room is found for the `whole`."""

    shown: dict[str, Any]
    whole: dict[str, Any]
    is_at_mistake: bool


def make_page(
    reviews: Sequence[GameReview],
    wanted: Mapping[int, GameReview],
    shuffles: int,
    is_cut_short: bool,
    megabytes: int,
) -> Page:
    """A summary of all reviews, with the costliest of the `wanted` games that fit; at least one.

    Long replies get only the room that the games leave.
    """
    agents = summaries.summarise(reviews)
    players = [(agent["name"], Rules.from_dict(agent["rules"])) for agent in agents]
    notes = [caveat(rules) for _, rules in players]
    if is_cut_short:
        notes.insert(0, "The review was cut short. These are the games that it had finished.")
    overview = {
        "heading": f"{summaries.heading(reviews)} Estimates are from {shuffles:,} shuffles.",
        "notes": list(dict.fromkeys(filter(None, notes))),
        "total": len(summaries.distinct_games(reviews)),
        "wanted": len(wanted),
        "cards": {letter: name for name, letter in _LETTERS.items()},
        "lastPass": LAST_PASS,
        "table": summaries.agent_table(agents),
        "agents": [
            {"label": label, "kinds": summaries.kind_table(agent, "move played")}
            for agent, label in zip(agents, summaries.labels(agents), strict=True)
        ],
    }
    parts = {
        "style": _asset("page.css"),
        "overview": _json(overview),
        "script": _asset("drawing.js") + _asset("page.js"),
    }
    template = string.Template(_asset("page.html"))
    room = megabytes * 1_000_000 - len(template.substitute(parts, games="[]").encode())
    games: list[dict[str, Any]] = []
    long_replies: list[_LongReply] = []
    for number, review in sorted(wanted.items(), key=lambda each: -each[1].cost):
        agent = players.index((review.record.agent, review.record.rules))
        game = _game(review) | {"number": number, "agent": agent}
        shortened = _shorten_replies(game)
        size = len(_json(game)) + len(",")
        if size > room and games:
            break
        room -= size
        games.append(game)
        long_replies += shortened
    left_short = _restore_replies(long_replies, room)
    return Page(template.substitute(parts, games=_json(games)), len(games), left_short)


def _shorten_replies(game: dict[str, Any]) -> list[_LongReply]:
    shortened = []
    for move, replies in game["replies"].items():
        asked_at = min([move, *(draw for draw, to in game["leads"].items() if to == move)])
        comments = (game["judged"].get(each, {}) for each in range(asked_at, move + 1))
        is_at_mistake = any("options" in each for each in comments)
        for reply in replies:
            if (cut := len(reply["text"]) - _REPLY_END) > _REPLY_END:
                shortened.append(_LongReply(reply, reply.copy(), is_at_mistake))
                reply.update(text=reply["text"][cut:], cut=cut)
    return shortened


def _restore_replies(replies: Sequence[_LongReply], room: int) -> int:
    """Make whole those that fit, the ones at mistakes first. Gives how many stay short."""
    left_short = 0
    for reply in sorted(replies, key=lambda each: not each.is_at_mistake):
        if (growth := len(_json(reply.whole)) - len(_json(reply.shown))) <= room:
            room -= growth
            reply.shown.clear()
            reply.shown.update(reply.whole)
        else:
            left_short += 1
    return left_short


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _json(value: object) -> str:
    """ASCII without a `<`, so that no name can end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _game(review: GameReview) -> dict[str, Any]:
    """What the script shows of a game."""
    record, positions = review.record, list(review.record.positions())
    end = Scene.of(positions[-1].observe(), record.rules)
    return {
        "title": deal_title(record.deal),
        "cost": f"{review.cost:z.1f}",
        "result": review.result,
        "ending": describe_result(end, record.outcome == Outcome.FORFEIT),
        "story": review.story,
        "losing": review.hindsight.losing_move,
        "base": positions[0].base,
        "passes": record.rules.passes,
        "positions": [_position(game) for game in positions],
        "seen": _first_seen(positions),
        "moves": [_move(*step) for step in zip(positions, record.actions, strict=False)],
        "judged": {
            each.move: _judged(each, positions[each.move - 1], review.hindsight)
            for each in review.decisions
        },
        "replaced": list(map(int, record.replaced)),
        **_replies(record, positions),
        "expected": [round(cards, 1) for cards in review.expected_cards],
    }


def _replies(record: Record, positions: Sequence[Game]) -> dict[str, Any]:
    """The `replies` by the move that they led to; and for a draw on the way, where it `leads`.

    A move is asked for again only after a reply that was refused.
    """
    asked = collections.defaultdict(list)
    for move, text in record.replies:
        asked[move].append({"text": text, "refused": True})
    replies = {}
    leads: dict[int, int] = {}
    for move, given in asked.items():
        given[-1]["refused"] = move > len(record.actions)  # as when the game was forfeit
        named = _named_move(record, positions, move, str(given[-1]["text"]))
        named = move if named in asked else named
        replies[named] = given
        leads |= dict.fromkeys(range(move, named), named)
    return {"replies": replies, "leads": leads}


def _named_move(record: Record, positions: Sequence[Game], asked_at: int, reply: str) -> int:
    """With card actions, a reply may name a move that comes only after some draws."""
    for move, action in enumerate(record.actions[asked_at - 1 :], start=asked_at):
        if action != DRAW:
            game = positions[move - 1]
            try:
                read_card_reply(game, reply, {action: say_move(game, action)})
            except ValueError:  # it only drew, or looked
                break
            return move
    return asked_at


def _judged(decision: Decision, game: Game, seen: Hindsight) -> dict[str, Any]:
    judged = comment(decision, game, seen)
    if round(decision.cost.cards, 2) > 0:
        judged["better"] = _move(game, decision.expert_action)
    return judged


def _position(game: Game) -> str:
    """The stock, waste, reserve, four columns and four foundations' tops, each from its bottom.

    Then the pass, with a mark if it is the last without progress.
    """
    tops, counts = (pile[-1:] for pile in game.foundations.values()), split_piles(game.observe())
    piles = (game.stock, game.waste, game.reserve, *game.columns, *tops)
    cards = " ".join("".join(_LETTERS[card] for card in pile) for pile in piles)
    return f"{cards} {int(counts.passes) + 1}{'!' if is_last_pass(game) else ''}"


def _first_seen(positions: Sequence[Game]) -> dict[str, int]:
    """For each card that begins face down, the first position in which the player knew it."""
    first_seen = {}
    for at, game in enumerate(positions):
        piles = split_piles(game.observe())
        known = {card_name(card, int(piles.base)) for card in {*piles.reserve, *piles.talon}}
        if UNSEEN_NAME not in known:
            break
        for card in (*game.reserve, *game.waste, *game.stock):
            if card not in known:
                first_seen[_LETTERS[card]] = at + 1
    return first_seen


def _move(game: Game, action: int) -> list[str]:
    """A move in words and, unless it is a draw, its card and the pile that the card goes to."""
    said = say_move(game, action)
    if said.card is None:
        return [said.caption]
    target = f"foundation-{said.card[1]}" if said.column is None else f"column-{said.column}"
    return [said.caption, _LETTERS[said.card], target]
