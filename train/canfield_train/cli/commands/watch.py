"""`canfield watch`."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from canfield_agents import Record, read_games
from canfield_agents.agent import is_fair, talks
from canfield_agents.evaluation.names import label
from canfield_agents.evaluation.outputs import check_outputs
from canfield_agents.evaluation.playing import (
    play_live,
)
from canfield_agents.loading import find_agent
from canfield_env import Game, Outcome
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
        is_forfeit = record.outcome == Outcome.FORFEIT
    elif name is None or flags["game"] is not None:
        raise click.UsageError("Missing argument: give an AGENT, or --games FILE [--game K]")
    else:
        rules, deal = options.take_rules(flags), options.one_deal(flags["deal"])
        found = find_agent(name, rules)
        check_outputs({"--gif": gif}, [name, *found.files], overwrite=overwrite)
        player = label(name, is_fair(found.agent))
        is_forfeit = talks(found.agent)  # if it stops before the end
        actions = play_live(found.agent, name, rules, deal, flags["seed"])
    title = f"{options.deal_title(deal)}, {rules}, played by {player}"
    _show(title, _scenes(Game(deal, rules), actions), gif, delay, is_forfeit)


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


def _scenes(game: Game, actions: Iterator[int]) -> Iterator[tuple[Scene, str]]:
    """The opening, then the table after each move, each with its caption."""
    yield Scene.of(game.observe(), game.rules), "The deal"
    for number, action in enumerate(actions, start=1):
        before, caption = game.observe(), f"{number}. {describe_move(game, action)}"
        game.play(action)
        yield Scene.of(game.observe(), game.rules, before), caption


def _show(
    title: str, scenes: Iterator[tuple[Scene, str]], gif: str | None, delay: float, is_forfeit: bool
) -> None:
    if gif:
        from canfield_env.render.animation import write_gif

        shown = list(scenes)
        with atomic(gif) as file:
            write_gif(file, shown, delay)
        print(f"{title}. {describe_result(shown[-1][0], is_forfeit)}")
        return
    for scene, caption in scenes:
        if sys.stdout.isatty():
            click.clear()
        print(f"{title}\n{Pen().signs(caption)}\n\n{as_text(scene)}", flush=True)
        if sys.stdout.isatty():
            time.sleep(delay)
    print(describe_result(scene, is_forfeit))
