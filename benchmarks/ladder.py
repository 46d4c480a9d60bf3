"""The built-in agents on the test deals: wins, cards, money and processor time.

Usage: python benchmarks/ladder.py [AGENT@DEALS ...] [--rules PRESET] [--visibility V]

The agents take turns on tenths of their deals, so that a drift in the machine's speed hits all
alike. It prints the rows of the tables in docs/agents.md, and then each agent beside each earlier
one that played the same deals.
"""

import argparse
import dataclasses
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import numpy as np

from canfield_agents import Results, evaluate, load
from canfield_agents.evaluation.tables import plus_minus
from canfield_env import VALIDATION_DEALS, Rules
from canfield_env.deals.files import as_deals

LADDER = [
    "random@20000",
    "greedy@20000",
    "ppo@20000",
    "ppo-cards@20000",
    "planner@20000",
    "search:guided=true,budget=4@3000",
    "search@3000",
    "search:guided=true@3000",
    "oracle@3000",
]
TURNS = 10


@dataclasses.dataclass
class Entry:
    """An agent, with the folder in which each of its turns is kept as it ends.

    Attributes:
        checkout: of another release, whose code is to play.
    """

    name: str
    deals: int
    rules: Rules
    folder: Path
    checkout: Path | None = None

    def _file(self, turn: int) -> Path:
        return self.folder / quote(f"{self.name}@{self.deals}, {self.rules}, {turn}.npz", safe="")

    def _deals(self, turn: int) -> range:
        return range(self.deals * turn // TURNS, self.deals * (turn + 1) // TURNS)

    def lacks(self, turn: int) -> bool:
        return bool(self._deals(turn)) and not self._file(turn).exists()

    def play(self, turn: int) -> None:
        agent = load(self.name, self.rules)
        evaluate(agent, self.rules, VALIDATION_DEALS[:3])  # load every kernel
        started = time.process_time()
        results = evaluate(agent, self.rules, self._deals(turn))
        dataclasses.replace(results, seconds=time.process_time() - started).save(self._file(turn))

    def play_in(self, checkout: Path, turn: int, flags: list[str]) -> None:
        """Run this script on that checkout's packages."""
        path = os.pathsep.join(str(checkout / root) for root in ("", "agents", "train"))
        command = [sys.executable, __file__, f"{self.name}@{self.deals}", *flags]
        command += ["--keep", str(self.folder), "--turns", str(turn)]
        environment = os.environ | {"PYTHONPATH": path}
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)

    def results(self) -> Results:
        """Of all turns. `seconds` is processor time."""
        parts = [Results.load(self._file(turn)) for turn in range(TURNS) if self._deals(turn)]
        return dataclasses.replace(
            parts[0],
            name=f"{self.name} of {self.checkout.name}" if self.checkout else self.name,
            deals=as_deals(range(self.deals)),
            foundation_cards=np.concatenate([part.foundation_cards for part in parts]),
            outcome=np.concatenate([part.outcome for part in parts]),
            seconds=sum(part.seconds for part in parts),
        )


def _milliseconds(results: Results) -> float:
    return 1000 * results.seconds / len(results.deals)


def table_row(results: Results) -> str:
    summary = results.summary
    low, high = summary["win_rate_ci"]
    cards, money = (plus_minus(summary, key, ".1f") for key in ("mean_cards", "mean_money"))
    wins = f"{summary['win_rate']:.1%} ({100 * low:.1f}-{100 * high:.1f})"
    speed = f"{_milliseconds(results):.3g}"
    return f"| `{results.name}` | {len(results.deals):,} | {wins} | {cards} | {money} | {speed} |"


def pair_line(baseline: Results, results: Results) -> str:
    gap = results.difference(baseline)
    cards = "{:+.2f} cards ({:+.2f} to {:+.2f})".format(gap["mean_cards"], *gap["mean_cards_ci"])
    wins = "{:+.1%} wins ({:+.1%} to {:+.1%})".format(gap["win_rate"], *gap["win_rate_ci"])
    share = results.seconds / baseline.seconds
    return f"{results.name} beside {baseline.name}: {cards}, {wins}, in {share:.2f} of the time"


def measure(given: argparse.Namespace, folder: Path) -> None:
    rules = Rules.preset(given.rules, visibility=given.visibility)
    named = (entry.rpartition("@") for entry in given.entries)
    entries = [Entry(name, int(deals), rules, folder) for name, _, deals in named]
    if given.first_from:
        entries[0].checkout = given.first_from.resolve()
        entries[0].folder = folder / entries[0].checkout.name
    for turn, entry in itertools.product(given.turns, entries):
        entry.folder.mkdir(parents=True, exist_ok=True)
        if entry.lacks(turn) and entry.checkout:
            flags = ["--rules", given.rules, "--visibility", given.visibility]
            entry.play_in(entry.checkout, turn, flags)
        elif entry.lacks(turn):
            entry.play(turn)
    if left := [turn for turn in range(TURNS) if any(entry.lacks(turn) for entry in entries)]:
        print("Still to play: --turns", *left)
        return
    ladder = [entry.results() for entry in entries]
    print("\n".join(map(table_row, ladder)))
    for baseline, results in itertools.combinations(ladder, 2):
        if baseline.deals == results.deals:
            print(pair_line(baseline, results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="*", default=LADDER, metavar="AGENT@DEALS")
    parser.add_argument("--rules", default="classic")
    parser.add_argument("--visibility", default="top")
    parser.add_argument(
        "--keep",
        type=Path,
        help="keep each turn in this folder, and play only those that it lacks. "
        "It knows an agent by its name, so take a new one when code or weights change",
    )
    parser.add_argument(
        "--turns",
        type=int,
        nargs="+",
        choices=range(TURNS),
        default=range(TURNS),
        help="play only these, so that several processes can share one --keep",
    )
    parser.add_argument(
        "--first-from",
        type=Path,
        metavar="CHECKOUT",
        help="the first agent is played by this checkout of another release",
    )
    given = parser.parse_args()
    if given.first_from and not (given.first_from / "agents" / "canfield_agents").is_dir():
        parser.error(f"{given.first_from} is not a checkout of this project")
    if set(given.turns) != set(range(TURNS)) and not given.keep:
        parser.error("--turns needs --keep")
    with tempfile.TemporaryDirectory() as temporary:
        measure(given, given.keep or Path(temporary))


if __name__ == "__main__":
    main()
