"""The envs and `Games` with the actions that name a card."""

import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from canfield_env import (
    CanfieldEnv,
    CanfieldVectorEnv,
    Game,
    Games,
    Outcome,
    Rules,
    action_name,
    decode,
    encode,
    solve,
    solve_moves,
    split_piles,
)
from tests.env.test_vector_env import assert_same
from tests.helpers import ALL_RULES, DECK, IDS, card_action, dealt, play, position, random_legal

BY_CARD = {"observation": "cards", "actions": "cards"}
LOOK = 0
SORTED_DEAL = " ".join([*DECK[5:18][::-1], *DECK[:5], *DECK[18:]])

pytestmark = pytest.mark.filterwarnings("ignore:A masked action")


def choices(game):
    return set(np.flatnonzero(Games.from_games(game, "cards").masks()[0]))


def test_gymnasiums_checker_passes_under_every_rule_set():
    for index, rules in enumerate(ALL_RULES):
        keywords = {"observation": ("cards", "piles")[index % 2], "actions": "cards"}
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", "A masked action")
            env = gymnasium.make("Canfield-v0", rules=rules, **keywords).unwrapped
            check_env(env, skip_render_check=index > 1)


@pytest.mark.parametrize("env_id", IDS)
def test_spaces_are_the_same_under_all_rules(env_id):
    env = gymnasium.make(env_id, **BY_CARD)
    assert (env.action_space.n, env.observation_space.shape) == (209, (52, 32))
    assert gymnasium.make(env_id, observation="piles", actions="cards").observation_space == (
        gymnasium.make(env_id, observation="piles").observation_space
    )


def test_card_actions_alone_bring_the_cards_observation_as_their_own_id_does():
    expected = CanfieldEnv(**BY_CARD).keywords
    for env in (
        gymnasium.make("canfield_env:CanfieldMoves-v0"),
        gymnasium.make_vec("canfield_env:CanfieldMoves-v0", 2),
        gymnasium.make("Canfield-v0", actions="cards"),
        CanfieldVectorEnv(2, actions="cards"),
    ):
        assert env.unwrapped.keywords == expected
    assert CanfieldEnv().keywords["observation"] == "features"
    games = Games(range(3), actions="cards")
    encoded = encode(games.observe(), "classic", actions="cards")
    np.testing.assert_array_equal(encoded, games.observe("cards"))


@pytest.mark.parametrize("actions", ["piles", "cards"])
def test_decode_gives_piles_back_from_the_deal_to_the_end(actions):
    rng = np.random.default_rng(0)
    for rules in ALL_RULES[::7]:
        games = Games(range(8), rules, actions)
        for step in range(60):
            memory = actions == "cards" or step % 2 == 0
            decoded = decode(games.observe("cards", memory))
            np.testing.assert_array_equal(decoded, games.observe("piles", memory), strict=True)
            games.play(random_legal(rng, games.masks()))
    np.testing.assert_array_equal(decode(games.observe("cards")[0]), games[0].observe())
    assert decode(games.observe("cards")[:0]).shape == (0, 109)


def test_decode_refuses_what_is_no_cards_observation():
    rows = Game(0).observe("cards")
    twice = rows.copy()
    twice[rows[:, 0].argmax()] = rows[rows[:, 2].argmax()]
    for wrong, cause in (
        (Game(0).observe("features"), "must have shape"),
        (rows - 0.5, "from 0 to 1"),
        (rows * np.nan, "from 0 to 1"),
        (rows * 0, "a place of its own"),
        ([rows, twice], "observation 1 of cards"),
    ):
        with pytest.raises(ValueError, match=cause):
            decode(wrong)


def test_card_action_has_the_name_that_the_text_env_gives_it():
    text = gymnasium.make("CanfieldText-v0", rules="relaxed", actions="cards").unwrapped
    for deal in range(20):
        moves = text.reset(options={"deal": deal})[1]["moves"]
        for base in (text.game.base, split_piles(text.game.observe()).base):
            names = [action_name(each, "cards", base) for each in sorted(choices(text.game))]
            assert names == (moves or ["look"])
    assert action_name(30) == "top 4 of column 0 to a space"
    assert action_name(30, actions="cards") == "(base+1)h on (base+2)c"
    for wrong in (
        (209, "cards"),
        (30, "moves"),
        (30, "piles", 0),
        (0, "cards", 13),
        (1, "cards", ""),
    ):
        with pytest.raises(ValueError, match=r"must be|only with"):
            action_name(*wrong)


def test_solve_moves_judges_each_card_action_by_the_game_after_it():
    seen = set()
    for deal in range(12):
        verdicts = solve_moves(Game(deal), 2000, actions="cards")
        assert verdicts.keys() == choices(Game(deal)) or not verdicts
        for action, verdict in verdicts.items():
            env = CanfieldEnv(actions="cards")
            env.reset(options={"deal": deal})
            env.step(action)
            assert solve(env.game, max_nodes=2000).verdict == verdict
            seen.add(verdict)
    assert seen >= {"winnable", "unwinnable"}
    assert solve_moves(Game(SORTED_DEAL, Rules(draw=1)), actions="cards") == {}


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"observation": "features"}, 'needs observation="cards" or "piles", not "features"'),
        ({"observation": "lookahead"}, 'needs observation="cards" or "piles", not "lookahead"'),
        ({"memory": False}, "needs memory=True: these actions name buried cards"),
        ({"actions": "moves"}, "actions must be one of piles, cards"),
    ],
)
@pytest.mark.parametrize("make", [CanfieldEnv, CanfieldVectorEnv])
def test_what_does_not_fit_these_actions_is_refused_with_the_reason(make, keywords, reason):
    with pytest.raises(ValueError, match=reason):
        make(**BY_CARD | keywords)


def test_env_looks_through_the_stock_and_then_any_card_in_reach_may_be_named():
    game = dealt(columns="9S 9C 3S 5C", reserve="KH", stock="2D 2H 8H 4D 7C 8D")
    (after,) = Games.from_games(game, "cards")
    assert (len(after.stock), after.foundation_cards) == (0, 1)
    on_nines = {card_action(card, nine) for card in ("8H", "8D") for nine in ("9S", "9C")}
    assert on_nines <= choices(game)
    assert choices(game).isdisjoint({LOOK, card_action("4D", "5C"), card_action("2H", "3S")})


@pytest.mark.parametrize("rules", [{"passes": 3}, {"force_base": True}])
def test_a_look_that_may_cost_something_is_left_to_the_player(rules):
    game = dealt(columns="9S 3C 3S 5C", reserve="KH", stock="2D 2H 8H", **rules)
    assert Games.from_games(game, "cards")[0].waste == ("2D", "2H", "8H")
    assert choices(game) == {LOOK, card_action("8H", "9S")}


def test_card_beyond_an_unseen_one_is_out_of_reach_only_if_a_base_card_may_stop_the_drawing():
    for force_base in (False, True):
        rules = {"force_base": force_base, "passes": 3}
        game = dealt(columns="9S 7C 3S 5C", reserve="KH", stock="2D 2H 8H 4D 4H 6H", **rules)
        offered = choices(play(game, "draw", "draw"))
        assert {LOOK, card_action("6H", "7C")} <= offered
        assert (card_action("8H", "9S") in offered) != force_base


def test_move_to_a_foundation_is_left_to_the_player_while_another_card_may_need_the_card():
    table = {"columns": "9S | KC | QD | KH", "waste": "JS", "stock": "", "passes": 1}
    needed = position(up="8S 8C 6D 6H", **table)
    assert card_action("9S", "up") in choices(needed)
    spare = position(up="8S 8C 8D 8H", **table)
    assert "9S" in Games.from_games(spare, "cards")[0].foundations["S"]


@pytest.mark.parametrize(("reward", "total"), [("cards", 51), ("win", 1), ("money", 0)])
def test_game_that_the_env_wins_by_itself_pays_in_full_on_its_one_step(reward, total):
    env = CanfieldEnv(Rules(draw=1), reward=reward, **BY_CARD)
    _, info = env.reset(options={"deal": SORTED_DEAL})
    assert np.flatnonzero(info["action_mask"]).tolist() == [LOOK]
    _, paid, ended, _, info = env.step(LOOK)
    assert (paid, ended, info["outcome"]) == (total, True, Outcome.WON)


def deal_with_cards_up_at_a_choice():
    games = Games(range(100), actions="cards")
    return int(np.argmax((games.foundation_cards > 1) & ~games.is_over))


def test_masked_action_forfeits_the_game_and_moves_nothing():
    env = CanfieldEnv(**BY_CARD)
    rows, info = env.reset(options={"deal": deal_with_cards_up_at_a_choice()})
    game = env.game
    with pytest.warns(UserWarning, match="forfeits its game.*MaskablePPO"):
        after, reward, ended, truncated, info = env.step(int(info["action_mask"].argmin()))
    assert (ended, truncated, info["illegal_action"]) == (True, False, True)
    assert (info["outcome"], info["is_success"]) == (Outcome.FORFEIT, False)
    assert reward == info["foundation_cards"] - 1 == game.foundation_cards - 1 > 0
    assert (env.game.key(), after.tolist()) == (game.key(), rows.tolist())
    with pytest.raises(RuntimeError, match="over"):
        env.step(LOOK)


@pytest.mark.parametrize("action", [208, 209, -1])
def test_refused_action_is_named_and_changes_nothing(action):
    deals = [deal_with_cards_up_at_a_choice()] * 2
    envs, games = CanfieldVectorEnv(2, on_illegal="raise", **BY_CARD), Games(deals, actions="cards")
    before, info = envs.reset(options={"deal": deals})
    cause = r"row 1: action 208 \(.. .*space\) is illegal" if action == 208 else "from 0 to 208"
    for step in (envs.step, games.play):
        with pytest.raises(ValueError, match=cause):
            step([info["action_mask"][0].argmax(), action])
    np.testing.assert_array_equal(envs.games.observe("cards"), before)
    np.testing.assert_array_equal(games.observe("cards"), before)


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
@pytest.mark.parametrize(
    "keywords",
    [
        {"rules": "classic", "reward": "money"},
        {"rules": "casino", "layout": "dict", "infos": "full", "privileged": True},
        {"rules": "relaxed", "max_episode_steps": 5, "auto_draw": True},
    ],
)
def test_vector_env_equals_sync_vector_env_forfeits_included(mode, keywords):
    rng, keywords, forfeits = np.random.default_rng(0), BY_CARD | keywords, 0
    ours = gymnasium.make_vec("Canfield-v0", 3, autoreset_mode=mode, **keywords)
    theirs = gymnasium.make_vec("Canfield-v0", 3, "sync", {"autoreset_mode": mode}, **keywords)
    assert_same(*(env.reset(seed=[5, 1, 9]) for env in (ours, theirs)))
    for step in range(60):
        actions = random_legal(rng, ours.action_masks() | (step % 13 == 12))
        *_, ended, truncated, info = result = ours.step(actions)
        assert_same(result, theirs.step(actions))
        forfeits += np.count_nonzero(info.get("final_info", info).get("outcome") == Outcome.FORFEIT)
        if (done := ended | truncated).any() and mode.value == "Disabled":
            assert_same(*(env.reset(options={"reset_mask": done}) for env in (ours, theirs)))
    assert forfeits > 3


def test_pickle_and_snapshot_in_mid_game_play_on_alike():
    def play_on(envs):
        rng = np.random.default_rng(0)
        return [envs.step(random_legal(rng, envs.action_masks())) for _ in range(30)]

    envs, restored = (CanfieldVectorEnv(16, "casino", **BY_CARD) for _ in range(2))
    envs.reset(seed=0)
    play_on(envs)
    restored.batch.restore(envs.batch.snapshot())
    pickled, expected = pickle.loads(pickle.dumps(envs)), play_on(envs)
    np.testing.assert_equal(play_on(pickled), expected)
    np.testing.assert_equal(play_on(restored), expected)


def test_games_keep_their_actions_and_stand_at_a_choice_however_they_are_made():
    games = Games(range(4), actions="cards")
    assigned = Games([9] * 4, actions="cards")
    assigned[:3], assigned[3] = Games(range(3)), Game(3)
    rebuilt = Games.from_piles(games.observe(), actions="cards")
    for other in (assigned, rebuilt, games.copy(), games[[0, 1, 2, 3]]):
        assert other.actions == "cards"
        np.testing.assert_array_equal(other.observe("cards"), games.observe("cards"))
    assert Games.from_games(games).masks().shape == (4, 27)
