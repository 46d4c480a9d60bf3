"""The JAX twin, stepped beside the engine."""

import importlib.metadata
import itertools

import gymnasium
import numpy as np
import pytest

from canfield_env import Game, Games, Outcome, Payout, Rules, solve
from tests.helpers import random_legal

jax = pytest.importorskip("jax")

from canfield_env.jax import Batch, Canfield, Gymnax, decks  # noqa: E402
from tests.jax_helpers import are_equal, setting  # noqa: E402

# Any two values of any two of these meet in some row.
FIELDS = "column_moves draw passes visibility force_base observation memory auto_draw"
PAIRWISE = [
    ("whole", 3, None, "top", False, "piles", True, False),
    ("whole", 1, 1, "fan", True, "cards", False, False),
    ("whole", 2, 3, "all", False, "piles", False, True),
    ("none", 3, 3, "fan", True, "piles", True, True),
    ("none", 1, None, "all", False, "cards", True, True),
    ("none", 2, 1, "top", False, "piles", False, False),
    ("runs", 3, 1, "all", True, "piles", False, False),
    ("runs", 1, 3, "top", True, "cards", False, False),
    ("runs", 2, None, "fan", False, "cards", True, False),
    ("runs", 3, 1, "top", False, "cards", True, True),
    ("whole", 2, None, "top", True, "piles", False, True),
    ("none", 1, 3, "all", False, "piles", True, False),
]


def test_table_of_rules_is_pairwise():
    for one, other in itertools.combinations(zip(*PAIRWISE, strict=True), 2):
        assert len({*zip(one, other, strict=True)}) == len({*one}) * len({*other})


def keywords_of(row):
    fields = dict(zip(FIELDS.split(), PAIRWISE[row], strict=True))
    keywords = {key: fields.pop(key) for key in ("observation", "memory", "auto_draw")}
    rules = Rules(**fields, payout=Payout(50, 5, 2500))
    return keywords | {"rules": rules, "reward": ("cards", "win", "money")[row % 3]}


@pytest.fixture(autouse=True)
def quick_compiling(request):
    """Compiling is most of the time. The twin's two main rows keep XLA's usual optimisations."""
    is_main = request.node.name.endswith(("games[0]", "games[9]"))
    with setting("jax_disable_most_optimizations", not is_main):
        yield


def winning_lines(rules, count):
    found = ((deal, solve(deal, rules, max_nodes=5000).moves) for deal in range(1500))
    return dict(itertools.islice(filter(lambda each: each[1], found), count))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "row",
    [
        pytest.param(
            row, marks=[] if row == 0 else pytest.mark.library if row == 9 else pytest.mark.slow
        )
        for row in range(len(PAIRWISE))
    ],
)
def test_twin_plays_the_engines_games(row):
    """Rows follow the solver to a win, or leave it late; others play at random, or illegally."""
    keywords, rng = keywords_of(row), np.random.default_rng(row)
    lines = winning_lines(keywords["rules"], 6)
    deals = [*list(lines) * 4, *range(40)]
    plans = [list(line)[: len(line) - cut] for cut in (0, 20, 40, 60) for line in lines.values()]
    twin, size = Canfield(**keywords), len(deals)
    envs = gymnasium.make_vec("Canfield-v0", size, autoreset_mode="disabled", **keywords).unwrapped
    seen, info = envs.reset(options={"deal": deals})
    state, step = jax.jit(jax.vmap(twin.deal))(decks(deals)), jax.jit(jax.vmap(twin.step))
    followed = [Game(deal, keywords["rules"]) for deal in deals[: len(plans)]]
    over, outcomes = np.zeros(size, bool), np.zeros(size, int)
    while not over.all():
        assert (np.asarray(state.observation) == seen)[~over].all()
        assert (np.asarray(state.legal_action_mask) == info["action_mask"])[~over].all()
        actions = np.maximum(*(random_legal(rng, info["action_mask"]) for _ in "ab"))
        actions[-4:] = rng.integers(twin.num_actions, size=4)
        for at, (plan, game) in enumerate(zip(plans, followed, strict=True)):
            while plan and keywords["auto_draw"] and game.legal_moves() == [0]:
                game.play(plan.pop(0))
            if plan:
                actions[at] = plan.pop(0)
                game.play(actions[at])
        before, state = state, step(state, actions)
        is_masked = ~np.asarray(before.legal_action_mask)[range(size), actions]
        assert (np.asarray(state.illegal_action) == is_masked & (before.outcome == 0)).all()
        seen, rewards, ended, _, info = envs.step(actions)
        assert (np.asarray(state.reward) == np.where(over, 0, rewards)).all()
        assert (np.asarray(state.terminated) == over | ended).all()
        assert (np.asarray(state.observation) == np.asarray(before.observation))[over].all()
        if (last := ended & ~over).any():
            assert (np.asarray(state.observation) == seen)[last].all()
            assert (np.asarray(state.foundation_cards) == info["foundation_cards"])[last].all()
            outcomes[last] = info["outcome"][last]
        over |= ended
        if ended.any():
            seen, _ = envs.reset(options={"reset_mask": ended})
            info["action_mask"] = envs.action_masks()
    assert (np.asarray(state.outcome) == outcomes).all()
    assert (outcomes[: len(lines)] == Outcome.WON).all()
    assert Outcome.STUCK in outcomes
    rules = keywords["rules"]  # under these, hardly a deal can be won
    assert lines or rules.passes == 1 or (rules.passes, rules.column_moves) == (3, "none")


@pytest.mark.slow
def test_limit_on_part_moves_stalls_the_twin_too():
    """The highest action shuttles a part to and fro."""
    twin, deals = Canfield("relaxed"), range(300)
    games, state, limited = Games(deals, twin.rules), jax.jit(jax.vmap(twin.deal))(decks(deals)), 0
    step = jax.jit(jax.vmap(twin.step))
    for _ in range(400):
        actions = 74 - games.masks()[:, ::-1].argmax(1)
        games.play(actions)
        state = step(state, actions)
        assert (np.asarray(state.observation) == games.observe()).all()
        assert (np.asarray(state.legal_action_mask) == games.masks()).all()
        limited += (games.observe()[:, 107:] == (32, Outcome.STALLED)).all(1).sum()
    assert limited


def test_finished_game_is_replaced_by_a_deal_that_only_the_key_decides():
    """Four rows begin with one deal, so they end together, and with the same past."""
    env, size = Canfield(), 8
    batch, gymnax = Batch(env, size), Gymnax(env, version=1)

    def both(state, key):
        actions, keys = 26 - state.legal_action_mask[:, ::-1].argmax(1), jax.random.split(key, size)
        ours = batch.step(state, actions, key)
        theirs = jax.vmap(gymnax.step)(keys, state, actions)
        return ours, (ours, theirs, jax.vmap(env.init)(keys))

    start = jax.jit(jax.vmap(env.deal))(decks([1, 1, 1, 1, 2, 3, 4, 5]))
    _, steps = jax.lax.scan(both, start, jax.random.split(jax.random.key(1), 200))
    states, (seen, same, rewards, ends, truncated, info), fresh = jax.device_get(steps)
    assert are_equal(states, same)
    assert are_equal((states.observation, states.reward, states.terminated), (seen, rewards, ends))
    assert {0, 1, 4} <= {*ends.sum(1)}
    assert not truncated.any()
    assert len({each.tobytes() for each in states.table.talon[ends]}) == ends.sum() > 10
    for field in ("observation", "legal_action_mask", "table"):
        new, dealt = (jax.tree.map(lambda a: a[ends], getattr(e, field)) for e in (states, fresh))
        assert are_equal(new, dealt)
    assert (states.outcome[ends] == info["final_observation"][ends][:, -1]).all()
    assert (states.outcome[ends] > 0).all()


def test_gymnax_gives_five_values_unless_it_is_asked_for_six():
    env, key = Canfield(), jax.random.key(0)
    _, state = jax.eval_shape(Gymnax(env).reset, key)
    five, six = (jax.eval_shape(e.step, key, state, 0) for e in (Gymnax(env), Gymnax(env, 1)))
    assert (len(five), len(six), Gymnax(env).name) == (5, 6, "Canfield")
    assert five[1] == six[1] == state


@pytest.mark.slow
@pytest.mark.parametrize("observation", ["piles", "cards"])
def test_env_runs_under_the_wrappers_of_gymnax(observation):
    """`.ci/gymnax` runs this with each generation of gymnax."""
    wrappers = pytest.importorskip("gymnax.wrappers")
    version = int(importlib.metadata.version("gymnax").partition(".")[0])
    env, key = Gymnax(Canfield(observation=observation), version), jax.random.key(0)

    logged = wrappers.purerl.LogWrapper(wrappers.purerl.FlattenObservationWrapper(env))
    (seen, state), mask, earned = logged.reset(key, env.default_params), np.ones(1), 0
    for step_key in jax.random.split(key, 500):
        action = np.flatnonzero(mask)[-1]
        seen, state, reward, ended, *_, info = logged.step(step_key, state, action, None)
        mask, earned = info["action_mask"], earned + reward
        if ended:
            break
    assert info["returned_episode_returns"] == earned == info["foundation_cards"] - 1 > 0
    assert seen.shape == logged.observation_space(None).shape

    single, many = wrappers.GymnaxToGymWrapper(env), wrappers.GymnaxToVectorGymWrapper(env, 2)
    assert np.asarray(single.reset(seed=0)[0]) in single.observation_space
    assert np.asarray(single.step(single.action_space.start)[0]) in single.observation_space
    many.reset(seed=0)
    assert np.asarray(many.step(np.zeros(2, int))[0]) in many.observation_space
    stepwise = wrappers.GymnaxToDmEnvWrapper(env)
    assert stepwise.step(key, stepwise.reset(key), 0).observation.shape == env.env.observation_shape


def test_default_params_pass_through_jit_and_allow_the_longest_game():
    """Rejax's evaluation stops an episode at `max_steps_in_episode`."""
    most = jax.jit(lambda params: params.max_steps_in_episode)(Gymnax(Canfield()).default_params)
    progress, draws, part_moves, whole_moves = 47 + 51, 3 * 34 + 1, 32, 32 + 3
    assert most >= (progress + 1) * (draws + part_moves + whole_moves)


@pytest.mark.slow
def test_rejax_trains_and_evaluates():
    """`.ci/gymnax` runs this. Under `force_base`, even a policy that only draws earns cards."""
    rejax = pytest.importorskip("rejax")
    sizes = {"total_timesteps": 256, "eval_freq": 256, "num_envs": 8, "num_steps": 32}
    env = Gymnax(Canfield(Rules(force_base=True)))
    ppo = rejax.PPO.create(env=env, skip_initial_evaluation=True, **sizes)
    _, (lengths, returns) = jax.jit(ppo.train)(jax.random.PRNGKey(0))
    assert 10 < lengths.min() < lengths.max() < ppo.env_params.max_steps_in_episode
    assert returns.mean() > 0.5


@pytest.mark.parametrize("visibility", ["top", "all"])
def test_reshuffle_keeps_what_the_player_knows_and_forgets_the_rest(visibility):
    rules = Rules(visibility=visibility)
    env, keys = Canfield(rules), jax.random.split(jax.random.key(0), 400)
    game, actions = Game(1, rules), [0, 0, 0]
    for action in actions:
        game.play(action)
    while len(actions) < 12 and not game.is_over:
        actions.append(game.legal_moves()[-1])
        game.play(actions[-1])
    deck = decks([1])[0]
    piles, twin = game.observe(), deck.copy()
    if visibility == "top":  # the reserve's bottom and the talon's first card are still unseen
        assert piles[0] == piles[65] == 53
        twin[[0, 18]] = deck[[18, 0]]

    def reshuffled(deck):
        state, _ = jax.lax.scan(
            lambda s, a: (env.step(s, a), None), env.deal(deck), np.array(actions)
        )
        return state, jax.vmap(env.reshuffle, (None, 0))(state, keys)

    (state, new), (_, of_twin) = (jax.device_get(jax.jit(reshuffled)(e)) for e in (deck, twin))
    assert are_equal(new, of_twin)
    assert (new.observation == piles).all()

    def held(table):
        reserve, talon = table.reserve[..., : len(game.reserve)], table.talon
        return np.concatenate([reserve, talon[..., : len(game.waste + game.stock)]], -1)

    known = np.r_[piles[:13], piles[65:99]]
    is_unseen, before, after = known[known != 52] == 53, held(state.table), held(new.table)
    assert (after == before)[:, ~is_unseen].all()
    assert (np.sort(after) == np.sort(before)).all()
    assert all({*slot} == {*before[is_unseen]} for slot in after.T[is_unseen])


def test_key_gives_the_same_deal_under_x64():
    talon = jax.jit(lambda key: Canfield().init(key).table.talon)
    usual = talon(jax.random.key(5))
    with setting("jax_enable_x64", True):
        assert are_equal(talon(jax.random.key(5)), usual)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("row", [0, 9])
def test_strict_promotion_passes_and_a_state_keeps_its_types(row, x64):
    env = Canfield(**keywords_of(row))

    def play(key):
        def step(state, _):
            state = Batch(env, 2).step(state, state.legal_action_mask.argmax(1), key)
            return jax.vmap(env.reshuffle, (0, None))(state, key), None

        one = Gymnax(env, 1).step(key, env.init(key), np.uint8(0))
        return jax.lax.scan(step, Batch(env, 2).init(key), length=2)[0], one

    with (
        setting("jax_enable_x64", x64),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        shapes = jax.eval_shape(play, jax.random.key(0))
    assert max(leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes)) == 4


def test_state_from_init_can_be_donated():
    env = Canfield()
    step = jax.jit(env.step, donate_argnums=0)
    state = step(step(env.init(jax.random.key(0)), 0), 0)
    assert state.table.waste_size == 6


def test_what_the_twin_cannot_do_is_refused():
    for observation in ("features", "lookahead"):
        with pytest.raises(ValueError, match="use the Gymnasium env"):
            Canfield(observation=observation)
    with pytest.raises(ValueError, match="vmap over many"):
        Canfield().deal(decks(range(2)))
    state = jax.eval_shape(Canfield().deal, decks([0])[0])
    for action, cause in ((np.zeros(2, int), "vmap it"), (1.0, "is an integer")):
        with pytest.raises(ValueError, match=cause):
            Canfield().step(state, action)
