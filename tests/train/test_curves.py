"""A run's learning curve, its progress line, and the plot of several curves."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from canfield_agents import TRACKS, evaluate, load
from canfield_train import Settings, plot_curves, resume, train
from tests.helpers import DATA
from tests.train.tiny import TINY, TINY_TOML, curve_of, skip_plots, stop_at

STORED = DATA / "release-1.2"
ROLLOUT = 4096
SIZES = {"num_envs": 512, "batch_size": ROLLOUT, "validation_deals": 300}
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


def test_only_the_points_of_the_interval_and_the_last_play_every_deal(longer):
    curve = curve_of(longer)
    assert [p["steps"] / ROLLOUT for p in curve if p["deals"] == 300] == [40, 60]
    assert {point["deals"] for point in curve} == {50, 61, 300}
    last = evaluate(longer, deals=LONGER.validation).summary
    assert (curve[-1]["win_rate"], curve[-1]["mean_cards"]) == (
        last["win_rate"],
        last["mean_cards"],
    )


def test_short_points_take_turns_at_the_deals_and_a_lucky_one_is_not_the_best(tmp_path):
    keys = TINY | {"validation_deals": 150, "learning_rate": 1e-9}  # so the policy stays as it is
    folder = train(Settings(**keys, steps=384), tmp_path / "run", stop_at(256))
    assert load(folder / "best.npz").training["steps"] == 256
    resume(folder)
    *short, full = ((point["win_rate"], point["mean_cards"]) for point in curve_of(folder))
    assert np.mean(short, axis=0) == pytest.approx(full)
    assert max(short) > full
    assert load(folder / "best.npz").training["steps"] == 384


def test_weights_that_a_run_starts_from_are_scored_on_every_deal(longer, tmp_path):
    settings = LONGER.changed({"init_from": longer, "steps": 1})
    first, before = curve_of(train(settings, tmp_path / "run"))[0], curve_of(longer)[-1]
    assert (first["deals"], first["mean_cards"]) == (300, before["mean_cards"])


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
    assert figure.get_suptitle() == "classic: 50 to 300 validation deals a point"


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


def test_command_writes_the_plot(canfield, longer):
    assert canfield("plot", longer, STORED / "runs" / "planner", "--out", "a.svg") == (0, "", "")
    assert "<svg" in Path("a.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([".", "--out", "a.png"], ". is not the folder of a run, a sweep or an entry"),
        (["run", "--out", "run/weights.npz"], "must end in .png"),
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
