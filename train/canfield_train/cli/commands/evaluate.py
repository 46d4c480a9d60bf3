"""`canfield evaluate`."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import click

import canfield_env
from canfield_agents import Results
from canfield_agents.evaluation.ceiling import Ceiling
from canfield_agents.evaluation.journal import Journal
from canfield_agents.evaluation.playing import evaluate_on
from canfield_agents.evaluation.results import together
from canfield_agents.loading import Found, find_agent, find_seeds, is_sweep
from canfield_env import Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.support import extras
from canfield_env.support.files import atomic
from canfield_train.cli import options, reports, terminal
from canfield_train.cli.commands.solve import solve_with_progress
from canfield_train.cli.outputs import check_outputs, stdout_reserved

QUICK_AGENTS = ("random", "greedy", "ppo")
DEFAULT_DEALS = 10_000
PLOT_FORMATS = ("png", "svg", "pdf")

Seeds = list[tuple[str, Found]]  # the named agents of a sweep, or just one


@click.command("evaluate")
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@options.deals_flags
@options.seed_flag
@options.json_flag
@click.option("--csv", type=options.PathText(), help="Write a row for each deal and agent.")
@click.option("--games", type=options.PathText(), help="Write every game's moves, as JSON Lines.")
@click.option("--plot", type=options.PathText(), help="Draw the results: .png, .svg or .pdf.")
@click.option("--ceiling", is_flag=True, help="Solve the deals too; add the winnable share won.")
@options.out_flag
@options.nodes_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(agents: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Play each AGENT on the same deals (10,000 by default), and compare it with the first.

    An AGENT is random, greedy, ppo, planner, search or oracle, with options as in
    search:budget=100; a run folder or weights file; a sweep's folder, for its seeds together; a
    Stable-Baselines3 zip; or module:factory. With none, it compares random, greedy and ppo.

    Loading a zip runs code that is stored in it, and the weights of a user's own network import
    that network's module. Load only files that you trust.
    """
    deal_file, csv, plot, games = (flags[name] for name in ("deal_file", "csv", "plot", "games"))
    rules, deals = options.take_rules(flags), options.take_deals(flags, DEFAULT_DEALS)
    plot_format = _plot_format(plot) if plot else ""
    names, budgets = agents or QUICK_AGENTS, {"oracle": {"max_nodes": flags["max_nodes"]}}
    is_piped = bool(as_json or csv or games)
    with stdout_reserved(is_piped):
        players = [
            find_seeds(name, rules)
            if is_sweep(name)
            else [(name, find_agent(name, rules, **budgets.get(name, {})))]
            for name in names
        ]
    files = [file for seeds in players for _, found in seeds for file in found.files]
    outputs = {"--csv": csv, "--plot": plot, "--games": games}
    check_outputs(outputs, [deal_file, *names, *files], flags["out"])
    report = _Report(rules, deals, flags["seed"], as_json)
    job = {"command": "evaluate", "agents": list(names), "seed": flags["seed"]}
    job |= {"max_nodes": flags["max_nodes"], "games": bool(games)}
    with report.printed():
        with (
            options.open_job(flags["out"], rules, deals, **job) as journal,
            atomic(games, "w") if games else contextlib.nullcontext() as records,
            stdout_reserved(is_piped),
        ):
            _play(report, list(zip(names, players, strict=True)), journal, records, flags)
        if csv:
            with atomic(csv, "w") as file:
                reports.write_csv(file, report.all_results, report.ceiling)
        if plot:
            from canfield_train.cli.plots import plot_evaluation

            with atomic(plot) as file:
                plot_evaluation(report.all_results, report.ceiling, file, plot_format)


@dataclass
class _Report:
    """The results so far."""

    rules: Rules
    deals: DealList
    seed: int
    as_json: bool
    all_results: list[Results] = field(default_factory=list)
    ceiling: Ceiling | None = None

    @contextlib.contextmanager
    def printed(self) -> Iterator[None]:
        """Print what was finished when the block ends, also if it ends badly."""
        try:
            yield
        except BaseException as error:
            if self.all_results:
                self._print({"error": str(error) or "interrupted"})
            raise
        self._print({})

    def _print(self, failure: dict[str, str]) -> None:
        summaries, count = reports.summarise(self.all_results, self.ceiling), len(self.deals)
        if self.as_json:
            head = {"version": canfield_env.__version__, "rules": self.rules.to_dict()}
            body = {"seed": self.seed, "deals": count, "agents": summaries}
            tail = {"ceiling": self.ceiling.summary} if self.ceiling else {}
            print(json.dumps(head | body | tail | failure, indent=2))
            return
        print(f"{self.rules}, {count:,} deals, with 95% intervals\n")
        terminal.print_table(*reports.score_table(self.all_results, summaries))
        if len(self.all_results) > 1:
            print()
            terminal.print_table(*reports.difference_table(self.all_results, summaries))
        if self.ceiling:
            print()
            terminal.print_table(*reports.ceiling_table(self.all_results, summaries))
            print(f"\n{reports.ceiling_line(self.ceiling)}")


def _play(
    report: _Report,
    players: list[tuple[str, Seeds]],
    journal: Journal,
    records: IO[str] | None,
    flags: options.Flags,
) -> None:
    rules, deals, seed, max_nodes = report.rules, report.deals, report.seed, flags["max_nodes"]
    parts = {n: journal.part(n, found.fingerprint) for _, seeds in players for n, found in seeds}
    with options.open_workers(flags) as pool:

        def play(name: str, found: Found) -> Results:
            with terminal.progress_bar(name, len(deals)) as show:
                keeping = show, parts[name], records
                return evaluate_on(pool, found.agent, name, rules, deals, seed, *keeping)

        for name, seeds in players:
            each = [play(*one) for one in seeds]
            report.all_results.append(together(name, each) if is_sweep(name) else each[0])
        if flags["ceiling"]:
            solutions = solve_with_progress(pool, journal, deals, rules, max_nodes)
            report.ceiling = Ceiling.of(each.verdict for each in solutions)


def _plot_format(plot: str) -> str:
    extras.require("plot", "--plot")
    suffix = Path(plot).suffix[1:].lower()
    if suffix not in PLOT_FORMATS:
        raise ValueError(
            f"--plot takes a file that ends in .{', .'.join(PLOT_FORMATS)}; not {plot}"
        )
    return suffix
