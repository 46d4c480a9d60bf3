"""Entering the benchmark, and checking an entry. The tracks here are small ones."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

from canfield_agents import TRACKS, Entry, Results, benchmark, evaluate, read_games
from canfield_agents.tracks import entry as stored
from canfield_agents.tracks import track as tracks
from canfield_train import Settings, baselines, from_sb3, train
from examples import dqn
from tests.helpers import DATA
from tests.train.tiny import TINY

SHIPPED = sorted(tracks.SHIPPED.glob("*/*/entry.json"))
LEARNER = """
import os
def learn(task):
    print("training")
    if os.path.exists(f"fail-{task.seed}"):
        raise KeyError("on purpose")
    open(f"ran-{task.seed}", "a").write("x")
    envs = task.make_vec(8)
    envs.reset()
    while task.steps_left >= 8:
        envs.step(envs.action_masks().argmax(1))
    task.validate("random", deals=5)
    return "random"
"""


@pytest.fixture
def small(monkeypatch, tmp_path):
    """40 test deals, 2,048 steps, and `greedy` as the baseline."""
    for name in ("features", "cards"):
        small = dataclasses.replace(TRACKS[name], steps=2048, deals=range(40))
        monkeypatch.setitem(TRACKS, name, small)
    folder = tmp_path / "shipped" / "features" / "greedy"
    folder.mkdir(parents=True)
    evaluate("greedy", deals=range(40)).save(folder / "results.npz")
    monkeypatch.setattr(tracks, "SHIPPED", tmp_path / "shipped")


@pytest.fixture
def enter(small, canfield, request):
    """The command, on a module of this test's own."""
    module = f"learner_{abs(hash(request.node.name))}"
    Path(f"{module}.py").write_text(LEARNER)

    def run(*flags):
        return canfield("benchmark", "features", f"{module}:learn", "--out", "e", *flags)

    run.file = Path(f"{module}.py")
    return run


def test_entry_holds_its_games_its_steps_and_its_pairing(enter, canfield):
    summary = json.loads(enter("--json").out)
    direct = [evaluate("random", deals=range(40), seed=seed) for seed in range(3)]
    entry = Entry.load("e")
    assert entry.results.foundation_cards.tolist() == [d.foundation_cards.tolist() for d in direct]
    assert [(s["seed"], s["steps"]) for s in summary["seeds"]] == [(0, 2048), (1, 2048), (2, 2048)]
    greedy = TRACKS["features"].baselines["greedy"]
    assert summary["differences"] == {"greedy": entry.results.difference(greedy)}
    assert summary["command"].endswith(":learn --seeds 3 --out again")
    assert len(list(read_games("e/seed-2.jsonl"))) == 40
    assert Path("e/curves.png").stat().st_size > 1000
    checked = canfield("benchmark", "--check", "e")
    assert (checked.status, "after 2,048 steps" in checked.out) == (0, True)


def test_stopped_benchmark_keeps_its_seeds_and_notices_changed_code(enter):
    Path("fail-1").touch()
    assert "seed 1, raised KeyError" in enter().err
    Path("fail-1").unlink()
    assert enter().status == enter("--seeds", 4).status == 0
    assert [Path(f"ran-{seed}").read_text() for seed in range(4)] == ["x"] * 4
    assert "holds 4 seeds" in enter().err
    enter.file.write_text(LEARNER + "# changed")
    assert "holds seeds of other code" in enter("--seeds", 4).err
    assert "changed during the job" in enter("--seeds", 4, "--allow-changed").out


def test_workers_give_the_same_entry_and_a_failed_seed_spoils_no_other(enter):
    Path("fail-0").touch()
    assert "on purpose" in enter("--workers", 2, "--seeds", 2).err
    Path("fail-0").unlink()
    assert enter().status == 0
    assert Path("ran-1").read_text() == "x"
    cards = Entry.load("e").results.foundation_cards[1]
    assert cards.tolist() == evaluate("random", deals=range(40), seed=1).foundation_cards.tolist()


def test_function_of_a_notebook_is_the_same_until_its_settings_change(small, tmp_path):
    def learn(task):
        calls.append(task.seed)
        return agent

    calls, agent = [], "greedy"
    for seeds in (3, 4):
        benchmark("features", learn, seeds, tmp_path / "e")
    assert calls == [0, 1, 2, 3]
    agent = "random"
    with pytest.raises(ValueError, match="other code"):
        benchmark("features", learn, 5, tmp_path / "e")


def edit_about(change):
    def edit(folder):
        about = json.loads((folder / "entry.json").read_text())
        change(about)
        (folder / "entry.json").write_text(json.dumps(about))

    return edit


def edit_games(change):
    def edit(folder):
        lines = (folder / "seed-1.jsonl").read_text().splitlines(True)
        (folder / "seed-1.jsonl").write_text("".join(change(lines)))

    return edit


def foreign(lines):
    evaluate("greedy", deals=[2**32], games="other.jsonl")
    return [*lines[:3], Path("other.jsonl").read_text(), *lines[4:]]


def other_results(folder):
    evaluate(["greedy"] * 3, deals=range(40)).save(folder / "results.npz")


FORGERIES = {
    "figure": (edit_about(lambda a: a["figures"].update(win_rate=0.5)), "win_rate is 0.5, but"),
    "interval": (edit_about(lambda a: a["figures"]["mean_cards_ci"].reverse()), "_ci[0] is"),
    "seed's figure": (edit_about(lambda a: a["figures"]["seeds"][2].update(mean_cards=1)), "[2]"),
    "steps": (edit_about(lambda a: a["seeds"][0].update(steps=2049)), "the steps of seed 0"),
    "dropped seed": (edit_about(lambda a: a["seeds"].pop(0)), "none may be left out"),
    "newer": (edit_about(lambda a: a.update(format_version=2)), "newer"),
    "missing deal": (edit_games(lambda lines: lines[:-1]), "from 39 on are missing"),
    "repeated deal": (edit_games(lambda lines: lines[:1] * 40), "game 2 is not test deal 1"),
    "added deal": (edit_games(lambda lines: lines + lines[:1]), "game 41 is one too many"),
    "foreign deal": (edit_games(foreign), "game 4 is not test deal 3"),
    "rules": (edit_games(lambda ls: [ls[0].replace('"top"', '"all"'), *ls[1:]]), "other rules"),
    "move": (edit_games(lambda ls: [ls[0].replace(": [", ": [26, 26, "), *ls[1:]]), "line 1: move"),
    "results": (other_results, "does not hold the results"),
}


@pytest.mark.parametrize(("forge", "cause"), FORGERIES.values(), ids=FORGERIES)
def test_check_finds_what_was_changed(small, canfield, forge, cause):
    shutil.copytree(DATA / "release-1.2" / "entry", "e")
    assert canfield("benchmark", "--check", "e").status == 0
    forge(Path("e"))
    answer = canfield("benchmark", "--check", "e")
    assert (answer.status, answer.out) == (2, "")
    assert cause in answer.err


def test_agents_from_elsewhere_are_declared_and_their_weights_believed(small, canfield):
    def enter(run, *flags):
        return canfield("benchmark", "features", "--agents", run, *flags, "--out", f"{run}-entry")

    changes = {"plain": {}, "taught": {"teacher": "planner"}, "critic": {"privileged": True}}
    for name, keys in (changes | {"piles": {"observation": "piles"}}).items():
        train(Settings(**TINY | keys, steps=200), name)
    assert "was trained for 200 steps" in enter("plain", "--steps", 199).err
    assert "0 to 2,048" in enter("plain", "--steps", 2049).err
    assert "was taught" in enter("taught", "--steps", 200).err
    assert "observation='piles'" in enter("piles", "--steps", 200).err
    assert "--privileged" in enter("critic", "--steps", 200).err
    assert not list(Path().glob("*-entry"))
    assert (
        "critic, steps declared, privileged" in enter("critic", "--steps", 200, "--privileged").out
    )
    assert "at least 3 seeds" in enter("plain", "--steps", 200).err
    ours, its = Entry.load("plain-entry").results.seeds[0], evaluate("plain", deals=range(40))
    assert ours.foundation_cards.tolist() == its.foundation_cards.tolist()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nothing", "track must be"),
        ("features m:f", "and --out"),
        ("features --agents greedy --out e", "agents and their steps"),
        ("features --check e", "takes only"),
        ("--check .", "not an entry's folder"),
        ("features greedy --out e", "module:function"),
        ("features --agents greedy --steps 0 --out shipped", "not a benchmark's folder"),
    ],
)
def test_bad_arguments_are_named(small, canfield, arguments, cause):
    assert cause in canfield("benchmark", *arguments.split()).err
    assert not Path("e").exists()


def stock(task):
    model = MaskablePPO("MlpPolicy", DummyVecEnv([task.make_env] * 64), n_steps=32, n_epochs=1)
    agent = from_sb3(model.learn(task.steps_left))
    task.validate(agent, deals=5)
    return agent


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:an entry needs")
@pytest.mark.parametrize(
    ("track", "learn"),
    [
        ("features", lambda task: dqn.learn(task, rows=16, batch=16)),
        ("cards", lambda task: baselines.fit(task, num_envs=64, policy="cards")),
        ("features", stock),
    ],
    ids=["dqn", "ppo", "stock"],
)
def test_learners_spend_their_budget_through_the_kit(small, track, learn):
    (seed,) = benchmark(track, learn, seeds=1).about["seeds"]
    assert seed["steps"] == seed["curve"][-1]["steps"] == 2048


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: "/".join(file.parts[-3:-1]))
def test_shipped_figures_are_those_of_the_shipped_results(file):
    about, results = stored.read_about(file.parent), Results.load(file.with_name("results.npz"))
    track = TRACKS[about["track"]]
    found = stored.figures_of(track, results)
    assert [about["track"], about["name"]] == [*file.parts[-3:-1]]
    assert results.won.shape == (3, len(track.deals))
    assert list(stored._differences("figures", about["figures"], found)) == []


def test_command_lists_the_tracks_with_their_baselines(canfield):
    listed = json.loads(canfield("benchmark", "--json").out)
    assert list(listed) == list(TRACKS)
    assert listed["features"]["baselines"]["ppo"]["win_rate"] > 0.11
    assert "share of the best" in canfield("benchmark", "open").out


def test_training_without_memory_warns_where_draws_hide_cards(canfield):
    flags = [
        "train",
        "--no-memory",
        "--steps",
        "16",
        "--num-envs",
        "2",
        "--batch-size",
        "2",
        "--validation-deals",
        "1",
    ]
    assert canfield(*flags).err.count("--no-auto-draw") == 1
    assert "--no-auto-draw" not in canfield(*flags, "--no-auto-draw").err
