"""The cost that `canfield review` finds for each agent, and its time on one core.

Usage: python benchmarks/review.py [AGENT ...] [--deals N] [--first N] [--html FILE]

The time is the processor's, for the review alone: without starting, and without playing the games.
"""

import argparse
from pathlib import Path
from time import process_time

from canfield_agents import load
from canfield_agents.evaluation.recording import record_games
from canfield_agents.review.expert import DEFAULT_SHUFFLES
from canfield_agents.review.games import GameReview, review_all
from canfield_agents.review.summaries import summarise
from canfield_agents.workers.pool import Pool
from canfield_env import Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.solver import DEFAULT_NODES
from canfield_train.cli.review_page.page import make_page
from canfield_train.cli.review_page.tables import agent_table
from canfield_train.cli.terminal import print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "agents", nargs="*", default=["random", "greedy", "ppo", "planner", "search"]
    )
    parser.add_argument("--deals", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--html", type=Path, help="also write the page, and give its size")
    given = parser.parse_args()
    pool, deals = Pool(), DealList.of(range(given.first, given.first + given.deals))
    reviews: list[GameReview] = []
    seconds = []
    for name in given.agents:
        records = list(record_games(pool, load(name), name, Rules(), deals, 0))
        list(review_all(pool, records[:1], DEFAULT_SHUFFLES, 1000))  # load every kernel
        started = process_time()
        reviews += review_all(pool, records, DEFAULT_SHUFFLES, DEFAULT_NODES)
        seconds.append(f"{process_time() - started:.0f}")
    summaries = summarise(reviews)
    headings, rows = agent_table(summaries)
    print_table([*headings, "seconds"], [[*row, t] for row, t in zip(rows, seconds, strict=True)])
    if given.html:
        page, kept = make_page(reviews, summaries)
        given.html.write_text(page, "utf-8")
        print(f"{given.html}: {len(page.encode()):,} bytes, {kept} of {len(reviews)} games")


if __name__ == "__main__":
    main()
