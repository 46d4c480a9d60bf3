"""What release 1.1 added to the promises. Do not mend a failure here by changing the data."""

import json
import pickle
import shutil
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

from canfield_agents import evaluate, load, read_games
from canfield_agents.evaluation import playing
from canfield_train import resume
from canfield_train.runs.curves import read_curve
from tests.golden_1_1 import new_promises
from tests.helpers import DATA, ROOT, promised, run_python
from tests.old_pickles import behaviour

STORED = DATA / "release-1.1"
GOLDEN = json.loads((STORED / "golden.json").read_text())
CARDS = json.loads((STORED / "cards.json").read_text())


@pytest.fixture(scope="module")
def today():
    return new_promises()


@pytest.mark.processor
@pytest.mark.parametrize("part", ["observations", "state", "layouts"])
def test_values_are_the_released_ones(today, part):
    assert promised(today[part], GOLDEN[part]) == GOLDEN[part]


@pytest.mark.parametrize("part", ["exports", "flags"])
def test_released_names_remain_in_order(today, part):
    for name, members in GOLDEN[part].items():
        assert [each for each in today[part][name] if each in members] == members


@pytest.mark.parametrize("policy", CARDS)
def test_weights_of_format_2_play_as_they_did_and_their_run_resumes(policy, tmp_path):
    assert evaluate(STORED / policy, deals=range(10)).foundation_cards.tolist() == CARDS[policy]
    folder = resume(shutil.copytree(STORED / policy, tmp_path / "run"), steps=64)
    assert [point["steps"] for point in read_curve(folder)] == [0, 32, 64]


@pytest.mark.parametrize(
    ("name", "seconds"), [("job", 0.044822380998084554), ("job-in-hex", 0.06053478499961784)]
)
def test_job_folder_of_format_1_opens_without_playing_again(canfield, monkeypatch, name, seconds):
    shutil.copytree(STORED / name, "job")
    monkeypatch.setattr(playing, "start_block", None)
    out = canfield("evaluate", "greedy", "--deals", 20, "--ceiling", "--out", "job", "--json").out
    stored = json.loads((STORED / "job.json").read_text())
    stored["agents"][0]["seconds"] = seconds  # the folders hold the same games, each with its time
    for part in ("agents", "ceiling"):
        assert promised(json.loads(out)[part], stored[part]) == stored[part]


BEHAVIOUR = json.loads((STORED / "pickles" / "behaviour.json").read_text())


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 cannot read the pickles of NumPy 2")
@pytest.mark.parametrize("name", BEHAVIOUR)
def test_pickles_and_zips_of_release_1_1_load_and_behave_as_they_did(name):
    path = STORED / "pickles" / name
    thing = load(path) if path.suffix else pickle.loads(path.with_suffix(".pickle").read_bytes())
    assert behaviour(pickle.loads(cloudpickle.dumps(thing))) == BEHAVIOUR[name]


def test_record_of_release_1_1_unpickles():
    record = pickle.loads((STORED / "pickles" / "Record.pickle").read_bytes())
    assert record == next(read_games(DATA / "format-1" / "games.jsonl"))


@pytest.mark.parametrize("name", ["job", "job-with-games"])
def test_job_folder_of_format_1_grows(canfield, name):
    shutil.copytree(STORED / name, "job")
    command = "evaluate", "greedy", "--deals", 30, "--games"
    assert (
        canfield(*command, "grown", "--out", "job").status == canfield(*command, "new").status == 0
    )
    assert Path("grown").read_text() == Path("new").read_text()


def test_rule_that_is_added_leaves_old_jobs_and_pickles_as_they_are(tmp_path):
    shutil.copytree(ROOT / "canfield_env", tmp_path / "canfield_env")  # with its cache
    shutil.copytree(STORED / "job", tmp_path / "job")
    rules = tmp_path / "canfield_env" / "rules.py"
    rules.write_text(
        rules.read_text().replace("= Payout()\n", "= Payout()\n    wrap: bool = True\n")
    )
    code = f"""
import pickle, canfield_agents
from canfield_env.rules import Rules, differing
old = pickle.load(open({str(DATA / "release-1.0" / "Rules.pickle")!r}, "rb"))
print("wrap" in differing(old, Rules(wrap=False)))
print(len(canfield_agents.evaluate("greedy", deals=range(20), out="job").deals))
"""
    assert run_python(code, cwd=tmp_path) == "True\n20\n"
