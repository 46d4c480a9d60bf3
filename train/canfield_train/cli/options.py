"""The flags that several subcommands share."""

import contextlib
import dataclasses
import functools
import secrets
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, TypeVar

import click
import loky

from canfield_agents.errors import call_agent
from canfield_agents.evaluation.blocks import Evaluation
from canfield_agents.jobs.pool import MAX_WORKERS
from canfield_agents.loading import Method, load_methods
from canfield_agents.provenance import require_unseen
from canfield_agents.user_code import import_module
from canfield_env import Deal, Rules
from canfield_env.batch import MAX_ENVS
from canfield_env.constants import LAST_DEAL
from canfield_env.deals.deal import as_deal
from canfield_env.deals.deal_list import MAX_DEALS, DealList
from canfield_env.deals.files import as_deals
from canfield_env.rules import COLUMN_MOVES, MAX_PASSES, PRESETS, VISIBILITIES
from canfield_env.solver import DEFAULT_NODES, MAX_NODES
from canfield_env.support import checks

F = TypeVar("F", bound=Callable[..., Any])
Flags = dict[str, Any]


class Count(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """An integer in a range, also written like 1e6 or 1_000_000."""

    name = "integer"

    def __init__(self, low: int, high: int, *words: str) -> None:
        self._low, self._high, self._words = low, high, words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in self._words:
            return value
        try:
            number = Decimal(value)
            if self._low <= number <= self._high and number == int(number):
                return int(number)
        except InvalidOperation:
            pass
        allowed = " or ".join(
            [f"an integer from {self._low:,} to {self._high:,}", *self._words[:1]]
        )
        return self.fail(f"it must be {allowed}, not {checks.brief(value)}", param, ctx)


class PathText(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A path, which an unset shell variable must not turn into the current folder."""

    name = "path"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if str(value).strip() else self.fail("the path is empty", param, ctx)


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


rule_flags: Callable[[Any], Any] = together(
    click.option(
        "--rules",
        type=click.Choice(list(PRESETS)),
        help="The variant. In classic a whole column may move onto another, in casino none may and "
        "base cards must go up, and in relaxed any run may. The next five flags change one rule "
        "each.  [default: classic, unless a trained agent or a config has others]",
    ),
    click.option(
        "--column-moves",
        type=click.Choice(COLUMN_MOVES),
        help="What may move between columns: nothing, a whole column, or any run.",
    ),
    click.option("--force-base/--no-force-base", default=None, help="Base cards must go up."),
    click.option("--draw", type=Count(1, 3), help="Cards turned by a draw, from 1 to 3."),
    click.option(
        "--passes",
        type=Count(1, MAX_PASSES, "unlimited", "none", "None"),
        metavar="N|unlimited",
        help="Passes through the stock.",
    ),
    click.option(
        "--visibility",
        type=click.Choice(VISIBILITIES),
        help="What the player sees: only the waste's top, every card that a draw turns (fan), or "
        "all cards.",
    ),
)
deal_flag = click.option("--deal", metavar="D", help="One deal: its number, or its 52 cards.")
deals_flags: Callable[[Any], Any] = together(
    click.option("--deals", type=Count(1, MAX_DEALS), help="The number of deals."),
    click.option(
        "--first", type=Count(0, LAST_DEAL), help="The number of the first deal.  [default: 0]"
    ),
    deal_flag,
    click.option("--deal-file", type=PathText(), help="The deals of this file."),
)
worker_flags: Callable[[Any], Any] = together(
    click.option(
        "--workers",
        type=Count(1, MAX_WORKERS, "all"),
        default="1",
        metavar="N|all",
        help="Local processes.",
    ),
    click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster."),
)
seed_flag = click.option(
    "--seed", type=Count(0, 2**63 - 1), default=0, help="Seeds the agents' own randomness."
)
nodes_flag = click.option(
    "--max-nodes",
    type=Count(1, MAX_NODES),
    default=DEFAULT_NODES,
    show_default=True,
    help="Give up on a deal after this many positions.",
)
out_flag = click.option(
    "--out",
    type=PathText(),
    help="Keep results in this folder as they finish. A later command reuses them.",
)
job_flag = click.option(
    "--job",
    type=PathText(),
    metavar="DIR",
    help="Keep the work in this folder as it finishes. The same command goes on from there.",
)
allow_changed_flag = click.option(
    "--allow-changed",
    is_flag=True,
    help="Go on with a job although its agent has changed, and mark the result.",
)
block_flag = click.option(
    "--games-at-once",
    type=Count(1, MAX_ENVS),
    help="Games in a block, in place of the agent's own 1,024. Make it small for a slow agent. "
    "For chat, the games that run side by side: 8 by default.",
)
overwrite_flag = click.option(
    "--overwrite", is_flag=True, help="Replace even a file that cannot be made again."
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _import_each(context: click.Context, _option: click.Parameter, names: Sequence[str]) -> None:
    context.meta["imports"] = names
    with contextlib.redirect_stdout(sys.stderr):  # standard output is for results
        for name in names:
            import_module(name, functools.partial(call_agent, name))


import_flag = click.option(
    "--import",
    metavar="MODULE",
    multiple=True,
    expose_value=False,
    callback=_import_each,
    help="Import this module first. Weights of your own network need the one with its class, "
    "since no file causes an import. May be repeated.",
)


def _take_rule_changes(flags: Flags) -> Flags:
    names = ("column_moves", "force_base", "draw", "passes", "visibility")
    changes = {name: value for name in names if (value := flags.pop(name)) is not None}
    if isinstance(changes.get("passes"), str):
        changes["passes"] = None
    return changes


def take_rules(flags: Flags, base: Rules | None = None) -> Rules:
    """Remove the rule flags from `flags`, and give their preset, or else `base`, so varied."""
    preset = flags.pop("rules")
    start = Rules.preset(preset) if preset else base or Rules()
    return dataclasses.replace(start, **_take_rule_changes(flags))


def take_methods(flags: Flags, names: Iterable[str]) -> tuple[Rules, list[Method]]:
    """Remove the rule flags from `flags`, and give the rules with the agents that play them."""
    return load_methods(
        list(names),
        flags.pop("rules"),
        changes=_take_rule_changes(flags),
        max_nodes=flags.get("max_nodes", DEFAULT_NODES),
    )


def take_deals(flags: Flags, default: int) -> DealList:
    """Remove the deal flags from `flags`, and give their deals."""
    count, first, deal, file = (flags.pop(name) for name in ("deals", "first", "deal", "deal_file"))
    if ((count, first) != (None, None)) + (deal is not None) + (file is not None) > 1:
        raise ValueError("give only one of --deals (with --first), --deal and --deal-file")
    if deal is not None:
        return DealList.of([one_deal(deal)])
    if file is not None:
        return as_deals(Path(file))
    return DealList.of(range(first or 0, (first or 0) + (count or default)))


def take_workers(flags: Flags) -> Flags:
    """The keywords `workers` and `ray`."""
    workers = flags["workers"]
    return {
        "workers": min(loky.cpu_count(), MAX_WORKERS) if workers == "all" else workers,
        "ray": flags["ray"],
    }


def take_evaluation(
    flags: Flags, names: Iterable[str], default_deals: int
) -> tuple[Evaluation, list[Method]]:
    """What the named agents play, and those agents."""
    deals = take_deals(flags, default_deals)
    rules, methods = take_methods(flags, names)
    for player in (player for method in methods for player in method.players):
        require_unseen(player, deals)  # before any job's folder is made
    keywords = {key: flags[key] for key in ("seed", "games_at_once", "adjust_luck") if key in flags}
    return Evaluation(rules, deals, **keywords), methods


def refuse_others(
    flags: Flags, allowed: Collection[str], why: str = "records bring their own deals and rules"
) -> None:
    """Refuse any flag that was given, but for these."""
    source = click.get_current_context().get_parameter_source
    for name in flags:
        is_given = source(name) is click.core.ParameterSource.COMMANDLINE
        if is_given and name not in allowed and (name, flags[name]) != ("seed", 0):
            raise ValueError(f"{why}, so leave out --{name.replace('_', '-')}")


def one_deal(deal: str | None) -> Deal:
    """The deal of `--deal`, or a random one with a number short enough to type again."""
    try:
        return as_deal(secrets.randbelow(10**6) if deal is None else deal)
    except ValueError as error:
        raise ValueError(f"--deal: {error}") from None
