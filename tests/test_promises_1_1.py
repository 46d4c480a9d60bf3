"""What release 1.1 added to the promises. Do not mend a failure here by changing the data."""

import json
import shutil

import pytest

from canfield_agents import evaluate
from canfield_agents.evaluation import playing
from canfield_train import resume
from canfield_train.runs.curves import read_curve
from tests.golden_1_1 import new_promises
from tests.helpers import DATA, promised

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
