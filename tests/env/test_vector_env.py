import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from canfield_env import CanfieldVectorEnv, Game
from tests.helpers import IDS, random_legal, run_python

pytestmark = pytest.mark.filterwarnings("ignore:A masked action")


def assert_same_info(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key in (key for key in theirs if not key.startswith("_")):
        rows = theirs[f"_{key}"]
        np.testing.assert_array_equal(ours[f"_{key}"], rows)
        if isinstance(theirs[key], dict):
            assert_same_info(ours[key], theirs[key])
        elif theirs[key].dtype == object:
            np.testing.assert_equal(list(ours[key][rows]), list(theirs[key][rows]))
        else:
            np.testing.assert_array_equal(ours[key], theirs[key], strict=True)


def assert_same(ours, theirs):
    for our_part, their_part in zip(ours[:-1], theirs[:-1], strict=True):
        parts = (part if isinstance(part, dict) else {0: part} for part in (our_part, their_part))
        our_arrays, their_arrays = parts
        assert our_arrays.keys() == their_arrays.keys()
        for key, array in our_arrays.items():
            np.testing.assert_array_equal(array, their_arrays[key], strict=True)
    assert_same_info(ours[-1], theirs[-1])


@pytest.mark.library
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        (IDS[0], {}),
        (IDS[1], {"observation": "lookahead", "reward": "money", "auto_draw": True}),
        (IDS[2], {"observation": "piles", "deals": range(50)}),
    ],
)
def test_trajectories_equal_sync_vector_envs(env_id, keywords, mode):
    ours = gymnasium.make_vec(env_id, 5, autoreset_mode=mode, **keywords)
    theirs = gymnasium.make_vec(env_id, 5, "sync", {"autoreset_mode": mode}, **keywords)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert_same(*(env.reset(seed=[5, 1, 9, 2, 7]) for env in (ours, theirs)))
    rng, endings = np.random.default_rng(0), 0
    for step in range(500):
        actions = random_legal(rng, ours.action_masks() | (step % 7 == 0))
        result = ours.step(actions)
        assert_same(result, theirs.step(actions))
        ended = result[2]
        endings += ended.sum()
        if ended.any() and (mode == AutoresetMode.DISABLED or step % 3 == 0):
            assert_same(*(env.reset(options={"reset_mask": ended}) for env in (ours, theirs)))
    assert endings >= 10


def test_integer_seeds_share_no_streams():
    envs = CanfieldVectorEnv(64, rules="classic", observation="piles")
    rows = np.vstack([envs.reset(seed=seed)[0] for seed in (0, 1)])
    assert len(np.unique(rows, axis=0)) == 128
    np.testing.assert_array_equal(envs.reset(seed=0)[0], rows[:64])


def test_reset_takes_one_deal_or_one_for_each_row():
    envs = CanfieldVectorEnv(2, observation="piles")
    for deal, numbers in ((7, (7, 7)), ([7, 8], (7, 8))):
        expected = [Game(number).observe() for number in numbers]
        np.testing.assert_array_equal(envs.reset(options={"deal": deal})[0], expected)


def test_metadata_belongs_to_the_instance():
    modes = [
        CanfieldVectorEnv(autoreset_mode=mode) for mode in ("same-step", "NextStep", "disabled")
    ]
    assert [env.metadata["autoreset_mode"].value for env in modes] == [
        "SameStep",
        "NextStep",
        "Disabled",
    ]


def test_resetting_rows_action_is_ignored():
    envs = CanfieldVectorEnv(1, on_illegal="raise")
    envs.reset(seed=0)
    while not envs.step([0])[2][0]:
        pass
    _, reward, ended, _, info = envs.step([999])
    assert (reward[0], ended[0], info["illegal_action"][0]) == (0, False, False)


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        ([0, 0, 1], r"row 2: action 1 \(waste to foundation\) is illegal"),
        ([0, 0, 27], "row 2 must be an integer from 0 to 26"),
        ([0, -1, 0], "row 1"),
        (np.array([0, 0, 2**63], np.uint64), "row 2"),
        ([0, 0], r"shape \(3,\)"),
        (0, r"shape \(3,\)"),
        ([0.0, 0.0, 0.0], "integers"),
        ([True, False, False], "integers"),
    ],
)
def test_call_that_raises_changes_no_row(actions, cause):
    envs = CanfieldVectorEnv(3, on_illegal="raise")
    envs.reset(seed=0)
    untouched = copy.deepcopy(envs)
    with pytest.raises(ValueError, match=cause):
        envs.step(actions)
    for bad in (
        {"seed": [1, 2, -3]},
        {"seed": 1, "options": {"deal": [1, 2]}},
        {"options": {"reset_mask": [1]}},
    ):
        with pytest.raises(ValueError):
            envs.reset(**bad)
    assert_same(envs.step([0, 0, 0]), untouched.step([0, 0, 0]))
    assert_same(envs.reset(), untouched.reset())


def test_without_autoreset_a_finished_row_must_be_reset():
    envs = CanfieldVectorEnv(1, autoreset_mode="disabled")
    envs.reset(seed=0)
    while not envs.step([0])[2][0]:
        pass
    with pytest.raises(RuntimeError, match="row 0 is over"):
        envs.step([0])


def test_steps_share_no_memory():
    envs = CanfieldVectorEnv(2)
    envs.reset(seed=0)
    first, second = (
        [*result[:4], *result[4].values()] for result in (envs.step([0, 0]), envs.step([0, 0]))
    )
    assert not any(np.shares_memory(a, b) for a in first for b in second)


@pytest.mark.parametrize("size", [0, -1, 2**20 + 1, 1.5, None])
def test_size_past_the_limit_is_refused(size):
    with pytest.raises(ValueError, match="num_envs must be an integer from 1 to 1,048,576"):
        CanfieldVectorEnv(size)


def test_threads_step_after_the_main_thread_has_returned():
    code = """
import threading, numpy as np, canfield_env
def work():
    threading.main_thread().join()
    envs = canfield_env.CanfieldVectorEnv(64, threads=2)
    print(envs.step(envs.reset(seed=0)[1]["action_mask"].argmax(1))[0].shape)
threading.Thread(target=work).start()
"""
    assert run_python(code) == "(64, 328)\n"


@pytest.mark.parametrize("mode", [None, "sync", "vector_entry_point"])
def test_full_infos_pass_through_numpy_to_torch(mode):
    torch = pytest.importorskip("torch")
    pytest.importorskip("array_api_compat")
    if mode is None:
        env = gymnasium.wrappers.NumpyToTorch(gymnasium.make("Canfield-v0", infos="full"))
    else:
        envs = gymnasium.make_vec("Canfield-v0", 2, mode, infos="full")
        env = gymnasium.wrappers.vector.NumpyToTorch(envs)
    info, ends = env.reset(seed=0)[1], 0
    while not ends:
        _, _, ended, _, info = env.step(info["action_mask"].argmax(-1))
        ends += int(torch.as_tensor(ended).sum())
    assert (info["is_success"].dtype, torch.as_tensor(info["outcome"]).any()) == (torch.bool, True)
