"""The solver beside Solvitaire (github.com/thecharlieblake/Solvitaire), on one core each.

Usage: python benchmarks/solver.py PATH_OF_SOLVITAIRE [--deals N] [--timeout SECONDS]

Each time is for all the deals, with those that a solver gave up on. Solvitaire's is the search
time that it reports, without its start and its clean-up; ours is the whole call.
"""

import argparse
import json
import subprocess
import tempfile
from time import perf_counter

from canfield_env import Deal, solve

PEER_GAMES = {"classic": "canfield-strict", "relaxed": "canfield"}
PEER_VERDICTS = {"solved": "winnable", "unsolvable": "unwinnable"}


def ask_peer(binary: str, preset: str, deal: Deal, timeout: float) -> tuple[str, float]:
    cards = [card.replace("T", "10") for card in deal.cards]
    piles = {
        "reserve": cards[:13],
        "foundations": [cards[13]],
        "tableau piles": [[card] for card in cards[14:18]],
        "stock": cards[18:][::-1],
    }
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(piles, file)
        file.flush()
        flags = ["--type", PEER_GAMES[preset], "--classify", "--timeout", str(int(1000 * timeout))]
        command = [binary, *flags, file.name]
        output = subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)
    _, verdict, milliseconds, *_ = output.splitlines()[-1].split(", ")
    return PEER_VERDICTS.get(verdict, "unknown"), int(milliseconds) / 1000


def ask_ours(preset: str, deal: Deal) -> tuple[str, float]:
    started = perf_counter()
    return solve(deal, preset).verdict, perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solvitaire")
    parser.add_argument("--deals", type=int, default=200)
    parser.add_argument("--timeout", type=float, default=20)
    parser.add_argument("--rules", choices=PEER_GAMES, nargs="+", default=list(PEER_GAMES))
    given = parser.parse_args()
    for number in range(20):  # load every kernel
        solve(number, max_nodes=5000)
    for preset in given.rules:
        deals = map(Deal.from_number, range(given.deals))
        pairs = [
            (ask_ours(preset, d), ask_peer(given.solvitaire, preset, d, given.timeout))
            for d in deals
        ]
        decided = [pair for pair in pairs if "unknown" not in (pair[0][0], pair[1][0])]
        for title, chosen in (("all", pairs), ("decided by both", decided)):
            mine, theirs = (sum(pair[side][1] for pair in chosen) for side in (0, 1))
            times = f"{mine:.2f} s against {theirs:.1f} s"
            print(f"{preset}, {title} ({len(chosen)}): {theirs / mine:.0f}x   {times}")
        unknown = [sum(pair[side][0] == "unknown" for pair in pairs) for side in (0, 1)]
        differing = sum(mine[0] != theirs[0] for mine, theirs in decided)
        print(f"{preset}: {unknown[0]} unknown against {unknown[1]}; {differing} verdicts differ")


if __name__ == "__main__":
    main()
