"""Training the planner: its examples, its gradients, and its run folders."""

import json
import shutil

import numba
import numpy as np
import pytest
import torch

from canfield_agents import evaluate, load
from canfield_agents.players.planner.blanks import HIDDEN
from canfield_agents.players.planner.self_play import Examples, encode_positions, play_deals
from canfield_agents.players.planner.tree import make_tree
from canfield_agents.players.planner.value_features import FEATURES
from canfield_agents.players.planner.value_network import estimate
from canfield_agents.players.planner.weights import PlannerWeights, shipped_file, shipped_weights
from canfield_env import Deal, Game, Rules
from canfield_env.piles import rebuild_games
from canfield_train import resume, train_planner
from canfield_train.planner.learner import PlannerLearner, make_targets
from canfield_train.planner.settings import PlannerSettings
from canfield_train.runs.run import advance_run, create_run
from tests.helpers import ALL_RULES, DATA, ROOT, wander
from tests.train.tiny import curve_of

TRAINING = range(2**32, 2**33)
TINY = {"games": 60, "width": 4, "units": 2, "nodes": 16, "round_games": 20, "validation_deals": 5}
TINY_FLAGS = [f"--{key.replace('_', '-')}={value}" for key, value in TINY.items()]
NETWORK = shipped_weights(Rules()).network


def outcome_of(folder):
    network = PlannerWeights.load(folder / "planner.npz").network
    curve = [point | {"seconds": 0} for point in curve_of(folder)]
    return [layer.tobytes() for layer in network], curve


@pytest.mark.processor
def test_examples_hold_no_unseen_card_and_only_features_that_exist():
    for number, rules in enumerate(ALL_RULES):
        examples = play_deals(NETWORK, rules, TRAINING[number:][:2], 30, 10, 3.0)
        slots = np.append(examples.positions["talon"], examples.positions["reserve"])
        assert set(slots[slots >= 64]) <= {HIDDEN}
        assert encode_positions(examples.positions)[0].max(initial=0) < FEATURES
        assert ((examples.next_values >= 0) & (examples.next_values <= 52)).all()


@pytest.mark.processor
def test_features_name_no_suit():
    def features(text, seed):
        game = wander(Game(text), np.random.default_rng(seed), 60)
        return np.sort(encode_positions(rebuild_games(game.observe("piles"), Rules()))[0])

    for number in range(20):
        text = " ".join(Deal.from_number(number).cards)
        swapped = text.translate(str.maketrans("CSDH", "HDCS"))
        np.testing.assert_array_equal(features(text, number), features(swapped, number))


def test_target_of_the_played_line_looks_ahead_within_its_game_only():
    values = np.array([[10, 8, 0, 0], [20, 0, 0, 0], [40, 0, 0, 0]], np.float32)
    scores = np.array([[0, 4, 0, 0], [0] * 4, [0] * 4], np.float32)
    examples = Examples(None, values, scores, np.array([2, 1, 1]), np.array([False, True, True]))
    targets = make_targets(examples, trace_decay=0.5, solver_share=0.25)
    assert targets[:, 0].tolist() == [15, 20, 40]
    assert targets[0, 1] == 15 + 0.75 * (8 - 10) + 0.25 * 4


def test_training_starts_from_exactly_the_weights_that_it_is_given():
    learner = PlannerLearner(PlannerSettings())
    learner.start_from(shipped_file(Rules()))
    np.testing.assert_equal(learner.export(), NETWORK._asdict())


@pytest.mark.slow
def test_loss_is_taken_on_the_values_that_the_planner_plays_by():
    """With the planner's own estimates for targets, nothing is left to learn but rounding."""
    learner, tree = PlannerLearner(PlannerSettings()), make_tree(NETWORK, 1)
    learner.start_from(shipped_file(Rules()))
    games = play_deals(NETWORK, Rules(), TRAINING[:3], 30, 10, 3.0).positions
    active, up = encode_positions(games)
    value = numba.njit(lambda tree, game: estimate(tree.network, tree.activations, game))
    targets = np.array([[value(tree, game) for game in row] for row in games], np.float32)
    batch = active.astype(np.int32), up, targets, np.ones(up.shape, bool)
    assert max(learner._loss(learner._layers(0), *map(torch.from_numpy, batch))[1]) < 1e-4


@pytest.mark.slow
def test_training_learns(tmp_path):
    folder = train_planner(
        tmp_path / "run", games=1500, nodes=32, batch_size=32, validation_deals=200
    )
    first, *_, last = curve_of(folder)
    assert last["mean_cards"] > first["mean_cards"] + 2


def test_stopping_never_changes_a_run_and_its_folder_is_like_any_other(tmp_path):
    whole = train_planner(tmp_path / "whole", **TINY, validation_games=20)
    create_run(tmp_path / "stopped", PlannerSettings(**TINY, validation_games=20))
    assert advance_run(tmp_path / "stopped", {}, lambda now: now.share < 0.3).done == "20 games"
    assert outcome_of(resume(tmp_path / "stopped")) == outcome_of(whole)
    best = evaluate(whole / "best.npz", deals=PlannerSettings(**TINY).validation).summary
    assert (best["win_rate"], best["mean_cards"]) == max(
        (point["win_rate"], point["mean_cards"]) for point in curve_of(whole)
    )
    assert "torch" in json.loads((whole / "run.json").read_text())["versions"]


@pytest.mark.parametrize("name", ["start", "./classic"])
def test_init_from_lies_beside_its_config_and_nowhere_else(canfield, tmp_path, name):
    stored = DATA / "release-1.2" / "runs" / "planner"
    shutil.copytree(stored, tmp_path / name)
    (tmp_path / "configs").mkdir()
    for config in ("my.toml", "configs/my.toml"):
        (tmp_path / config).write_text(f"init_from = '{name}'")
    with pytest.raises(FileNotFoundError, match="configs"):
        train_planner("run", "configs/my.toml", **TINY)
    sizes = {key: load(stored).training["settings"][key] for key in ("width", "units")}
    folder = train_planner("run", "my.toml", **TINY | sizes | {"games": 1})
    assert (folder / "initial.npz").read_bytes() == (stored / "planner.npz").read_bytes()
    assert load(folder).training["earlier_steps"] == load(stored).training["steps"]


def test_init_from_may_name_a_preset(tmp_path):
    (tmp_path / "my.toml").write_text("init_from = 'classic'\nvalidation_deals = 3\nnodes = 4")
    folder = train_planner(tmp_path / "run", tmp_path / "my.toml", games=1)
    shipped = evaluate("planner", deals=range(2**31, 2**31 + 3)).summary
    assert curve_of(folder)[0]["mean_cards"] == shipped["mean_cards"]


def test_command_trains_a_run_that_evaluate_takes_and_that_goes_on(canfield, tmp_path):
    trained = canfield("train-planner", "--out", "run", "--rules", "casino", *TINY_FLAGS)
    assert (trained.status, trained.out) == (0, "run\n")
    assert (tmp_path / "run" / "curve.png").stat().st_size > 0
    assert canfield("evaluate", "run", "--rules", "casino", "--deals", 5).status == 0
    assert canfield("train-planner", "--resume", "run", "--games", 80).status == 0
    assert curve_of(tmp_path / "run")[-1]["games"] == 80


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "run"], "a run is never overwritten"),
        (["--resume", "run", "--width", 8], "takes no --width"),
        (["--resume", "run", "--games", 1], "games already"),
        (["--resume", "."], "planner.toml is missing"),
        (["--width", 6], "multiple of 4"),
        (["--solver-share", "nan"], "solver_share must be a number from 0 to 1"),
        (["--init-from", "run"], "has width 4 and 2 units"),
        (["--init-from", "nowhere"], "nowhere: No such file"),
        (["--config", ROOT / "configs" / "classic.toml"], "unknown key 'actions'"),
    ],
)
def test_mistake_is_named_and_leaves_no_folder(arguments, cause, canfield, tmp_path):
    shutil.copytree(DATA / "format-1" / "planner-run", tmp_path / "run")
    answer = canfield("train-planner", *arguments)
    assert (answer.status, cause in answer.err) == (2, True), answer.err
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_run_of_format_1_goes_on_unless_its_settings_were_edited(tmp_path):
    folder = shutil.copytree(DATA / "format-1" / "planner-run", tmp_path / "run")
    assert curve_of(resume(folder, games=80))[-1]["games"] == load(folder).training["games"] == 80
    assert load(folder / "best.npz").training["games"] in (60, 80)
    file = folder / "planner.toml"
    file.write_text(file.read_text().replace("seed = 0", "seed = 1"))
    with pytest.raises(ValueError, match="seed was 0 when the run began, and cannot change"):
        resume(folder)
