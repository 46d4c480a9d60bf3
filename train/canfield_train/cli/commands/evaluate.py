"""`canfield evaluate`."""

import contextlib
import json
from pathlib import Path
from typing import Any

import click

import canfield_env
from canfield_agents import load
from canfield_agents.evaluation.ceiling import Ceiling
from canfield_agents.evaluation.playing import evaluate_on
from canfield_env.support import extras
from canfield_env.support.files import atomic
from canfield_train.cli import options, reports, terminal
from canfield_train.cli.commands.solve import solve_with_progress

QUICK_AGENTS = ("random", "greedy", "ppo")
DEFAULT_DEALS = 10_000
PLOT_FORMATS = ("png", "svg", "pdf")


@click.command("evaluate")
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@options.deals_flags
@options.seed_flag
@options.json_flag
@click.option("--csv", type=options.PathText(), help="Write a row for each deal and agent.")
@click.option("--plot", type=options.PathText(), help="Draw the results: .png, .svg or .pdf.")
@click.option("--ceiling", is_flag=True, help="Solve the deals too; add the winnable share won.")
@options.nodes_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(
    agents: tuple[str, ...],
    seed: int,
    as_json: bool,
    csv: str | None,
    plot: str | None,
    **flags: Any,
) -> None:
    """Play each AGENT on the same deals (10,000 by default), and compare it with the first.

    An AGENT is random, greedy, ppo, search or oracle, with options as in search:budget=100; a run
    folder or weights file; a Stable-Baselines3 zip; or module:factory. With none, it compares
    random, greedy and ppo.

    Loading a zip runs code that is stored in it. Load only zips that you trust.
    """
    rules, deals = options.take_rules(flags), options.take_deals(flags, DEFAULT_DEALS)
    plot_format = _plot_format(plot, csv) if plot else ""
    with contextlib.ExitStack() as stack:
        csv_file = stack.enter_context(atomic(csv, "w")) if csv else None
        plot_file = stack.enter_context(atomic(plot)) if plot else None
        budgets = {"oracle": {"max_nodes": flags["max_nodes"]}}  # the same as for --ceiling
        players = [(n, load(n, rules, **budgets.get(n, {}))) for n in agents or QUICK_AGENTS]
        all_results, ceiling = [], None
        with options.open_workers(flags) as pool:
            for name, agent in players:
                with terminal.progress_bar(name, len(deals)) as show:
                    all_results.append(evaluate_on(pool, agent, name, rules, deals, seed, show))
            if flags["ceiling"]:
                solutions = solve_with_progress(pool, deals, rules, flags["max_nodes"])
                ceiling = Ceiling.of(each.verdict for each in solutions)
        if csv_file:
            reports.write_csv(csv_file, all_results, ceiling)
        if plot_file:
            from canfield_train.cli.plots import plot_evaluation

            plot_evaluation(all_results, ceiling, plot_file, plot_format)
    summaries = reports.summarise(all_results, ceiling)
    if as_json:
        head = {"version": canfield_env.__version__, "rules": rules.to_dict(), "seed": seed}
        tail = {"ceiling": ceiling.summary} if ceiling else {}
        print(json.dumps({**head, "deals": len(deals), "agents": summaries, **tail}, indent=2))
        return
    print(f"{rules}, {len(deals):,} deals, with 95% intervals\n")
    terminal.print_table(*reports.score_table(all_results, summaries))
    if len(all_results) > 1:
        print()
        terminal.print_table(*reports.difference_table(all_results, summaries))
    if ceiling:
        print()
        terminal.print_table(*reports.ceiling_table(all_results, summaries))
        print(f"\n{reports.ceiling_line(ceiling)}")


def _plot_format(plot: str, csv: str | None) -> str:
    extras.require("plot", "--plot")
    if csv and Path(csv).resolve() == Path(plot).resolve():
        raise ValueError("--csv and --plot name the same file")
    suffix = Path(plot).suffix[1:].lower()
    if suffix not in PLOT_FORMATS:
        raise ValueError(
            f"--plot takes a file that ends in .{', .'.join(PLOT_FORMATS)}; not {plot}"
        )
    return suffix
