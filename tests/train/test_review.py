"""`canfield review`."""

import csv
import json
from pathlib import Path

import pytest

from canfield_agents import read_games, review_games
from canfield_agents.review import reviews
from canfield_agents.review.judging import review_game
from tests.helpers import DATA

QUICK = ("--shuffles", 32, "--max-nodes", 10_000)
DEALS = ("--deals", 2, "--first", 2**31)
pytestmark = pytest.mark.filterwarnings("ignore:.*trained under other rules")


@pytest.mark.slow
def test_agent_and_its_records_get_the_same_review_on_any_number_of_workers(canfield):
    canfield("evaluate", "random", *DEALS, "--games", "a")
    direct = canfield("review", "random", *DEALS, *QUICK, "--json")
    assert canfield("review", "a", *QUICK, "--json", "--workers", 2, "--csv", "b").out == direct.out
    review = review_games(read_games("a"), 32, max_nodes=10_000)
    assert review.summary == json.loads(direct.out)
    with open("b", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows == [
        {key: str(cell) for key, cell in zip(review.table(), row, strict=True)}
        for row in zip(*review.table().values(), strict=True)
    ]
    worst = max(rows, key=lambda row: float(row["cost"]))
    game = list(review.records[int(worst["game"]) - 1].positions())[int(worst["move"]) - 1]
    assert game.parse_move(worst["expert_move"]) == int(worst["expert_action"])
    assert "<td>random</td>" in review._repr_html_()
    report = json.loads(direct.out)
    costs = [sum(each["cost"] for each in game["decisions"]) for game in report["games"]]
    assert report["agents"][0]["mean_cost"] == pytest.approx(sum(costs) / 2)
    assert any(costs)


@pytest.mark.slow
def test_each_agent_is_summed_up_under_each_of_its_rules(canfield):
    answer = canfield("review", "--games", DATA / "format-1" / "games.jsonl", *QUICK, "--json")
    agents = json.loads(answer.out)["agents"]
    assert [(each["name"], each["rules"]["column_moves"], each["games"]) for each in agents] == [
        ("oracle", "whole", 1),
        ("greedy", "none", 1),
        ("greedy", "runs", 1),
        ("you", "whole", 1),
    ]
    assert (agents[3]["results"]["unfinished"], agents[3]["mean_cost_ci"]) == (1, None)


def test_table_names_rules_and_keeps_names_as_text(canfield):
    you = json.loads((DATA / "format-1" / "games.jsonl").read_text().splitlines()[-1])
    unplayed = you | {"agent": "[red]\x1b[2J", "rules": {"draw": 1}, "actions": []}
    Path("a").write_text(f"{json.dumps(you)}\n{json.dumps(unplayed)}")
    out = canfield("review", "--games", "a", *QUICK).out
    assert "you under classic " in out
    assert "[red]\\x1b[2J under classic (draw=1)" in out
    assert "unfinished" in out


def test_agent_that_sees_all_cards_is_labelled(canfield):
    assert "oracle (sees all cards)" in canfield("review", "oracle", "--deal", 0, *QUICK).out


def test_seeds_of_a_sweep_are_reviewed_one_by_one(canfield):
    answer = canfield("review", DATA / "format-1" / "sweep", "--deal", 1, *QUICK, "--json")
    names = [Path(each["name"]).name for each in json.loads(answer.out)["agents"]]
    assert names == ["trial-000-seed-1", "trial-000-seed-2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give an AGENT, or --games FILE"),
        ("ppo --games a", "not both"),
        ("--games a --rules casino", "leave out --rules"),
        ("--games a --deals 3", "leave out --deals"),
        ("--games empty", "empty holds no games"),
        ("--games cut", "cut, line 1: the record is cut short"),
        ("--games missing", "missing"),
        ("--games a --html ./a", "--html would overwrite a"),
        ("greedy --deal-file a --html a", "--html would overwrite a"),
        ("greedy --html nowhere/page.html", "nowhere/page.html"),
        ("greedy --shuffles 1", "from 32 to"),
    ],
)
def test_bad_input_is_refused_before_any_work(canfield, arguments, cause):
    text = (DATA / "format-1" / "games.jsonl").read_text()
    for name, content in {"a": text, "empty": "", "cut": text[:50]}.items():
        Path(name).write_text(content)
    answer = canfield("review", *arguments.split())
    assert (answer.status, answer.out, Path("a").read_text()) == (2, "", text)
    assert cause in answer.err


def test_failing_agent_is_named_and_the_finished_reviews_are_still_valid_json(canfield):
    Path("noisy_loser.py").write_text(
        "print('hello')\n"
        "class Agent:\n"
        "    def __init__(self, rules): pass\n"
        "    def act(self, observations, masks): print('thinking'); raise StopIteration\n"
    )
    agents = ("greedy", "noisy_loser:Agent")
    answer = canfield("review", *agents, "--deal", 0, *QUICK, "--json", "--html", "page.html")
    report = json.loads(answer.out)
    assert (answer.status, [each["name"] for each in report["agents"]]) == (2, ["greedy"])
    assert "the agent noisy_loser:Agent raised StopIteration" in report["error"]
    assert "The review was cut short" in Path("page.html").read_text("utf-8")


def test_ctrl_c_leaves_a_page_of_the_games_that_were_reviewed(canfield, monkeypatch):
    def review_one(record, **keywords):
        if record.deal.number == 1:
            raise KeyboardInterrupt
        return review_game(record, **keywords)

    monkeypatch.setattr(reviews, "review_game", review_one)
    assert canfield("review", "planner", "--deals", 2, *QUICK, "--html", "a").status == 130
    page = Path("a").read_text("utf-8")
    assert ("Deal 0" in page, "Deal 1" in page, "cut short" in page) == (True, False, True)
