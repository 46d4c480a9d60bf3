"""The review as one HTML file that needs nothing else.

The script knows no rules: it is given every position, and every move in words.
"""

import collections
import json
import string
from collections.abc import Sequence
from importlib import resources
from typing import Any

from canfield_agents.evaluation.records import Record, deal_title
from canfield_agents.review import summaries
from canfield_agents.review.expert import (
    MISTAKE_CARDS,
    MISTAKE_ERRORS,
    Alternative,
    Decision,
    Gap,
    caveat,
)
from canfield_agents.review.hindsight import Hindsight
from canfield_agents.review.judging import GameReview
from canfield_env import Game, Outcome, Rules, split_piles
from canfield_env.cards import NAMES, UNSEEN_NAME, card_name
from canfield_env.render.scene import Scene
from canfield_env.text.saying import LAST_PASS, describe_result, is_last_pass, say_move

MAX_BYTES = 3_000_000
_LETTERS = dict(zip(NAMES, string.ascii_letters, strict=True))  # a card takes one byte


def make_page(reviews: Sequence[GameReview], shuffles: int, is_cut_short: bool) -> tuple[str, int]:
    """The page with as many of the costliest games as fit, but at least one; and their number."""
    numbered, agents = summaries.distinct_games(reviews), summaries.summarise(reviews)
    players = [(agent["name"], Rules.from_dict(agent["rules"])) for agent in agents]
    notes = [caveat(rules) for _, rules in players]
    if is_cut_short:
        notes.insert(0, "The review was cut short. These are the games that it had finished.")
    overview = {
        "heading": f"{summaries.heading(reviews)} Each cost is from {shuffles:,} shuffles.",
        "notes": list(dict.fromkeys(filter(None, notes))),
        "total": len(numbered),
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
    room = MAX_BYTES - len(template.substitute(parts, games="[]").encode())
    games: list[str] = []
    for number, review in sorted(numbered.items(), key=lambda each: -each[1].cost):
        agent = players.index((review.record.agent, review.record.rules))
        game = _json(_game(review) | {"number": number, "agent": agent})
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
            each.move: _judged(each, positions[each.move - 1]) | _loss(each, review.hindsight)
            for each in review.decisions
        },
        "replies": _replies(record),
        "expected": [round(cards, 1) for cards in review.expected_cards],
    }


def _replies(record: Record) -> dict[int, list[dict[str, Any]]]:
    """Each move's replies. A move is asked for again only after a reply that was refused."""
    replies = collections.defaultdict(list)
    for move, text in record.replies:
        replies[move].append({"text": text, "refused": True})
    for move, given in replies.items():
        given[-1]["refused"] = move > len(record.actions)  # as when the game was forfeit
    return replies


def _judged(decision: Decision, game: Game) -> dict[str, Any]:
    """A move that was not forced. A mistake has `options`: each legal move, and what it earns."""
    better = decision.better_moves[0]
    if better == decision.action:
        return {}
    judged: dict[str, Any] = {"verdict": _verdict(decision.cost, say_move(game, better).caption)}
    if decision.winning_moves:
        named = " or ".join(say_move(game, each).caption for each in decision.winning_moves)
        judged["verdict"] = f"A mistake: it is proved that {named} would have won."
    if decision.is_mistake or round(decision.cost.cards, 2) > 0:
        judged["better"] = _move(game, better)
    if decision.is_mistake:
        judged["options"] = [_option(decision, game, each) for each in game.legal_moves()]
    return judged


def _verdict(cost: Gap, other: str) -> str:
    """On a move in place of which the expert tried the `other`. The words fit the rounded cost."""
    cards, noise = round(cost.cards, 2), round(MISTAKE_ERRORS * cost.standard_error, 2)
    if cost.is_clear:
        return f"A mistake: it cost {cost} cards."
    if cards == 0:
        return f"The expert tried {other}, which did just as well."
    if cards < 0:
        return (
            f"The expert tried {other}, but the move played did better, by {cost} cards. "
            "That counts as a cost below zero."
        )
    if cards <= noise:
        return f"It cost {cost} cards, which may be noise."
    amount = "just under one card" if cards >= MISTAKE_CARDS else f"{cost} cards"
    return f"It cost {amount}: worse, but a mistake costs at least one."


def _loss(decision: Decision, seen: Hindsight) -> dict[str, str]:
    if decision.move == seen.losing_move:
        return {"loss": "This move lost the game, which could be won until here."}
    if seen.winnable_until is None or seen.lost_from is None:
        return {}
    if seen.winnable_until < decision.move <= seen.lost_from:
        return {"loss": "This may be the move that lost the game. The solver could not tell."}
    return {}


def _option(mistake: Decision, game: Game, action: int) -> dict[str, str]:
    """A move that the reader may try in place of a mistake."""
    if action in mistake.winning_moves:
        grade, feedback = "right", "Yes: that is proved to keep the win."
    elif action == mistake.action:
        grade, feedback = "wrong", "No: that is the move played."
    elif mistake.winning_moves:
        grade, feedback = "wrong", "No: the solver finds no win after that."
    elif action == mistake.expert_action:
        grade, feedback = "right", "Yes: that is the expert's move."
    else:
        grade, feedback = _graded(next(e for e in mistake.alternatives if e.action == action))
    return {"name": say_move(game, action).caption, "grade": grade, "feedback": feedback}


def _graded(tried: Alternative) -> tuple[str, str]:
    """It is right if it is no mistake, and nearer to the expert's move than to the one played."""
    if round(tried.gain.cards, 2) == 0:
        return "wrong", "No: that does no better than the move played."
    if tried.gain.cards < 0:
        return "wrong", f"No: that does worse than the move played, by {tried.gain} cards."
    gained = f"that gains {tried.gain} cards on the move played"
    if tried.shortfall.is_clear or tried.shortfall.cards > tried.gain.cards:
        return "partly", f"Not quite: {gained}, but another move gains {tried.shortfall} more."
    return "right", f"Yes: {gained}."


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
