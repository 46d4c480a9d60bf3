"""`canfield dataset`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import click

from canfield_agents import Record, read_games, write_dataset
from canfield_agents.evaluation.tables import printable
from canfield_agents.loading import is_records
from canfield_agents.players.planner import DEFAULT_NODES
from canfield_agents.players.planner.tree import MAX_NODES
from canfield_env import TRAINING_DEALS
from canfield_env.actions import ACTION_KINDS
from canfield_env.batch import REWARDS
from canfield_env.observations import OBSERVATIONS
from canfield_train.cli import options, terminal

DEFAULT_DEALS = 1000
_KEYWORDS = (
    *("actions", "observation", "reward", "auto_draw", "memory"),
    *("values", "nodes", "overwrite", "allow_held_out"),
)


@click.command("dataset")
@click.argument("agent", required=False)
@click.option("--games", type=options.PathText(), help="Take the games of this file of records.")
@click.option("--id", "dataset_id", required=True, metavar="ID", help="As in canfield/planner-v0.")
@click.option(
    "--actions",
    type=click.Choice(ACTION_KINDS),
    default="piles",
    show_default=True,
    help="The actions to store. Only piles can express the games of every agent.",
)
@click.option(
    "--observation",
    type=click.Choice(list(OBSERVATIONS)),
    help="The observation to store, whichever the agent reads.  "
    "[default: features; with card actions, cards]",
)
@click.option(
    "--reward",
    type=click.Choice(REWARDS),
    default="cards",
    show_default=True,
    help="The reward to store.",
)
@click.option("--auto-draw", is_flag=True, help="Leave out draws that are the only legal action.")
@click.option(
    "--memory/--no-memory", default=True, help="Whether observations remember buried cards."
)
@click.option("--values", is_flag=True, help="Keep the planner's value of every move in the infos.")
@click.option(
    "--nodes",
    type=options.Count(1, MAX_NODES),
    default=DEFAULT_NODES,
    show_default=True,
    help="Positions behind each of those values.",
)
@click.option("--overwrite", is_flag=True, help="Replace a dataset that has this id.")
@click.option(
    "--allow-held-out",
    is_flag=True,
    help="Take test and validation deals too. What learns from them cannot be scored on them.",
)
@options.deals_flags
@options.seed_flag
@options.block_flag
@options.import_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(agent: str | None, games: str | None, dataset_id: str, **flags: Any) -> None:
    """Write the games of a file, or of AGENT on 1,000 training deals, as a Minari dataset.

    AGENT is any one agent that `canfield evaluate` takes. It plays under the rules that it was
    trained on, unless you give others.

    The dataset goes where Minari looks for it: under MINARI_DATASETS_PATH if that is set, and
    otherwise under ~/.minari/datasets.
    """
    if (agent is None) == (games is None):
        raise click.UsageError("Give either an AGENT or --games FILE")
    if agent is None or is_records(agent):
        options.refuse_others(flags, (*_KEYWORDS, "workers"))
        records: Any = read_games(str(games or agent))
    else:
        if all(flags[name] is None for name in ("first", "deal", "deal_file")):
            flags["first"] = TRAINING_DEALS.start
        records = _games_of(agent, flags)
    with contextlib.closing(records):
        dataset = write_dataset(records, dataset_id, **{name: flags[name] for name in _KEYWORDS})
    size = f"{dataset.total_episodes:,} episodes and {dataset.total_steps:,} steps"
    print(printable(f"Wrote {dataset_id} to {dataset.storage.data_path.parent}: {size}."))


def _games_of(agent: str, flags: options.Flags) -> Iterator[Record]:
    evaluation, (method,) = options.take_evaluation(flags, [agent], DEFAULT_DEALS)
    if method.has_seeds:
        raise ValueError(f"{agent} is a sweep, and a dataset takes one agent: name a seed's folder")
    with evaluation.open_job(None, **options.take_workers(flags)) as job:
        yield from evaluation.records(method.players[0], job)


for _parameter in command.params:
    if isinstance(_parameter, click.Option) and _parameter.name == "first":
        _parameter.help = f"The number of the first deal.  [default: {TRAINING_DEALS.start}]"
