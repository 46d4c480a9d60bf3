"""The JAX twin's card actions, stepped beside the engine.

Each set of rules costs seconds of compiling. So the suite takes a few, which between them reach
every branch, and `CANFIELD_ALL_RULES=1 pytest tests/env/test_jax_cards.py` takes all.
"""

import functools
import itertools
import os

import gymnasium
import numpy as np
import pytest

from canfield_env import Games, Outcome, Payout, Rules, solve, solve_moves
from tests.helpers import ALL_RULES, random_legal

jax = pytest.importorskip("jax")

from canfield_env.jax import Batch, Canfield, Gymnax, decks  # noqa: E402
from tests.jax_helpers import are_equal, setting  # noqa: E402

ROWS, GUIDED, LONGEST, NODES = 48, 6, 80, 3000
CLASSIC = Rules(payout=Payout(50, 5, 2500))
MASKED = 1 + 4 * 51 + 1  # a card of the highest rank goes on no card
CASES = [
    pytest.param(CLASSIC, "cards", "money", marks=pytest.mark.library, id="classic"),
    *(
        pytest.param(rules, "piles", reward, marks=pytest.mark.slow, id=str(rules))
        for rules, reward in zip(
            ALL_RULES
            if os.environ.get("CANFIELD_ALL_RULES")
            else [
                Rules(column_moves="none", draw=1, force_base=True),
                Rules(column_moves="runs", draw=2, force_base=True, visibility="fan"),
                Rules(passes=3, visibility="all"),
            ],
            itertools.cycle(["cards", "win"]),
        )
    ),
]


@pytest.fixture(autouse=True)
def quick_compiling():
    with setting("jax_disable_most_optimizations", True):
        yield


@functools.cache
def compiled(rules, observation, reward):
    twin = Canfield(rules, observation, reward=reward, actions="cards")
    return twin, jax.jit(jax.vmap(twin.deal)), jax.jit(jax.vmap(twin.step))


def telling_deals(rules):
    """Some that can be won, some that are over before the first choice, and then any."""
    winnable = (n for n in range(300) if solve(n, rules, max_nodes=NODES).verdict == "winnable")
    games = Games(range(5000), rules, "cards")
    over = np.flatnonzero(games.is_over)
    most_cards_left = over[np.argsort((games[over].observe("piles") == 52).sum(1), kind="stable")]
    chosen = [*itertools.islice(winnable, GUIDED), *over[:3], *most_cards_left[:3], *range(ROWS)]
    return [int(deal) for deal in chosen[:ROWS]]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("rules", "observation", "reward"), CASES)
def test_twin_plays_the_engines_games(rules, observation, reward):
    """The first rows keep to moves that win, the last ones forfeit, and the rest play at random."""
    rng, deals = np.random.default_rng(0), telling_deals(rules)
    _, deal, step = compiled(rules, observation, reward)
    keywords = {"rules": rules, "observation": observation, "reward": reward}
    envs = gymnasium.make_vec("CanfieldMoves-v0", ROWS, autoreset_mode="disabled", **keywords)
    envs, state = envs.unwrapped, jax.device_get(deal(decks(deals)))
    seen, info = envs.reset(options={"deal": deals})
    assert (state.observation == seen).all()
    assert (state.legal_action_mask == info["action_mask"]).all()
    over, over_at_deal = np.zeros(ROWS, bool), state.outcome != Outcome.PLAYING

    for turn in range(LONGEST + 1):
        actions = random_legal(rng, envs.action_masks())
        for row in np.flatnonzero(~over[:GUIDED]):
            verdicts = solve_moves(envs.games[row], NODES, actions="cards")
            winning = [action for action, verdict in verdicts.items() if verdict == "winnable"]
            actions[row] = rng.choice(winning or [actions[row]])
        actions[[-1, -2, -3]] = np.where(turn == np.array([0, 3, 9]), MASKED, actions[[-1, -2, -3]])
        actions[turn == LONGEST] = MASKED
        before, state = state, jax.device_get(step(state, actions))
        seen, rewards, ended, _, info = envs.step(actions)
        assert (state.observation == seen)[~over].all()
        assert (state.legal_action_mask == info["action_mask"])[~over].all()
        assert (state.reward == np.where(over, 0, rewards)).all()
        assert (state.terminated == over | ended).all()
        assert (state.illegal_action == (actions == MASKED) & (before.outcome == 0)).all()
        assert (state.observation == before.observation)[over].all()
        assert (state.outcome == before.outcome)[over].all()
        if (last := ended & ~over).any():
            assert (state.outcome == info["outcome"])[last].all()
            assert (state.foundation_cards == info["foundation_cards"])[last].all()
        if (over := over | ended).all():
            break
        if ended.any():
            envs.reset(options={"reset_mask": ended})

    assert Outcome.FORFEIT in state.outcome or rules.passes == 1
    assert over_at_deal.any() or rules.draw < 3
    # Under other rules, hardly a deal can be won, or a win may take longer than this.
    assert Outcome.WON in state.outcome or rules.passes or rules.column_moves == "runs"


def test_twin_games_look_alike_until_a_card_turns_up():
    twin, deal, step = compiled(CLASSIC, "cards", "money")
    reshuffle, rng = jax.jit(jax.vmap(twin.reshuffle)), np.random.default_rng(0)
    state, compared, differing = deal(decks(range(ROWS))), 0, 0
    for turn in range(8):
        other = reshuffle(state, jax.random.split(jax.random.key(turn), ROWS))
        actions = random_legal(rng, np.asarray(state.legal_action_mask))
        unseen = np.asarray(state.observation)[..., 0].sum(1)
        state, other = jax.device_get((step(state, actions), step(other, actions)))
        is_blind = state.observation[..., 0].sum(1) == unseen
        shown = [
            [field[is_blind] for field in each._replace(table=each.paid)] for each in (state, other)
        ]
        assert are_equal(*shown)
        compared += (is_blind & ~state.terminated).sum()
        differing += (state.observation != other.observation).any((1, 2)).sum()
    assert compared > 10 < differing


@pytest.mark.slow
def test_forfeit_game_is_replaced_by_the_deal_of_its_key_at_its_first_choice():
    """More rows end at once than are dealt at once."""
    twin, deal, step = compiled(CLASSIC, "cards", "money")
    state, key = deal(decks(range(ROWS))), jax.random.key(0)
    actions = np.where(np.arange(ROWS) % 2, MASKED, np.argmax(state.legal_action_mask, 1))
    stepped, new = jax.device_get(
        (step(state, actions), jax.jit(Batch(twin, ROWS).step)(state, actions, key))
    )
    ended = stepped.terminated
    assert (new.outcome == Outcome.FORFEIT).sum() > ROWS / 3
    for field in ("reward", "terminated", "foundation_cards", "outcome", "illegal_action"):
        assert are_equal(getattr(new, field), getattr(stepped, field))
    fresh = jax.device_get(jax.jit(Batch(twin, ROWS).init)(key))
    for rows, expected in ((ended, fresh), (~ended, stepped)):
        for field in ("observation", "legal_action_mask", "table", "paid"):
            pair = getattr(new, field), getattr(expected, field)
            assert are_equal(*jax.tree.map(lambda each, rows=rows: each[rows], pair))


@pytest.mark.parametrize("x64", [False, True])
def test_strict_promotion_passes_and_a_state_keeps_its_types(x64):
    env = Canfield(Rules(column_moves="runs", draw=1, force_base=True), actions="cards")

    def play(key):
        _, state = Gymnax(env).reset(key)
        step = jax.vmap(Gymnax(env).step, (0, None, None))
        return state, step(key[None], env.reshuffle(state, key), np.uint8(0))[1]

    with (
        setting("jax_enable_x64", x64),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        before, after = (jax.tree.leaves(each) for each in jax.eval_shape(play, jax.random.key(0)))
    assert [each.dtype for each in before] == [each.dtype for each in after]
    assert max(each.dtype.itemsize for each in before) == 4


def test_card_actions_bring_their_observation_and_need_memory():
    env = Canfield(actions="cards")
    assert (env.num_actions, env.observation_shape) == (209, (52, 32))
    assert Canfield().observation_shape == (109,)
    with pytest.raises(ValueError, match="needs memory=True"):
        Canfield(actions="cards", memory=False)
    with pytest.raises(ValueError, match="actions must be"):
        Canfield(actions="moves")
