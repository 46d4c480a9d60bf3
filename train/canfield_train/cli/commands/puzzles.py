"""`canfield puzzles`."""

import collections
from typing import Any

import click

from canfield_agents import make_puzzles
from canfield_agents.puzzles.making import MAX_COUNT, SPLITS
from canfield_agents.puzzles.puzzle import LEVELS
from canfield_train.cli import options, terminal


@click.command("puzzles")
@click.option(
    "--count",
    type=options.Count(1, MAX_COUNT),
    default=1000,
    show_default=True,
    help="The number of puzzles.",
)
@click.option("--seed", type=options.Count(0, 2**63 - 1), default=0, help="Picks the deals.")
@click.option(
    "--split",
    type=click.Choice(list(SPLITS)),
    default="train",
    show_default=True,
    help="Take training deals, or test deals.",
)
@click.option("--out", type=options.PathText(), required=True, help="The file, as JSON Lines.")
@options.job_flag
@options.overwrite_flag
@options.worker_flags
@terminal.notices()
def command(count: int, seed: int, split: str, out: str, overwrite: bool, **flags: Any) -> None:
    """Make puzzles: positions with all cards shown, where some moves win and the others lose.

    The solver proves every move. Score agents on them with `canfield evaluate --puzzles FILE`.
    """
    where = options.take_workers(flags)
    puzzles = make_puzzles(
        count, seed, split, out=out, overwrite=overwrite, job=flags["job"], **where
    )
    levels = collections.Counter(puzzle.level for puzzle in puzzles)
    terminal.say(f"Wrote {out}: {', '.join(f'{levels[each]:,} {each}' for each in LEVELS)}.")
