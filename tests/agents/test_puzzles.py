"""Exact answers: `solve_moves`, and puzzles."""

import collections
import copy
import dataclasses
import functools
import itertools
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from canfield_agents import (
    Puzzle,
    load,
    make_puzzles,
    puzzle_reward,
    puzzle_rows,
    read_puzzles,
    score_puzzles,
)
from canfield_agents.puzzles.puzzle import SHIPPED
from canfield_env import Deal, Game, Games, action_name, decode, solve, solve_moves
from canfield_env.games import as_pile_actions
from tests.helpers import DATA
from tests.model import Model
from tests.text_player import TextPlanner

STORED = DATA / "release-1.2"
OF_CARDS = DATA / "release-3.0" / "puzzles.jsonl"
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


def moves_of(puzzle, action):
    return as_pile_actions(puzzle.game(), [[action]], own_moves=False)[0]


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
        for action in puzzle.winning + puzzle.losing:
            verdict = can_win(functools.reduce(after, moves_of(puzzle, action), model), 600)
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
        verdicts = solve_moves(puzzle.game(), actions="cards")
        assert verdicts == wins | dict.fromkeys(loses, "unwinnable")
        assert (len(verdicts) >= 3, len(wins) <= len(loses)) == (True, True)


def test_levels_mean_something(shipped):
    quick, planner = (
        score_puzzles(name, shipped[:200]).summary["levels"]
        for name in ("planner:nodes=1", "planner")
    )
    assert quick["easy"]["solved"] > 0.9 > 0.1 > quick["medium"]["solved"]
    assert planner["medium"]["solved"] > 0.9 > 0.1 > planner["hard"]["solved"]


def by_card(act):
    return SimpleNamespace(act=act, actions="cards", observation="cards")


def preferring(liking, last):
    """A card agent that takes the first or the last of the actions that it likes best."""

    def act(rows, masks):
        likings = np.broadcast_to(liking(rows), (len(rows), 52, 4)).reshape(len(rows), -1)
        ties = np.arange(208) / (1e5 if last else -1e5)
        return 1 + np.where(masks[:, 1:], likings + ties, -np.inf).argmax(1)

    return by_card(act)


def in_talon(rows):
    return rows[..., 3:5].sum(-1, keepdims=True)


def turn_in_drawing(rows):
    """It rises in the order in which drawing brings the cards to the top."""
    return np.where(rows[..., 9:10], 0, rows[..., 11:12] + rows[..., 3:4])


RULES_OF_THUMB = {
    "any": lambda rows: 0,
    "up whenever possible": lambda rows: [1, 0, 0, 0],
    "table before talon": lambda rows: -in_talon(rows),
    "talon before table": in_talon,
    "the reserve first": lambda rows: rows[..., 2:3],
    "the earliest talon card": lambda rows: in_talon(rows) * (3 - turn_in_drawing(rows)),
    "the latest talon card": lambda rows: in_talon(rows) * (1 + turn_in_drawing(rows)),
}


def test_no_rule_of_thumb_beats_a_guess_by_five_points(shipped):
    guess = np.mean([len(each.winning) / len(each.winning + each.losing) for each in shipped])
    games = Games.from_games([each.game() for each in shipped], "cards")
    rows, masks = games.observe("cards"), games.masks()
    for (name, liking), last in itertools.product(RULES_OF_THUMB.items(), (False, True)):
        chosen = preferring(liking, last).act(rows, masks)
        solved = [action in each.winning for action, each in zip(chosen, shipped, strict=True)]
        assert abs(np.mean(solved) - guess) < 0.05, name
    assert score_puzzles("greedy", shipped).summary["solved"] < guess + 0.05


def test_card_agent_is_shown_every_puzzle_and_scored_on_its_own_action():
    puzzles, shown = read_puzzles(OF_CARDS), []
    agent = by_card(lambda rows, masks: shown.append(decode(rows)) or masks.argmax(1))
    scores = score_puzzles(agent, puzzles)
    np.testing.assert_array_equal(shown, [[each.game().observe() for each in puzzles]])
    assert scores.actions.tolist() == [min(each.winning + each.losing) for each in puzzles]
    assert scores.solved.tolist() == [min(each.winning) < min(each.losing) for each in puzzles]
    assert 0 < scores.solved.sum() < 12


def playing(lines):
    """A pile agent that plays a line in each row, and then the first legal action."""
    lines = [iter(each) for each in lines]
    return SimpleNamespace(
        act=lambda _, masks: [next(*each) for each in zip(lines, masks.argmax(1), strict=True)]
    )


def test_same_answer_scores_alike_by_card_by_pile_and_in_words(shipped):
    puzzles = [each for each in shipped[:40] for _ in each.winning + each.losing]
    actions = [action for each in shipped[:40] for action in each.winning + each.losing]
    expected = [action in each.winning for action, each in zip(actions, puzzles, strict=True)]
    names = [action_name(a, "cards", p.game().base) for a, p in zip(actions, puzzles, strict=True)]
    replies = iter(names)
    for agent in (
        by_card(lambda *_: actions),
        playing(map(moves_of, puzzles, actions)),
        SimpleNamespace(reply=lambda _: next(replies), actions="cards"),
    ):
        scores = score_puzzles(agent, puzzles)
        assert (scores.actions.tolist(), scores.solved.tolist()) == (actions, expected)
    assert puzzle_reward(names, puzzles) == expected
    assert any(name.endswith("space") for name in names)


def test_pile_agent_in_words_is_asked_until_it_has_moved_a_card():
    ours = score_puzzles(TextPlanner(read_puzzles(OF_CARDS)[0].rules), OF_CARDS)
    assert ours.actions.tolist() == score_puzzles("planner", OF_CARDS).actions.tolist()
    assert ours.talk["calls"] > 12


def test_draws_before_a_winning_move_on_the_table_are_judged_with_it(shipped, tmp_path):
    puzzles, lines, verdicts = [], [], []
    for puzzle in shipped[:150]:
        for move, *others in (moves_of(puzzle, action) for action in puzzle.winning):
            game = puzzle.game()
            if others or move in (1, 7, 8, 9, 10):  # it is a talon card's
                continue
            draws = -(-len(game.stock) // 3)
            for action in (line := [0] * draws + [move]):
                game.play(action)
            puzzles.append(puzzle)
            lines.append(line)
            verdicts.append(solve(game).verdict)
    scores = score_puzzles(playing(lines), puzzles, out=tmp_path / "job")
    assert set(verdicts) == {"winnable", "unwinnable"}
    assert scores.solved.tolist() == [each == "winnable" for each in verdicts]
    assert all(a in each.winning for a, each in zip(scores.actions, puzzles, strict=True))
    assert score_puzzles(playing(lines), puzzles, out=tmp_path / "job").summary == scores.summary


def test_agent_that_only_draws_has_made_no_move():
    scores = score_puzzles(playing([[]] * 12), OF_CARDS)
    assert (set(scores.actions), scores.solved.any()) == ({-1}, False)


def test_puzzles_of_pile_actions_score_pile_agents_as_before_and_refuse_card_agents(canfield):
    old = read_puzzles(SHIPPED.with_name("test-piles.jsonl"))
    assert score_puzzles("greedy", old).solved.sum() == 488
    flags = "--puzzles", STORED / "puzzles.jsonl", "--out", "job"
    answer = canfield("evaluate", "greedy", "random:actions=cards", *flags)
    assert (answer.status, answer.out, Path("job").exists()) == (2, "", False)
    assert "has card actions, which these puzzles cannot score" in answer.err
    with pytest.raises(ValueError, match="has card actions"):
        score_puzzles("ppo-cards", old[:1])
    with pytest.raises(ValueError, match="apart"):
        score_puzzles("greedy", old[:1] + read_puzzles(OF_CARDS))


def test_position_from_which_the_env_would_move_on_is_no_puzzle(shipped):
    starts = (dataclasses.replace(each, actions=()) for each in shipped)
    early = next(p for p in starts if Games.from_games(p.game(), "cards").foundation_cards[0] > 1)
    with pytest.raises(ValueError, match="the env would move on"):
        score_puzzles("greedy", [early])


def test_agent_is_not_scored_on_puzzles_from_a_deal_that_it_was_trained_on():
    game = Games([5], read_puzzles(OF_CARDS)[0].rules, "cards")
    first, *others = game.masks()[0].nonzero()[0].tolist()
    (line,) = as_pile_actions(Game(5, game.rules), [])
    puzzle = Puzzle(
        game.rules, Deal.from_number(5), tuple(line), (first,), tuple(others), "easy", "cards"
    )
    with pytest.raises(ValueError, match="trained on"):
        score_puzzles(DATA / "release-3.0" / "heir.npz", [puzzle])


@pytest.mark.slow
def test_seed_gives_the_same_file_on_any_workers_and_training_puzzles_have_training_deals(canfield):
    assert canfield("puzzles", "--count", 12, "--seed", 5, "--out", "a", "--workers", 2).status == 0
    made = make_puzzles(12, 5, out="b")
    assert (Path("a").read_bytes(), read_puzzles("a")) == (Path("b").read_bytes(), made)
    assert min(each.deal.number for each in made) >= 2**32
    assert {each.level for each in made} == {"easy", "medium", "hard"}
    assert max(each.deal.number for each in make_puzzles(2, 5, "test")) < 2**31


@pytest.mark.slow
def test_new_puzzles_do_not_reward_the_action_with_the_fewest_draws():
    """Among all choices in which half of the actions lose, it leads a guess by 28 points."""
    leads = []
    for puzzle in make_puzzles(40):
        legal = sorted(puzzle.winning + puzzle.losing)
        nearest = min(legal, key=lambda action: len(moves_of(puzzle, action)))
        leads.append((nearest in puzzle.winning) - len(puzzle.winning) / len(legal))
    assert abs(np.mean(leads)) < 0.15  # so few puzzles leave a slack of about four


def test_making_goes_on_from_its_job_without_searching_again(canfield, monkeypatch):
    assert canfield("puzzles", "--count", 3, "--out", "a", "--job", "job").status == 0
    monkeypatch.setattr("canfield_agents.puzzles.making.solve_moves", None)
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
        ({"format_version": 3}, "format version 3 needs a newer"),
        ({"actions": [26]}, "move 1: action 26"),
        ({"format_version": 1}, "must share out the legal moves"),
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


@pytest.mark.parametrize("file", [OF_CARDS, STORED / "puzzles.jsonl"], ids=["cards", "piles"])
def test_reward_tells_winning_losing_and_no_moves_apart(file):
    puzzle = read_puzzles(file)[0]
    (row,), legal = puzzle_rows([puzzle]), sorted(puzzle.winning + puzzle.losing)
    listed = row["prompt"][1]["content"].split("Legal moves: ")[1].split("; ")
    names = dict(zip(legal, listed, strict=True))
    wins, loses = names[puzzle.winning[0]], names[puzzle.losing[0]]
    assert ("You never draw yourself" in row["prompt"][0]["content"]) == (file == OF_CARDS)
    assert [each["role"] for each in row["prompt"]] == ["system", "user"]
    assert row["prompt"][1]["content"].startswith(puzzle.game().describe())
    replies = [[{"role": "assistant", "content": f"Not {loses}. \\boxed{{{wins}}}"}], loses, "Hm."]
    rewards = puzzle_reward(prompts=[], completions=replies, puzzle=[row["puzzle"]] * 3)
    assert np.array_equal(rewards, [1, 0, -1])
    assert puzzle_reward([wins, None], [puzzle] * 2) == [1, -1]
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
