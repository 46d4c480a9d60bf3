"""`canfield play`."""

import sys
import warnings
from typing import Any

import click
import numpy as np

from canfield_agents import Record, evaluate, load, write_games
from canfield_agents.evaluation.names import printable
from canfield_agents.evaluation.records import check_appendable
from canfield_env import Deal, Game, Outcome, solve
from canfield_env.actions import action_count
from canfield_env.render.scene import Scene, dollars
from canfield_env.render.text import Pen, as_text
from canfield_env.support.signals import stops_deferred
from canfield_env.text.moves import describe_move, describe_result
from canfield_train.cli import options, terminal

HELP = """\
Enter      draw
3          the move with that number in the list
7h         move that card: up if it can go, else to its only place
7h 8s      move it onto the 8 of spades
7h up      ... to its foundation; or: 7h space, 7h column 2
undo (u)   take the last move back
hint (h)   what the search agent would do, with its estimate for each move
help (?)   this text
quit (q)   stop

Foundations build up in suit from the base rank, Ace on King. Columns build down in
alternating colour, King on Ace. The reserve fills an empty column at once."""

_RIVALS = ("random", "greedy", "ppo", "search")
_VERDICTS = {
    "winnable": "With all cards known, this deal could have been won.",
    "unwinnable": "This deal could not have been won, even with all cards known.",
    "unknown": "The solver could not tell whether this deal can be won.",
}


@click.command("play")
@options.deal_flag
@click.option("--save", type=options.PathText(), help="Add the game to this file of records.")
@options.rule_flags
@terminal.notices()
def command(deal: str | None, save: str | None, **flags: Any) -> None:
    """Play a deal (a random one by default) in the terminal. Type help there for the moves."""
    rules, chosen = options.take_rules(flags), options.one_deal(deal)
    if save:
        check_appendable(save)
    history: list[Game] = [Game(chosen, rules)]
    actions: list[int] = []
    if hasattr(sys.stdin, "reconfigure"):
        sys.stdin.reconfigure(errors="replace")
    print(f"{options.deal_title(chosen)}, {rules}. Type help for how to play.")
    try:
        while not history[-1].is_over:
            _show(history)
            if not _take_turn(history, actions):
                print(f"You left the game at {_scene(history).score}.")
                return
    finally:
        if save and actions:
            end = history[-1].foundation_cards, history[-1].outcome
            with stops_deferred():  # a terminal that closes sends two
                write_games(save, [Record("you", rules, chosen, tuple(actions), *end)], append=True)
    _show(history)
    _sum_up(chosen, history)


def _scene(history: list[Game]) -> Scene:
    before = history[-2].observe() if len(history) > 1 else None
    return Scene.of(history[-1].observe(), history[-1].rules, before)


def _show(history: list[Game]) -> None:
    game = history[-1]
    print(f"\n{as_text(_scene(history))}")
    for number, action in enumerate(game.legal_moves(), start=1):
        print(f"{number:3}) {Pen().signs(describe_move(game, action))}")


def _take_turn(history: list[Game], actions: list[int]) -> bool:
    """Ask until the game changes. False means that the player has left."""
    while True:
        print("> ", end="", flush=True)
        line = sys.stdin.readline() if sys.stdin else ""
        if not line or not sys.stdin.isatty():
            print(printable(line.strip()))
        word = line.strip().lower()
        if not line or word in ("q", "quit", "exit"):
            return False
        if word in ("?", "help"):
            print(HELP)
        elif word in ("h", "hint"):
            _hint(history[-1])
        elif word in ("u", "undo"):
            if len(history) > 1:
                history.pop()
                actions.pop()
                return True
            print("There is no move to take back.")
        else:
            try:
                action = history[-1].parse_move(line)
            except ValueError as error:
                print(Pen().signs(str(error)))
                continue
            history.append(history[-1].copy())
            history[-1].play(action)
            actions.append(action)
            return True


def _hint(game: Game) -> None:
    agent, piles, legal = load("search", game.rules), game.observe()[None], game.legal_moves()
    choice = agent.act(piles, np.isin(range(action_count(game.rules)), legal)[None])[0]
    values = agent.values(piles)[0]
    print("Foundation cards at the end, as search estimates them (it is optimistic):")
    for number, action in enumerate(legal, start=1):
        mark = "  <- its choice" * bool(action == choice)
        print(
            f"{number:3}) {values[action]:4.1f}  {Pen().signs(describe_move(game, action))}{mark}"
        )


def _sum_up(deal: Deal, history: list[Game]) -> None:
    game = history[-1]
    print(f"{describe_result(_scene(history))}\n", flush=True)
    rows = [("you", game.foundation_cards, game.points, game.money)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that ppo was trained under other rules
        for name in _RIVALS:
            rival = evaluate(name, game.rules, [deal])
            rows.append((name, rival.foundation_cards[0], rival.points[0], rival.money[0]))
    cells = [(name, str(cards), str(points), dollars(money)) for name, cards, points, money in rows]
    terminal.print_table(("player", "cards", "points", "money"), cells)
    if game.outcome != Outcome.WON:
        print(f"\n{_VERDICTS[solve(deal, game.rules).verdict]}")
