"""Training the planner: its examples, its gradients, and its run folders."""

import shutil

import numpy as np
import pytest

from canfield_agents.players.planner.blanks import HIDDEN
from canfield_agents.players.planner.features import FEATURES
from canfield_agents.players.planner.gradients import encode_positions
from canfield_agents.players.planner.self_play import Examples, play_deals
from canfield_agents.players.planner.weights import PlannerWeights, shipped_weights
from canfield_env import Deal, Game, Rules
from canfield_env.piles import rebuild_games
from canfield_train.planner.learner import Learner, make_targets
from canfield_train.planner.run import advance_run, create_run
from canfield_train.planner.settings import PlannerSettings
from canfield_train.runs.curves import read_curve
from tests.helpers import ALL_RULES, DATA, ROOT, wander

TRAINING = range(2**32, 2**33)
TINY = {"games": 60, "width": 4, "units": 2, "nodes": 16, "round_games": 20, "validation_deals": 5}
TINY_FLAGS = [f"--{key.replace('_', '-')}={value}" for key, value in TINY.items()]
NETWORK = shipped_weights(Rules()).network


def outcome_of(folder):
    network = PlannerWeights.load(folder / "planner.npz").network
    curve = [point | {"seconds": 0} for point in read_curve(folder)]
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


@pytest.mark.processor
def test_gradient_is_the_slope_of_the_loss():
    learner = Learner(PlannerSettings(level_weight=0.5), NETWORK)
    examples = play_deals(NETWORK, Rules(), TRAINING[:5], 30, 10, 3.0)
    batch = *encode_positions(examples.positions), make_targets(examples, 0, 0.5)
    present = (np.arange(4) < examples.siblings[:, None]).astype(np.float32)
    learner.backpropagate(*batch, present)
    weights, gradient = learner.state[:2].copy()

    def loss(step):
        learner.state[0] = weights + step * gradient / (gradient @ gradient)
        level, difference = learner.backpropagate(*batch, present)
        return (0.5 * level + difference) / (2 * len(present))

    assert (loss(0.02) - loss(-0.02)) / 0.04 == pytest.approx(1, abs=0.03)


@pytest.mark.processor
def test_training_starts_from_exactly_the_weights_that_it_is_given():
    for ours, given in zip(Learner(PlannerSettings(), NETWORK).network(), NETWORK, strict=True):
        np.testing.assert_array_equal(ours, given)


def test_training_learns(tmp_path):
    settings = PlannerSettings(games=1500, nodes=32, batch_size=32, validation_deals=300)
    create_run(tmp_path / "run", settings)
    advance_run(tmp_path / "run")
    first, *_, last = read_curve(tmp_path / "run")
    assert last["mean_cards"] > first["mean_cards"] + 2


def test_stopping_never_changes_a_run(tmp_path):
    for name in ("whole", "stopped"):
        create_run(tmp_path / name, PlannerSettings(**TINY))
    advance_run(tmp_path / "whole")
    assert advance_run(tmp_path / "stopped", go_on=lambda run: run.games < 20).games == 20
    advance_run(tmp_path / "stopped")
    assert outcome_of(tmp_path / "stopped") == outcome_of(tmp_path / "whole")


def test_command_trains_a_run_that_evaluate_takes_and_that_goes_on(canfield, tmp_path):
    trained = canfield("train-planner", "--out", "run", "--rules", "casino", *TINY_FLAGS)
    assert (trained.status, trained.out) == (0, "run\n")
    assert (tmp_path / "run" / "curve.png").stat().st_size > 0
    assert canfield("evaluate", "run", "--rules", "casino", "--deals", 5).status == 0
    assert canfield("train-planner", "--resume", "run", "--games", 80).status == 0
    assert read_curve(tmp_path / "run")[-1]["games"] == 80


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
        (["--config", ROOT / "configs" / "classic.toml"], "unknown key 'steps'"),
    ],
)
def test_mistake_is_named_and_leaves_no_folder(arguments, cause, canfield, tmp_path):
    shutil.copytree(DATA / "format-1" / "planner-run", tmp_path / "run")
    answer = canfield("train-planner", *arguments)
    assert (answer.status, cause in answer.err) == (2, True), answer.err
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_run_of_format_1_goes_on_unless_its_settings_were_edited(tmp_path):
    folder = shutil.copytree(DATA / "format-1" / "planner-run", tmp_path / "run")
    assert advance_run(folder, 80).games == 80
    file = folder / "planner.toml"
    file.write_text(file.read_text().replace("seed = 0", "seed = 1"))
    with pytest.raises(ValueError, match="seed was 0, and cannot change"):
        advance_run(folder)


def test_manual_lists_every_setting():
    page = (ROOT / "docs" / "planner.md").read_text()
    assert [key for key in vars(PlannerSettings()) if f"`{key}`" not in page] == []
