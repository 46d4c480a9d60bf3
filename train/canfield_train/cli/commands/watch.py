"""`canfield watch`."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from canfield_agents import Agent, Record, read_games
from canfield_agents.agent import is_fair
from canfield_agents.evaluation.names import label
from canfield_agents.evaluation.outputs import check_outputs
from canfield_agents.evaluation.playing import (
    play_steps,
    replaced_actions,
    start_block,
    warn_of_replaced,
)
from canfield_agents.loading import find_agent
from canfield_env import Deal, Game, Rules
from canfield_env.constants import DRAW
from canfield_env.deals.deal_list import DealList
from canfield_env.render.scene import Scene
from canfield_env.render.text import Pen, as_text
from canfield_env.support.files import atomic
from canfield_env.text.moves import describe_move, describe_result
from canfield_train.cli import options, terminal


@click.command("watch")
@click.argument("name", metavar="[AGENT]", required=False)
@options.deal_flag
@click.option("--games", type=options.PathText(), help="Replay a game of this file of records.")
@click.option("--game", type=options.Count(1, 10**12), help="Which one, from 1.  [default: 1]")
@click.option("--gif", type=options.PathText(), help="Write the game to this GIF instead.")
@click.option("--delay", type=float, default=0.5, show_default=True, help="Seconds per move.")
@options.overwrite_flag
@options.seed_flag
@options.rule_flags
@terminal.notices()
def command(
    name: str | None,
    games: str | None,
    gif: str | None,
    delay: float,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Watch AGENT play a deal (a random one by default), or replay a recorded game.

    AGENT is anything that `canfield evaluate` takes. Loading a zip runs its code, and weights of
    your own network import its module.
    """
    if not 0 <= delay <= 60:
        raise ValueError(f"--delay must be from 0 to 60 seconds, not {delay}")
    if games is not None:
        check_outputs({"--gif": gif}, [games], overwrite=overwrite)
        record = _recorded_game(games, {"AGENT": name, **flags})
        deal, rules, actions = record.deal, record.rules, iter(record.actions)
        player = label(record.agent, record.fair)
    elif name is None or flags["game"] is not None:
        raise click.UsageError("Missing argument: give an AGENT, or --games FILE [--game K]")
    else:
        rules, deal = options.take_rules(flags), options.one_deal(flags["deal"])
        found = find_agent(name, rules)
        check_outputs({"--gif": gif}, [name, *found.files], overwrite=overwrite)
        player = label(name, is_fair(found.agent))
        actions = _played(found.agent, name, rules, deal, flags["seed"])
    title = f"{options.deal_title(deal)}, {rules}, played by {player}"
    _show(title, _scenes(Game(deal, rules), actions), gif, delay)


def _recorded_game(path: str, given: options.Flags) -> Record:
    number = given.pop("game") or 1
    for name, value in given.items():
        if value is not None and (name, value) != ("seed", 0):
            what = name if name.isupper() else f"--{name.replace('_', '-')}"
            raise ValueError(f"a recorded game is replayed as it was, so --games takes no {what}")
    count = 0
    for count, record in enumerate(read_games(path), start=1):
        if count == number:
            return record
    raise ValueError(f"there is no game {number:,} in {path}, which holds {count:,}")


def _played(agent: Agent, name: str, rules: Rules, deal: Deal, seed: int) -> Iterator[int]:
    """The agent's actions, with the draws that `evaluate` would make for it."""
    auto_draw, game = getattr(agent, "auto_draw", False), Game(deal, rules)
    batch = start_block(agent, name, rules, DealList.of([deal]), seed, auto_draw)
    steps = play_steps(agent, name, batch)
    while legal := game.legal_moves():
        action = DRAW if auto_draw and legal == [DRAW] else int(next(steps)[0])
        game.play(action)
        yield action
    warn_of_replaced(name, replaced_actions(agent))


def _scenes(game: Game, actions: Iterator[int]) -> Iterator[tuple[Scene, str]]:
    """The opening, then the table after each move, each with its caption."""
    yield Scene.of(game.observe(), game.rules), "The deal"
    for number, action in enumerate(actions, start=1):
        before, caption = game.observe(), f"{number}. {describe_move(game, action)}"
        game.play(action)
        yield Scene.of(game.observe(), game.rules, before), caption


def _show(title: str, scenes: Iterator[tuple[Scene, str]], gif: str | None, delay: float) -> None:
    if gif:
        from canfield_env.render.animation import write_gif

        shown = list(scenes)
        with atomic(gif) as file:
            write_gif(file, shown, delay)
        print(f"{title}. {describe_result(shown[-1][0])}")
        return
    for scene, caption in scenes:
        if sys.stdout.isatty():
            click.clear()
        print(f"{title}\n{Pen().signs(caption)}\n\n{as_text(scene)}", flush=True)
        if sys.stdout.isatty():
            time.sleep(delay)
    print(describe_result(scene))
