"""`canfield review`."""

import functools
import json
from collections.abc import Iterable
from typing import Any

import click

from canfield_agents import Record, Review, read_games
from canfield_agents.evaluation.outputs import check_outputs
from canfield_agents.loading import is_records
from canfield_agents.review import summaries
from canfield_agents.review.expert import DEFAULT_SHUFFLES, LEAST_SHUFFLES, MOST_SHUFFLES
from canfield_agents.review.judging import GameReview
from canfield_agents.review.reviews import review_each
from canfield_train.cli import options, terminal

DEFAULT_DEALS = 100
_FOR_RECORDS = ("games", "html", "csv", "overwrite", "shuffles", "max_nodes", "workers", "ray")


@click.command("review")
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@options.deals_flags
@click.option("--games", type=options.PathText(), help="Review the games in this file of records.")
@options.seed_flag
@options.json_flag
@click.option("--html", type=options.PathText(), help="Write a page for stepping through games.")
@click.option("--csv", type=options.PathText(), help="Write a row for each decision.")
@options.overwrite_flag
@options.block_flag
@click.option(
    "--shuffles",
    type=options.Count(LEAST_SHUFFLES, MOST_SHUFFLES),
    default=DEFAULT_SHUFFLES,
    show_default=True,
    help="Shuffles of the unseen cards behind each move's cost.",
)
@options.nodes_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(agents: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Find the moves that cost each AGENT its games (on 100 deals by default).

    A fair expert, which knows only what the player knew, prices each move in foundation cards.
    The solver, which sees every card, adds whether the deal was winnable and which move lost it.

    An AGENT is anything that `canfield evaluate` takes; a sweep's seeds are reviewed one by one.
    Loading a zip runs its code, and weights of your own network import its module. In place of
    agents, give the files of records that `evaluate --games` or `play --save` wrote.
    """
    html, csv, shuffles = flags["html"], flags["csv"], flags["shuffles"]
    is_piped = bool(as_json or html or csv)
    games: list[GameReview] = []
    with terminal.stdout_reserved(is_piped):
        batches, inputs = _batches(agents, flags)
    check_outputs({"--html": html, "--csv": csv}, inputs, overwrite=flags["overwrite"])
    where, is_cut_short = options.take_workers(flags), True
    with terminal.printed_at_the_end(functools.partial(print_review, games, shuffles, as_json)):
        try:
            with terminal.stdout_reserved(is_piped):
                for records in batches:
                    games += review_each(records, shuffles, max_nodes=flags["max_nodes"], **where)
            is_cut_short = False
        finally:
            review = Review(shuffles, games, is_cut_short)
            if games and csv:
                review.write_csv(csv, overwrite=True)
            if games and html and (kept := review.write_html(html, overwrite=True)) < len(games):
                terminal.say(f"{html} has room for the {kept:,} costliest of {len(games):,} games.")


def _batches(
    names: tuple[str, ...], flags: options.Flags
) -> tuple[list[Iterable[Record]], list[Any]]:
    """The games of each agent, which are yet to be played, or of the files; and the inputs."""
    files = [*filter(is_records, names), *filter(None, [flags["games"]])]
    if not files:
        if not names:
            raise click.UsageError("Missing argument: give an AGENT, or --games FILE")
        deal_file, job = flags["deal_file"], options.take_job(flags, DEFAULT_DEALS)
        entrants = options.find_entrants(dict.fromkeys(names), job.rules, flags["max_nodes"])
        inputs = [deal_file, *(each for entrant in entrants for each in entrant.inputs)]
        return [job.records(entrant) for entrant in entrants], inputs
    if not set(names) <= set(files):
        raise ValueError("give agents or files of records, not both")
    options.refuse_others(flags, _FOR_RECORDS)
    for file in files:
        if next(read_games(file), None) is None:
            raise ValueError(f"{file} holds no games to review")
    return [(record for file in files for record in read_games(file))], files


def print_review(
    games: list[GameReview], shuffles: int, as_json: bool, failure: dict[str, str]
) -> None:
    if games and as_json:
        print(json.dumps(Review(shuffles, games).summary | failure))
    elif games:
        print(summaries.report(games))
