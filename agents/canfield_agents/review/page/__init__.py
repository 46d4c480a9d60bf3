"""The review as one HTML file that needs nothing else.

The script knows no rules: it is given every position, and every move in words.
"""

import json
import string
from collections.abc import Sequence
from importlib import resources
from typing import Any

from canfield_agents.review import tables
from canfield_agents.review.games import GameReview
from canfield_agents.review.summaries import Summary
from canfield_env import Game, Rules, split_piles
from canfield_env.actions import MOVES
from canfield_env.cards import NAMES, UNSEEN_NAME, card_name
from canfield_env.render.scene import Scene
from canfield_env.text.moves import describe_move, describe_result, moved_card

MAX_BYTES = 3_000_000
_LETTERS = dict(zip(NAMES, string.ascii_letters, strict=True))  # a card takes one byte


def make_page(
    reviews: Sequence[GameReview], summaries: Sequence[Summary], max_bytes: int = MAX_BYTES
) -> tuple[str, int]:
    """The page with as many of the costliest games as fit, but at least one; and their number."""
    labels = tables.labels(summaries)
    agents = {
        (each["name"], Rules.from_dict(each["rules"])): at for at, each in enumerate(summaries)
    }
    overview = {
        "heading": tables.heading(summaries),
        "total": len(reviews),
        "cards": {letter: name for name, letter in _LETTERS.items()},
        "table": tables.agent_table(summaries),
        "agents": [
            {"label": label, "kinds": tables.kind_table(summary, "move played")}
            for summary, label in zip(summaries, labels, strict=True)
        ],
    }
    parts = {"style": _asset("page.css"), "script": _asset("page.js"), "overview": _json(overview)}
    template = string.Template(_asset("page.html"))
    room = max_bytes - len(template.substitute(parts, games="[]").encode())
    games: list[str] = []
    for review in sorted(reviews, key=lambda review: -review.cost):
        game = _json(_game(review) | {"agent": agents[review.record.agent, review.record.rules]})
        room -= len(game) + len(",")
        if room < 0 and games:
            break
        games.append(game)
    return template.substitute(parts, games=f"[{','.join(games)}]"), len(games)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _json(value: object) -> str:
    """ASCII without a `<`, so that no name can end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _game(review: GameReview) -> dict[str, Any]:
    """What the script shows of a game. A dispute is a move that the expert would not make."""
    record, positions = review.record, list(review.record.positions())
    disputes = {}
    for each in review.decisions:
        if each.expert_action != each.action:
            disputes[each.move] = {
                "better": _move(positions[each.move - 1], each.expert_action),
                "cost": round(each.cost, 2),
                "error": round(each.standard_error, 2),
                "mistake": each.is_mistake,
            }
    return {
        "title": "Unnumbered deal" if record.deal.number is None else f"Deal {record.deal.number}",
        "cost": round(review.cost, 2),
        "result": review.result,
        "ending": describe_result(Scene.of(positions[-1].observe(), record.rules)),
        "base": positions[0].base,
        "hindsight": vars(review.hindsight) | {"losing_move": review.hindsight.losing_move},
        "positions": [_position(game) for game in positions],
        "seen": _first_seen(positions),
        "moves": [_move(*step) for step in zip(positions, record.actions, strict=False)],
        "choices": [each.move for each in review.decisions],
        "disputes": disputes,
        "expected": [round(cards, 1) for cards in review.expected_cards],
    }


def _position(game: Game) -> str:
    """The stock, waste, reserve, four columns and four foundations' tops, each from its bottom."""
    tops = (pile[-1:] for pile in game.foundations.values())
    piles = (game.stock, game.waste, game.reserve, *game.columns, *tops)
    return " ".join("".join(_LETTERS[card] for card in pile) for pile in piles)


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
    words, (source, target, _) = describe_move(game, action), MOVES[action]
    if source == "stock":
        return [words]
    card, after = moved_card(game, action), game.copy()
    after.play(action)
    if target == "foundation":
        return [words, _LETTERS[card], f"foundation-{card[1]}"]
    column = next(at for at, pile in enumerate(after.columns) if card in pile)
    return [words, _LETTERS[card], f"column-{column}"]
