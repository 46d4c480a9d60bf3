"""The env's keywords for research and for other trainers, alone and in every combination."""

import copy
import itertools
import json
import multiprocessing
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from canfield_env import (
    CanfieldEnv,
    CanfieldVectorEnv,
    Deal,
    Game,
    Games,
    Outcome,
    Payout,
    Rules,
    card_name,
    encode,
    split_piles,
)
from canfield_env.render.scene import Scene
from tests.env.test_vector_env import assert_same
from tests.helpers import ALL_RULES, OBSERVATIONS, dealt, play, random_legal, wander
from tests.model import Model

CHOICES = {
    "observation": OBSERVATIONS,
    "memory": (True, False),
    "privileged": (False, True),
    "layout": ("array", "dict", "rllib", "tianshou"),
    "infos": ("last", "full"),
    "max_episode_steps": (None, 25),
}
COMBINATIONS = [
    dict(zip(CHOICES, each, strict=True)) for each in itertools.product(*CHOICES.values())
]
KEYS = {
    "dict": ("observation", "action_mask"),
    "rllib": ("observations", "action_mask"),
    "tianshou": ("obs", "mask"),
}
pytestmark = pytest.mark.filterwarnings("ignore:A masked action")


def test_gymnasiums_checker_passes_in_every_combination():
    for keywords in COMBINATIONS:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", "A masked action")
            check_env(gymnasium.make("Canfield-v0", **keywords).unwrapped, skip_render_check=True)


def test_keywords_of_an_env_are_those_that_it_was_made_with():
    for each in COMBINATIONS[::5]:
        given = {"rules": Rules(draw=2), "reward": "win", "auto_draw": True, "actions": "piles"}
        keywords = CanfieldVectorEnv(2, **given, **each).keywords
        assert keywords | {"max_episode_steps": each["max_episode_steps"]} == given | each


@pytest.mark.parametrize("reward", ["cards", "win", "money"])
def test_keywords_name_the_reward_however_it_is_scaled(reward):
    envs = CanfieldVectorEnv(2, Rules(payout=Payout(stake=5, per_card=5)), reward=reward)
    envs.batch.scale_rewards(0.2)  # which makes this money look like unscaled cards
    assert envs.keywords["reward"] == reward


SCORES = ("is_success", "foundation_cards", "points", "money", "outcome", "deal_number")


@pytest.mark.parametrize(
    ("make", "action"),
    [
        (lambda: CanfieldEnv(max_episode_steps=3), 0),
        (lambda: gymnasium.make("Canfield-v0", max_episode_steps=3), 0),
        (lambda: gymnasium.make(gymnasium.make("Canfield-v0", max_episode_steps=3).spec), 0),
        (lambda: gymnasium.make("CanfieldText-v0", max_episode_steps=3, tries=9), "draw"),
        (lambda: gymnasium.make("CanfieldText-v0", max_episode_steps=3, tries=9), "no move"),
    ],
    ids=["keyword", "make", "spec", "text", "refused text"],
)
def test_truncated_episode_ends_with_its_scores_so_far(make, action):
    env = make()
    for _ in range(2):
        env.reset(options={"deal": 1})
        *earlier, (_, _, ended, truncated, last) = (env.step(action) for _ in range(3))
        assert not any("is_success" in step[-1] for step in earlier)
        assert (ended, truncated) == (False, True)
        assert [last[key] for key in SCORES] == [False, 1, 5, -51, Outcome.PLAYING, -1]


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_vector_env_scores_the_rows_that_it_truncates_and_no_others(mode):
    envs = gymnasium.make_vec("Canfield-v0", 2, autoreset_mode=mode, max_episode_steps=2)
    envs.reset(options={"deal": 1})
    envs.step([0, 0])
    envs.reset(options={"deal": 1, "reset_mask": np.array([False, True])})
    info = envs.step([0, 0])[-1]
    info = info.get("final_info", info)
    assert (info["_is_success"].tolist(), info["points"].tolist()) == ([True, False], [5, 0])


def as_names(piles):
    parts = split_piles(piles)
    return [card_name(card, parts.base) for card in (*parts.reserve, *parts.talon) if card != 52]


def test_every_combination_follows_the_model_and_leaks_nothing():
    """A twin's unseen cards are shuffled anew at the end, and it must have looked the same."""
    rng = np.random.default_rng(0)
    for number, keywords in enumerate(COMBINATIONS):
        rules, deal = ALL_RULES[5 * number % len(ALL_RULES)], Deal.from_number(number)
        env, model = CanfieldEnv(rules, **keywords), Model(deal.cards, rules)
        shown, actions = [env.reset(options={"deal": str(deal)})], []
        while len(actions) < 30 and model.outcome == "playing":
            actions.append(int(rng.choice(model.legal())))
            before = model.cards_up()
            model.play(actions[-1])
            shown.append(env.step(actions[-1]))
            seen, reward, ended, truncated, info = shown[-1]
            assert (reward, ended) == (model.cards_up() - before, model.outcome != "playing")
            assert truncated == (len(actions) >= (keywords["max_episode_steps"] or 99))
            assert np.flatnonzero(info["action_mask"]).tolist() == model.legal()
            assert ("is_success" in info) == (ended or truncated or keywords["infos"] == "full")
        assert seen in env.observation_space
        if keywords["layout"] != "array":
            seen, mask = (seen[key] for key in KEYS[keywords["layout"]])
            assert np.flatnonzero(mask).tolist() == model.legal()
        expected = encode(env.game.observe(), rules, keywords["observation"], keywords["memory"])
        np.testing.assert_array_equal(seen, expected)
        if keywords["privileged"]:
            assert as_names(info["state"]) == model.reserve + model.waste + model.stock[::-1]
        unseen = [card for card in deal.cards if card not in model.seen]
        swap = dict(zip(unseen, rng.permutation(unseen).tolist(), strict=True))
        twin = [env.reset(options={"deal": " ".join(swap.get(c, c) for c in deal.cards)})]
        twin += map(env.step, actions)
        for result in shown + twin:
            assert (result[-1].pop("state", None) is not None) == keywords["privileged"]
        np.testing.assert_equal(shown, twin)


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_vector_env_equals_sync_vector_env_in_combinations(mode):
    rng = np.random.default_rng(0)
    for index, keywords in enumerate(COMBINATIONS[::7]):
        own = {"copy": bool(index % 2), "threads": 1 + (index % 3 == 0)}
        keywords = {"rules": Rules(passes=2), **keywords}
        ours = gymnasium.make_vec("Canfield-v0", 3, autoreset_mode=mode, **keywords, **own)
        theirs = gymnasium.make_vec("Canfield-v0", 3, "sync", {"autoreset_mode": mode}, **keywords)
        assert ours.observation_space == theirs.observation_space
        assert_same(*(env.reset(seed=[5, 1, 9]) for env in (ours, theirs)))
        for step in range(60):
            actions = random_legal(rng, ours.action_masks() | (step % 7 == 0))
            result = ours.step(actions)
            assert_same(result, theirs.step(actions))
            done = result[2] | result[3]
            if done.any() and mode.value == "Disabled":
                assert_same(*(env.reset(options={"reset_mask": done}) for env in (ours, theirs)))


@pytest.mark.parametrize("observation", OBSERVATIONS)
def test_without_memory_games_with_the_same_face_up_cards_look_the_same(observation):
    one, other = (
        play(dealt(columns="9S 3C 3S 5C", stock=stock), "draw", "draw")
        for stock in ("2D 2H 8H 4D 4H 7H", "4D 8H 2H 2D 4H 7H")
    )
    np.testing.assert_array_equal(*(game.observe(observation, False) for game in (one, other)))
    assert (one.observe(observation) != other.observe(observation)).any()


def test_without_memory_an_observation_names_the_cards_that_the_picture_shows():
    rng = np.random.default_rng(0)
    for number, rules in enumerate(ALL_RULES):
        game = wander(Game(number, rules), rng, 60)
        scene, piles = Scene.of(game.observe(), rules), game.observe(memory=False)
        assert as_names(piles) == [*scene.reserve, *scene.waste, *scene.stock[::-1]]
        np.testing.assert_array_equal(encode(piles, rules), game.observe("features", False))


def piles_from_cards(rows):
    """As docs/observations.md lays the rows out."""
    counters = np.rint(rows[0, 19:] * [13, 34, 34, 12, 255, 2, 32, 3]).astype(int)
    reserve, talon = (
        [53] * size + [52] * (slots - size) for size, slots in zip(counters, (13, 34), strict=False)
    )
    columns, foundations = np.full((4, 13), 52), [0] * 4
    for card, row in enumerate(rows):
        (pile,) = np.flatnonzero(row[:9])
        if pile == 1:
            foundations[card % 4] += 1
        elif pile == 2:
            reserve[round(row[11] * 12)] = card
        elif pile in (3, 4):
            talon[round(row[11] * 33)] = card
        elif pile > 4:
            columns[pile - 5, round(row[11] * 12)] = card
    return [*reserve, *columns.ravel(), *talon, *foundations, *counters[[3, 2, 4, 5, 6, 7]]]


@pytest.mark.processor
def test_piles_can_be_rebuilt_from_cards():
    rng = np.random.default_rng(0)
    for number, rules in enumerate(ALL_RULES):
        game = wander(Game(number, rules), rng, number)
        rows = game.observe("cards")
        assert piles_from_cards(rows) == game.observe().tolist()
        tops = [pile[-1] for pile in (game.reserve, game.waste, *game.columns) if pile]
        base = split_piles(game.observe()).base
        named = [{card_name(card, base) for card in np.flatnonzero(flags)} for flags in rows.T]
        assert (named[9], named[10]) == (set(tops), {each[0] for each in game.columns if each})
        assert named[3] == set(game.waste) - named[0]
        for shift in range(3):
            assert named[12 + shift] == set((game.waste + game.stock[::-1])[shift::3]) - named[0]
            assert named[15 + shift] == set(game.stock[::-1][shift::3]) - named[0]


def test_full_infos_have_every_key_as_numpy_numbers_and_hide_the_deal_until_the_end():
    env = CanfieldEnv(infos="full")
    infos, ended = [env.reset(options={"deal": 5})[1]], False
    while not ended:
        *_, ended, _, info = env.step(infos[-1]["action_mask"].argmax())
        infos.append(info)
    assert (
        len({str({key: each.dtype for key, each in sorted(info.items())}) for info in infos}) == 1
    )
    assert [info["deal_number"] for info in infos] == [-1] * (len(infos) - 1) + [5]
    assert infos[0]["foundation_cards"] == 1


def test_mask_in_the_observation_is_never_empty_after_a_partial_reset():
    envs = CanfieldVectorEnv(3, layout="dict", autoreset_mode="disabled")
    envs.reset(seed=0)
    seen, _ = envs.reset(options={"reset_mask": np.array([True, False, False])})
    assert seen["action_mask"].any(axis=1).all()


def test_spec_with_rules_as_a_dict_survives_json():
    rules = Rules.preset("casino", draw=1)
    spec = gymnasium.make("Canfield-v0", rules=rules.to_dict()).spec
    assert gymnasium.make(EnvSpec.from_json(spec.to_json())).unwrapped.rules == rules
    with pytest.raises(ValueError, match="a payout must be one of"):
        CanfieldEnv(json.loads('{"payout": {"steak": 1}}'))


@pytest.mark.parametrize("steps", [0, 15])
def test_start_from_a_game_plays_on_as_that_game_would(steps):
    env, other = (CanfieldEnv("casino", reward="money") for _ in range(2))
    seen, _ = env.reset(options={"deal": 2})
    for _ in range(steps):
        seen = env.step(int(np.flatnonzero(env.action_masks())[-1]))[0]
    game = env.game
    np.testing.assert_array_equal(other.reset(options={"game": game})[0], seen)
    key, ended = game.key(), False
    while not ended:
        action = int(np.flatnonzero(env.action_masks())[-1])
        ours, theirs = env.step(action), other.step(action)
        np.testing.assert_equal(ours[:4], theirs[:4])
        ended = ours[2]
    assert (game.key(), theirs[4]["deal_number"]) == (key, -1)


def test_vector_env_starts_from_games_and_refuses_the_wrong_ones():
    envs, games = CanfieldVectorEnv(2, observation="piles"), Games([4, 5])
    np.testing.assert_array_equal(envs.reset(options={"game": games})[0], games.observe())
    for game, cause in (
        (Games([1, 2, 3]), "2 game"),
        (Game(1, "casino"), "under casino"),
        (4, "Game"),
    ):
        with pytest.raises(ValueError, match=cause):
            envs.reset(options={"game": game})


@pytest.mark.parametrize("make", [CanfieldEnv, lambda: CanfieldVectorEnv(3)])
def test_np_random_decides_the_deals(make):
    def three_deals(env, **first):
        return [env.reset(**first)[0], env.reset()[0], env.reset()[0]]

    unseeded = make()
    np.testing.assert_equal(
        three_deals(unseeded), three_deals(make(), seed=unseeded.np_random_seed)
    )
    dealt = []
    for env, seed in ((make(), 1), (unseeded, 1), (make(), 2)):
        env.np_random = np.random.default_rng(seed)
        dealt.append(three_deals(env))
    assert np.array_equal(dealt[0], dealt[1])
    assert not np.array_equal(dealt[0], dealt[2])
    assert not np.array_equal(*dealt[0][:2])


def test_without_copies_a_step_reuses_its_arrays_also_in_a_copy_of_the_env():
    envs = CanfieldVectorEnv(2, copy=False)
    envs.reset(seed=0)
    first, clone = envs.step([0, 0]), copy.deepcopy(envs)
    second = envs.step([0, 26])
    assert all(one is other for one, other in zip(first[:4], second[:4], strict=True))
    assert_same(second, clone.step([0, 26]))


def first_lookahead(threads=3):
    return CanfieldVectorEnv(999, observation="lookahead", threads=threads).reset(seed=0)[0]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_survive_a_fork_and_leave_torch_alone():
    import torch

    before, here = torch.get_num_threads(), first_lookahead()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(first_lookahead).get(60), here)
    assert torch.get_num_threads() == before
    np.testing.assert_array_equal(first_lookahead(threads=1), here)


def test_trainer_that_ignores_the_masks_is_told_its_share(caplog, monkeypatch):
    monkeypatch.setattr("canfield_env.envs.illegal_actions.IllegalActions._quiet_until", 0.0)
    envs = CanfieldVectorEnv(200, deals=[0])
    envs.reset(seed=0)
    envs.step([0] * 200)
    assert caplog.text == ""
    envs.step([26] * 200)
    assert "50.0% OF THE ACTIONS WERE ILLEGAL (200 of 400)" in caplog.text
    assert "MaskablePPO" in caplog.text


@pytest.mark.parametrize(
    "argument",
    [
        {"memory": "no"},
        {"privileged": 1},
        {"layout": "tuple"},
        {"infos": None},
        {"max_episode_steps": 0},
        {"threads": 0},
        {"copy": None},
    ],
)
def test_bad_keyword_is_named(argument):
    with pytest.raises(ValueError, match=next(iter(argument))):
        CanfieldVectorEnv(**argument)
