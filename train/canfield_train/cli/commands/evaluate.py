"""`canfield evaluate`."""

import functools
import json
from pathlib import Path
from typing import Any

import click

import canfield_env
from canfield_agents import PuzzleScores
from canfield_agents.evaluation import tables
from canfield_agents.evaluation.jobs import Comparison, players_of
from canfield_agents.evaluation.outputs import check_outputs
from canfield_agents.puzzles import scoring
from canfield_agents.puzzles.puzzle import SHIPPED, as_puzzles
from canfield_env.support import checks
from canfield_env.support.files import atomic
from canfield_train.cli import options, terminal

QUICK_AGENTS = ("random", "greedy", "ppo")
DEFAULT_DEALS = 10_000
PLOT_FORMATS = ("png", "svg", "pdf")
_FOR_PUZZLES = {"puzzles", "seed", "csv", "out", "allow_changed", "games_at_once", "overwrite"}
_FOR_PUZZLES |= {"max_nodes", "workers", "ray"}


@click.command("evaluate")
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@options.deals_flags
@options.seed_flag
@options.json_flag
@click.option("--csv", type=options.PathText(), help="Write a row for each deal and agent.")
@click.option("--games", type=options.PathText(), help="Write every game's moves, as JSON Lines.")
@click.option("--plot", type=options.PathText(), help="Draw the results: .png, .svg or .pdf.")
@click.option("--ceiling", is_flag=True, help="Solve the deals too; add the winnable share won.")
@click.option("--adjust-luck", is_flag=True, help="Add the cards less their luck, which vary less.")
@click.option(
    "--puzzles",
    type=options.PathText(),
    is_flag=False,
    flag_value=str(SHIPPED),
    metavar="[FILE]",
    help="In place of deals, score one move in each puzzle of FILE, or of the shipped test set.",
)
@options.out_flag
@click.option(
    "--allow-changed",
    is_flag=True,
    help="Go on in --out with an agent that has changed, and mark it.",
)
@options.block_flag
@options.overwrite_flag
@options.nodes_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(agents: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Play each AGENT on the same deals (10,000 by default), and compare it with the first.

    An AGENT is random, greedy, ppo, planner, search or oracle, with options as in
    search:budget=100; chat:model=NAME,base_url=URL; a run folder or weights file; a sweep's folder,
    for its seeds together; a Stable-Baselines3 zip; or module:factory. With none, it compares
    random, greedy and ppo.

    Loading a zip runs code that is stored in it, and the weights of a user's own network import
    that network's module. Load only files that you trust.
    """
    if flags["puzzles"]:
        _score_puzzles(agents, as_json, flags)
        return
    deal_file, csv, plot, games = (flags[name] for name in ("deal_file", "csv", "plot", "games"))
    comparison = Comparison(job := options.take_job(flags, DEFAULT_DEALS), flags["max_nodes"])
    plot_format, is_piped = _plot_format(plot) if plot else "", bool(as_json or csv or games)
    with terminal.stdout_reserved(is_piped):
        entrants = options.find_entrants(agents or QUICK_AGENTS, job.rules, flags["max_nodes"])
    inputs = [deal_file, *(each for entrant in entrants for each in entrant.inputs)]
    outputs = {"--csv": csv, "--plot": plot, "--games": games}
    check_outputs(outputs, inputs, flags["out"], flags["overwrite"], players_of(entrants))
    with terminal.printed_at_the_end(functools.partial(_print, comparison, as_json)):
        with terminal.stdout_reserved(is_piped):
            comparison.run(entrants, flags["out"], games, flags["allow_changed"], flags["ceiling"])
        if csv:
            comparison.write_csv(csv)
        if plot:
            from canfield_agents.evaluation.plots import plot_evaluation

            with atomic(plot) as file:
                plot_evaluation(comparison.results, comparison.ceiling, file, plot_format)


def _print(comparison: Comparison, as_json: bool, failure: dict[str, str]) -> None:
    if not comparison.results:
        return
    summary = comparison.summary
    if as_json:
        print(json.dumps(summary | failure, indent=2))
        return
    agents, deals = summary["agents"], summary["deals"]
    print(f"{comparison.job.rules}, {deals:,} deals, with 95% intervals\n")
    terminal.print_table(*tables.score_table(agents, deals))
    if len(agents) > 1:
        print()
        terminal.print_table(*tables.difference_table(agents))
        for sentence in tables.unsettled(agents):
            print(sentence)
    _print_talk(agents)
    if comparison.ceiling:
        print()
        terminal.print_table(*tables.ceiling_table(agents))
        print(f"\n{comparison.ceiling}")


def _print_talk(summaries: list[tables.Summary]) -> None:
    headings, rows = tables.talk_table(summaries)
    if rows:
        print()
        terminal.print_table(headings, rows)


def _score_puzzles(agents: tuple[str, ...], as_json: bool, flags: options.Flags) -> None:
    options.refuse_others(flags, _FOR_PUZZLES, "--puzzles has its own positions and rules")
    if not agents and not Path(flags["puzzles"]).exists():
        raise ValueError(f"there is no file {flags['puzzles']}: name agents before --puzzles")
    agents = agents or QUICK_AGENTS
    puzzles, csv, scores = as_puzzles(flags["puzzles"]), flags["csv"], list[PuzzleScores]()
    rules, is_piped = scoring.rules_of(puzzles), bool(as_json or csv)
    with terminal.stdout_reserved(is_piped):
        entrants = options.find_entrants(agents, rules, flags["max_nodes"])
    inputs = [flags["puzzles"], *(each for entrant in entrants for each in entrant.inputs)]
    check_outputs({"--csv": csv}, inputs, flags["out"], flags["overwrite"])
    keywords = {key: flags[key] for key in ("seed", "out", "games_at_once", "allow_changed")}

    def show(failure: dict[str, str]) -> None:
        summaries = [each.summary for each in scores]
        if summaries and as_json:
            head = {"version": canfield_env.__version__, "rules": rules.to_dict()}
            body = {"seed": flags["seed"], "puzzles": len(puzzles), "agents": summaries}
            print(json.dumps(head | body | failure, indent=2))
        elif summaries:
            print(f"{rules}, {len(puzzles):,} puzzles, with 95% intervals\n")
            terminal.print_table(*scoring.score_table(summaries))
            _print_talk(summaries)

    with terminal.printed_at_the_end(show), terminal.stdout_reserved(is_piped):
        where = options.take_workers(flags)
        scores.extend(scoring.score_entrant(e, puzzles, **keywords, **where) for e in entrants)
    if csv:
        with atomic(csv, "w") as file:
            tables.write_csv(file, [each.table() for each in scores])


def _plot_format(plot: str) -> str:
    checks.require_extra("plot", "--plot")
    suffix = Path(plot).suffix[1:].lower()
    if suffix not in PLOT_FORMATS:
        raise ValueError(
            f"--plot takes a file that ends in .{', .'.join(PLOT_FORMATS)}; not {plot}"
        )
    return suffix
