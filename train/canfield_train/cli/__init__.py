"""The `canfield` command. Each subcommand is a module, imported only when it is used."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

_COMMANDS = {
    "train": "Train a PPO agent into a run folder.",
    "train-planner": "Train the planner's value network into a run folder.",
    "plot": "Draw the learning curves of runs, sweeps and entries.",
    "evaluate": "Compare agents on the same deals.",
    "benchmark": "Enter your own learning method on a track, or check an entry.",
    "review": "Find the moves that cost an agent its games.",
    "dataset": "Write games as a Minari dataset.",
    "solve": "Decide which deals can be won with all cards known.",
    "puzzles": "Make positions in which every move is proved to win or to lose.",
    "watch": "Watch an agent play one deal.",
    "play": "Play a deal yourself.",
    "sweep": "Train several seeds, or search for settings.",
}
_MISTAKE, _INTERRUPTED, _CLOSED_PIPE = 2, 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, variant = cmd_name.partition("-")
        home = importlib.import_module(f"{__name__}.commands.{module}")
        command: click.Command = getattr(home, variant or "command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        # click would answer these with a blank line or a status of its own.
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt:
            raise click.Abort from None
        except EOFError as error:
            raise RuntimeError(f"an input ended early: {error}") from error
        except BrokenPipeError:
            _drop_output()
            return _CLOSED_PIPE
        return result


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="canfield-env", message="canfield-env %(version)s")
def _canfield() -> None:
    """Canfield solitaire for reinforcement learning."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    if sys.stdout is None:
        return _refuse("standard output is closed")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(_canfield.main(arguments, "canfield", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return _MISTAKE
    except click.ClickException as error:
        return _refuse(error.format_message())
    except (click.Abort, KeyboardInterrupt):
        print("canfield: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        where = f"{error.filename}: " if error.filename else ""
        return _refuse(where + (error.strerror or str(error)), error)
    except (ValueError, ImportError, FloatingPointError, MemoryError) as error:
        return _refuse(str(error) or "out of memory", error)
    except Exception as error:
        trace = getattr(error, "where", None)  # an agent's error names itself
        if trace and os.environ.get("CANFIELD_DEBUG"):
            error.add_note(trace)
        kind = "" if trace else f"{type(error).__name__}: "
        return _refuse(f"{kind}{error} (CANFIELD_DEBUG=1 shows where)", error)


def _refuse(cause: str, error: Exception | None = None) -> int:
    if error is not None and os.environ.get("CANFIELD_DEBUG"):
        raise error
    notes = getattr(error, "__notes__", [])
    is_repeated = any(cause in note for note in notes)  # by a note that also says whose it is
    line = " ".join([*([] if is_repeated else cause.split()), *notes])
    # As `printable`, which cannot be imported if importing is what failed.
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
    print(f"canfield: error: {line}", file=sys.stderr)
    return _MISTAKE


def _drop_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
