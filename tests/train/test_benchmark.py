"""Entering the benchmark, and checking an entry. The tracks here are small ones."""

import dataclasses
import json
import re
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from canfield_agents import TRACKS, Entry, Results, benchmark, evaluate, read_games
from canfield_agents.tracks import entry as stored
from canfield_agents.tracks import track as tracks
from canfield_env import VALIDATION_DEALS, Rules
from canfield_train import Settings, baselines, from_sb3, train
from examples import dqn
from tests.helpers import DATA
from tests.train.networks import NETWORKS
from tests.train.tiny import TINY

SHIPPED = sorted(tracks.SHIPPED.glob("*/*/entry.json"))
LEARNER = """
import json, os
def learn(task, rows=8):
    print("training")
    if os.path.exists(f"fail-{task.seed}"):
        raise KeyError("on purpose")
    open(f"ran-{task.seed}", "a").write("x")
    envs = task.make_vec(rows)
    envs.reset()
    while task.steps_left >= rows:
        envs.step(envs.action_masks().argmax(1))
    task.validate("random", deals=5)
    return json.load(open("config.json"))["agent"]
"""


@pytest.fixture
def small(monkeypatch, tmp_path, request):
    """40 test deals, 2,048 steps, and the stored entry of 1.2 as the baseline `old`."""
    for name in ("features", "cards", "moves"):
        small = dataclasses.replace(TRACKS[name], steps=2048, deals=range(40))
        monkeypatch.setitem(TRACKS, name, small)
    shutil.copytree(DATA / "release-1.2" / "entry", tmp_path / "shipped" / "features" / "old")
    monkeypatch.setattr(tracks, "SHIPPED", tmp_path / "shipped")
    if "curves" not in request.node.name:  # drawing would take most of the time
        monkeypatch.setattr("canfield_agents.tracks.charts.save_curves", lambda *_: None)


@pytest.fixture
def enter(small, canfield, request):
    """The command, on a module of this test's own."""
    module = f"learner_{abs(hash(request.node.name))}"
    Path(f"{module}.py").write_text(LEARNER)
    Path("config.json").write_text('{"agent": "random"}')

    def run(*flags):
        return canfield("benchmark", "features", f"{module}:learn", "--out", "e", *flags)

    run.module = module
    return run


def test_entry_holds_its_games_its_steps_its_curves_and_its_pairing(enter, canfield):
    summary = json.loads(enter("--json").out)
    direct = [evaluate("random", deals=range(40), seed=seed) for seed in range(3)]
    entry = Entry.load("e")
    assert entry.results.foundation_cards.tolist() == [d.foundation_cards.tolist() for d in direct]
    assert [(s["seed"], s["steps"]) for s in summary["seeds"]] == [(0, 2048), (1, 2048), (2, 2048)]
    assert list(summary["differences"]) == ["random", "greedy", "old"]
    greedy = evaluate("greedy", deals=range(40))
    assert summary["differences"]["greedy"] == entry.results.difference(greedy)
    assert summary["command"].endswith(":learn --seeds 3 --out again")
    assert len(list(read_games("e/seed-2.jsonl"))) == 40
    assert Path("e/curves.png").stat().st_size > 1000
    assert canfield("benchmark", "--check", "e").status == 0
    assert "<td>greedy</td>" in entry._repr_html_()


def rows_of(printed):
    """The cells of the first table, by its rows' names."""
    table = printed.split("\n\n")[1].splitlines()[2:]
    return {name: cells for name, *cells in (re.split("  +", line) for line in table)}


def runs_of_seeds():
    return [len(file.read_text()) for file in sorted(Path().glob("ran-*"))]


def test_each_row_has_its_own_steps_beside_random_and_greedy(enter, canfield):
    out = canfield("benchmark", "features", f"{enter.module}:learn:rows=1000", "--out", "e").out
    assert {name: cells[0] for name, cells in rows_of(out).items()} == {
        f"{enter.module}:rows=1000": "2,000",
        "random": "-",
        "greedy": "-",
        "old, steps declared": "2,048",
    }
    assert ":learn:rows=1000 --seeds 3" in Entry.load("e").about["command"]


def test_trial_has_its_own_budget_plays_validation_deals_and_writes_nothing(enter, canfield):
    Path("config.json").write_text('{"agent": "greedy"}')
    command = "benchmark", "features", f"{enter.module}:learn:rows=3000", "--trial", "1e4"
    summary = json.loads(canfield(*command, "--json").out)
    direct = evaluate("greedy", deals=VALIDATION_DEALS[:40]).summary
    assert summary["figures"]["mean_cards"] == direct["mean_cards"]
    assert summary["differences"]["greedy"]["mean_cards"] == 0
    assert [seed["steps"] for seed in summary["seeds"]] == [9000]
    assert "40 validation deals" in canfield(*command, "--seeds", 2).out
    assert runs_of_seeds() == [2, 1]
    assert list(Path().rglob("entry.json")) == [Path("shipped/features/old/entry.json")]


def test_stopped_benchmark_repeats_only_its_first_seed_unless_its_code_has_changed(enter):
    Path("fail-2").touch()
    assert "seed 2, raised KeyError" in enter().err
    Path("fail-2").unlink()
    assert enter("--seeds", 4).status == 0
    assert runs_of_seeds() == [2, 1, 1, 1]
    Path(f"{enter.module}.py").write_text(LEARNER + "# which changes no game")
    assert enter("--seeds", 4).status == 0
    assert runs_of_seeds() == [3, 2, 2, 2]
    assert not Entry.load("e").results.mixed
    assert "holds 4 seeds" in enter().err


@pytest.mark.parametrize("seeds", [3, 4])
def test_seeds_are_not_joined_across_a_changed_config(enter, seeds):
    enter()
    before = {file: file.read_bytes() for file in Path("e").iterdir()}
    Path("config.json").write_text('{"agent": "greedy"}')
    assert "holds seeds of other code" in enter("--seeds", seeds).err
    assert {file: file.read_bytes() for file in Path("e").iterdir()} == before
    assert "changed during the job" in enter("--seeds", seeds, "--allow-changed").out
    assert Entry.load("e").results.mixed


class Liking:
    def __init__(self, liking):
        self.liking = liking

    def act(self, observations, masks):
        return (masks * self.liking).argmax(1)


def test_each_declared_agent_is_judged_by_its_play(small, tmp_path):
    agents = [Liking(np.roll(np.arange(1, 28), shift)) for shift in (0, 2, 9)]
    for steps in (5, 6):
        entry = benchmark("features", agents=agents, steps=steps, out=tmp_path / "e")
        assert [seed["steps"] for seed in entry.about["seeds"]] == [steps] * 3
    agents[2].liking = agents[2].liking[::-1]
    with pytest.raises(ValueError, match="seed 2 now plays the test deals differently"):
        benchmark("features", agents=agents, steps=6, out=tmp_path / "e")


@pytest.mark.parametrize("unknowable", [None, (each for each in ())])
def test_change_that_touches_only_a_later_seed_is_found(small, tmp_path, unknowable):
    def method(odd_seed):
        def learn(task, unknowable=unknowable):
            envs = task.make_vec(1)
            envs.reset()
            envs.step(envs.action_masks().argmax(1))
            liking = 1 + np.random.random(27)
            return Liking(liking[::-1] if task.seed == odd_seed else liking)

        return learn

    benchmark("features", method(None), 3, tmp_path / "e")
    with pytest.raises(ValueError, match="seed 2 now plays the test deals differently"):
        benchmark("features", method(2), 3, tmp_path / "e")


def test_method_that_seeds_nothing_can_go_on(small, tmp_path):
    def learn(task):
        return Liking(1 + np.random.random(27))

    first, later = (benchmark("features", learn, seeds, tmp_path / "e") for seeds in (3, 4))
    assert later.results.foundation_cards[:3].tolist() == first.results.foundation_cards.tolist()
    assert len({each.foundation_cards.sum() for each in later.results.seeds}) > 2


@pytest.mark.parametrize("kept", [0, 1000, None])
def test_seed_whose_file_was_cut_off_or_lost_runs_again(enter, kept):
    enter()
    file = Path("e/seed-1.jsonl")
    whole = file.read_bytes()
    file.unlink()
    if kept is not None:
        file.write_bytes(whole[:kept])
    assert "Seed 1 will run again" in enter().err
    assert (file.read_bytes(), runs_of_seeds()) == (whole, [2, 2, 1])


def test_entry_of_1_2_goes_on_whatever_its_checksums(small, canfield):
    shutil.copytree(DATA / "release-1.2" / "entry", "e")
    edit_about(lambda about: about.update(checksums=None))(Path("e"))
    benchmark("features", agents=["random"] * 4, steps=2048, out="e")
    assert Entry.load("e").results.won.shape == (4, 40)


def test_workers_give_the_same_entry_and_a_failed_seed_spoils_no_other(enter):
    Path("fail-0").touch()
    assert "on purpose" in enter("--workers", 2, "--seeds", 2).err
    Path("fail-0").unlink()
    assert [each.name for each in Path("e").glob("seed-*")] == ["seed-1.jsonl"]
    assert enter().status == 0
    cards = Entry.load("e").results.foundation_cards[1]
    assert cards.tolist() == evaluate("random", deals=range(40), seed=1).foundation_cards.tolist()


def test_function_of_a_notebook_is_the_same_until_its_settings_change(small, tmp_path):
    def learn(task):
        return agent

    agent = "greedy"
    for seeds in (3, 4):
        benchmark("features", learn, seeds, tmp_path / "e")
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
    "newer": (edit_about(lambda a: a.update(format_version=99)), "newer"),
    "null": (edit_about(lambda a: a.update(seeds=None)), "got `null` - at `$.seeds`"),
    "missing deal": (edit_games(lambda lines: lines[:-1]), "from 39 on are missing"),
    "repeated deal": (edit_games(lambda lines: lines[:1] * 40), "game 2 is not test deal 1"),
    "added deal": (edit_games(lambda lines: lines + lines[:1]), "game 41 is one too many"),
    "foreign deal": (edit_games(foreign), "game 4 is not test deal 3"),
    "rules": (edit_games(lambda ls: [ls[0].replace('"top"', '"all"'), *ls[1:]]), "other rules"),
    "move": (edit_games(lambda ls: [ls[0].replace(": [", ": [26, 26, "), *ls[1:]]), "line 1: move"),
    "results": (other_results, "does not hold the results"),
}


@pytest.mark.parametrize("release", ["release-1.2", "release-2.0"])
@pytest.mark.parametrize(("forge", "cause"), FORGERIES.values(), ids=FORGERIES)
def test_check_finds_what_was_changed(small, canfield, forge, cause, release):
    shutil.copytree(DATA / release / "entry", "e")
    assert canfield("benchmark", "--check", "e").status == 0
    forge(Path("e"))
    answer = canfield("benchmark", "--check", "e")
    assert (answer.status, answer.out) == (2, "")
    assert cause in answer.err


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Runs of 200 steps, rounded up to 256. An heir starts from the weights of another run."""
    home = tmp_path_factory.mktemp("runs")
    changes = {
        "plain": {},
        "taught": {"teacher": "planner"},
        "critic": {"privileged": True},
        "piles": {"observation": "piles"},
        **{
            f"heir-of-{run}": {"init_from": str(home / run)}
            for run in ("plain", "taught", "critic")
        },
    }
    for name, keys in changes.items():
        train(Settings(**TINY | keys, steps=200), home / name)
    return home


@pytest.fixture
def runs(trained, small, canfield):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


@pytest.mark.filterwarnings("ignore:an entry needs")
def test_weights_that_learn_returns_are_believed(runs, monkeypatch):
    def enter(agent, **keywords):
        entry = benchmark("features", lambda task: agent, 1, name="it", **keywords)
        return entry.results.name, entry.about["counted"], entry.about["seeds"][0]["steps"]

    assert enter("plain") == ("it, steps declared", False, 200)
    assert enter("heir-of-plain") == ("it, steps declared", False, 256 + 200)
    assert enter("critic", privileged=True) == ("it, steps declared, privileged", False, 200)
    assert enter(Liking(np.arange(1, 28))) == ("it, steps unknown", False, None)
    assert enter("greedy") == ("it", True, 0)
    monkeypatch.setitem(TRACKS, "features", dataclasses.replace(TRACKS["features"], steps=300))
    for run, cause in {
        "taught": "was taught",
        "heir-of-taught": "was taught",
        "critic": "--privileged",
        "heir-of-critic": "--privileged",
        "piles": "observation='piles'",
        "heir-of-plain": "trained for 456 steps, but the track features allows 300",
    }.items():
        with pytest.raises(ValueError, match=cause):
            enter(run)


def test_agents_from_elsewhere_are_declared_and_their_weights_believed(runs, canfield):
    def enter(run, *flags):
        return canfield("benchmark", "features", "--agents", run, *flags, "--out", f"{run}-entry")

    assert "was trained for 456 steps" in enter("heir-of-plain", "--steps", 200).err
    assert "was taught" in enter("heir-of-taught", "--steps", 500).err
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


def test_one_run_is_never_several_seeds(runs, canfield):
    shutil.copy("plain/weights.npz", "copy.npz")
    for other in ("plain", "plain/best.npz", "copy.npz", "copy.npz:deterministic=false"):
        flags = ("--agents", "plain", other, "--steps", 200, "--out", "e")
        assert "are one run" in canfield("benchmark", "features", *flags).err
    assert not Path("e").exists()
    twins = [Liking(np.arange(1, 28)) for _ in range(3)]
    for method in ({"agents": twins, "steps": 0}, {"learn": lambda task: "plain"}):
        with pytest.raises(ValueError, match="seeds 0 and 1 end every test deal alike"):
            benchmark("features", **method)
    with pytest.warns(UserWarning, match="end every deal alike count as one"):
        benchmark("features", lambda task: "greedy")


def test_entrys_command_imports_what_its_agents_need(small, canfield):
    Path("entered_networks.py").write_text(NETWORKS)
    sizes = {key: each for key, each in TINY.items() if not key.endswith("_layers")}
    train(Settings(steps=128, policy="entered_networks:Noisy", **sizes), "mine")
    Path("plugin_of_mine.py").touch()
    flags = ("--agents", "mine", "--steps", 128, "--import", "plugin_of_mine", "--out", "e")
    assert canfield("benchmark", "features", *flags).status == 0
    command = stored.read_about(Path("e"))["command"]
    assert "--import plugin_of_mine --import entered_networks --out again" in command
    assert canfield(*command.split()[1:]).status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nothing", "track must be"),
        ("features m:f", "and --out"),
        ("features --agents greedy --out e", "agents and their steps"),
        ("features m:f --trial 9 --out e", "never an entry, so leave out --out"),
        ("features --agents greedy --trial 9", "leave out --agents"),
        ("features --trial 9", "one MODULE:FUNCTION to try"),
        ("features examples.dqn:learn:rat=1 --out e", "its options: rows, batch, rate"),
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
        ("moves", stock),
    ],
    ids=["dqn", "ppo", "stock", "stock on moves"],
)
def test_learners_spend_their_budget_through_the_kit(small, track, learn):
    (seed,) = benchmark(track, learn, seeds=1).about["seeds"]
    assert seed["steps"] == seed["curve"][-1]["steps"] == 2048
    assert seed["counted"]


@pytest.mark.filterwarnings("ignore:an entry needs")
@pytest.mark.parametrize(
    ("track", "key", "heading"),
    [("features", "replaced_actions", "illegal actions"), ("moves", "forfeits", "forfeits")],
)
def test_entry_shows_a_models_illegal_actions(small, canfield, track, key, heading):
    def learn(task):
        return PPO("MlpPolicy", task.make_env(), n_steps=8, batch_size=8, n_epochs=1).learn(8)

    count = benchmark(track, learn, 1, "e").results.summary[key]
    assert count > 20
    checked = canfield("benchmark", "--check", "e").out
    assert heading in checked
    assert rows_of(checked)["learn"][-1] == f"{count:,}"
    assert json.loads(canfield("benchmark", "--check", "e", "--json").out)[key] == count


@pytest.mark.filterwarnings("ignore:an entry needs")
def test_model_of_another_env_or_of_earlier_training_is_seen_for_what_it_is(small):
    def model_of(**changes):
        env = gymnasium.make("Canfield-v0", **TRACKS["features"].keywords | changes)
        return MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1)

    trained = model_of().learn(16)
    entry = benchmark("features", lambda task: trained, seeds=1, name="it")
    assert (entry.results.name, entry.about["seeds"][0]["steps"]) == ("it, steps declared", 16)
    for changes, cause in (
        ({"auto_draw": False}, "trained with auto_draw=False"),
        ({"rules": Rules(visibility="all")}, "trained under"),
    ):
        with pytest.raises(ValueError, match=cause):
            TRACKS["features"].task().validate(model_of(**changes))


@pytest.mark.slow
def test_optuna_tunes_a_users_own_algorithm():
    from examples.tune_dqn import tune

    first, second = tune(trials=2, steps=512 * 40).trials
    assert first.params != second.params
    assert 1 < first.value != second.value > 1


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: "/".join(file.parts[-3:-1]))
def test_shipped_figures_are_those_of_the_shipped_results(file):
    about, results = stored.read_about(file.parent), Results.load(file.with_name("results.npz"))
    track = TRACKS[about["track"]]
    assert [about["track"], about["name"]] == [*file.parts[-3:-1]]
    assert results.won.shape == (3, len(track.deals))
    stored.check_figures(about, results)


def test_command_lists_the_tracks_with_their_baselines(canfield):
    listed = json.loads(canfield("benchmark", "--json").out)
    assert list(listed) == list(TRACKS)
    assert listed["features"]["baselines"]["ppo"]["win_rate"] > 0.11
    assert listed["features"]["baselines"]["ppo"]["steps"] == 4_997_120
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
