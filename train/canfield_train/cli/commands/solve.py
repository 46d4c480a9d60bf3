"""`canfield solve`."""

import json
from typing import Any

import click

import canfield_env
from canfield_agents import Solutions, solve_deals
from canfield_agents.evaluation.outputs import check_outputs
from canfield_env import action_name
from canfield_env.deals.files import write_deals
from canfield_env.support.files import atomic
from canfield_train.cli import options, terminal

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
@options.overwrite_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(
    max_nodes: int, moves: bool, as_json: bool, save_winnable: str | None, **flags: Any
) -> None:
    """Decide, with all cards known, which deals (1,000 by default) can be won.

    A verdict is winnable, unwinnable, or unknown if the solver ran out of nodes.
    """
    out, outputs = flags["out"], {"--save-winnable": save_winnable}
    check_outputs(outputs, [flags["deal_file"]], out, flags["overwrite"])
    rules, deals = options.take_rules(flags), options.take_deals(flags, DEFAULT_DEALS)
    with terminal.stdout_reserved(True):
        where = options.take_workers(flags)
        solved = solve_deals(deals, rules, max_nodes=max_nodes, out=out, moves=moves, **where)
    try:
        if save_winnable:
            with atomic(save_winnable, "w") as file:
                write_deals(file, deals.select(solved.winnable))
            if not solved.winnable.any():
                terminal.say(f"Warning: no deal was winnable, so {save_winnable} is empty.")
    finally:
        (_print_json if as_json else _print_text)(solved, moves)


def _print_json(solved: Solutions, moves: bool) -> None:
    """A line at a time, since it may not fit in memory."""
    head = {"version": canfield_env.__version__, "rules": solved.rules.to_dict()}
    print(json.dumps({**head, "summary": solved.summary})[:-1] + ', "results": [')
    for count, (deal, solution) in enumerate(zip(solved.deals, solved, strict=True), start=1):
        entry = {"deal": str(deal), "deal_number": -1 if deal.number is None else deal.number}
        entry |= {"verdict": solution.verdict, "nodes": solution.nodes}
        line = json.dumps(entry | ({"moves": solution.moves} if moves else {}))
        print(f"{line}," if count < len(solved.deals) else line)
    print("]}")


def _print_text(solved: Solutions, moves: bool) -> None:
    if moves or len(solved.deals) <= _LISTED:
        for count, (deal, solution) in enumerate(zip(solved.deals, solved, strict=True), start=1):
            title = f"Written deal {count}" if deal.number is None else f"Deal {deal.number}"
            print(f"{title}: {solution.verdict} ({solution.nodes:,} nodes)")
            for step, action in enumerate(solution.moves, start=1):
                print(f"{step:5}. {action_name(action)} [{action}]")
    if len(solved.deals) > 1:
        print(f"{solved.rules}, {solved.summary['deals']:,} deals. {solved}")
