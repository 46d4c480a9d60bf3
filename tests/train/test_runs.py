"""Run folders: what they hold, and that nothing is lost from them."""

import errno
import gc
import itertools
import json
import os
import shutil
import signal
import subprocess
import time
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

from canfield_agents import evaluate, load
from canfield_env import Deal, Game
from canfield_train import Settings, from_sb3, make_sb3_env, resume, save_policy, train
from canfield_train.ppo.learner import PpoLearner as Learner
from tests.helpers import CANFIELD, DATA, wait_until
from tests.train.tiny import TINY, curve_of, outcome_of, skip_plots, stop_at, tensorboard_steps

SETTINGS = Settings(**TINY, steps=128 * 100, checkpoint_seconds=0)
SHORT = SETTINGS.changed({"steps": 512})
ONE_UPDATE = SETTINGS.changed({"steps": 128})


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    skip_plots(monkeypatch)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(SHORT, tmp_path_factory.mktemp("runs") / "run")


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    return train(SHORT, tmp_path_factory.mktemp("runs") / "run", stop_at(256))


@pytest.fixture
def halfway(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / "run")


@pytest.mark.slow
def test_training_learns(tmp_path):
    settings = Settings(
        actions="piles", steps=150_000, num_envs=256, batch_size=256, validation_deals=200
    )
    curve = curve_of(train(settings, tmp_path / "run"))
    assert curve[-1]["win_rate"] > 0.08
    assert curve[-1]["mean_cards"] > curve[0]["mean_cards"] + 4


def test_updates_leave_no_arrays_for_the_garbage_collector():
    learner = Learner(SHORT.changed({"num_envs": 256}))
    learner.learn(1e-3)
    gc.disable()
    tracemalloc.start()
    try:
        sizes = []
        for _ in range(8):
            learner.learn(1e-3)
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sizes[-1] - sizes[1] < 256 * 328 * 4  # one step's observations


@pytest.mark.library
def test_folder_holds_settings_versions_curves_and_models(finished):
    assert {path.name for path in finished.glob("[!.]*")} >= {
        *("settings.toml", "run.json", "progress.csv", "tensorboard", "curve.png", "model.zip"),
        *("weights.npz", "best.npz", "checkpoint.npz", "checkpoint-previous.npz"),
    }
    assert "torch" in json.loads((finished / "run.json").read_text())["versions"]
    curve = curve_of(finished)
    assert (
        [point["steps"] for point in curve]
        == tensorboard_steps(finished)
        == [0, 128, 256, 384, 512]
    )
    best = evaluate(finished / "best.npz", deals=SHORT.validation).summary
    assert (best["win_rate"], best["mean_cards"]) == max(
        (p["win_rate"], p["mean_cards"]) for p in curve
    )


def test_zip_is_stock_and_plays_like_the_weights(finished):
    with zipfile.ZipFile(finished / "model.zip") as archive:
        assert b"canfield" not in archive.read("data")
    env = make_sb3_env(num_envs=16, observation="features", auto_draw=True)
    model = MaskablePPO.load(finished / "model.zip", env)
    live, stored = (evaluate(agent, deals=range(200)) for agent in (from_sb3(model), finished))
    np.testing.assert_array_equal(live.foundation_cards, stored.foundation_cards)


def test_existing_folder_is_never_overwritten(finished):
    before = outcome_of(finished)
    with pytest.raises(FileExistsError, match="never overwritten"):
        train(SHORT, finished)
    assert outcome_of(finished) == before


def test_steps_extends_a_run_with_a_positive_rate(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    with pytest.raises(ValueError, match="512 steps already"):
        resume(folder, steps=256)
    curve = curve_of(resume(folder, steps=768))
    assert [point["steps"] for point in curve] == tensorboard_steps(folder) == [*range(0, 769, 128)]
    assert min(point["learning_rate"] for point in curve[1:]) > 0


def test_curriculum_is_kept_in_the_folder(tmp_path):
    (tmp_path / "mine.txt").write_text(f"{2**32}\n{Deal.from_number(2**33)}\n")
    folder = train(ONE_UPDATE.changed({"deal_file": tmp_path / "mine.txt"}), tmp_path / "run")
    (tmp_path / "mine.txt").unlink()
    with np.load(resume(folder, steps=256) / "checkpoint.npz") as checkpoint:
        assert set(checkpoint["games/deal_code"]) == {2**32, ~0}


@pytest.mark.parametrize(
    ("number", "as_cards"), [(0, False), (2**32 - 1, False), (9_999, True), (2**31 + 999_999, True)]
)
def test_test_and_validation_deals_are_not_trained_on(canfield, number, as_cards):
    deal = Deal.from_number(number) if as_cards else number
    Path("mine.txt").write_text(f"{2**32}\n{deal}\n")
    answer = canfield("train", "--deal-file", "mine.txt", "--out", "run")
    assert answer.status == 2
    assert f"mine.txt: it holds 1 test or validation deals, such as deal {number}," in answer.err
    assert os.listdir() == ["mine.txt"]


def test_deal_that_only_begins_like_a_test_deal_is_trained_on(tmp_path):
    *cards, last_but_one, last = Deal.from_number(0).cards
    (tmp_path / "mine.txt").write_text(" ".join([*cards, last, last_but_one]))
    folder = train(ONE_UPDATE.changed({"deal_file": tmp_path / "mine.txt"}), tmp_path / "run")
    assert load(folder).training["curriculum"] is True


def test_weights_record_all_that_went_into_those_they_start_from(finished, tmp_path):
    def record(folder):
        training = load(folder).training
        keys = "steps", "earlier_steps", "teacher", "privileged", "curriculum"
        return tuple(training.get(key) for key in keys)

    (tmp_path / "mine.txt").write_text(f"{2**32}\n")
    helps = {"teacher": "planner", "privileged": True, "deal_file": tmp_path / "mine.txt"}
    second = train(ONE_UPDATE.changed({"init_from": finished, **helps}), tmp_path / "second")
    third = train(ONE_UPDATE.changed({"init_from": second}), tmp_path / "third")
    (third / "initial.npz").unlink()
    assert record(finished) == (512, 0, None, False, False)
    assert record(second) == (128, 512, "planner", True, True)
    assert record(resume(third, steps=256)) == (256, 640, "planner", True, True)
    assert record(third / "best.npz")[1:] == (640, "planner", True, True)


def test_run_of_2_0_goes_on_and_keeps_its_record(tmp_path):
    stored = DATA / "release-2.0" / "run"
    folder = resume(shutil.copytree(stored, tmp_path / "run"))
    training = load(folder).training
    assert (training["steps"], training["earlier_steps"], training["teacher"]) == (
        64,
        16,
        "planner",
    )
    assert curve_of(folder)[:3] == curve_of(stored)


@pytest.mark.parametrize(("lost", "earlier_steps"), [((), 16), (["initial.npz"], None)])
def test_run_of_1_2_learns_what_it_started_from_when_it_goes_on(tmp_path, lost, earlier_steps):
    stored = DATA / "release-1.2" / "runs" / "from-taught"
    folder = shutil.copytree(stored, tmp_path / "run", ignore=shutil.ignore_patterns(*lost))
    training = load(resume(folder, steps=32)).training
    assert (training["earlier_steps"], training["teacher"]) == (earlier_steps, "planner")


def test_steps_that_nobody_recorded_stay_unknown(tmp_path):
    network = torch.nn.Sequential(torch.nn.LazyLinear(16), torch.nn.ReLU(), torch.nn.Linear(16, 27))
    network(torch.tensor(Game(0).observe("features")))
    save_policy(network, tmp_path / "mine.npz")
    first = train(ONE_UPDATE.changed({"init_from": tmp_path / "mine.npz"}), tmp_path / "first")
    second = train(ONE_UPDATE.changed({"init_from": first}), tmp_path / "second")
    assert [load(run).training["earlier_steps"] for run in (first, second)] == [None, None]


@pytest.mark.parametrize(
    ("in_file", "flags"),
    [("", ["--actions", "cards"]), ("actions = 'cards'", [])],
    ids=["flag", "file"],
)
def test_card_actions_choose_the_keys_that_neither_file_nor_flags_give(canfield, in_file, flags):
    Path("my.toml").write_text(f"{in_file}\ngamma = 0.999\nnum_envs = 64\nminutes = 5")
    flags = *flags, "--steps", 1, "--validation-deals", 2, "--out", "run"
    assert canfield("train", "--config", "my.toml", *flags).status == 0
    stored = Settings(**load("run").training["settings"] | {"rules": "classic"})
    assert stored == Settings(
        actions="cards", gamma=0.999, num_envs=64, steps=1, validation_deals=2
    )
    assert (stored.policy, stored.observation, stored.batch_size) == ("moves", "cards", 512)


def test_weights_of_other_actions_are_refused_before_a_folder_is_made(canfield):
    answer = canfield("train", "--actions", "cards", "--init-from", DATA / "release-1.2/runs/cards")
    assert (answer.status, "init_from has the" in answer.err) == (2, True), answer.err
    assert os.listdir() == []


def test_run_without_its_checkpoints_is_not_trained_over(halfway):
    for path in halfway.glob("checkpoint*"):
        path.unlink()
    with pytest.raises(ValueError, match="weights but no checkpoint"):
        resume(halfway)


def test_failed_start_leaves_an_empty_folder_usable(tmp_path):
    with pytest.raises(FileNotFoundError):
        train(ONE_UPDATE.changed({"deal_file": "absent"}), tmp_path)
    train(ONE_UPDATE, tmp_path)
    assert (tmp_path / "settings.toml").exists()


def test_edited_setting_is_refused(halfway):
    path = halfway / "settings.toml"
    path.write_text(path.read_text().replace("num_envs = 16", "num_envs = 32"))
    with pytest.raises(ValueError, match="num_envs was 16"):
        resume(halfway)


def test_damaged_checkpoint_gives_way_to_the_one_before(halfway, finished, caplog):
    data = bytearray((halfway / "checkpoint.npz").read_bytes())
    data[len(data) // 2] ^= 1
    (halfway / "checkpoint.npz").write_bytes(data)
    assert outcome_of(resume(halfway)) == outcome_of(finished)
    assert "checkpoint.npz is damaged; continuing from" in caplog.text


def test_two_damaged_checkpoints_are_reported_and_kept(halfway):
    for path in halfway.glob("checkpoint*"):
        path.write_bytes(b"x")
    with pytest.raises(ValueError, match="damaged, and the run has no other"):
        resume(halfway)
    assert [path.read_bytes() for path in halfway.glob("checkpoint*")] == [b"x", b"x"]


def test_full_disk_is_reported_and_leaves_the_last_checkpoint(
    halfway, finished, canfield, monkeypatch
):
    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill_the_disk)
        status, _, err = canfield("train", "--resume", halfway)
    assert status == 2
    assert "checkpoint.npz: No space left on device (The last checkpoint is safe." in err
    assert not list(halfway.glob("*.partial"))
    assert outcome_of(resume(halfway)) == outcome_of(finished)


def start(folder):
    command = [*CANFIELD, "train", "--resume", folder]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def wait_for_steps(folder, steps, process):
    curve = folder / "progress.csv"
    wait_until(lambda: curve.exists() and curve_of(folder)[-1]["steps"] >= steps, process)


@pytest.mark.slow
def test_signals_and_kills_change_nothing_in_the_result(tmp_path, canfield):
    folder = tmp_path / "run"
    train(SETTINGS, folder, stop_at(1))
    stops = (signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
    for index, stop in enumerate(stops):
        with start(folder) as process:
            wait_for_steps(folder, 1024 + 2048 * index, process)
            if stop == signal.SIGINT:
                process.send_signal(signal.SIGSTOP)
                refusal = canfield("train", "--resume", folder)
                process.send_signal(signal.SIGCONT)
                assert refusal.status == 2
                assert "in use by another process" in refusal.err
            time.sleep(0.013 * index)
            process.send_signal(stop)
            said = process.communicate()[1]
        if stop != signal.SIGKILL:
            assert process.returncode == 128 + stop
            assert f"To continue: canfield train --resume {folder}" in said
            assert load(folder).training["steps"] >= 1024 + 2048 * index
    undisturbed = train(SETTINGS.changed({"checkpoint_seconds": 10}), tmp_path / "alone")
    assert outcome_of(resume(folder)) == outcome_of(undisturbed)
    assert tensorboard_steps(folder) == tensorboard_steps(undisturbed)


@pytest.mark.parametrize("left", ["best.npz", "model.zip", "progress.csv"])
def test_whatever_is_left_of_a_run_is_not_trained_over(halfway, left):
    for path in [*halfway.glob("*.npz"), *halfway.glob("*.zip"), *halfway.glob("*.csv")]:
        if path.name != left:
            path.unlink()
    before = (halfway / left).read_bytes()
    with pytest.raises(ValueError, match="no checkpoint"):
        resume(halfway)
    assert (halfway / left).read_bytes() == before


def test_resuming_keeps_the_users_files_beside_the_curves(halfway):
    mine = [halfway / "tensorboard" / name for name in ("notes", "events.out.tfevents.1.host")]
    for path in mine:
        path.write_text("mine")
    resume(halfway)
    assert [path.read_text() for path in mine] == ["mine"] * 2


@pytest.mark.parametrize("cut", [3, 11])
@pytest.mark.parametrize("has_digest", [True, False])
def test_run_does_not_resume_on_a_curriculum_that_was_cut(tmp_path, cut, has_digest):
    (tmp_path / "mine.txt").write_text(f"{2**32}\n{2**33}\n")
    folder = train(ONE_UPDATE.changed({"deal_file": tmp_path / "mine.txt"}), tmp_path / "a")
    (folder / "deals.txt").write_bytes((folder / "deals.txt").read_bytes()[:-cut])
    if not has_digest:  # as in release 1.0
        (folder / "run.json").write_text('{"format_version": 1}')
    with pytest.raises(ValueError, match=r"deals\.txt was cut short"):
        resume(folder, steps=256)


def test_files_that_windows_holds_open_are_retried_and_a_curve_only_warns(
    halfway, finished, monkeypatch, caplog
):
    replace, tries = os.replace, itertools.count()

    def as_on_windows(source, target):
        if Path(target).name in ("progress.csv", "curve.png") or next(tries) % 2 == 0:
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", as_on_windows)
        patch.setattr(time, "sleep", lambda seconds: None)
        resume(halfway)
    assert "progress.csv could not be written" in caplog.text
    assert "curve.png could not be written" in caplog.text
    assert outcome_of(resume(halfway)) == outcome_of(finished)
