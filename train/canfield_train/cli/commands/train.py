"""`canfield train` and `canfield train-planner`."""

import dataclasses
import functools
import json
import shlex
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from canfield_agents.loading import BUILT_IN
from canfield_agents.options import parse_options
from canfield_agents.user_code import import_named
from canfield_env.support.files import fresh_name
from canfield_env.support.progress import stops_handled_by
from canfield_train.base_settings import LENGTHS, BaseSettings
from canfield_train.cli import options, terminal
from canfield_train.planner.settings import PlannerSettings
from canfield_train.runs.config import Config, read_settings
from canfield_train.runs.loop import Status
from canfield_train.runs.run import (
    advance_run,
    as_launched,
    checked_callbacks,
    create_run,
    import_policy,
)
from canfield_train.settings import FOR_OWN_NETWORK, FOR_PILE_ACTIONS, Settings

if TYPE_CHECKING:
    from canfield_train.ppo.team import Team


def _widths(text: str) -> list[int]:
    return [int(width) for width in text.split(",")]


def _keywords(text: str) -> Any:
    return json.loads(text) if text.lstrip().startswith("{") else parse_options(text)


def _callback(text: str) -> Any:
    module, colon, name = text.partition(":")
    if not (module and colon and name):
        raise ValueError(f"--callback takes module:factory, not {text!r}")
    return import_named(module, name)()


def _help(field: dataclasses.Field[Any], kind: type[BaseSettings]) -> str:
    default = field.default
    if default in (None, dataclasses.MISSING):
        return str(field.metadata["help"])
    shown = ",".join(map(str, default)) if isinstance(default, tuple) else str(default)
    for case, defaults in ("your own network", FOR_OWN_NETWORK), ("piles", FOR_PILE_ACTIONS):
        if kind is Settings and field.name in defaults.keys() - {"actions"}:
            shown += f"; for {case}, {defaults[field.name]}"
    return f"{field.metadata['help']}  [default: {shown}]"


def _flag(field: dataclasses.Field[Any], about: str) -> Any:
    """The flag for one of the settings."""
    name, allowed = field.name.replace("_", "-"), field.metadata["allowed"]
    if field.name == "policy":
        return click.option("--policy", metavar="NAME", help=about)
    if field.name == "policy_kwargs":
        return click.option(f"--{name}", type=_keywords, metavar="TEXT", help=about)
    if field.type is bool:
        return click.option(f"--{name}/--no-{name}", default=None, help=about)
    if field.type == tuple[int, ...]:
        return click.option(f"--{name}", type=_widths, metavar="N,N", help=about)
    kind: Any = float
    if not allowed:
        kind = options.PathText()
    elif isinstance(allowed[0], str):
        kind = click.Choice(allowed)
    elif field.type in (int, int | None):
        kind = options.Count(*allowed)
    return click.option(f"--{name}", type=kind, help=about)


def _run_flags(kind: type[BaseSettings]) -> Any:
    fields = [each for each in dataclasses.fields(kind) if each.name != "rules"]
    return options.together(
        click.option(
            "--out", type=options.PathText(), help="The new run folder.  [default: runs/TIME]"
        ),
        click.option(
            "--config", type=options.PathText(), help="A TOML settings file; flags go on top."
        ),
        click.option("--resume", type=options.PathText(), help="Continue the run in this folder."),
        options.rule_flags,
        *(_flag(each, _help(each, kind)) for each in fields),
        terminal.notices(),
    )


@click.command("train")
@click.option("--callback", multiple=True, metavar="MODULE:FACTORY", help="Add an SB3 callback.")
@options.import_flag
@_run_flags(Settings)  # type: ignore[untyped-decorator]
def command(callback: tuple[str, ...], **flags: Any) -> int:
    """Train a policy with PPO into a run folder, and print that folder's path.

    Ctrl-C saves and stops. With --resume, --steps or --minutes gives the run's new total length,
    and --workers and --device may change. Under torchrun, its processes are the workers.
    """
    return as_launched(functools.partial(_train, "train", Settings, callback, **flags)) or 0


@click.command("train-planner")
@_run_flags(PlannerSettings)  # type: ignore[untyped-decorator]
def planner(**flags: Any) -> int:
    """Train the planner's value network into a run folder, and print that folder's path.

    Ctrl-C saves and stops. With --resume, --games gives the run's new total length.
    """
    return _train("train-planner", PlannerSettings, (), None, **flags)


def _train(
    name: str,
    kind: type[BaseSettings],
    factories: tuple[str, ...],
    team: "Team | None",
    resume: str | None,
    **flags: Any,
) -> int:
    callbacks = checked_callbacks([*map(_callback, factories)])
    if team and flags["workers"] not in (None, team.size):
        raise ValueError(f"torchrun has started {team.size} workers, so leave out --workers")
    with stops_handled_by(stop := terminal.StopRequest()):
        if resume is None:
            out, length = flags.pop("out"), {}
            folder = Path(out) if out else fresh_name("runs")
            create_run(folder, _new_settings(kind, flags))
        else:
            folder, length = Path(resume), _new_length(flags)
        _announce(read_settings(folder, kind), folder)
        again = f"To continue: canfield {name} --resume {shlex.quote(str(folder))}"
        with terminal.progress_bar("Training", 1) as show:

            def go_on(status: Status) -> bool:
                show(status.share, f"{status.done}, {status.score}")
                return not stop.status

            try:
                status = advance_run(folder, length, go_on, callbacks, team)
            except OSError as error:
                if error.errno is not None or isinstance(error, ChildProcessError):
                    error.add_note(f"(The last checkpoint is safe. {again})")
                raise
    if status.share < 1:
        terminal.say(f"Stopped and saved at {status.done}. {again}")
        if stop.status or not callbacks:  # a signal, to this worker or to another
            return stop.status or 128 + signal.SIGTERM
    else:
        terminal.say(f"Finished: {status.done}, {status.score}")
    print(f"./{folder}" if str(folder) in BUILT_IN else folder)
    return 0


def _announce(settings: BaseSettings, folder: Path) -> None:
    terminal.say(f"Training on {settings.game} in {folder}")
    if isinstance(settings, Settings) and ":" in settings.policy:
        rates = ", ".join(f"{key} {getattr(settings, key):g}" for key in FOR_OWN_NETWORK)
        terminal.say(f"{settings.policy} learns with {rates}")


def _new_settings(kind: type[BaseSettings], flags: options.Flags) -> BaseSettings:
    config = Config.read(flags.pop("config"), kind)
    rules = options.take_rules(flags, config.rules)
    given = _given(flags)
    if rules != config.rules:
        given["rules"] = rules
    settings: BaseSettings = config.settings(given)
    if "policy" in given:
        import_policy(given["policy"])
    return settings


def _new_length(flags: options.Flags) -> options.Flags:
    for name in _given(flags):
        if name not in (*LENGTHS, "device", "workers"):
            flag = name.replace("_", "-")
            raise ValueError(f"--resume keeps the run's own settings, so it takes no --{flag}")
    return _given(flags)


def _given(flags: options.Flags) -> options.Flags:
    return {name: value for name, value in flags.items() if value is not None}
