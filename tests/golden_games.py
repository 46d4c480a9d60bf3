"""Games that must come out alike on every processor. It needs neither pytest nor torch.

Usage: python -m tests.golden_games [--record]

Observations and verdicts are promised, and come from tests/data/. The solver's node counts and the
players' moves may improve. They are in tests/golden_games.json, which `--record` writes anew.
"""

import csv
import hashlib
import json
import sys
from pathlib import Path

import llvmlite.binding
import numba

from canfield_agents import evaluate
from canfield_env import solve
from tests.helpers import DATA
from tests.trajectories import trajectories

RECORDED = Path(__file__).with_suffix(".json")
PRESETS = ("classic", "casino", "relaxed")
PLAYERS = (
    "random",
    "greedy",
    "planner",
    "search:budget=16,nodes=100",
)


def _digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def improvable():
    games = {}
    for preset in PRESETS:
        solutions = [solve(deal, preset, max_nodes=20_000) for deal in range(100)]
        games[f"solver, {preset}"] = [sum(each.nodes for each in solutions), _digest(solutions)]
        for player in PLAYERS:
            cards = evaluate(player, preset, range(20)).foundation_cards.tolist()
            games[f"{player}, {preset}"] = [sum(cards), _digest(cards)]
    return games


def wrong_verdicts():
    with open(DATA / "solvitaire-verdicts.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [
        f"the verdict on {row['deal'][:11]}... under {preset}"
        for row in rows
        for preset in ("classic", "relaxed")
        if {solve(row["deal"], preset, max_nodes=20_000).verdict, row[preset]}
        == {"winnable", "unwinnable"}
    ]


def differences(ours, path):
    recorded = json.loads(path.read_text())
    return [name for name in {**recorded, **ours} if ours.get(name) != recorded.get(name)]


if __name__ == "__main__":
    if "--record" in sys.argv:
        lines = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in improvable().items())
        RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        sys.exit()
    wrong = differences(trajectories(), DATA / "trajectories.json")
    wrong += differences(improvable(), RECORDED) + wrong_verdicts()
    processor = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    where = f"{llvmlite.binding.get_process_triple()} {processor}, numba {numba.__version__}"
    if wrong:
        sys.exit(f"Wrong on {where}: {'; '.join(wrong)}")
    print(f"The golden games are right on {where}.")
