"""Exact answers: `solve_moves`, and puzzles."""

import collections
import copy
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from canfield_agents import (
    load,
    make_puzzles,
    puzzle_reward,
    puzzle_rows,
    read_puzzles,
    score_puzzles,
)
from canfield_agents.puzzles.puzzle import SHIPPED
from canfield_env import Game, solve, solve_moves
from tests.helpers import DATA
from tests.model import Model

STORED = DATA / "release-1.2"
pytestmark = pytest.mark.filterwarnings("ignore:.*trained under other rules")


@pytest.fixture(scope="module")
def shipped():
    return read_puzzles()


def after(model, action):
    new = copy.copy(model)
    new.stock, new.waste, new.reserve = model.stock[:], model.waste[:], model.reserve[:]
    new.columns = [each[:] for each in model.columns]
    new.foundations = {suit: each[:] for suit, each in model.foundations.items()}
    new.play(action)
    return new


def can_win(start, most):
    """A plain search of every move of the model. None if it meets over `most` positions."""
    waiting, met = [start], set()
    while waiting and len(met) < most:
        model = waiting.pop()
        key = str((model.stock, model.waste, model.reserve, model.columns, model.turnovers))
        if model.outcome == "won":
            return True
        if model.outcome == "playing" and key not in met:
            met.add(key)
            waiting += [after(model, a) for a in sorted(model.legal(), key=lambda a: 0 < a < 7)]
    return None if waiting else False


@pytest.mark.slow
def test_exhaustive_search_of_the_model_confirms_the_small_puzzles(shipped):
    confirmed = collections.Counter()
    for puzzle in sorted(shipped, key=lambda each: len(each.game().stock + each.game().waste))[:60]:
        model = Model(puzzle.deal.cards, puzzle.rules)
        for action in puzzle.actions:
            model.play(action)
        assert model.legal() == sorted(puzzle.winning + puzzle.losing)
        for action in model.legal():
            verdict = can_win(after(model, action), 600)
            assert verdict in (None, action in puzzle.winning)
            confirmed[verdict] += 1
    assert min(confirmed[True], confirmed[False]) >= 20


def test_move_that_the_solver_cannot_decide_is_unknown():
    game = Game(2133)
    assert solve_moves(game, max_nodes=1) == dict.fromkeys(game.legal_moves(), "unknown")
    assert game.key() == Game(2133).key()
    game = Game(3)
    for action in solve(3).moves:
        game.play(action)
    assert solve_moves(game) == {}
    with pytest.raises(ValueError, match="takes a Game"):
        solve_moves(3)


def test_shipped_puzzles_are_proved_and_few_come_from_one_test_deal(shipped):
    deals = collections.Counter(each.deal.number for each in shipped)
    assert len({(each.deal, each.actions) for each in shipped}) == 1000
    assert (max(deals.values()), max(deals) < 2**31) == (2, True)
    for puzzle in shipped:
        wins, loses = (dict.fromkeys(puzzle.winning, "winnable"), puzzle.losing)
        assert solve_moves(puzzle.game()) == wins | dict.fromkeys(loses, "unwinnable")


def test_levels_mean_something_and_no_shortcut_scores_well(shipped):
    greedy, planner = (score_puzzles(name, shipped).summary for name in ("greedy", "planner"))
    assert greedy["levels"]["easy"]["solved"] > 0.9 > 0.1 > planner["levels"]["hard"]["solved"]
    assert planner["solved"] > 0.8
    shortcuts = (
        lambda _, masks: masks.argmax(1),  # always draw
        lambda _, masks: 1 + masks[:, 1:].argmax(1),
        lambda _, masks: 26 - masks[:, ::-1].argmax(1),
    )
    for act in shortcuts:
        assert score_puzzles(SimpleNamespace(act=act), shipped).summary["solved"] < 0.6


@pytest.mark.slow
def test_seed_gives_the_same_file_on_any_workers_and_training_puzzles_have_training_deals(canfield):
    assert canfield("puzzles", "--count", 12, "--seed", 5, "--out", "a", "--workers", 2).status == 0
    made = make_puzzles(12, 5, out="b")
    assert (Path("a").read_bytes(), read_puzzles("a")) == (Path("b").read_bytes(), made)
    assert min(each.deal.number for each in made) >= 2**32
    assert {each.level for each in made} == {"easy", "medium", "hard"}
    assert max(each.deal.number for each in make_puzzles(2, 5, "test")) < 2**31


def test_making_goes_on_from_its_job_without_searching_again(canfield, monkeypatch):
    assert canfield("puzzles", "--count", 3, "--out", "a", "--job", "job").status == 0
    monkeypatch.setattr("canfield_agents.puzzles.making.solve", None)
    assert make_puzzles(3, job="job") == read_puzzles("a")
    with pytest.raises(ValueError, match="differs in its seed"):
        make_puzzles(3, seed=1, job="job")


def test_repeated_puzzle_keeps_its_row_and_counts_once(shipped):
    once, thrice = (score_puzzles("greedy", shipped[:20] * times) for times in (1, 3))
    assert (thrice.summary, len(thrice.solved)) == (once.summary, 60)


def test_command_scores_by_level(canfield):
    command = "evaluate", "oracle", "random", "--puzzles", STORED / "puzzles.jsonl", "--out", "job"
    assert "medium" in canfield(*command, "--csv", "a.csv").out
    oracle, random = json.loads(canfield(*command, "--json").out)["agents"]
    assert oracle["solved"] == 1 > random["solved"]
    assert (oracle["fair"], random["fair"]) == (False, True)
    assert sum(each["puzzles"] for each in oracle["levels"].values()) == oracle["puzzles"] == 12
    assert len(Path("a.csv").read_text().splitlines()) == 1 + 2 * 12


def test_job_keeps_the_answers_of_an_agent_in_words(canfield):
    calls = []
    agent = SimpleNamespace(reply=lambda text: calls.append(text) or "draw")
    first, again = (score_puzzles(agent, STORED / "puzzles.jsonl", out="job") for _ in range(2))
    assert (again.summary, len(calls)) == (first.summary, 12)


def test_stored_job_of_puzzles_opens_and_knows_its_agent(canfield, monkeypatch):
    shutil.copytree(STORED / "puzzle-job", "job")
    fresh = score_puzzles("greedy", STORED / "puzzles.jsonl")
    with monkeypatch.context() as patch:
        patch.setattr(type(load("greedy")), "act", lambda _, __, masks: masks.argmax(1))
        with pytest.raises(ValueError, match="has changed"):
            score_puzzles("greedy", STORED / "puzzles.jsonl", out="job")
    scores = score_puzzles("greedy", STORED / "puzzles.jsonl", out="job")
    assert (scores.actions.tolist(), scores.solved.sum()) == (fresh.actions.tolist(), 6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "format version 2 needs a newer"),
        ({"actions": [26]}, "move 1: action 26"),
        ({"losing": []}, "must share out the legal moves"),
        ({"level": "tricky"}, "level must be"),
        ({"rules": {}}, "visibility must be"),
    ],
)
def test_bad_puzzle_is_named_by_its_line(canfield, changes, cause):
    first = SHIPPED.read_text().splitlines()[0]
    text = f"{first}\r\n\r\n{json.dumps(json.loads(first) | changes)}"
    Path("a").write_text(text, "utf-16", newline="")
    answer = canfield("evaluate", "greedy", "--puzzles", "a")
    assert (answer.status, "a, line 3: " in answer.err, cause in answer.err) == (2, True, True)


def test_puzzles_and_records_are_not_mixed_up_or_overwritten(canfield):
    shutil.copy(DATA / "format-1" / "games.jsonl", "games")
    shutil.copy(STORED / "puzzles.jsonl", "puzzles")
    assert "for canfield review" in canfield("evaluate", "--puzzles", "games").err
    assert "for canfield evaluate --puzzles" in canfield("review", "--games", "puzzles").err
    assert "--overwrite" in canfield("puzzles", "--count", 1, "--out", "games").err
    assert "--overwrite" in canfield("evaluate", "greedy", "--deals", 1, "--games", "puzzles").err
    assert "agents before --puzzles" in canfield("evaluate", "--puzzles", "greedy").err
    assert "leave out --deals" in canfield("evaluate", "--puzzles", "--deals", 5).err


def test_reward_tells_winning_losing_and_no_moves_apart(shipped):
    (row,), name = puzzle_rows(shipped[:1]), shipped[0].game().move_name
    wins, loses = name(shipped[0].winning[0]), name(shipped[0].losing[0])
    assert [each["role"] for each in row["prompt"]] == ["system", "user"]
    assert row["prompt"][1]["content"].startswith(shipped[0].game().describe())
    replies = [[{"role": "assistant", "content": f"Not {loses}. \\boxed{{{wins}}}"}], loses, "Hm."]
    rewards = puzzle_reward(prompts=[], completions=replies, puzzle=[row["puzzle"]] * 3)
    assert np.array_equal(rewards, [1, 0, -1])
    assert puzzle_reward([wins, None], shipped[:1] * 2) == [1, -1]
    with pytest.raises(ValueError, match="a list of completions"):
        puzzle_reward(wins, row["puzzle"])


def test_failed_seeds_of_a_sweep_show_in_its_scores(canfield):
    file = shutil.copytree(DATA / "format-1" / "sweep", Path("sweep")) / "summary.json"
    summary = json.loads(file.read_text())
    summary["seeds"].append({"seed": 3, "run": "trial-000-seed-3", "error": "it diverged"})
    file.write_text(json.dumps(summary))
    puzzles = STORED / "puzzles.jsonl"
    assert score_puzzles("sweep", puzzles).summary["failed_seeds"] == [3]
    assert "sweep (1 of 3 seeds failed)" in canfield("evaluate", "sweep", "--puzzles", puzzles).out
