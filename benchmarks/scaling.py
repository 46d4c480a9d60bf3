"""How jobs grow: with a second worker, with ten times the games, and with the length of training.

Usage: python benchmarks/scaling.py [workers] [games] [resuming] [memory]    (Linux; all by default)
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from canfield_agents import evaluate

CANFIELD = (sys.executable, "-m", "canfield_train.cli")


def run(command: str) -> tuple[float, float]:
    """A command's seconds from start to exit, and its peak memory in MB."""
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*CANFIELD, *command.split()], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"canfield {command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def workers(rounds: int = 3) -> None:
    """One worker and two take turns, since a machine's speed can drift between two commands."""
    for command, deals in (("solve", 2000), ("evaluate search", 300)):
        run(f"{command} --deals 8")  # compiles
        ratios = []
        for _ in range(rounds):
            (one, memory), (two, _) = (
                run(f"{command} --deals {deals} --workers {n}") for n in (1, 2)
            )
            print(f"  {one:.1f} s and {memory:.0f} MB, then {two:.1f} s")
            ratios.append(one / two)
        print(f"{command}, {deals:,} deals: {statistics.median(ratios):.2f}x")


def games() -> None:
    """Memory, and the cost of `--out`: short rounds take turns, as the cost is below the noise."""
    run("evaluate random --deals 8")
    with tempfile.TemporaryDirectory() as folder:
        for deals in ("1e6", "1e7"):
            seconds, memory = run(f"evaluate random --deals {deals} --out {folder}/{deals}")
            print(f"{deals} random games with --out: {seconds:.0f} s, {memory:.0f} MB")

        def timed(out: Path | None) -> float:
            started = time.perf_counter()
            evaluate("random", deals=range(2**17), out=out)
            return time.perf_counter() - started

        ratios = [timed(Path(folder, f"round-{n}")) / timed(None) for n in range(41)]
    low, middle, high = statistics.quantiles(ratios)
    print(f"--out / without, random games: {middle:.3f}x   quartiles {low:.2f} and {high:.2f}")


def resuming(job: str = "solve --deals 2000 --json") -> None:
    """A job is killed after three quarters of a whole run's time, and started again."""

    def timed(flags: str, limit: float | None = None) -> tuple[float, bytes]:
        started, command = time.perf_counter(), [*CANFIELD, *f"{job} {flags}".split()]
        try:
            done = subprocess.run(command, capture_output=True, check=True, timeout=limit)
        except subprocess.TimeoutExpired:  # which has killed it
            return 0, b""
        return time.perf_counter() - started, done.stdout

    run("solve --deals 8")
    whole, answer = timed("")
    with tempfile.TemporaryDirectory() as folder:
        timed(f"--out {folder}", 0.75 * whole)
        rest, same = timed(f"--out {folder}")
    print(f"the rest of a killed solve / all: {rest / whole:.2f}x   {rest:.1f} s, {whole:.1f} s")
    print(f"Its answer is {'identical' if same == answer else 'DIFFERENT'}.")


def memory(seconds: int = 60) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [*CANFIELD, "train", "--out", f"{folder}/run", "--minutes", "60"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            sizes = []
            for _ in range(3):
                time.sleep(seconds / 2)
                status = Path(f"/proc/{process.pid}/status").read_text()
                sizes.append(int(status.split("VmHWM:")[1].split()[0]) / 1024)
            process.terminate()
    print(
        f"training's peak memory: {sizes[-1] / sizes[0]:.2f}x   "
        + ", ".join(f"{size:.0f} MB" for size in sizes),
        f"at steps of {seconds // 2} s",
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (workers, games, resuming, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
