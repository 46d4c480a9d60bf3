"""The tracks, and what a task lets a learner do."""

import copy
import dataclasses
import importlib
import json
import multiprocessing
import pickle

import gymnasium
import numpy as np
import pytest

from canfield_agents import TRACKS, Task, Track, benchmark, evaluate, load
from canfield_env import VALIDATION_DEALS, CanfieldEnv, Game, Games, Rules, solve
from examples import recurrent_ppo
from examples.remembering_agent import Memory, Remembering

FEATURES = TRACKS["features"]


def test_released_tracks_never_change():
    usual = {"rules": "classic", "observation": "cards", "memory": True, "auto_draw": True}
    forgetful = {"observation": "piles", "memory": False, "auto_draw": False}
    assert {name: (dict(t.keywords), t.steps, t.deals) for name, t in TRACKS.items()} == {
        "features": (usual | {"observation": "features"}, 5_000_000, range(10_000)),
        "cards": (usual, 2_000_000, range(10_000)),
        "moves": (usual | {"actions": "cards"}, 2_000_000, range(10_000)),
        "memory": (usual | forgetful, 10_000_000, range(10_000)),
        "open": (usual | {"rules": Rules(visibility="all")}, 2_000_000, range(10_000)),
        "open-moves": (
            usual | {"rules": Rules(visibility="all"), "actions": "cards"},
            2_000_000,
            range(10_000),
        ),
    }
    with pytest.raises(TypeError):
        FEATURES.keywords["memory"] = False
    with pytest.raises(ValueError, match="a track cannot be changed"):
        benchmark(dataclasses.replace(FEATURES, steps=10**9), lambda task: "greedy")
    assert pickle.loads(pickle.dumps(FEATURES)) == FEATURES


@pytest.mark.parametrize("track", TRACKS.values(), ids=TRACKS)
def test_tasks_env_is_the_one_of_the_tracks_keywords(track):
    ours, plain = track.task().make_env(), gymnasium.make("Canfield-v0", **track.keywords)
    (seen, info), (theirs, _) = ours.reset(seed=1), plain.reset(seed=1)
    for _ in range(12):
        assert (seen == theirs).all()
        action = info["action_mask"].argmax()
        (seen, *_, info), (theirs, *_) = ours.step(action), plain.step(action)


def test_all_envs_draw_on_one_budget_and_a_step_past_it_raises():
    task = FEATURES.task(steps=10)
    env, envs = task.make_env(), task.make_vec(4, autoreset_mode="same-step", layout="dict")
    legal = env.reset()[1]["action_mask"].argmax()
    envs.reset()
    with pytest.raises(ValueError, match="action"):
        env.step(99)
    env.step(legal)
    for _ in range(2):
        envs.unwrapped.step(envs.action_masks().argmax(1))
    with pytest.raises(RuntimeError, match="has 1 left, and this call takes 4"):
        envs.step(envs.action_masks().argmax(1))
    task.validate("greedy", deals=5)
    assert (task.steps_left, [point["steps"] for point in task.curve]) == (1, [9])


def test_task_for_tuning_has_any_budget_and_plays_only_validation_deals():
    task = FEATURES.task(seed=4, steps=10**9)
    assert (task.seed, task.steps_left, task.track) == (4, 10**9, FEATURES)
    assert [deal.number for deal in task.validate("greedy", 5).deals] == [*VALIDATION_DEALS[:5]]
    assert FEATURES.task().steps_left == FEATURES.steps
    with pytest.raises(ValueError, match="steps must be an integer"):
        FEATURES.task(steps=0)


def test_track_of_moves_gives_an_agent_the_actions_that_name_a_card():
    class Last:
        def act(self, observations, masks):
            shapes.add((observations.shape[1:], masks.shape[1]))
            return 208 - masks[:, ::-1].argmax(1)

    shapes, task = set(), TRACKS["moves"].task()
    assert task.validate(Last(), deals=20).foundation_cards.mean() > 3
    assert shapes == {(task.make_env().observation_space.shape, 209)} == {((52, 32), 209)}


@pytest.mark.parametrize("track", TRACKS.values(), ids=TRACKS)
def test_random_and_greedy_are_baselines_of_every_track(track):
    baselines = track.baselines
    assert list(baselines)[:2] == ["random", "greedy"]
    assert baselines["greedy"].summary["wins"] == 414
    assert baselines["greedy"].difference(baselines["random"])["win_rate_ci"][0] > 0


@pytest.mark.parametrize("name", ["features", "moves"])
def test_random_chooses_among_the_tracks_own_actions(name):
    track = TRACKS[name]
    its = evaluate(f"random:actions={track.interface['actions']}", deals=VALIDATION_DEALS[:50])
    for agent in ("random", "random:actions=piles", "random:actions=cards"):
        cards = track.task().validate(agent, deals=50).foundation_cards
        assert cards.tolist() == its.foundation_cards.tolist()


def test_track_of_ones_own_has_the_envs_defaults_for_what_it_leaves_out():
    track = Track("mine", {"actions": "cards", "reward": "win"}, steps=100, deals=range(20))
    assert track.rules == Rules()
    assert track.task().make_env().keywords == CanfieldEnv(**track.keywords).keywords
    assert len(track.task().validate("ppo-cards", deals=3).won) == 3
    assert list(track.baselines) == ["random", "greedy"]
    assert Track("mine", {"rules": Rules(draw=1, visibility="all")}, 100).winnable is None


def test_envs_are_seeded_by_the_task_and_each_apart():
    def firsts(seed):
        task = Task(FEATURES, seed)
        return [task.make_env().reset()[0].tobytes() for _ in range(2)]

    assert firsts(0) == firsts(0)
    assert len({*firsts(0), *firsts(1)}) == 4


OUTSIDE = {
    "deals": (lambda task: task.make_env(deals=range(10)), "own stream"),
    "set_deals": (lambda task: task.make_vec(2).set_deals([2**31]), "own stream"),
    "deal": (lambda task: task.make_env().reset(options={"deal": 0}), "own stream"),
    "start": (lambda task: task.make_vec(2).reset(options={"game": Games([0, 1])}), "own stream"),
    "game": (lambda task: task.make_env().unwrapped.game, "outside the tracks"),
    "games": (lambda task: task.make_vec(2).unwrapped.games, "outside the tracks"),
    "privileged": (lambda task: task.make_env(privileged=True), "must say so"),
    "observation": (lambda task: task.make_vec(2, observation="lookahead"), "has observation="),
    "actions": (lambda task: task.make_env(actions="cards"), "has actions=piles"),
    "rules": (lambda task: task.make_env(rules=Rules(visibility="all")), "has rules="),
    "copy": (lambda task: copy.deepcopy(task.make_env()), "cannot be copied"),
    "search": (lambda task: task.validate("planner"), "searches"),
    "shipped": (lambda task: task.validate("ppo"), "trained with observation="),
    "oracle": (lambda task: task.validate("oracle"), "hidden cards"),
}


@pytest.mark.parametrize(("attempt", "cause"), OUTSIDE.values(), ids=OUTSIDE)
def test_what_is_outside_the_tracks_is_refused(attempt, cause):
    with pytest.raises((ValueError, RuntimeError), match=cause):
        attempt(Task(FEATURES, 0))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore")
def test_forked_envs_cannot_step_uncounted():
    envs = gymnasium.vector.AsyncVectorEnv([Task(FEATURES, 0).make_env], context="fork")
    actions = envs.reset()[1]["action_mask"].argmax(1)
    with pytest.raises(RuntimeError, match="would not be counted"):
        envs.step(actions)
    envs.close(terminate=True)


def test_entry_that_says_so_gets_the_hidden_cards():
    assert "state" in FEATURES.task(privileged=True).make_env(privileged=True).reset()[1]


def test_track_decides_what_an_agent_is_shown():
    class Curious:
        observation, memory, auto_draw = "cards", True, True

        def act(self, observations, masks):
            shown.append(observations[0].copy())
            return masks.argmax(1)

    shown, game = [], Game(2**31)
    Task(TRACKS["memory"], 0).validate(Curious(), deals=1)
    for seen in shown:
        assert (seen == game.observe("piles", memory=False)).all()
        game.play(game.legal_moves()[0])
    assert game.is_over


def test_memory_tracks_observations_suffice_to_rebuild_all_that_was_seen():
    envs = gymnasium.make_vec("Canfield-v0", 300, **TRACKS["memory"].keywords)
    memory, rng = Memory(300), np.random.default_rng(0)
    (seen, info), playing, recalled = envs.reset(seed=0), np.ones(300, bool), 0
    while playing.any():
        games, rebuilt = envs.unwrapped.games, memory.recall(seen)
        assert (rebuilt == games.observe("piles"))[playing].all()
        recalled += (rebuilt != games.observe("piles", memory=False))[playing].sum()
        masks = info["action_mask"]
        seen, _, ended, _, info = envs.step((rng.random(masks.shape) + masks).argmax(1))
        playing &= ~ended
    assert recalled > 50_000


def test_planner_behind_that_memory_plays_its_own_games():
    planner = load("planner:nodes=16")
    ours, its = (evaluate(each, deals=range(60)) for each in (Remembering(planner), planner))
    assert ours.foundation_cards.tolist() == its.foundation_cards.tolist()
    assert its.won.sum() > 5


def test_open_track_knows_the_best_play():
    track = TRACKS["open"]
    verdicts = [
        solve(deal, track.rules, max_nodes=20_000).verdict for deal in range(0, 10_000, 100)
    ]
    decided = [
        (v == "winnable", w)
        for v, w in zip(verdicts, track.winnable[::100], strict=True)
        if v != "unknown"
    ]
    assert len(decided) > 70
    assert all(found == shipped for found, shipped in decided)
    assert not any((each.won & ~track.winnable).any() for each in track.baselines.values())
    assert FEATURES.winnable is None
    assert not np.load(track.shipped / "verdicts.npz")["unknown"].any()


def test_ppo_wins_30_percent_of_the_open_game_with_card_actions_and_only_winnable_deals():
    track = TRACKS["open-moves"]
    won = track.baselines["ppo"].won
    assert won.mean() > 0.3
    assert not (won & ~track.winnable).any()


@pytest.mark.slow
def test_recurrent_baseline_learns_to_recall_the_buried_cards(monkeypatch):
    monkeypatch.setattr(Task, "validate", lambda *_: None)
    task = TRACKS["memory"].task(steps=80 * 8 * 48)
    player = recurrent_ppo.learn(task, "tape", rows=8)
    games, memory, buried, recalled = Games(range(32)), Memory(32), 0, 0
    player.reset(range(32))
    for _ in range(60):
        piles, playing = games.observe(memory=False), ~games.is_over
        actions, whole = player.act(piles, games.masks()), memory.recall(piles)
        is_buried = (whole != piles)[playing]
        believed = recurrent_ppo.believed(piles, player.state.numpy())
        buried += is_buried.sum()
        recalled += (believed == whole)[playing][is_buried].sum()
        games.play(actions)
    assert recalled > 0.9 * buried > 1000


def test_each_baselines_command_names_a_function_that_exists():
    entries = [file for track in TRACKS.values() for file in track.shipped.glob("*/entry.json")]
    for entry in (json.loads(file.read_text()) for file in entries):
        module, function = entry["command"].split()[3].split(":")
        assert callable(getattr(importlib.import_module(module), function))
    assert len(entries) >= 8
