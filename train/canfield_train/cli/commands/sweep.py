"""`canfield sweep`."""

import collections
import json
import shlex
from collections.abc import Sequence
from typing import Any

import click

from canfield_agents.evaluation.tables import as_text, plus_minus
from canfield_agents.sweep_folder import read_summary
from canfield_train.cli import options, terminal
from canfield_train.runs.config import Config
from canfield_train.sweeps.sweep import folder_of, sweep


@click.command("sweep")
@click.option("--config", required=True, type=options.PathText(), help="Settings, with [sweep].")
@click.option(
    "--out", type=options.PathText(), help="The sweep's folder.  [default: sweeps/CONFIG]"
)
@options.json_flag
@options.rule_flags
@options.worker_flags
@options.import_flag
@terminal.notices()
def command(config: str, out: str | None, as_json: bool, **flags: Any) -> int:
    """Train several seeds of one config, or search its settings and then train seeds of the best.

    Each trial is a run folder. The same command continues a sweep that was stopped.
    """
    rules, folder = options.take_rules(flags, Config.read(config).rules), folder_of(config, out)
    try:
        with terminal.stdout_reserved(as_json):
            sweep(config, folder, rules=rules, **options.take_workers(flags))
    except KeyboardInterrupt:
        terminal.say(
            f"Stopped. Run the same command to continue the sweep in {shlex.quote(str(folder))}"
        )
        return 130
    summary = read_summary(folder)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        _report(summary)
    return 0


def _report(summary: dict[str, Any]) -> None:
    if summary["trials"]:
        states = collections.Counter(trial["state"] for trial in summary["trials"])
        best = ", ".join(f"{key} = {value}" for key, value in summary["best"].items())
        print("Trials:", ", ".join(f"{states[state]} {state}" for state in sorted(states)))
        print(f"Best: {best}\n")
    seeds, failed = len(summary["seeds"]), summary["failed_seeds"]
    across = f"across {seeds - failed} of {seeds} seeds (95%)" if failed else "across seeds (95%)"
    wins, cards = plus_minus(summary, "win_rate", ".2%"), plus_minus(summary, "mean_cards", ".2f")
    rows: list[Sequence[str]] = [*map(_row, summary["seeds"]), (across, "", wins, cards)]
    headings = "validation deals", "steps", "wins", "cards"
    print(as_text((headings, rows)))
    print(f"\nTrain these settings with: canfield train --config {shlex.quote(summary['config'])}")


def _row(run: dict[str, Any]) -> tuple[str, str, str, str]:
    name = f"seed {run['seed']}"
    if "error" in run:
        return name, "failed", "", ""
    return name, f"{run['steps']:,}", f"{run['win_rate']:.2%}", f"{run['mean_cards']:.2f}"
