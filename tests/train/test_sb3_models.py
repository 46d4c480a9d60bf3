"""A Stable-Baselines3 model plays in an evaluation the games that it plays in its own env."""

import contextlib
import json
import pickle
import sqlite3
import zlib

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from gymnasium.wrappers import FrameStackObservation as Stack
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

from canfield_agents import (
    TRACKS,
    evaluate,
    load,
    play_games,
    read_games,
    score_puzzles,
    write_games,
)
from canfield_env import CanfieldEnv, Game, Outcome, Payout, Rules
from canfield_train import from_sb3, make_sb3_env
from tests.helpers import DATA
from tests.train.sb3_helpers import (
    CARD_ACTIONS,
    DEALS,
    cards,
    cards_in_its_own_env,
    envs,
    games,
    model_on,
    single,
    trained,
    transformed,
)

pytestmark = pytest.mark.filterwarnings("ignore:A masked action")


def closure_over_its_env(env):
    return transformed(lambda seen: np.roll(seen, env.unwrapped.game.foundation_cards))(env)


class Mirrored(gymnasium.ActionWrapper):
    def action(self, action):
        return self.action_space.n - 1 - action

    def action_masks(self):
        return self.env.unwrapped.action_masks()[::-1]


class DrawsAfterEachMove(gymnasium.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        is_drawing = not result[2] and self.env.unwrapped.action_masks()[0]
        return self.env.step(0) if is_drawing else result


class Reversing(CanfieldEnv):
    def __init__(self, shift):
        super().__init__(infos="full", auto_draw=True)
        self.shift = shift

    def step(self, action):
        seen, *rest = super().step(action)
        return np.roll(seen[::-1], self.shift), *rest


class Smoothed(VecEnvWrapper):
    """A user's wrapper, whose state has a fixed number of rows."""

    def __init__(self, venv):
        super().__init__(venv)
        self.mean = np.zeros((self.num_envs, *self.observation_space.shape), np.float32)

    def reset(self):
        self.mean[:] = self.venv.reset()
        return self.mean.copy()

    def step_wait(self):
        seen, *rest = self.venv.step_wait()
        self.mean += (seen - self.mean) / 2
        return self.mean.copy(), *rest


def last_legal_only(env):
    legal = np.flatnonzero(env.unwrapped.action_masks())
    return np.isin(range(env.action_space.n), legal[-2:])


MODELS = {
    "bare": lambda: trained(envs(observation="lookahead")),
    "plain": lambda: trained(envs(observation="piles", auto_draw=False), PPO),
    "dqn": lambda: trained(envs(), DQN),
    "no memory": lambda: trained(envs(memory=False)),
    "recurrent dict": lambda: trained(envs(layout="tianshou", memory=False), RecurrentPPO),
    "native": lambda: trained(make_sb3_env("CanfieldRelaxed-v0", 2, auto_draw=True)),
    "native, stacked": lambda: trained(VecFrameStack(make_sb3_env(num_envs=2), 2)),
    "normalised": lambda: trained(VecNormalize(VecMonitor(envs()))),
    "normalised rewards": lambda: trained(VecNormalize(envs(), norm_obs=False)),
    "dict": lambda: trained(VecNormalize(envs(layout="dict"), norm_obs_keys=["observation"])),
    "stack": lambda: trained(VecFrameStack(envs(observation="cards"), 2)),
    "stack over": lambda: trained(VecFrameStack(VecNormalize(envs(observation="piles")), 3)),
    "stack under": lambda: trained(VecNormalize(VecFrameStack(envs(layout="rllib"), 2))),
    "recurrent stack": lambda: trained(VecFrameStack(envs(), 2), RecurrentPPO),
    "gymnasium's stack": lambda: trained(envs(lambda env: Stack(env, 3), memory=False)),
    "zero padding": lambda: trained(envs(lambda env: Stack(env, 3, padding_type="zero"))),
    "gymnasium's statistics": lambda: trained(envs(wrappers.NormalizeObservation)),
    "same range": lambda: trained(envs(transformed(lambda seen: seen[::-1].copy()))),
    "closure": lambda: trained(envs(closure_over_its_env)),
    "other actions": lambda: trained(envs(Mirrored)),
    "other masks": lambda: trained(envs(lambda env: ActionMasker(env, last_legal_only))),
    "more moves": lambda: trained(envs(DrawsAfterEachMove)),
    "subclass": lambda: trained(DummyVecEnv([lambda: Reversing(5)])),
    "own vector wrapper": lambda: trained(Smoothed(envs(rows=3))),
    "card actions": lambda: trained(envs(**CARD_ACTIONS)),
    "card actions, stacked": lambda: trained(VecFrameStack(envs(**CARD_ACTIONS), 2)),
    "card actions, no masks": lambda: trained(envs(**CARD_ACTIONS), PPO),
}


@pytest.mark.parametrize("kind", MODELS)
def test_model_plays_as_in_its_own_env(kind):
    model = MODELS[kind]()
    records = list(play_games(model, deals=DEALS))
    scored = [record.foundation_cards for record in records if record.fair]
    replayed = [list(record.positions())[-1].foundation_cards for record in records]
    assert scored == replayed == cards_in_its_own_env(model)


@pytest.mark.parametrize("kind", ["plain", "dqn", "recurrent dict", "stack", "card actions"])
def test_zip_plays_as_its_model(kind, tmp_path):
    model = MODELS[kind]()
    model.save(tmp_path / "a.zip")
    assert games(load(tmp_path / "a.zip", env=model.get_env())) == games(model)


def test_wrappers_change_the_games():
    model = MODELS["same range"]()
    assert games(model) != games(from_sb3(model, env="Canfield-v0", auto_draw=True))


@pytest.mark.slow
def test_rows_in_other_processes_are_played_only_if_they_are_bare():
    wrapped = trained(VecNormalize(SubprocVecEnv([lambda: Monitor(single())] * 2, "fork")))
    bare = trained(SubprocVecEnv([lambda: CanfieldEnv(memory=False)], "fork"))
    for model in (wrapped, bare):
        agent = from_sb3(model)
        assert cards(agent) == (expected := cards_in_its_own_env(model))
        model.get_env().close()
        assert cards(agent) == expected
        with pytest.raises(ValueError, match=r"closed.*env="):
            from_sb3(model)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Shaped", "TimeLimit"])
def test_wrapper_in_another_process_is_refused_and_its_class_left_alone(name):
    kind = type(name, (gymnasium.Wrapper,), {"bonus": 1})
    model = trained(SubprocVecEnv([single, lambda: kind(single(deals=[3]))], "fork"))
    kind.bonus = 15
    with pytest.raises(ValueError, match=rf"{name}.*SubprocVecEnv.*env="):
        evaluate(model, deals=DEALS)
    agent = from_sb3(model, env=lambda: kind(single()))
    assert (len(evaluate(agent, deals=[1]).deals), kind.bonus) == (1, 15)
    with pytest.raises(ValueError, match="trained on"):
        evaluate(agent, deals=[3])
    model.get_env().close()


def test_model_that_learnt_from_pictures_is_shown_them():
    def pictures(env):
        space = gymnasium.spaces.Box(0, 1, (41, 45), np.float32)
        shrunk = lambda frame: frame[::16, ::16, 0] / np.float32(255)  # noqa: E731
        return wrappers.TransformObservation(wrappers.AddRenderObservation(env), shrunk, space)

    model = model_on(envs(pictures, render_mode="rgb_array", rules="casino", **CARD_ACTIONS))
    results = evaluate(model, deals=DEALS)
    assert (results.foundation_cards.tolist(), results.fair) == (cards_in_its_own_env(model), True)


class Judge(BaseCallback):
    def _on_step(self):
        if self.n_calls % 12 == 0:
            evaluate(self.model, deals=range(2))
            evaluate(self.model, deals=range(2), deterministic=False)
        return True


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_evaluating_in_a_callback_leaves_the_training_as_it_is(is_wrapped, tmp_path):
    def noisy(env):
        env = Monitor(env, str(tmp_path / "log"))
        return transformed(lambda seen: seen + np.random.normal(0, 0.01, seen.shape))(env)

    def outcome(callback):
        env = VecNormalize(VecFrameStack(envs(noisy), 2)) if is_wrapped else envs()
        model = model_on(env).learn(32, callback)
        episodes = (tmp_path / "log.monitor.csv").read_text().count("\n") if is_wrapped else 0
        return model.policy.parameters_to_vector().tolist(), episodes, model.policy.training

    assert outcome(Judge()) == outcome(None)


def test_agent_follows_a_model_that_learns_on():
    model = MODELS["normalised"]()
    agent = from_sb3(model)
    before = games(agent)
    model.learn(48)
    assert games(agent) == games(pickle.loads(pickle.dumps(agent))) == games(model) != before


def test_model_on_a_tasks_envs_is_validated_at_no_cost():
    task = TRACKS["features"].task(seed=0, steps=16)
    model = trained(VecNormalize(DummyVecEnv([task.make_env])))
    assert (len(task.validate(model, 5).deals), task.steps_left) == (5, 0)


@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize], ids=["bare", "wrapped"])
def test_rules_and_payout_are_the_envs_unless_others_are_given(wrap):
    rules = Rules.preset("casino", payout=Payout(stake=10, per_card=2))
    model = trained(wrap(envs(rules=rules)))
    results = evaluate(model, deals=DEALS)
    assert (results.rules, results.foundation_cards.tolist()) == (
        rules,
        cards_in_its_own_env(model),
    )
    assert cards(model, "classic") != cards(model)
    with pytest.raises(ValueError, match="other rules"):
        cards(model, "relaxed")


def test_rows_that_differ_are_refused():
    model = model_on(DummyVecEnv([single, lambda: single(rules="casino")]))
    with pytest.raises(ValueError, match=r"rows differ in their rules.*env="):
        from_sb3(model)


def test_wrapper_that_cannot_be_copied_is_refused(tmp_path):
    env = gymnasium.Wrapper(single())
    with open(tmp_path / "log", "w") as env.log, pytest.raises(ValueError, match="be copied"):
        from_sb3(model_on(env))


class Strict(gymnasium.Wrapper):
    """Passes on only legal actions. Another may end the episode."""

    def __init__(self, env, ends):
        super().__init__(env)
        self.ends = ends

    def step(self, action):
        if self.env.unwrapped.action_masks()[action]:
            return self.env.step(action)
        return self.env.unwrapped.game.observe("features"), -1.0, self.ends, False, {}


@pytest.mark.parametrize("ends", [True, False])
def test_game_that_a_wrapper_does_not_let_finish_is_forfeit(ends):
    results = evaluate(model_on(envs(lambda env: Strict(env, ends)), PPO), deals=range(2))
    assert (results.outcome.tolist(), results.replaced_actions) == ([Outcome.FORFEIT] * 2, 0)


def test_wrapper_that_picks_its_deals_is_refused():
    class Choosy(gymnasium.Wrapper):
        def reset(self, **keywords):
            while (start := self.env.reset(**keywords))[1]["action_mask"].sum() < 2:
                pass
            return start

    with pytest.raises(ValueError, match="keeps asking for another deal"):
        cards(model_on(envs(Choosy, auto_draw=False)))


@pytest.mark.parametrize("wrap", [lambda env: env, transformed(np.copy)], ids=["bare", "wrapped"])
def test_time_limit_is_lifted(wrap):
    assert games(model_on(envs(wrap, max_episode_steps=3))) == games(model_on(envs(wrap)))


@pytest.mark.parametrize("wrap", [lambda env: env, transformed(np.copy)], ids=["bare", "wrapped"])
@pytest.mark.parametrize("auto_draw", [False, True])
def test_choices_that_the_fallback_replaced_are_counted_and_recorded(wrap, auto_draw, tmp_path):
    model, replaced = model_on(envs(wrap, auto_draw=auto_draw), PPO), []
    for deal in DEALS:
        game, were_replaced = Game(deal), []
        while legal := game.legal_moves():
            chosen = int(model.predict(game.observe("features"), deterministic=True)[0])
            were_replaced.append(chosen not in legal and len(legal) > 1)
            game.play(chosen if chosen in legal else legal[0])
        replaced.append(tuple(np.flatnonzero(were_replaced) + 1))
    results = evaluate(model, deals=DEALS)
    assert results.summary["replaced_actions"] == sum(map(len, replaced)) > 0
    write_games(tmp_path / "a", play_games(model, deals=DEALS, games_at_once=3))
    assert [record.replaced for record in read_games(tmp_path / "a")] == replaced


def test_job_that_only_counted_the_replaced_moves_plays_again_to_record_them(tmp_path):
    model, job = model_on(envs(), PPO), tmp_path / "job"
    evaluate(model, deals=DEALS, out=job)
    with contextlib.closing(sqlite3.connect(job / "results.db")) as database, database:
        ((packed,),) = database.execute("SELECT result FROM results WHERE size > 1")
        as_in_2_0 = json.loads(zlib.decompress(packed))
        del as_in_2_0["replaced_moves"]
        packed = zlib.compress(json.dumps(as_in_2_0).encode())
        database.execute("UPDATE results SET result = ? WHERE size > 1", [packed])
    results = evaluate(model, deals=DEALS, out=job, games=tmp_path / "a")
    recorded = sum(len(record.replaced) for record in read_games(tmp_path / "a"))
    assert recorded == results.replaced_actions > 0


def test_masked_action_that_names_a_card_forfeits():
    results = evaluate(model_on(envs(**CARD_ACTIONS), PPO), deals=DEALS)
    assert (Outcome.FORFEIT in results.outcome, results.replaced_actions) == (True, 0)


@pytest.mark.parametrize("keywords", [{}, CARD_ACTIONS], ids=["piles", "cards"])
def test_wrapped_model_answers_puzzles(keywords):
    puzzles = DATA / "release-3.0" / "puzzles.jsonl"
    bare, wrapped = (
        score_puzzles(model_on(envs(wrap, **keywords)), puzzles).actions.tolist()
        for wrap in (lambda env: env, transformed(np.copy))
    )
    assert bare == wrapped


@pytest.mark.parametrize("kind", ["no memory", "recurrent stack", "own vector wrapper"])
def test_sampled_games_repeat_for_a_seed_whatever_the_blocks(kind):
    model = MODELS[kind]()
    sampled = games(model, deterministic=False)
    assert sampled == games(from_sb3(model, deterministic=False), games_at_once=2)
    assert games(model) != sampled != games(model, deterministic=False, seed=1)


@pytest.mark.slow
def test_workers_play_the_same_games():
    models = [MODELS[kind]() for kind in ("no memory", "closure", "subclass", "normalised")]
    options = {"deterministic": False, "games_at_once": 4}
    assert games(models, workers=2, **options) == games(models, deterministic=False)


@pytest.mark.parametrize("wrap", [lambda env: env, transformed(np.copy)], ids=["bare", "wrapped"])
def test_samples_follow_the_models_distribution(wrap):
    model = model_on(envs(wrap))
    model.policy.action_net.bias.data[0] = 1.5
    drew, expected = [], []
    for record in play_games(model, deals=range(60), deterministic=False):
        for game, action in zip(record.positions(), record.actions, strict=False):
            if 0 in (legal := game.legal_moves()) and len(legal) > 1:
                drew.append(action == 0)
                expected.append(np.exp(1.5) / (np.exp(1.5) + len(legal) - 1))
    assert np.mean(drew) == pytest.approx(np.mean(expected), abs=3 * (0.2 / len(drew)) ** 0.5)


def test_model_without_a_distribution_cannot_be_sampled():
    with pytest.raises(ValueError, match="distribution"):
        from_sb3(model_on(envs(), DQN), deterministic=False)


def test_compiled_policy_keeps_its_masks_live_and_in_its_zip(tmp_path):
    model = trained(envs())
    expected = cards_in_its_own_env(model)
    model.policy = torch.compile(model.policy, backend="eager")
    model.save(tmp_path / "a.zip")
    results = evaluate(model, deals=DEALS)
    assert (results.foundation_cards.tolist(), results.replaced_actions) == (expected, 0)
    assert cards(f"{tmp_path / 'a.zip'}:env=Canfield-v0,auto_draw=true") == expected
    assert cards(pickle.loads(pickle.dumps(from_sb3(model)))) == expected
