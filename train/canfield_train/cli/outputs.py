"""The files and the standard output of a command that runs for long."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from canfield_env.support.files import check_writable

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


def check_outputs(
    outputs: Mapping[str, str | None], inputs: Iterable[str | Path | None], job: str | None = None
) -> None:
    """Refuse, before any work, an output that cannot be written or would overwrite an input.

    `outputs` maps each flag to its path. An input that is a folder stands for our files in it.
    Outputs may lie in the folder of the `job`, which need not exist yet.
    """
    protected = []
    for path in (Path(each) for each in (*inputs, job) if each):
        inside = [file for pattern in _KEPT_FILES for file in path.rglob(pattern)]
        inside += [plan.with_name("summary.json") for plan in path.rglob("sweep.toml")]
        protected += inside if path.is_dir() else [path]
    claimed: dict[Path, str] = {}
    for flag, output in outputs.items():
        if output is None:
            continue
        if (other := claimed.setdefault(Path(output).resolve(), flag)) != flag:
            raise ValueError(f"{other} and {flag} name the same file")
        _refuse_inputs(flag, output, protected)
        target = Path(output).resolve()
        if job and not os.path.exists(job) and target.parent == Path(job).resolve():
            if any(map(target.match, _KEPT_FILES)):
                raise ValueError(f"{flag} names {output}, which the job may need: choose another")
        else:
            check_writable(output)
    _refuse_inputs("standard output", 1, protected)


def _refuse_inputs(what: str, output: str | int, inputs: list[Path]) -> None:
    for path in inputs:
        with contextlib.suppress(OSError):
            if path.is_file() and os.path.samestat(path.stat(), os.stat(output)):
                raise ValueError(
                    f"{what} would overwrite {path}, which is an input: choose another"
                )


@contextlib.contextmanager
def stdout_reserved(wanted: bool) -> Iterator[None]:
    """Meanwhile, what agents, workers and libraries print goes to standard error."""
    if not wanted:
        yield
        return
    stdout, saved = sys.stdout, os.dup(1)
    stdout.flush()
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
