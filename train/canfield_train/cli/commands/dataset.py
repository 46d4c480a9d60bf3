"""`canfield dataset`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from canfield_agents import Record
from canfield_agents.agent import is_fair
from canfield_agents.evaluation.recording import record_games
from canfield_agents.loading import find_agent
from canfield_env.batch import REWARDS
from canfield_env.deals.deal import FIRST_TRAINING_DEAL
from canfield_env.observations import OBSERVATIONS
from canfield_env.support import extras
from canfield_train.cli import options, terminal
from canfield_train.cli.names import UNFAIR, printable

DEFAULT_DEALS = 1000
_ENV_KEYWORDS = ("observation", "reward", "auto_draw", "memory")


@click.command("dataset")
@click.argument("agent")
@click.option("--id", "dataset_id", required=True, metavar="ID", help="As in canfield/planner-v0.")
@click.option(
    "--observation",
    type=click.Choice(list(OBSERVATIONS)),
    default="features",
    show_default=True,
    help="The observation to store, whichever the agent reads.",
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
@click.option("--overwrite", is_flag=True, help="Replace a dataset that has this id.")
@options.deals_flags
@options.seed_flag
@options.rule_flags
@options.worker_flags
@terminal.notices()
def command(agent: str, dataset_id: str, overwrite: bool, **flags: Any) -> None:
    """Write the games of AGENT as a Minari dataset (1,000 training deals by default).

    AGENT is any one agent that `canfield evaluate` takes. Loading a zip runs its code, and weights
    of your own network import its module.

    The dataset goes where Minari looks for it: under MINARI_DATASETS_PATH if that is set, and
    otherwise under ~/.minari/datasets.
    """
    extras.require("minari", "canfield dataset")
    from canfield_agents.datasets import dataset_folder, write_dataset

    if all(flags[name] is None for name in ("first", "deal", "deal_file")):
        flags["first"] = FIRST_TRAINING_DEAL
    rules, deals = options.take_rules(flags), options.take_deals(flags, DEFAULT_DEALS)
    folder, player = dataset_folder(dataset_id, overwrite), find_agent(agent, rules).agent
    if held_out := int(((deals.codes >= 0) & (deals.codes < FIRST_TRAINING_DEAL)).sum()):
        terminal.say(
            f"Warning: {held_out:,} of these deals are test or validation deals, which a learner "
            f"should not see. Training deals start at {FIRST_TRAINING_DEAL}."
        )
    who = agent if is_fair(player) else f"{agent} ({UNFAIR})"
    about = {
        "algorithm_name": agent,
        "description": f"Canfield solitaire under {rules}, played by {who} with seed "
        f"{flags['seed']}. The legal actions are in infos['action_mask'].",
    }
    keywords = {name: flags[name] for name in _ENV_KEYWORDS}
    with options.open_workers(flags) as pool, terminal.progress_bar(agent, len(deals)) as show:
        records = _counted(record_games(pool, player, agent, rules, deals, flags["seed"]), show)
        dataset = write_dataset(dataset_id, records, rules, keywords, about, overwrite)
    size = f"{dataset.total_episodes:,} episodes and {dataset.total_steps:,} steps"
    print(printable(f"Wrote {dataset_id} to {folder}: {size} of {who}."))


def _counted(records: Iterable[Record], show: Callable[[int], None]) -> Iterator[Record]:
    for done, record in enumerate(records, start=1):
        yield record
        show(done)


for _parameter in command.params:
    if isinstance(_parameter, click.Option) and _parameter.name == "first":
        _parameter.help = f"The number of the first deal.  [default: {FIRST_TRAINING_DEAL}]"
