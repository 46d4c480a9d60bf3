"""`canfield evaluate`."""

import functools
import json
from pathlib import Path
from typing import Any

import click

import canfield_env
from canfield_agents import Comparison, PuzzleScores
from canfield_agents.evaluation import tables
from canfield_agents.evaluation.comparison import check_files
from canfield_agents.evaluation.outputs import plot_format
from canfield_agents.loading import load_methods
from canfield_agents.puzzles.puzzle import SHIPPED, as_puzzles
from canfield_agents.puzzles.scoring import PuzzleTest
from canfield_env.support.files import atomic
from canfield_train.cli import options, terminal

QUICK_AGENTS = ("random", "greedy", "ppo")
DEFAULT_DEALS = 10_000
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
@options.allow_changed_flag
@options.import_flag
@options.block_flag
@options.overwrite_flag
@options.nodes_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(agents: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Play each AGENT on the same deals (10,000 by default), and compare it with the first.

    An AGENT is random, greedy, ppo, ppo-cards, planner, search or oracle, with options as in
    search:budget=100; chat:model=NAME,base_url=URL; a run folder or weights file; a sweep's folder,
    for its seeds together; a Stable-Baselines3 zip with its env, as in model.zip:env=Canfield-v0;
    or module:factory. With none, it compares random, greedy and ppo.

    Loading a zip with env= runs code that is stored in it, so load only one that you trust.
    """
    # Then standard output may be a pipe to a program, which an agent's printing would disturb.
    is_piped = bool(as_json or flags["csv"] or flags["games"])
    if flags["puzzles"]:
        _score_puzzles(agents, as_json, is_piped, flags)
    else:
        _compare(agents or QUICK_AGENTS, as_json, is_piped, flags)


def _compare(agents: tuple[str, ...], as_json: bool, is_piped: bool, flags: options.Flags) -> None:
    deal_file, csv, plot, games = (flags[name] for name in ("deal_file", "csv", "plot", "games"))
    if plot:
        plot_format(plot)
    with terminal.stdout_reserved(is_piped):
        evaluation, methods = options.take_evaluation(flags, agents, DEFAULT_DEALS)
    outputs = {"--csv": csv, "--plot": plot, "--games": games}
    check_files(outputs, deal_file, methods, flags["out"], flags["overwrite"])
    comparison = Comparison(evaluation, flags["ceiling"], flags["max_nodes"])
    with terminal.printed_at_the_end(functools.partial(_print, comparison, as_json)):
        with terminal.stdout_reserved(is_piped):
            comparison.run(
                methods,
                out=flags["out"],
                games=games,
                allow_changed=flags["allow_changed"],
                overwrite=flags["overwrite"],
                **options.take_workers(flags),
            )
        if csv:
            comparison.write_csv(csv, overwrite=True)
        if plot:
            from canfield_agents.evaluation.plots import save_plot

            save_plot(comparison.plot(), plot)


def _print(comparison: Comparison, as_json: bool, failure: dict[str, str]) -> None:
    if comparison.results:
        print(json.dumps(comparison.summary | failure, indent=2) if as_json else comparison)


def _score_puzzles(
    agents: tuple[str, ...], as_json: bool, is_piped: bool, flags: options.Flags
) -> None:
    options.refuse_others(flags, _FOR_PUZZLES, "--puzzles has its own positions and rules")
    file, csv = flags["puzzles"], flags["csv"]
    if not agents and not Path(file).exists():
        raise ValueError(f"there is no file {file}: name agents before --puzzles")
    test = PuzzleTest(as_puzzles(file), flags["seed"], flags["games_at_once"])
    with terminal.stdout_reserved(is_piped):
        _, methods = load_methods(agents or QUICK_AGENTS, test.rules, max_nodes=flags["max_nodes"])
    for method in methods:
        test.require_fit(method)
    check_files({"--csv": csv}, file, methods, flags["out"], flags["overwrite"])
    scores: list[PuzzleScores] = []
    with (
        terminal.printed_at_the_end(functools.partial(_print_puzzles, test, scores, as_json)),
        terminal.stdout_reserved(is_piped),
        test.open_job(flags["out"], **options.take_workers(flags)) as job,
    ):
        for method in methods:
            scores.append(test.scores(method, job, flags["allow_changed"]))
    if csv:
        with atomic(csv, "w") as output:
            tables.write_csv(output, [each.table() for each in scores])


def _print_puzzles(
    test: PuzzleTest, scores: list[PuzzleScores], as_json: bool, failure: dict[str, str]
) -> None:
    summaries = [each.summary for each in scores]
    if summaries and as_json:
        report = {
            "version": canfield_env.__version__,
            "rules": test.rules.to_dict(),
            "seed": test.seed,
            "puzzles": summaries[0]["puzzles"],
            "agents": summaries,
        }
        print(json.dumps(report | failure, indent=2))
    elif summaries:
        print(tables.puzzles_report(test.rules, summaries))
