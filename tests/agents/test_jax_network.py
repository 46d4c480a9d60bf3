"""Our network in JAX, held to torch's; and the examples that use it."""

import dataclasses
import runpy

import gymnasium
import numpy as np
import pytest

import canfield_agents
from canfield_env import Games, Rules
from tests.helpers import ROOT, run_python

jax = pytest.importorskip("jax")
torch = pytest.importorskip("torch")

import canfield_train  # noqa: E402
from canfield_agents.jax import init_network, load_network, save_policy  # noqa: E402
from tests.jax_helpers import are_equal, setting  # noqa: E402

SIZES = {"width": 8, "layers": 2, "hidden": 12}
ROWS = 96


@pytest.fixture(autouse=True)
def quick_compiling():
    with setting("jax_disable_most_optimizations", True):
        yield


@pytest.fixture(scope="module")
def module():
    env = gymnasium.make("CanfieldMoves-v0")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        made = canfield_train.MovesNetwork(env.observation_space, env.action_space, **SIZES)
        for name in ("talon_biases", "suit_biases"):
            torch.nn.init.normal_(getattr(made, name), std=0.1)
    return made


@pytest.fixture
def network(module, tmp_path):
    canfield_train.save_policy(module, tmp_path / "torch.npz", reward="win", reward_scale=2.0)
    return load_network(tmp_path / "torch.npz")


@pytest.fixture(scope="module")
def positions():
    """Of all stages, under rules that fill every entry. Those with the fewest moves come first."""
    found = []
    for rules in (Rules(), Rules(column_moves="runs"), Rules(draw=1, visibility="all")):
        games, agent = Games(range(32), rules, "cards"), canfield_agents.load("ppo-cards", rules)
        for _ in range(50):
            found.append(games.observe("cards"))
            games.play(agent.probabilities(found[-1], games.masks()).argmax(1))
    seen = np.unique(np.concatenate(found), axis=0)
    return seen[np.argsort(seen[..., 27:31].sum((1, 2)), kind="stable")]


def test_logits_values_and_gradients_are_torchs_however_many_moves_are_legal(
    module, network, positions
):
    weights = np.random.default_rng(0).normal(size=(ROWS, 210)).astype(np.float32)

    def total(network, seen):
        outputs = jax.numpy.column_stack(network(seen))
        return (outputs * weights).sum(), outputs

    ours = jax.jit(jax.grad(total, has_aux=True))
    usual = positions[np.linspace(0, len(positions) - 1, ROWS).astype(int)]
    crowded = positions[-6:].repeat(ROWS // 6, 0)
    assert usual[..., 27:31].sum() < 6 * ROWS < 8 * ROWS < crowded[..., 27:31].sum()
    assert crowded[..., 30].any()  # moves into a space
    for seen in (usual, crowded):
        module.zero_grad()
        theirs = torch.hstack(module(torch.tensor(seen)))
        (theirs * torch.tensor(weights)).sum().backward()
        gradient, outputs = ours(network, seen)
        np.testing.assert_allclose(outputs, theirs.detach(), atol=1e-5)
        for name, parameter in module.named_parameters():
            np.testing.assert_allclose(gradient.arrays[name], parameter.grad, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("x64", [False, True])
def test_any_batch_shape_goes_through_under_strict_promotion(network, x64):
    with (
        setting("jax_enable_x64", x64),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        for batch in ((), (2, 3)):
            seen = np.zeros((*batch, 52, 32))
            logits, values = jax.eval_shape(lambda network, seen: network(seen), network, seen)
            assert (logits.shape, values.shape) == ((*batch, 209), batch)
            assert logits.dtype == values.dtype == np.float32


def test_new_network_is_drawn_as_torchs_is():
    env = gymnasium.make("CanfieldMoves-v0")
    theirs = canfield_train.MovesNetwork(env.observation_space, env.action_space).state_dict()
    ours = jax.device_get(jax.jit(init_network)(jax.random.key(0)).arrays)
    assert {key: each.shape for key, each in ours.items()} == {
        key: each.shape for key, each in theirs.items()
    }
    for key in ours.keys() - {"value.bias"}:  # which is a single number
        assert abs(ours[key]).max() == pytest.approx(float(theirs[key].abs().max()), rel=0.3)


def test_weights_go_from_torch_to_jax_and_back(module, network, tmp_path):
    path = tmp_path / "jax.npz"
    save_policy(network, path, "casino", steps=7)
    back = canfield_train.load_network(path).state_dict()
    assert all(torch.equal(back[key], each) for key, each in module.state_dict().items())
    again = load_network(path)
    assert are_equal(again.arrays, network.arrays)
    assert (again.reward, again.reward_scale) == ("win", 2.0)
    assert canfield_agents.evaluate(path, deals=range(4)).rules == Rules.preset("casino")


def test_weights_record_their_steps_and_deals_through_further_training(tmp_path):
    first, second = tmp_path / "first.npz", tmp_path / "second.npz"
    save_policy(load_network("ppo-cards"), first, steps=1000, deals=[5, 2**40])
    save_policy(jax.tree.map(np.negative, load_network(first)), second, steps=24)
    shipped, training = (canfield_agents.load(each).training for each in ("ppo-cards", second))
    earlier = shipped["steps"] + shipped.get("earlier_steps", 0)
    assert (training["earlier_steps"], training["steps"]) == (earlier + 1000, 24)
    with pytest.raises(ValueError, match="was trained on 1 of these test"):
        canfield_agents.evaluate(second, deals=range(8))
    assert len(canfield_agents.evaluate(second, deals=range(5)).foundation_cards) == 5


def test_weights_that_do_not_say_what_their_critic_learnt_have_no_scale(module, tmp_path):
    canfield_train.save_policy(module, tmp_path / "a.npz")
    save_policy(load_network(tmp_path / "a.npz"), tmp_path / "b.npz", steps=1)
    assert load_network(tmp_path / "b.npz").reward_scale is None


def test_what_does_not_fit_is_refused_and_nothing_is_lost(network, tmp_path):
    with pytest.raises(ValueError, match=r'actions="cards".*not \(4, 52, 27\)'):
        network(np.zeros((4, 52, 27)))
    with pytest.raises(ValueError, match="there is no network 'greedy'"):
        load_network("greedy")
    with pytest.raises(ValueError, match="holds the network mlp"):
        load_network(ROOT / "agents/canfield_agents/weights/classic.npz")
    with pytest.raises(ValueError, match="reward_scale must be"):
        init_network(jax.random.key(0), reward_scale=0)
    path = tmp_path / "torch.npz"
    before = path.read_bytes()
    for wrong, cause in (
        (jax.tree.map(lambda each: np.stack([each, each]), network), "a stack of networks"),
        (jax.tree.map(lambda each: np.full(each.shape, np.nan), network), "not finite"),
        (dataclasses.replace(network, arrays=network.arrays | {"x": 0}), "no array x"),
        (network.arrays, "takes a MovesNetwork"),
    ):
        with pytest.raises(ValueError, match=cause):
            save_policy(wrong, path, steps=1)
    assert path.read_bytes() == before
    canfield_agents.evaluate("random", deals=range(2)).save(tmp_path / "results.npz")
    with pytest.raises(FileExistsError):
        save_policy(network, tmp_path / "results.npz", steps=1)


@pytest.mark.slow
def test_ppo_example_keeps_two_devices_in_step_and_enters_the_track(tmp_path):
    pytest.importorskip("optax")
    code = f"""
import dataclasses, jax, canfield_agents as agents
from examples import jax_ppo
jax_ppo.ROWS = 16
networks, steps = jax_ppo.train(300, 0)
leaves = jax.tree.leaves(networks)
print({{len(each) for each in leaves}}, all((a == b).all() and a.any() for a, b in leaves))
path = {str(tmp_path / "jax.npz")!r}
jax_ppo.save_policy(jax.tree.map(lambda each: each[0], networks), path, steps=steps)
agents.TRACKS["moves"] = dataclasses.replace(agents.TRACKS["moves"], deals=range(8))
print(steps, agents.benchmark("moves", agents=[path], steps=steps).results.foundation_cards.size)
"""
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    flags["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    assert run_python(code, env=flags, cwd=ROOT).splitlines() == ["{2} True", "256 8"]


@pytest.mark.slow
def test_search_example_is_blind_to_the_hidden_cards(network):
    """`.ci/gymnax` runs this and the next."""
    pytest.importorskip("mctx")
    from examples import jax_search

    env, key = jax_search.ENV, jax.random.key(0)
    states = jax.jit(jax.vmap(env.deal))(jax_search.decks(range(8)))
    twins = jax.jit(jax.vmap(env.reshuffle))(states, jax.random.split(key, 8))
    assert not are_equal(states.table, twins.table)
    search = jax.jit(jax_search.search)
    network = dataclasses.replace(network, reward_scale=1e-3)  # so that the values decide
    actions = search(network, states, key)
    assert np.asarray(states.legal_action_mask)[range(8), actions].all()
    assert are_equal(actions, search(network, twins, key))
    assert not are_equal(actions, search(network, states, jax.random.key(1)))


@pytest.mark.slow
def test_search_example_plays_the_bare_policy_as_evaluate_does(monkeypatch, capsys):
    pytest.importorskip("mctx")
    monkeypatch.setattr("sys.argv", ["jax_search.py", "ppo-cards", "20"])
    with setting("jax_disable_most_optimizations", False):
        runpy.run_path(str(ROOT / "examples" / "jax_search.py"), run_name="__main__")
    alone, searched, _ = capsys.readouterr().out.splitlines()
    cards = canfield_agents.evaluate("ppo-cards", deals=range(20)).foundation_cards.mean()
    assert alone.endswith(f"{cards:.2f} cards")
    assert float(searched.split()[-2]) > 0.6 * cards
