"""`canfield review`."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Generator
from typing import Any

import click

from canfield_agents import Review, read_games
from canfield_agents.evaluation.comparison import check_files
from canfield_agents.evaluation.outputs import check_outputs
from canfield_agents.evaluation.resuming import is_mixed
from canfield_agents.evaluation.tables import MIXED
from canfield_agents.jobs.job import open_job
from canfield_agents.loading import is_records
from canfield_agents.review import summaries
from canfield_agents.review.expert import DEFAULT_SHUFFLES, LEAST_SHUFFLES, MOST_SHUFFLES
from canfield_agents.review.judging import GameReview
from canfield_agents.review.page import DEFAULT_MEGABYTES, MOST_MEGABYTES
from canfield_agents.review.reviews import review_on
from canfield_train.cli import options, terminal

DEFAULT_DEALS = 100
_FOR_RECORDS = (
    *("games", "html", "page_games", "page_mb", "csv", "overwrite"),
    *("shuffles", "max_nodes", "job", "workers", "ray"),
)

Reviews = Generator[GameReview, None, None]


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    parts = [] if text is None else text.split(",")
    return [options.Count(1, 10**12).convert(part, option, context) for part in parts]


@click.command("review")
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@options.deals_flags
@click.option("--games", type=options.PathText(), help="Review the games in this file of records.")
@options.seed_flag
@options.json_flag
@click.option("--html", type=options.PathText(), help="Write a page for stepping through games.")
@click.option(
    "--page-games",
    metavar="K,...",
    callback=_numbers,
    help="Put only these games on the page, by their numbers from 1.",
)
@click.option(
    "--page-mb",
    type=options.Count(1, MOST_MEGABYTES),
    help=f"The page's limit, in megabytes.  [default: {DEFAULT_MEGABYTES}]",
)
@click.option("--csv", type=options.PathText(), help="Write a row for each decision.")
@options.overwrite_flag
@options.job_flag
@options.allow_changed_flag
@options.block_flag
@options.import_flag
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

    An AGENT is anything that `canfield evaluate` takes, and plays under the rules that it was
    trained on unless you give others. A sweep's seeds are reviewed one by one. In place of agents,
    give the files of records that `evaluate --games` or `play --save` wrote.
    """
    files = [*filter(is_records, agents), *filter(None, [flags["games"]])]
    if not files and not agents:
        raise click.UsageError("Missing argument: give an AGENT, or --games FILE")
    if files and not set(agents) <= set(files):
        raise ValueError("give agents or files of records, not both")
    html, csv, shuffles = flags["html"], flags["csv"], flags["shuffles"]
    if not html and (flags["page_games"] or flags["page_mb"]):
        raise ValueError("--page-games and --page-mb are for the page: give --html FILE too")
    is_piped = bool(as_json or html or csv)
    reviews = _of_files(files, flags) if files else _of_agents(agents, flags)
    games: list[GameReview] = []
    is_cut_short = True
    with terminal.printed_at_the_end(functools.partial(print_review, games, shuffles, as_json)):
        try:
            with (
                terminal.stdout_reserved(is_piped),
                contextlib.closing(reviews),
            ):
                games += reviews  # which keeps those that came before a failure
            is_cut_short = False
        finally:
            review = Review(shuffles, games, is_cut_short)
            if games and csv:
                review.write_csv(csv, overwrite=True)
            if games and html:
                finished = [number for number in flags["page_games"] if number <= len(games)]
                megabytes = flags["page_mb"] or DEFAULT_MEGABYTES
                review.write_html(html, overwrite=True, games=finished or None, megabytes=megabytes)


def _check_page_games(flags: options.Flags, count: int) -> None:
    if (last := max(flags["page_games"], default=0)) > count:
        raise ValueError(f"--page-games names game {last:,}, but the review has only {count:,}")


def _of_files(files: list[str], flags: options.Flags) -> Reviews:
    options.refuse_others(flags, _FOR_RECORDS)
    records = []
    for file in files:
        if not (own := list(read_games(file))):
            raise ValueError(f"{file} holds no games to review")
        records += own
    _check_page_games(flags, len(records))
    outputs = {"--html": flags["html"], "--csv": flags["csv"]}
    check_outputs(outputs, files, flags["job"], flags["overwrite"])
    effort = {"shuffles": flags["shuffles"], "max_nodes": flags["max_nodes"]}
    with open_job(flags["job"], command="review", **options.take_workers(flags), **effort) as job:
        yield from review_on(job, records, **effort)


def _of_agents(names: tuple[str, ...], flags: options.Flags) -> Reviews:
    deal_file = flags["deal_file"]
    evaluation, methods = options.take_evaluation(flags, dict.fromkeys(names), DEFAULT_DEALS)
    outputs = {"--html": flags["html"], "--csv": flags["csv"]}
    check_files(outputs, deal_file, methods, flags["job"], flags["overwrite"])
    players = [player for method in methods for player in method.players]
    _check_page_games(flags, len(players) * len(evaluation.deals))
    effort = {"shuffles": flags["shuffles"], "max_nodes": flags["max_nodes"]}
    where = options.take_workers(flags)
    with evaluation.open_job(flags["job"], command="review", **where, **effort) as job:
        for player in players:
            evaluation.recognise(player, job, flags["allow_changed"])
        for player in players:
            records = list(evaluation.records(player, job))
            if is_mixed(job, player):
                name = f"{records[0].agent} ({MIXED})"
                records = [dataclasses.replace(record, agent=name) for record in records]
            yield from review_on(job, records, **effort)


def print_review(
    games: list[GameReview], shuffles: int, as_json: bool, failure: dict[str, str]
) -> None:
    if games and as_json:
        print(json.dumps(Review(shuffles, games).summary | failure))
    elif games:
        print(summaries.report(games))
