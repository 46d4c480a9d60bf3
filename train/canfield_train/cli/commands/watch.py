"""`canfield watch`."""

import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

import click
import numpy as np

from canfield_agents import Record, read_games, rollouts
from canfield_agents.agent import Player
from canfield_agents.evaluation.outputs import check_outputs
from canfield_agents.evaluation.records import (
    LONGEST_DELAY,
    captioned_scenes,
    deal_title,
    played_out,
    say_replaced,
)
from canfield_agents.evaluation.tables import label
from canfield_agents.players.policy import PolicyAgent
from canfield_env import Game, Games, Outcome, action_name
from canfield_env.deals.deal_list import DealList
from canfield_env.render.ansi import Pen, as_text
from canfield_env.render.scene import Scene
from canfield_env.support.files import atomic
from canfield_env.text.saying import describe_result, say_move
from canfield_train.cli import options, terminal

_MOST_LISTED = 6  # actions of a choice
_VALUES = {
    "cards": "{:.1f} more cards",
    "win": "a chance of {:.0%} to win",
    "money": "{:+.2f} dollars more",
}


@click.command("watch")
@click.argument("name", metavar="[AGENT]", required=False)
@options.deal_flag
@click.option("--games", type=options.PathText(), help="Replay a game of this file of records.")
@click.option("--game", type=options.Count(1, 10**12), help="Which one, from 1.  [default: 1]")
@click.option("--gif", type=options.PathText(), help="Write the game to this GIF instead.")
@click.option("--delay", type=float, default=0.5, show_default=True, help="Seconds per move.")
@options.overwrite_flag
@options.seed_flag
@options.import_flag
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

    At each choice of a trained policy, the terminal shows its probabilities and any value.

    AGENT is anything that `canfield evaluate` takes, but a sweep: name one seed's folder.
    Loading a zip with env= runs its code.
    """
    if not 0 <= delay <= LONGEST_DELAY:
        raise ValueError(f"--delay must be from 0 to {LONGEST_DELAY} seconds, not {delay}")
    notes: Mapping[int, str] = {}
    if games is not None:
        check_outputs({"--gif": gif}, [games], overwrite=overwrite)
        record = _recorded_game(games, {"AGENT": name, **flags})
        deal, rules, actions = record.deal, record.rules, _recorded_moves(record)
        player = label(record.agent, record.fair)
        is_forfeit = record.outcome == Outcome.FORFEIT
    elif name is None or flags["game"] is not None:
        raise click.UsageError("Missing argument: give an AGENT, or --games FILE [--game K]")
    else:
        deal = options.one_deal(flags["deal"])
        deals = DealList.of([deal])
        rules, (method,) = options.take_methods(flags, [name])
        if method.has_seeds:
            raise ValueError(
                f"{name} is a sweep, with an agent for each seed: name one seed's folder"
            )
        check_outputs({"--gif": gif}, method.inputs, overwrite=overwrite)
        (watched,) = method.players
        live = _LiveGame(watched, rollouts.Block(rules, deals, deals.seeds(flags["seed"])))
        actions, notes = live.moves(), live.notes
        player = label(name, watched.fair)
        is_forfeit = True  # if it stops before the end
    title = f"{deal_title(deal)}, {rules}, played by {player}"
    _show(title, captioned_scenes(Game(deal, rules), actions), notes, gif, delay, is_forfeit)


class _LiveGame:
    """One game, which is played as it is shown.

    Attributes:
        notes: what a policy makes of each choice, by the number of moves before it.
    """

    def __init__(self, player: Player, block: rollouts.Block) -> None:
        self._agent, self._rollout = player.agent, rollouts.start(player, block)
        self.notes: dict[int, str] = {}
        self._made = self._catch_up()

    def moves(self) -> Iterator[int]:
        yield from self._made
        while not self._rollout.is_over:
            self._rollout.step()
            count, self._made = len(self._made), self._catch_up()
            yield from self._made[count:]
        if self._rollout.replaced_actions:
            terminal.say(say_replaced(self._rollout.replaced_actions))

    def _catch_up(self) -> list[int]:
        """The moves so far. The choice that follows them gets its note."""
        made, block = self._rollout.moves()[0], self._rollout.block
        if isinstance(self._agent, PolicyAgent):
            game = played_out(block.deals[0], block.rules, made)
            self.notes[len(made)] = _opinion(self._agent, game)
        return made


def _opinion(policy: PolicyAgent, game: Game) -> str:
    """Its likeliest actions and its value, or nothing if it has no choice."""
    games = Games.from_games(game, policy.actions)
    seen, masks = games.observe(policy.observation, policy.memory), games.masks()
    if masks.sum() < 2:
        return ""
    chances = policy.probabilities(seen, masks)[0]
    legal = sorted(np.flatnonzero(masks[0]).tolist(), key=lambda action: -chances[action])
    lines = []
    for action in legal[:_MOST_LISTED]:
        by_card = policy.actions == "cards"
        name = (
            action_name(action, "cards", game.base) if by_card else say_move(game, action).caption
        )
        lines.append(f"{chances[action]:7.1%}  {name}")
    if rest := legal[_MOST_LISTED:]:
        lines.append(f"{chances[rest].sum():7.1%}  {len(rest)} more")
    if policy.has_values:
        value = _VALUES[policy.critic().reward].format(policy.state_values(seen)[0])
        lines.append(f"It expects {value}.")
    return "\n".join(lines)


def _recorded_moves(record: Record) -> Iterator[int]:
    yield from record.actions
    if record.replaced:
        terminal.say(say_replaced(len(record.replaced)))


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


def _show(
    title: str,
    scenes: Iterator[tuple[Scene, str]],
    notes: Mapping[int, str],
    gif: str | None,
    delay: float,
    is_forfeit: bool,
) -> None:
    if gif:
        from canfield_env.render.picture import write_gif

        shown = list(scenes)
        with atomic(gif) as file:
            write_gif(file, shown, delay)
        print(f"{title}. {describe_result(shown[-1][0], is_forfeit)}")
        return
    for moves, (scene, caption) in enumerate(scenes):
        if sys.stdout.isatty():
            click.clear()
        print(f"{title}\n{Pen().signs(caption)}\n\n{as_text(scene)}", flush=True)
        if note := notes.get(moves):
            print(Pen().signs(note), flush=True)
        if sys.stdout.isatty():
            time.sleep(delay)
    print(describe_result(scene, is_forfeit))
