"""What users stored with each release opens whole. Do not mend a failure by changing the data."""

import csv
import dataclasses
import json
import pickle
import pkgutil
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from canfield_agents import (
    TRACKS,
    Entry,
    Results,
    benchmark,
    evaluate,
    load,
    play_games,
    read_games,
)
from canfield_env import Payout, Rules, read_deals
from canfield_train import resume
from tests.golden import behaviour
from tests.helpers import DATA, ROOT, promised, run_python

V1_0, V1_1, V1_2 = DATA / "format-1", DATA / "release-1.1", DATA / "release-1.2"
V2_0 = DATA / "release-2.0"
RULES_OF_RUN = Rules.preset("casino", payout=Payout(stake=10, per_card=2))  # of V1_2's `mlp`
needs_numpy_2 = pytest.mark.skipif(np.__version__ < "2", reason="these hold pickles of NumPy 2")


def read_json(path):
    return json.loads(Path(path).read_text())


EXPECTED = read_json(V1_2 / "expected.json")
RUNS = {
    "1.0": (V1_0 / "run", read_json(V1_0 / "cards.json")),
    **{f"1.1 {n}": (V1_1 / n, each) for n, each in read_json(V1_1 / "cards.json").items()},
    **{f"1.2 {n}": (V1_2 / "runs" / n, each) for n, each in EXPECTED["runs"].items()},
    "2.0 card actions": (V2_0 / "cards-run", read_json(V2_0 / "cards.json")),
}


def cards(agent, count=10, rules=None):
    return evaluate(agent, rules, range(count)).foundation_cards.tolist()


def curve_of(folder):
    with open(Path(folder, "progress.csv"), newline="") as file:
        return [(int(row["steps"]), float(row["mean_cards"])) for row in csv.DictReader(file)]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """An empty current folder, but for the user's module that 1.2's job and entry name."""
    shutil.copy(V1_2 / "mine.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    yield
    sys.modules.pop("mine", None)


@pytest.mark.parametrize(("folder", "expected"), RUNS.values(), ids=RUNS)
def test_run_plays_as_it_did_and_resumes(folder, expected, tmp_path):
    deals = [
        deal for deal in range(len(expected)) if deal not in (5, 6)
    ]  # 1.0's run trained on them
    games = play_games(folder, deals=deals)
    assert [game.foundation_cards for game in games] == [expected[deal] for deal in deals]
    steps = 2 * load(folder).training["steps"]
    resumed = resume(shutil.copytree(folder, tmp_path / "run"), steps=steps)
    before, after = curve_of(folder), curve_of(resumed)
    assert (after[: len(before)], after[-1][0]) == (before, steps)


def test_run_of_1_0_keeps_its_deals():
    assert [deal.number for deal in read_deals(V1_0 / "run" / "deals.txt")] == [5, None]


def test_run_that_was_stopped_goes_on_to_its_own_length(tmp_path):
    resumed = resume(shutil.copytree(V1_2 / "runs" / "stopped", tmp_path / "run"))
    training = load(resumed).training
    assert (training["steps"], training["teacher"]) == (128, "planner")


@pytest.mark.parametrize("folder", [V1_0 / "planner-run", V1_2 / "runs" / "planner"])
def test_run_of_the_planner_opens(folder):
    assert min(cards(f"{folder}:nodes=4", 3)) >= 1


def test_run_of_the_planner_resumes(tmp_path):
    folder = V1_2 / "runs" / "planner"
    resumed = resume(shutil.copytree(folder, tmp_path / "run"), games=12)
    before, after = curve_of(folder), curve_of(resumed)
    assert after[: len(before)] == before != after


def test_saved_policy_plays_as_it_did():
    assert cards(V1_2 / "saved-policy.npz") == EXPECTED["saved-policy"]


@needs_numpy_2
@pytest.mark.parametrize(
    ("path", "rules", "options", "expected"),
    [
        (
            DATA / "release-1.0" / "model.zip",
            None,
            ":env=Canfield-v0",
            read_json(DATA / "release-1.0" / "behaviour.json")["model.zip"][1],
        ),
        (
            V1_1 / "pickles" / "checkpoint.zip",
            None,
            ":env=Canfield-v0,observation=piles,auto_draw=true",
            read_json(V1_1 / "pickles" / "behaviour.json")["checkpoint.zip"][1],
        ),
        (V1_2 / "runs" / "mlp" / "model.zip", None, "", EXPECTED["runs"]["mlp"]),
        (
            V1_2 / "zips" / "mlp.zip",
            RULES_OF_RUN,
            ":env=Canfield-v0,memory=false",
            EXPECTED["zips"]["mlp"],
        ),
        (
            V1_2 / "zips" / "cards.zip",
            None,
            ":env=Canfield-v0,observation=cards,auto_draw=true",
            EXPECTED["zips"]["cards"],
        ),
    ],
    ids=["1.0", "1.1 callback", "1.2 run", "1.2 callback", "1.2 callback of a network"],
)
def test_zip_plays_as_it_did(path, rules, options, expected):
    assert cards(f"{path}{options}", rules=rules) == expected


@needs_numpy_2
@pytest.mark.parametrize("name", ["mlp", "cards"])
def test_zip_of_a_callback_loads_into_stock_maskable_ppo(name):
    from sb3_contrib import MaskablePPO

    assert MaskablePPO.load(V1_2 / "zips" / f"{name}.zip").num_timesteps == 64


@pytest.mark.library
@pytest.mark.parametrize("folder", [V1_0 / "sweep", V1_2 / "sweep"], ids=["1.0", "1.2"])
def test_sweep_opens_and_grows(canfield, folder):
    shutil.copytree(folder, "sweep")
    before = read_json("sweep/summary.json")
    plan = Path("sweep/sweep.toml").read_text()
    Path("more.toml").write_text(plan.replace("    1,\n    2,", "    1,\n    2, 3,"))
    after = json.loads(canfield("sweep", "--config", "more.toml", "--out", "sweep", "--json").out)
    assert after["best"] == before["best"]
    assert [each["mean_cards"] for each in after["seeds"][:2]] == [
        each["mean_cards"] for each in before["seeds"]
    ]
    assert (len(after["seeds"]), np.shape(cards("sweep"))) == (3, (3, 10))


def test_sweep_plays_as_it_did():
    assert cards(V1_2 / "sweep") == EXPECTED["sweep"]


def without_intervals(rows):
    """An interval may be corrected. The seconds show that a game was kept, and not played anew."""
    return [
        {key: row[key] for key in ("name", "wins", "mean_cards", "mean_money", "seconds")}
        for row in rows
    ]


@pytest.mark.parametrize(
    ("name", "seconds"), [("job", 0.044822380998084554), ("job-in-hex", 0.06053478499961784)]
)
def test_job_of_1_1_keeps_its_games_and_verdicts(canfield, name, seconds):
    shutil.copytree(V1_1 / name, "job")
    flags = "--deals", 20, "--ceiling", "--out", "job", "--json"
    report, stored = (
        json.loads(canfield("evaluate", "greedy", *flags).out),
        read_json(V1_1 / "job.json"),
    )
    stored["agents"][0]["seconds"] = seconds  # the folders hold the same games, each with its time
    assert without_intervals(report["agents"]) == without_intervals(stored["agents"])
    del stored["ceiling"]["winnable_ci"]
    assert promised(report["ceiling"], stored["ceiling"]) == stored["ceiling"]


@pytest.mark.parametrize("name", ["job", "job-with-games"])
def test_job_of_1_1_grows(canfield, name):
    shutil.copytree(V1_1 / name, "job")
    command = "evaluate", "greedy", "--deals", 30, "--games"
    assert canfield(*command, "grown", "--out", "job").status == 0
    assert canfield(*command, "new").status == 0
    assert Path("grown").read_text() == Path("new").read_text()


@pytest.mark.slow
def test_rule_that_is_added_leaves_old_jobs_as_they_are(tmp_path):
    shutil.copytree(ROOT / "canfield_env", tmp_path / "canfield_env")  # with its cache
    shutil.copytree(V1_1 / "job", tmp_path / "job")
    rules = tmp_path / "canfield_env" / "rules.py"
    rules.write_text(
        rules.read_text().replace("= Payout()\n", "= Payout()\n    wrap: bool = True\n")
    )
    code = """
import canfield_agents, canfield_env
results = canfield_agents.evaluate("greedy", deals=range(20), out="job")
print(canfield_env.Rules().wrap, results.seconds)
"""
    assert run_python(code, cwd=tmp_path) == "True 0.044822380998084554\n"


@pytest.mark.usefixtures("mine")
@pytest.mark.parametrize("agent", EXPECTED["half"])
def test_job_that_was_stopped_half_way_goes_on(agent):
    job = shutil.copytree(V1_2 / "jobs" / "half", "job")
    results = evaluate(agent, deals=range(16), out=job)
    assert (results.foundation_cards.tolist(), results.mixed) == (EXPECTED["half"][agent], False)


@pytest.mark.usefixtures("mine")
def test_job_of_1_2_knows_its_agent_from_one_that_plays_otherwise():
    source = Path("mine.py").read_text()
    Path("mine.py").write_text(source.replace("masks.shape[1] - 1 - masks[:, ::-1]", "masks"))
    with pytest.raises(ValueError, match="changed"):
        evaluate("mine:Highest", deals=range(16), out=shutil.copytree(V1_2 / "jobs/half", "job"))


def test_job_with_luck_and_a_run_keeps_its_games(canfield):
    shutil.copytree(V1_2 / "jobs" / "luck", "job")
    shutil.copytree(V1_2 / "runs" / "cards", "runs/cards")
    flags = "--deals", 4, "--adjust-luck", "--ceiling", "--max-nodes", 1000, "--out", "job"
    rows = json.loads(canfield("evaluate", "greedy", "runs/cards", *flags, "--json").out)["agents"]
    assert without_intervals(rows) == without_intervals(EXPECTED["luck"])
    for row, stored in zip(rows, EXPECTED["luck"], strict=True):
        assert row["mean_adjusted_cards"] == pytest.approx(stored["mean_adjusted_cards"])


def test_job_of_the_solver_keeps_its_lines_and_grows(canfield):
    shutil.copytree(V1_2 / "jobs" / "solve", "job")
    flags = "--deals", 6, "--moves", "--max-nodes", 1000, "--out", "job", "--json"
    results = json.loads(canfield("solve", *flags).out)["results"]
    assert (promised(results[:5], EXPECTED["solve"]), len(results)) == (EXPECTED["solve"], 6)


@pytest.mark.library
def test_job_of_a_chat_model_repeats_no_call_and_keeps_its_replies(tmp_path, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a call was repeated"))
    agent = "chat:model=tiny,base_url=http://127.0.0.1:18612/v1,temperature=0.5"  # as stored
    job, games = shutil.copytree(V1_2 / "jobs" / "chat", tmp_path / "job"), tmp_path / "games"
    results = evaluate(agent, deals=range(2), out=job, games=games)
    saved = Results.load(V1_2 / "chat-results.npz")
    for each in (results, saved):
        kept = {"cards": each.foundation_cards.tolist(), "talk": each.talk}
        assert promised(kept, EXPECTED["chat"]) == EXPECTED["chat"]
    records = list(read_games(V1_2 / "chat-games.jsonl"))
    assert list(read_games(games)) == records
    assert sum(len(each.replies) for each in records) == EXPECTED["chat"]["talk"]["calls"]


def test_saved_results_keep_their_luck():
    assert Results.load(V1_2 / "luck-results.npz").adjusted_cards.tolist() == EXPECTED["adjusted"]


@pytest.mark.usefixtures("mine")
@pytest.mark.filterwarnings("ignore:.*seeds")
def test_entry_that_lacks_a_seed_passes_its_check_and_goes_on(monkeypatch):
    small = dataclasses.replace(TRACKS["features"], deals=range(40))
    monkeypatch.setitem(TRACKS, "features", small)
    folder = shutil.copytree(V1_2 / "half-entry", "entry")
    assert Entry.load(folder).results.foundation_cards.tolist() == [EXPECTED["half-entry"]] * 2
    entry = benchmark("features", "mine:learn", 3, folder)
    assert entry.results.foundation_cards.tolist() == [EXPECTED["half-entry"]] * 3
    before, after = (read_json(Path(each, "entry.json")) for each in (V1_2 / "half-entry", folder))
    assert promised(after["seeds"][:2], before["seeds"]) == before["seeds"]
    assert (after["counted"], after["mixed"]) == (True, False)


@pytest.mark.parametrize("name", ["ppo", "mlp", "graph"])
def test_baselines_that_stored_entries_name_are_there(name):
    assert callable(pkgutil.resolve_name(f"canfield_train.baselines:{name}"))


@pytest.mark.library
def test_dataset_replays_in_the_env_that_it_names(monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(V1_2 / "datasets"))
    dataset = minari.load_dataset("canfield/greedy-v0")
    env, episode = dataset.recover_environment(), dataset[0]
    (about,) = dataset.storage.get_episode_metadata([0])
    seen = [env.reset(options=about["options"])[0], *(env.step(a)[0] for a in episode.actions)]
    np.testing.assert_array_equal(seen, episode.observations)


@needs_numpy_2
@pytest.mark.parametrize("name", [name for name in EXPECTED["pickles"] if "Env" not in name])
def test_pickle_of_1_2_loads_and_behaves_as_it_did(name):
    thing = pickle.loads((V1_2 / "pickles" / f"{name}.pickle").read_bytes())
    assert behaviour(thing) == EXPECTED["pickles"][name]
