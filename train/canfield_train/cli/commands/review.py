"""`canfield review`."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import click

import canfield_env
from canfield_agents import Record, read_games
from canfield_agents.agent import is_fair
from canfield_agents.evaluation.recording import record_games
from canfield_agents.loading import BUILT_IN, Found, find_agent, find_seeds, is_sweep
from canfield_agents.review.expert import DEFAULT_SHUFFLES, LEAST_SHUFFLES, MOST_SHUFFLES
from canfield_agents.review.games import GameReview, review_all
from canfield_agents.review.summaries import summarise
from canfield_agents.workers.pool import Pool
from canfield_env import Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.support.files import atomic
from canfield_train.cli import options, terminal
from canfield_train.cli.outputs import check_outputs, stdout_reserved
from canfield_train.cli.review_page import tables
from canfield_train.cli.review_page.page import make_page

DEFAULT_DEALS = 100
_FOR_RECORDS = ("games", "html", "shuffles", "max_nodes", "workers", "ray")


@click.command("review")
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@options.deals_flags
@click.option("--games", type=options.PathText(), help="Review the games in this file of records.")
@options.seed_flag
@options.json_flag
@click.option("--html", type=options.PathText(), help="Write a page for stepping through games.")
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
    agents, --games reviews the records that `evaluate --games` or `play --save` wrote.
    """
    is_piped, report = bool(as_json or flags["html"]), _Report(as_json, flags["shuffles"])
    with stdout_reserved(is_piped):
        source = _Recorded(agents, flags) if flags["games"] else _Players(agents, flags)
    check_outputs({"--html": flags["html"]}, source.inputs)
    report.unfair = source.unfair
    with report.printed():
        with stdout_reserved(is_piped), options.open_workers(flags) as pool:
            for rules in source.all_rules:
                BUILT_IN["planner"](rules)  # which warns if the expert was trained for other rules
            for title, records in source.batches(pool):
                with terminal.progress_bar(f"reviewing {title}", len(records)) as show:
                    reviews = review_all(pool, records, flags["shuffles"], flags["max_nodes"])
                    for done, review in enumerate(reviews, start=1):
                        report.reviews.append(review)
                        show(done)
        if flags["html"]:
            _write_page(flags["html"], report)


class _Players:
    """Agents, which have yet to play the games."""

    def __init__(self, names: tuple[str, ...], flags: options.Flags) -> None:
        if not names:
            raise click.UsageError("Missing argument: give an AGENT, or --games FILE")
        deal_file, budgets = flags["deal_file"], {"oracle": {"max_nodes": flags["max_nodes"]}}
        self._rules: Rules = options.take_rules(flags)
        self._deals: DealList = options.take_deals(flags, DEFAULT_DEALS)
        self._seed = flags["seed"]
        self._found: dict[str, Found] = {}
        for name in names:
            if is_sweep(name):
                self._found.update(find_seeds(name, self._rules))
            else:
                self._found[name] = find_agent(name, self._rules, **budgets.get(name, {}))
        files = [file for each in self._found.values() for file in each.files]
        self.inputs, self.all_rules = [deal_file, *names, *files], [self._rules]
        self.unfair = [name for name, each in self._found.items() if not is_fair(each.agent)]

    def batches(self, pool: Pool) -> Iterator[tuple[str, list[Record]]]:
        for name, found in self._found.items():
            records: list[Record] = []
            with terminal.progress_bar(f"playing {name}", len(self._deals)) as show:
                for record in record_games(
                    pool, found.agent, name, self._rules, self._deals, self._seed
                ):
                    records.append(record)
                    show(len(records))
            yield name, records


class _Recorded:
    """A file of records. It is read whole, so that a bad line shows before the long work."""

    def __init__(self, names: tuple[str, ...], flags: options.Flags) -> None:
        if names:
            raise ValueError("give agents or --games, not both")
        for name, value in flags.items():
            if name not in _FOR_RECORDS and value is not None and (name, value) != ("seed", 0):
                flag = f"--{name.replace('_', '-')}"
                raise ValueError(f"records bring their own deals and rules, so leave out {flag}")
        self._path = flags["games"]
        self._records = list(read_games(self._path))
        if not self._records:
            raise ValueError(f"{self._path} holds no games to review")
        self.inputs = [self._path]
        self.all_rules = list(dict.fromkeys(record.rules for record in self._records))
        self.unfair: list[str] = []  # a record does not say

    def batches(self, _pool: Pool) -> Iterator[tuple[str, list[Record]]]:
        yield self._path, self._records


@dataclass
class _Report:
    """The reviews so far."""

    as_json: bool
    shuffles: int
    unfair: list[str] = field(default_factory=list)
    reviews: list[GameReview] = field(default_factory=list)

    @contextlib.contextmanager
    def printed(self) -> Iterator[None]:
        """Print the games that were reviewed when the block ends, also if it ends badly."""
        failure: dict[str, str] = {}
        try:
            yield
        except BaseException as error:
            failure["error"] = str(error) or "interrupted"
            raise
        finally:
            if self.reviews:
                self._print(failure)

    def _print(self, failure: dict[str, str]) -> None:
        summaries = summarise(self.reviews, self.unfair)
        if self.as_json:
            head = {"version": canfield_env.__version__, "shuffles": self.shuffles}
            games = [review.to_dict() for review in self.reviews]
            print(json.dumps(head | {"agents": summaries, "games": games} | failure))
            return
        print(f"{tables.heading(summaries)}\n")
        terminal.print_table(*tables.agent_table(summaries))
        for summary, label in zip(summaries, tables.labels(summaries), strict=True):
            if summary["kinds"]:
                print()
                terminal.print_table(*tables.kind_table(summary, f"moves of {label}"))


def _write_page(path: str, report: _Report) -> None:
    page, kept = make_page(report.reviews, summarise(report.reviews, report.unfair))
    with atomic(path, "w") as file:
        file.write(page)
    if kept < len(report.reviews):
        terminal.say(
            f"{path} has room for the {kept:,} costliest of {len(report.reviews):,} games."
        )
