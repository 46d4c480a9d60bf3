"""`canfield solve`."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import click

import canfield_env
from canfield_agents.evaluation.ceiling import BLOCK, Ceiling, solve_all
from canfield_agents.evaluation.journal import Journal
from canfield_agents.workers.pool import Pool
from canfield_env import Deal, Rules, Solution, action_name
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import write_deals
from canfield_env.support.files import atomic
from canfield_train.cli import options, terminal
from canfield_train.cli.outputs import check_outputs, stdout_reserved
from canfield_train.cli.reports import ceiling_line

DEFAULT_DEALS = 1000
_LISTED = 20  # with more deals than this, only --moves and --json list each


@click.command("solve")
@options.deals_flags
@options.nodes_flag
@click.option("--moves", is_flag=True, help="List the winning moves.")
@options.json_flag
@click.option(
    "--save-winnable",
    type=options.PathText(),
    help="Write the winnable deals here. To train on them, use --first 4294967296.",
)
@options.out_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(
    max_nodes: int, moves: bool, as_json: bool, save_winnable: str | None, **flags: Any
) -> None:
    """Decide, with all cards known, which deals (1,000 by default) can be won.

    A verdict is winnable, unwinnable, or unknown if the solver ran out of nodes.
    """
    check_outputs({"--save-winnable": save_winnable}, [flags["deal_file"]], flags["out"])
    rules, deals = options.take_rules(flags), options.take_deals(flags, DEFAULT_DEALS)
    job = {"command": "solve", "max_nodes": max_nodes, "moves": moves}
    # The listing waits on disk: it may not fit in memory, and half of it would not be JSON.
    with tempfile.SpooledTemporaryFile(2**24, "w+") as listing:
        with (
            stdout_reserved(True),
            options.open_job(flags["out"], rules, deals, **job) as journal,
            options.open_workers(flags) as pool,
        ):
            solutions = solve_with_progress(pool, journal, deals, rules, max_nodes, moves)
            if as_json or moves or len(deals) <= _LISTED:
                solutions = _listed(listing, deals, solutions, as_json, moves)
            ceiling = Ceiling.of(each.verdict for each in solutions)
        try:
            if save_winnable:
                _save_winnable(save_winnable, deals.select(ceiling.winnable))
        finally:
            _print(rules, ceiling, listing, as_json)


def _save_winnable(path: str, winnable: DealList) -> None:
    with atomic(path, "w") as file:
        write_deals(file, winnable)
    if not winnable:
        terminal.say(f"Warning: no deal was winnable, so {path} is empty.")


def _print(rules: Rules, ceiling: Ceiling, listing: IO[str], as_json: bool) -> None:
    if as_json:
        head = {"version": canfield_env.__version__, "rules": rules.to_dict()}
        print(json.dumps({**head, "summary": ceiling.summary})[:-1] + ', "results": [')
    listing.seek(0)
    shutil.copyfileobj(listing, sys.stdout)
    if as_json:
        print("]}")
    elif len(ceiling.verdicts) > 1:
        print(f"{rules}, {len(ceiling.verdicts):,} deals. {ceiling_line(ceiling)}")


def solve_with_progress(
    pool: Pool, journal: Journal, deals: DealList, rules: Rules, max_nodes: int, moves: bool = False
) -> Iterator[Solution]:
    part = journal.part("the solver", lambda: str(BLOCK))
    with terminal.progress_bar("Solving", len(deals)) as show:
        for done, solution in enumerate(solve_all(pool, deals, rules, max_nodes, part, moves), 1):
            show(done)
            yield solution


def _listed(
    file: IO[str], deals: DealList, solutions: Iterator[Solution], as_json: bool, moves: bool
) -> Iterator[Solution]:
    for index, solution in enumerate(solutions):
        if as_json:
            comma = "," if index + 1 < len(deals) else ""
            print(json.dumps(_record(deals[index], solution, moves)) + comma, file=file)
        else:
            number = deals[index].number
            title = f"Deal {number}" if number is not None else f"Written deal {index + 1}"
            print(f"{title}: {solution.verdict} ({solution.nodes:,} nodes)", file=file)
            for step, action in enumerate(solution.moves if moves else (), start=1):
                print(f"{step:5}. {action_name(action)} [{action}]", file=file)
        yield solution


def _record(deal: Deal, solution: Solution, moves: bool) -> dict[str, Any]:
    return {
        "deal": str(deal),
        "deal_number": -1 if deal.number is None else deal.number,
        "verdict": solution.verdict,
        "nodes": solution.nodes,
        **({"moves": solution.moves} if moves else {}),
    }
