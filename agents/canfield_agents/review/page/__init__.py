"""The review as one HTML file that needs nothing else.

The script knows no rules: it is given every position, and every move in words.
"""

import collections
import json
import string
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import Any

from canfield_agents.evaluation.records import by_player
from canfield_agents.loading import load
from canfield_agents.review import tables, words
from canfield_agents.review.games import Decision, GameReview
from canfield_agents.review.summaries import summarise
from canfield_env import Game, Outcome, split_piles
from canfield_env.actions import MOVES
from canfield_env.cards import NAMES, UNSEEN_NAME, card_name
from canfield_env.render.scene import Scene
from canfield_env.text.moves import (
    LAST_PASS,
    describe_move,
    describe_result,
    is_last_pass,
    moved_card,
)

MAX_BYTES = 3_000_000
_REPLY = 2000  # characters that are shown, from a reply's end
_AS_GOOD = 0.25  # cards by which another answer may fall short of the expert's
_LETTERS = dict(zip(NAMES, string.ascii_letters, strict=True))  # a card takes one byte


def make_page(
    reviews: Sequence[GameReview],
    shuffles: int,
    is_cut_short: bool = False,
    max_bytes: int = MAX_BYTES,
) -> tuple[str, int]:
    """The page with as many of the costliest games as fit, but at least one; and their number."""
    summaries, players = summarise(reviews), list(by_player(each.record for each in reviews))
    with warnings.catch_warnings(record=True, action="always") as heard:
        planners = {rules: load("planner", rules) for _, rules in players}
    notes = ["The review was cut short. These are the games that it had finished."] * is_cut_short
    notes += [f"The expert rests on the planner, and {each.message}." for each in heard]
    overview = {
        "heading": f"{tables.heading(summaries)} Each cost is from {shuffles:,} shuffles.",
        "notes": list(dict.fromkeys(notes)),
        "total": len(reviews),
        "cards": {letter: name for name, letter in _LETTERS.items()},
        "lastPass": LAST_PASS,
        "table": tables.agent_table(summaries),
        "agents": [
            {"label": label, "kinds": tables.kind_table(summary, "move played")}
            for summary, label in zip(summaries, tables.labels(summaries), strict=True)
        ],
    }
    parts = {"style": _asset("page.css"), "overview": _json(overview)}
    parts["script"] = "\n".join(map(_asset, ("drawing.js", "page.js")))
    template = string.Template(_asset("page.html"))
    room = max_bytes - len(template.substitute(parts, games="[]").encode())
    games: list[str] = []
    for number, review in sorted(enumerate(reviews, start=1), key=lambda each: -each[1].cost):
        agent, rules = review.record.agent, review.record.rules
        where = {"number": number, "agent": players.index((agent, rules))}
        game = _json(_game(review, planners[rules]) | where)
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


def _game(review: GameReview, planner: Any) -> dict[str, Any]:
    """What the script shows of a game."""
    record, positions = review.record, list(review.record.positions())
    end = Scene.of(positions[-1].observe(), record.rules)
    judged = {e.move: _judged(review, e, positions[e.move - 1], planner) for e in review.decisions}
    replies = collections.defaultdict(list)
    for move, text in record.replies:
        replies[move].append(text if len(text) <= _REPLY else f"...{text[-_REPLY:]}")
    return {
        "title": words.deal_of(record),
        "cost": f"{review.cost:z.1f}",
        "result": review.result,
        "ending": describe_result(end, record.outcome == Outcome.FORFEIT),
        "story": words.story(review),
        "losing": review.hindsight.losing_move,
        "base": positions[0].base,
        "passes": record.rules.passes,
        "positions": [_position(game) for game in positions],
        "seen": _first_seen(positions),
        "moves": [_move(*step) for step in zip(positions, record.actions, strict=False)],
        "judged": judged,
        "replies": replies,
        "expected": [round(cards, 1) for cards in review.expected_cards],
    }


def _judged(review: GameReview, decision: Decision, game: Game, planner: Any) -> dict[str, Any]:
    """A move that was not forced. A mistake has `options`: each legal move, and what it earns."""
    action, better = decision.action, decision.expert_action
    if decision.move == review.hindsight.losing_move and review.hindsight.winning_moves:
        right = review.hindsight.winning_moves
        named = " or ".join(describe_move(game, each) for each in right)
        verdict = f"This move lost the game. It is proved that {named} would have won."
        better, answers = right[0], dict.fromkeys(right, "Yes: that is proved to keep the win.")
        others = dict.fromkeys(game.legal_moves(), "No: the solver finds no win after that.")
    elif better == action:
        return {}
    else:
        verdict = words.verdict(decision, describe_move(game, better))
        if not decision.is_mistake:
            arrow = {"better": _move(game, better)} if words.prefers_other(decision) else {}
            return {"verdict": verdict} | arrow
        values = planner.values(game.observe()[None])[0]
        gaps = {
            each: values[better] - values[each] for each in game.legal_moves() if each != action
        }
        answers = {a: "Yes: the planner finds that as good." for a in gaps if gaps[a] < _AS_GOOD}
        answers[better] = "Yes: that is the expert's move."
        others = {a: f"No: the planner expects {gaps[a]:.1f} cards fewer from that." for a in gaps}
        others[action] = f"No: that is the move played, which cost {words.cost_of(decision)} cards."
    options = [
        [describe_move(game, each), each in answers, (others | answers)[each]]
        for each in game.legal_moves()
    ]
    return {"verdict": verdict, "better": _move(game, better), "options": options}


def _position(game: Game) -> str:
    """The stock, waste, reserve, four columns and four foundations' tops, each from its bottom.

    Then the pass, with a mark if it is the last without progress.
    """
    tops, counts = (pile[-1:] for pile in game.foundations.values()), split_piles(game.observe())
    piles = (game.stock, game.waste, game.reserve, *game.columns, *tops)
    cards = " ".join("".join(_LETTERS[card] for card in pile) for pile in piles)
    return f"{cards} {int(counts.passes) + 1}{'!' * is_last_pass(game)}"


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
    name, (source, target, _) = describe_move(game, action), MOVES[action]
    if source == "stock":
        return [name]
    card, after = moved_card(game, action), game.copy()
    after.play(action)
    if target == "foundation":
        return [name, _LETTERS[card], f"foundation-{card[1]}"]
    column = next(at for at, pile in enumerate(after.columns) if card in pile)
    return [name, _LETTERS[card], f"column-{column}"]
