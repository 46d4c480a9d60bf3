"""`canfield watch`."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from canfield_agents import Agent, load
from canfield_agents.agent import is_fair
from canfield_agents.evaluation.playing import play_steps, start_block
from canfield_env import Deal, Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.render.scene import Scene
from canfield_env.render.text import Pen, as_text
from canfield_env.support.files import atomic
from canfield_train.cli import options, terminal
from canfield_train.cli.names import UNFAIR, printable
from canfield_train.cli.phrases import describe_move, describe_result


@click.command("watch")
@click.argument("name", metavar="AGENT")
@options.deal_flag
@click.option("--gif", type=options.PathText(), help="Write the game to this GIF instead.")
@click.option("--delay", type=float, default=0.5, show_default=True, help="Seconds per move.")
@options.seed_flag
@options.rule_flags
@terminal.notices()
def command(
    name: str, deal: str | None, gif: str | None, delay: float, seed: int, **flags: Any
) -> None:
    """Watch AGENT play a deal (a random one by default), move by move.

    AGENT is anything that `canfield evaluate` takes. Loading a zip runs its code.
    """
    if not 0 <= delay <= 60:
        raise ValueError(f"--delay must be from 0 to 60 seconds, not {delay}")
    rules, chosen = options.take_rules(flags), options.one_deal(deal)
    agent = load(name, rules)
    player = printable(name) + ("" if is_fair(agent) else f" ({UNFAIR})")
    title = f"{options.deal_title(chosen)}, {rules}, played by {player}"
    scenes = _scenes(agent, name, rules, chosen, seed)
    if gif:
        from canfield_env.render.animation import write_gif

        with atomic(gif) as file:
            shown = list(scenes)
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


def _scenes(
    agent: Agent, name: str, rules: Rules, deal: Deal, seed: int
) -> Iterator[tuple[Scene, str]]:
    """The opening, then the table after each move, each with its caption."""
    batch = start_block(agent, rules, DealList.of([deal]), seed, auto_draw=False)
    before = batch.game(0)
    yield Scene.of(before.observe(), rules), "The deal"
    for number, actions in enumerate(play_steps(agent, name, batch), start=1):
        after = batch.game(0)
        scene = Scene.of(after.observe(), rules, before.observe())
        yield scene, f"{number}. {describe_move(before, int(actions[0]))}"
        before = after
