"""A run's learning curve, its progress line, and the plot of several curves."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from canfield_agents import TRACKS, evaluate
from canfield_train import Settings, plot_curves, resume, train
from canfield_train.runs.config import read_settings
from tests.helpers import DATA
from tests.train.tiny import TINY, TINY_TOML, curve_of, skip_plots, stop_at, tensorboard_events

STORED = DATA / "release-1.2"
ROLLOUT = 4096
SIZES = {"num_envs": 512, "batch_size": ROLLOUT, "validation_deals": 100}
LONGER = Settings(**TINY | SIZES | {"validation_steps": 40 * ROLLOUT}, steps=60 * ROLLOUT)


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    skip_plots(monkeypatch)


@pytest.fixture(scope="module")
def longer(tmp_path_factory):
    return train(LONGER, tmp_path_factory.mktemp("curves") / "longer")


def lines_of(panel, figure):
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    return dict(zip(names, panel.lines, strict=True))


def test_curve_has_early_points_and_no_long_gap(longer):
    shares = np.array([point["steps"] for point in curve_of(longer)]) / LONGER.steps
    assert (shares[0], shares[-1], np.count_nonzero(shares <= 0.1)) == (0, 1, 4)
    assert np.diff(shares).max() < 0.12


@pytest.mark.parametrize("updates", [9, 13])
def test_any_run_of_nine_updates_has_ten_points(tmp_path, updates):
    settings = Settings(**TINY | {"validation_steps": 10**6}, steps=128 * updates)
    assert len(curve_of(train(settings, tmp_path / "run"))) >= 10


def test_points_come_at_the_interval_too_and_the_last_scores_the_weights(longer):
    curve, last = curve_of(longer), evaluate(longer, deals=LONGER.validation).summary
    assert LONGER.validation_steps in [point["steps"] for point in curve]
    assert (curve[-1]["win_rate"], curve[-1]["mean_cards"]) == (
        last["win_rate"],
        last["mean_cards"],
    )


def test_curve_of_a_policy_that_does_not_change_is_level(tmp_path):
    keys = TINY | {"validation_deals": 150, "learning_rate": 1e-9, "bfloat16": False}
    curve = curve_of(train(Settings(**keys, steps=640), tmp_path / "run"))
    assert len(curve) == 6
    assert len({(point["deals"], point["mean_cards"]) for point in curve}) == 1


def test_rewritten_tensorboard_points_lie_as_far_apart_as_in_training(tmp_path):
    folder = resume(train(Settings(**TINY, steps=640), tmp_path / "run", stop_at(384)))
    times = np.array([event.wall_time for event in tensorboard_events(folder)])[:4]
    seconds = [point["seconds"] for point in curve_of(folder)[:4]]
    assert seconds[-1] > 0
    assert times - times[0] == pytest.approx(seconds, abs=1e-4)


def test_run_of_1_2_goes_on_with_its_old_points_and_the_new_columns(tmp_path):
    before = curve_of(STORED / "runs" / "mlp")
    steps = 4 * int(before[-1]["steps"])
    after = curve_of(resume(shutil.copytree(STORED / "runs" / "mlp", tmp_path / "a"), steps=steps))
    assert after[: len(before)] == before
    assert all("deals" in point for point in after[len(before) :])
    assert after[-1]["steps"] == steps


def test_progress_says_on_how_many_deals_and_when_it_was_scored(canfield, monkeypatch):
    monkeypatch.setattr("canfield_train.cli.terminal._LOG_SECONDS", 0)
    Path("my.toml").write_text(f"{TINY_TOML}steps = 2560")
    said = canfield("train", "--config", "my.toml", "--out", "run").err
    wins = {point["steps"]: f"{point['win_rate']:.1%}" for point in curve_of("run")}
    assert f"768 steps, {wins[768]} of 20 validation deals won\n" in said
    assert f"896 steps, {wins[768]} of 20 validation deals won at 768 steps\n" in said


def test_plot_has_each_run_beside_random_and_greedy_on_the_same_deals(longer):
    figure, curve = plot_curves([longer]), curve_of(longer)
    for panel, score in zip(figure.axes, ("win_rate", "mean_cards"), strict=True):
        run, *levels = panel.lines
        assert run.get_xydata().tolist() == [[point["steps"], point[score]] for point in curve]
        assert [line.get_ydata()[0] for line in levels] == [
            evaluate(name, deals=LONGER.validation).summary[score] for name in ("random", "greedy")
        ]
    assert figure.get_suptitle() == "classic: 100 validation deals a point"


def test_plot_has_the_mean_and_the_range_of_the_seeds_of_a_sweep_and_an_entry(canfield):
    shutil.copytree(STORED / "sweep", "sweep")
    shutil.copytree(TRACKS["features"].shipped / "ppo", "_$entry$")
    figure = plot_curves(["sweep", "_$entry$"])
    lines = lines_of(figure.axes[1], figure)
    ends = {
        "sweep (2 seeds)": [curve_of(run)[-1] for run in Path("sweep").glob("*-seed-*")],
        "_$entry$ (3 seeds)": [
            seed["curve"][-1]
            for seed in json.loads(Path("_$entry$/entry.json").read_text())["seeds"]
        ],
    }
    for (name, points), band in zip(ends.items(), figure.axes[1].collections, strict=True):
        cards = [point["mean_cards"] for point in points]
        assert lines[name].get_xydata()[-1] == pytest.approx([points[0]["steps"], np.mean(cards)])
        edge = {y for x, y in band.get_paths()[0].vertices if x == points[0]["steps"]}
        assert edge == {min(cards), max(cards)}


def test_each_set_of_rules_gets_its_own_lines_for_random_and_greedy(canfield):
    for rules in ("classic", "casino"):
        train(Settings(**TINY, steps=128, rules=rules), rules[:3])
    figure = plot_curves(["cla", "cas"])
    lines = lines_of(figure.axes[1], figure)
    expected = evaluate("greedy", "casino", Settings(**TINY).validation).summary["mean_cards"]
    assert lines["greedy (casino)"].get_ydata()[0] == expected
    assert {"cla (classic)", "cas (casino)", "random (classic)"} < lines.keys()


def test_random_play_under_a_curve_has_the_same_kind_of_actions(longer):
    by_card = DATA / "release-2.0" / "cards-run"
    alone, both = plot_curves(by_card), plot_curves([by_card, longer])
    deals = read_settings(by_card).validation
    expected = evaluate("random:actions=cards", read_settings(by_card).game, deals).summary
    assert lines_of(alone.axes[1], alone)["random"].get_ydata()[0] == expected["mean_cards"]
    names = [name.partition(" (")[0] for name in lines_of(both.axes[1], both)]
    assert {"random card actions", "random pile actions"} < set(names)


def test_plot_takes_labels_and_can_be_against_time(longer):
    figure = plot_curves([longer], labels=["$mine$"], x="time")
    minutes = lines_of(figure.axes[0], figure)["$mine$"].get_xdata()
    assert minutes.tolist() == [point["seconds"] / 60 for point in curve_of(longer)]
    assert figure.axes[0].get_xlabel() == "minutes of training"


def test_command_writes_the_plot(canfield, longer):
    assert canfield("plot", longer, STORED / "runs" / "planner", "--out", "a.svg") == (0, "", "")
    assert "<svg" in Path("a.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([".", "--out", "a.png"], ". is not the folder of a run, a sweep or an entry"),
        (["run", "--out", "run/weights.npz"], "must end in .png"),
        (["run", "run", "--label", "a", "--out", "a.png"], "give 2 different labels"),
        ([TRACKS["moves"].shipped / "ppo", "--x", "time", "--out", "a.png"], "has no times"),
        (["cut", "--out", "a.png"], "the curve of cut lacks its steps"),
    ],
)
def test_mistake_in_a_plot_is_named_and_writes_nothing(canfield, arguments, cause):
    for name in ("run", "cut"):
        shutil.copytree(STORED / "runs" / "mlp", name)
    Path("cut/progress.csv").write_text("steps,win_rate,mean_cards\n0,0.5")
    answer = canfield("plot", *arguments)
    assert (answer.status, cause in answer.err) == (2, True), answer.err
    assert not Path("a.png").exists()
