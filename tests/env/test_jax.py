"""The JAX twin, stepped beside the engine."""

import itertools

import gymnasium
import numpy as np
import pytest

from canfield_env import Game, Games, Outcome, Payout, Rules, solve
from tests.helpers import ROOT, random_legal, run_python

jax = pytest.importorskip("jax")

from canfield_env.jax import Batch, Canfield, Gymnax, decks  # noqa: E402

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


def test_finished_games_are_replaced_by_new_deals_under_scan():
    env = Canfield()
    batch, gymnax = Batch(env, 32), Gymnax(env)

    def both(states, key):
        ours, theirs = (each.legal_action_mask.argmax(1) for each in states)
        five = jax.vmap(gymnax.step)(jax.random.split(key, 32), states[1], theirs)
        states = batch.step(states[0], ours, key), five[1]
        return states, (states, five[2:4])

    start = jax.jit(batch.init)(jax.random.key(0))
    _, (both_states, (rewards, ends)) = jax.lax.scan(
        both, (start, start), jax.random.split(jax.random.key(1), 200)
    )
    assert (ends == both_states[1].terminated).all()
    assert (rewards == both_states[1].reward).all()
    for states in jax.device_get(both_states):
        ended, new = states.terminated, states.deck[states.terminated]
        assert len({each.tobytes() for each in new}) == len(new) > 100
        assert (np.sort(new) == np.arange(52)).all()
        assert (states.outcome[ended] > 0).all()
        fresh = jax.jit(jax.vmap(env.deal))(new)
        assert (states.observation[ended] == fresh.observation).all()
        assert (states.legal_action_mask[ended] == fresh.legal_action_mask).all()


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


@pytest.mark.slow
def test_example_keeps_two_devices_in_step_and_enters_the_track():
    pytest.importorskip("flax")
    code = """
import dataclasses, jax, canfield_agents as agents
from examples import jax_ppo
weights = jax_ppo.train(4096, 0)
leaves = jax.tree.leaves(weights)
print({len(each) for each in leaves}, all((a == b).all() and a.any() for a, b in leaves))
agents.TRACKS["cards"] = dataclasses.replace(agents.TRACKS["cards"], deals=range(8))
player = jax_ppo.Player(jax.tree.map(lambda each: each[0], weights))
print(agents.benchmark("cards", agents=[player], steps=4096).results.name)
"""
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    out = run_python(code, env=flags, cwd=ROOT)
    assert out.splitlines() == ["{2} True", "jax_ppo, steps declared"]
