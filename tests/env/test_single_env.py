import copy
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from canfield_env import (
    TEST_DEALS,
    TRAINING_DEALS,
    VALIDATION_DEALS,
    CanfieldEnv,
    Deal,
    Outcome,
    Rules,
)
from tests.helpers import IDS, OBSERVATIONS, random_legal, run_python


def finish(env, info):
    ended = False
    while not ended:
        *_, ended, _, info = env.step(int(np.flatnonzero(info["action_mask"])[0]))
    return info


@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize("env_id", IDS)
def test_gymnasiums_checker_passes_without_warnings(env_id, observation):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "A masked action")
        env = gymnasium.make(env_id, observation=observation).unwrapped
        check_env(env, skip_render_check=observation != "features")


def test_first_step_needs_no_import_of_ours_and_imports_nothing_heavy():
    code = """
import sys, gymnasium
env = gymnasium.make("canfield_env:Canfield-v0")
env.reset(seed=0)
env.step(0)
import canfield_agents, canfield_train
print(*{"torch", "PIL", "matplotlib", "ray", "pygame"} & set(sys.modules))
"""
    assert run_python(code).strip() == ""


def test_masks_have_the_types_that_gymnasium_and_sb3_want():
    env = gymnasium.make("Canfield-v0")
    _, info = env.reset(seed=0)
    assert (info["action_mask"].dtype, env.unwrapped.action_masks().dtype) == (np.int8, bool)
    assert env.unwrapped.action_masks()[env.action_space.sample(info["action_mask"])]


def test_seed_gives_a_stream_of_training_deals():
    def numbers(seed):
        env = CanfieldEnv()
        return [finish(env, env.reset(seed=each)[1])["deal_number"] for each in (seed, None, None)]

    assert numbers(0) == numbers(0)
    assert len({*numbers(0), *numbers(1)}) == 6
    assert all(number in TRAINING_DEALS for number in numbers(0))


def test_three_ranges_share_out_all_deal_numbers():
    assert (range(2**31), range(2**31, 2**32)) == (TEST_DEALS, VALIDATION_DEALS)
    assert range(2**32, 2**63) == TRAINING_DEALS


def test_all_training_deals_are_the_default_pool():
    first_deals = (CanfieldEnv(deals=deals).reset(seed=0)[0] for deals in (None, TRAINING_DEALS))
    np.testing.assert_array_equal(*first_deals)


@pytest.mark.parametrize(
    ("deal", "number"),
    [(17, 17), (np.int32(17), 17), (Deal.from_number(17), 17), (str(Deal.from_number(17)), -1)],
)
def test_reset_takes_a_deal_in_any_form(deal, number):
    env = CanfieldEnv()
    _, info = env.reset(options={"deal": deal})
    assert env.game.reserve == Deal.from_number(17).cards[:13]
    assert finish(env, info)["deal_number"] == number


def test_deals_and_set_deals_choose_the_pool(tmp_path):
    env = CanfieldEnv(deals=[3, 4])
    env.reset(seed=0)
    assert {finish(env, env.reset()[1])["deal_number"] for _ in range(20)} == {3, 4}
    (tmp_path / "deals.txt").write_text("9\n")
    env.set_deals(tmp_path / "deals.txt")
    assert finish(env, env.reset()[1])["deal_number"] == 9
    env.set_deals(None)
    assert finish(env, env.reset()[1])["deal_number"] >= 2**32


def test_masked_action_plays_the_lowest_legal_one_and_warns_once():
    env = CanfieldEnv()
    env.reset(options={"deal": 0})
    with pytest.warns(UserWarning, match="masked action.*MaskablePPO") as caught:
        flags = [env.step(action)[4]["illegal_action"] for action in (26, 26, 0)]
    assert (flags, len(caught), len(env.game.waste)) == ([True, True, False], 1, 9)


@pytest.mark.parametrize("action", [1, -1, 27, 2**70, 0.0, "0", None, True, np.zeros(2, int), [0]])
def test_call_that_raises_changes_nothing(action):
    env = CanfieldEnv(on_illegal="raise")
    env.reset(seed=0)
    key = env.game.key()
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    for bad in ({"options": {"deal": -1}}, {"options": {"dael": 1}}, {"seed": -1}):
        with pytest.raises(ValueError):
            env.reset(**bad)
    assert env.game.key() == key


@pytest.mark.parametrize("action", [0, np.int64(0), np.uint8(0), np.array(0)])
def test_any_integer_type_is_an_action(action):
    env = CanfieldEnv()
    env.reset(seed=0)
    env.step(action)
    assert len(env.game.waste) == 3


def test_stepping_outside_an_episode_raises():
    env = CanfieldEnv()
    with pytest.raises(RuntimeError, match="reset"):
        env.step(0)
    info = finish(env, env.reset(seed=0)[1])
    assert np.flatnonzero(info["action_mask"]).tolist() == [0]
    with pytest.raises(RuntimeError, match="over"):
        env.step(0)


def test_game_that_is_over_at_reset_ends_on_its_first_step():
    env = CanfieldEnv(Rules(passes=1), reward="money", auto_draw=True)
    env.reset(seed=0)
    while not env.game.is_over:
        env.reset()
    _, reward, ended, _, info = env.step(0)
    assert (reward, ended, info["outcome"]) == (-51, True, Outcome.STUCK)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_in_mid_game_plays_on_alike(clone):
    def play_on(env):
        rng, steps = np.random.default_rng(0), []
        for _ in range(300):
            steps.append(env.step(random_legal(rng, env.unwrapped.action_masks())))
            if steps[-1][2]:
                env.reset()
        return steps

    env = gymnasium.make("Canfield-v0", render_mode="ansi")
    env.reset(seed=0)
    env.step(0)
    other = clone(env)
    np.testing.assert_equal(play_on(env), play_on(other))


@pytest.mark.parametrize(
    "argument",
    [
        {"rules": "vegas"},
        {"rules": None},
        {"observation": "pixels"},
        {"reward": 1},
        {"auto_draw": "no"},
        {"on_illegal": ""},
        {"deals": []},
        {"deals": 5},
        {"deals": range(10**12)},
        {"render_mode": "x"},
    ],
)
def test_bad_argument_is_named(argument):
    with pytest.raises(ValueError, match=next(iter(argument))):
        CanfieldEnv(**argument)
