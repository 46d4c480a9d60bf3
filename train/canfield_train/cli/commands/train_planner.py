"""`canfield train-planner`."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

import click

from canfield_agents.loading import BUILT_IN
from canfield_env.support.folders import fresh_name
from canfield_train.cli import options, terminal
from canfield_train.planner.run import Run, advance_run, create_run, read_settings
from canfield_train.planner.settings import NUMBERS, PlannerSettings, read_planner_config


def _flag(setting: dataclasses.Field[Any]) -> Any:
    kind = options.Count(*setting.metadata["range"]) if setting.type is int else float
    about = f"{setting.metadata['help']}  [default: {setting.default}]"
    return click.option(f"--{setting.name.replace('_', '-')}", type=kind, help=about)


@click.command("train-planner")
@click.option("--out", type=options.PathText(), help="The new run folder.  [default: runs/TIME]")
@click.option("--config", type=options.PathText(), help="A TOML settings file; flags go on top.")
@click.option("--resume", type=options.PathText(), help="Continue the run in this folder.")
@click.option(
    "--init-from",
    type=options.PathText(),
    help="Start from a preset's shipped weights, a run folder or a weights file.",
)
@options.rule_flags
@options.together(*map(_flag, NUMBERS))
@terminal.notices()
def command(resume: str | None, **flags: Any) -> int:
    """Train the planner's value network into a run folder, and print that folder's path.

    Ctrl-C saves and stops. With --resume, --games gives the run's new total length.
    """
    with terminal.StopRequest() as stop:
        folder, games = (_start(flags), None) if resume is None else (Path(resume), _total(flags))
        terminal.say(f"Training the planner on {read_settings(folder).rules} in {folder}")
        with terminal.progress_bar("Training", 1) as show:

            def go_on(run: Run) -> bool:
                show(run.share, _describe(run))
                return not stop.status

            run = advance_run(folder, games, go_on)
    if run.share < 1:
        again = f"canfield train-planner --resume {shlex.quote(str(folder))}"
        terminal.say(f"Stopped and saved after {run.games:,} games. To continue: {again}")
        return stop.status
    terminal.say(f"Finished: {_describe(run)}")
    print(f"./{folder}" if str(folder) in BUILT_IN else folder)
    return 0


def _describe(run: Run) -> str:
    return f"{run.games:,} games, {run.last_point['win_rate']:.1%} of validation deals won"


def _start(flags: options.Flags) -> Path:
    out, config = flags.pop("out"), flags.pop("config")
    settings = PlannerSettings() if config is None else read_planner_config(config)
    rules = options.take_rules(flags, settings.rules)
    given = {name: value for name, value in flags.items() if value is not None}
    folder = Path(out) if out else fresh_name("runs")
    create_run(folder, settings.changed({"rules": rules, **given}))
    return folder


def _total(flags: options.Flags) -> int | None:
    games: int | None = flags.pop("games")
    if given := [name.replace("_", "-") for name, value in flags.items() if value is not None]:
        raise ValueError(f"--resume keeps the run's own settings, so it takes no --{given[0]}")
    return games
