"""Which files may be written over: no input, and nothing that cannot be made again."""

import contextlib
import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from canfield_agents.jobs.job import JOB_FILE, RESULTS_FILE
from canfield_agents.loading import BUILT_IN, is_records
from canfield_agents.sweep_folder import PLAN_FILE, SUMMARY_FILE
from canfield_env.support import checks
from canfield_env.support.archive import kind_of_archive
from canfield_env.support.files import check_writable
from canfield_env.support.text_files import read_lines

PathLike = str | os.PathLike[str]

# What a run folder or a job's folder holds, besides the file that is played.
_KEPT_FILES = (
    "*.npz",
    "*.toml",
    "*.db",
    "run.json",
    "job.json",
    "model.zip",
    "progress.csv",
    "curve.png",
    "deals.txt",
)
_PLOT_FORMATS = ("png", "svg", "pdf")


def check_outputs(
    outputs: Mapping[str, PathLike | None],
    inputs: Iterable[PathLike | None] = (),
    job: PathLike | None = None,
    overwrite: bool = False,
) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something.

    `outputs` maps each flag to its path. An input that is a folder stands for our files in it.
    Outputs may lie in the folder of the `job`, which need not exist yet. If it does, it may keep
    the games that `--games` would replace, so that file is left for the job to judge.
    """
    protected = []
    for path in (Path(each) for each in (*inputs, job) if each):
        inside = [file for pattern in _KEPT_FILES for file in path.rglob(pattern)]
        inside += [plan.with_name(SUMMARY_FILE) for plan in path.rglob(PLAN_FILE)]
        protected += inside if path.is_dir() else [path]
    home = Path(job).resolve() if job else None
    needed = [home, *home.parents, home / JOB_FILE, home / RESULTS_FILE] if home else []
    claimed: dict[Path, str] = {}
    for flag, output in outputs.items():
        if output is None:
            continue
        target = Path(output).resolve()
        if (other := claimed.setdefault(target, flag)) != flag:
            raise ValueError(f"{other} and {flag} both need {output}: choose another")
        _refuse_inputs(flag, output, protected)
        is_for_the_job = flag == "--games" and home is not None and (home / RESULTS_FILE).exists()
        if not overwrite and not is_for_the_job:
            refuse_irreplaceable(output, () if flag == "--games" else None)
        if target in needed:
            raise ValueError(f"{flag} names {output}, which the job needs: choose another")
        if target.parent != home or target.parent.exists():
            check_writable(output)
    _refuse_inputs("standard output", 1, protected)


def refuse_irreplaceable(
    path: PathLike, kept_games: Iterable[str] | None = None, own_kind: str | None = None
) -> None:
    """Raise FileExistsError if the file there holds games, weights or results.

    Args:
        kept_games: given if records are to be written: the lines of those that a job has kept, and
            will write again. Besides these, only what built-in agents played may be replaced.
        own_kind: the kind of archive that is to be written, and may replace its like.
    """
    held = None
    if not os.path.isfile(path):
        return
    if is_records(path):
        held = "records of games, or puzzles" if kept_games is None else _lost(path, kept_games)
    elif zipfile.is_zipfile(path) and (own_kind is None or kind_of_archive(path) != own_kind):
        held = "weights, results or other work"
    if held:
        raise FileExistsError(
            f"{path} holds {held}, which would be lost: choose another file, or pass --overwrite "
            "(in Python, overwrite=True)"
        )


def _lost(path: PathLike, kept_games: Iterable[str]) -> str | None:
    """The first games in a file of records that could not be had again."""
    kept: set[bytes] | None = None
    for line in filter(str.strip, read_lines(path)):
        try:
            fields = json.loads(line)
            name, game = str(fields["agent"]), _game_of(fields)
        except (ValueError, LookupError, TypeError, RecursionError):
            return "records of games, or puzzles"
        if name.partition(":")[0] in BUILT_IN and fields.keys().isdisjoint(["custom", "replies"]):
            continue
        if kept is None:
            kept = {_game_of(json.loads(each)) for each in kept_games}
        if game not in kept:
            return f"the {'replies' if 'replies' in fields else 'games'} of {name!r}"
    return None


def _game_of(fields: Mapping[str, object]) -> bytes:
    """A digest of a record's game, which is the same whichever release wrote it."""
    game = fields["deal"], fields["actions"], fields.get("replies")
    return hashlib.sha256(json.dumps(game).encode()).digest()


def plot_format(path: PathLike) -> str:
    """The format that a plot's file asks for. Call it before the work, to refuse a bad one."""
    checks.require_extra("plot", "a plot")
    suffix = Path(path).suffix[1:].lower()
    if suffix not in _PLOT_FORMATS:
        raise ValueError(f"a plot's file must end in .{', .'.join(_PLOT_FORMATS)}; not {path}")
    return suffix


def _refuse_inputs(what: str, output: PathLike | int, inputs: list[Path]) -> None:
    for path in inputs:
        with contextlib.suppress(OSError):
            if path.is_file() and os.path.samestat(path.stat(), os.stat(output)):
                raise ValueError(
                    f"{what} would overwrite {path}, which is an input: choose another"
                )
