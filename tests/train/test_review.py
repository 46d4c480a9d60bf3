"""`canfield review`."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

from canfield_agents import evaluate, play_games, read_games, review_games, write_games
from canfield_agents.review import reviews
from canfield_agents.review.judging import review_game
from canfield_env import Rules
from tests.helpers import DATA, ROOT

QUICK = ("--shuffles", 32, "--max-nodes", 10_000)
DEALS = ("--deals", 2, "--first", 8)
OPEN = Rules(visibility="all")
CASINO_WEIGHTS = ROOT / "agents" / "canfield_agents" / "weights" / "casino.npz"
CARD_AGENT = "random:actions=cards"
pytestmark = pytest.mark.filterwarnings("ignore:.*trained under other rules")


@pytest.mark.slow
def test_agent_and_its_records_get_the_same_review_on_any_number_of_workers(canfield):
    canfield("evaluate", "random", *DEALS, "--games", "a")
    direct = canfield("review", "random", *DEALS, *QUICK, "--json")
    assert canfield("review", "a", *QUICK, "--json", "--workers", 2, "--csv", "b").out == direct.out
    review = review_games(read_games("a"), 32, max_nodes=10_000)
    assert review.summary == json.loads(direct.out)
    with open("b", newline="") as file:
        rows, table = list(csv.DictReader(file)), review.table()
    assert rows == [
        {key: "" if cell is None else str(cell) for key, cell in zip(table, row, strict=True)}
        for row in zip(*table.values(), strict=True)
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
        ("greedy --job a", "not a job's folder"),
        ("greedy --shuffles 1", "from 32 to"),
        ("greedy --page-mb 9", "give --html FILE too"),
        ("greedy --html b --page-games 1,x", "it must be an integer"),
        ("greedy ppo --deals 2 --html b --page-games 5", "names game 5, but the review has only 4"),
        ("--games a --html b --page-games 5", "names game 5, but the review has only 4"),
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


@pytest.fixture
def reviewed(monkeypatch):
    """The numbers of the deals that are reviewed. Ctrl-C is pressed at the first try of deal 9."""
    numbers = []

    def review_one(record, *arguments):
        numbers.append(record.deal.number)
        if record.deal.number == 9 and numbers.count(9) == 1:
            raise KeyboardInterrupt
        return review_game(record, *arguments)

    monkeypatch.setattr(reviews, "review_game", review_one)
    return numbers


def test_ctrl_c_leaves_a_page_of_the_finished_games_and_a_job_that_goes_on(canfield, reviewed):
    command = ("review", "greedy", "--first", 8, "--visibility", "all", *QUICK)
    assert canfield(*command, "--deals", 2, "--job", "job", "--html", "a").status == 130
    page = Path("a").read_text("utf-8")
    assert ("Deal 8" in page, "Deal 9" in page, "cut short" in page) == (True, False, True)
    resumed = canfield(*command, "--deals", 3, "--job", "job", "--html", "a", "--json")
    assert reviewed == [8, 9, 9, 10]
    assert resumed == canfield(*command, "--deals", 3, "--html", "b", "--json")
    assert Path("a").read_bytes() == Path("b").read_bytes()
    assert "differs in its shuffles" in canfield(*command, "--job", "job", "--shuffles", 33).err


def test_job_never_takes_one_games_review_for_anothers(tmp_path, reviewed):
    first, second, third = play_games("greedy", OPEN, [0, 1, 20])
    review_games([first, second, third], 32, job=tmp_path / "job")
    kept = review_games([third, second, first], 32, job=tmp_path / "job")
    assert reviewed == [0, 1, 20, 20, 0]
    assert kept.summary == review_games([third, second, first], 32).summary


def test_job_refuses_an_agent_that_has_changed_or_marks_it(canfield):
    Path("liker.py").write_text(
        "import numpy as np\n"
        "class Agent:\n"
        "    def __init__(self, rules): self.liking = int(open('liking').read()) * np.arange(27)\n"
        "    def act(self, _, masks): return np.where(masks, self.liking, -99).argmax(axis=1)\n"
    )
    command = ("review", "liker:Agent", "--deal", 1, "--passes", 1, *QUICK, "--job", "job")
    for liking, status in (("1", 0), ("-1", 2)):
        Path("liking").write_text(liking)
        assert canfield(*command).status == status
    assert "liker:Agent (changed during the job)" in canfield(*command, "--allow-changed").out


@pytest.mark.parametrize(("release", "to_review"), [("2.0", [37, 1]), ("3.0", [1])])
def test_stored_job_goes_on_and_keeps_only_todays_verdicts(tmp_path, reviewed, release, to_review):
    job = shutil.copytree(DATA / f"release-{release}" / "review-job", tmp_path / "job")
    records = play_games("greedy", OPEN, [37, 1])
    first, _ = review_games(records, 32, max_nodes=10_000, job=job).summary["games"]
    assert reviewed == to_review
    assert (first["hindsight"]["winning_moves"], first["cost"]) == ([0, 10], 40)


def test_moves_that_the_env_made_for_a_model_are_named_in_every_output(canfield):
    record, _ = read_games(DATA / "release-3.0" / "unmasked-games.jsonl")
    write_games("a", [record])
    command = ("review", "a", *QUICK, "--job", "job")
    assert re.search(r"illegal actions.*illegal choice.*by the env", canfield(*command).out, re.S)
    report = json.loads(canfield(*command, "--json", "--csv", "b").out)
    ((agent,), (game,)) = report["agents"], report["games"]
    assert tuple(each["move"] for each in game["decisions"] if each["replaced"]) == record.replaced
    kinds = {each["kind"]: each["decisions"] for each in agent["kinds"]}
    assert agent["replaced_actions"] == kinds["illegal choice"] == 24
    with open("b", newline="") as file:
        assert sum(row["replaced"] == "True" for row in csv.DictReader(file)) == 24


def test_trained_agent_is_reviewed_under_its_own_rules(canfield):
    for flags, rules in (((), Rules.preset("casino")), (("--rules", "classic"), Rules())):
        answer = canfield("review", CASINO_WEIGHTS, "--deal", 1, *flags, *QUICK, "--json")
        assert Rules.from_dict(json.loads(answer.out)["games"][0]["rules"]) == rules


def test_agent_whose_actions_name_a_card_is_reviewed_in_the_ids_of_records(canfield):
    answer = canfield("review", CARD_AGENT, "--deal", 1, *QUICK, "--json")
    (game,), (record,) = json.loads(answer.out)["games"], play_games(CARD_AGENT, deals=[1])
    assert game["foundation_cards"] == evaluate(CARD_AGENT, deals=[1]).foundation_cards[0]
    assert game["decisions"]
    assert all(each["action"] == record.actions[each["move"] - 1] for each in game["decisions"])
