"""The compiled networks against their plain forms."""

import gymnasium
import numpy as np
import pytest
import torch

from canfield_agents import load
from canfield_agents.players.networks.cards import CardsNetwork
from canfield_agents.players.networks.compiled import CompiledCards
from canfield_agents.players.networks.moves import PlainMoves
from canfield_env import Games, Rules
from canfield_train import MovesNetwork, save_policy
from tests.helpers import random_legal

pytestmark = pytest.mark.processor

FORMS = {"piles": (CompiledCards, CardsNetwork), "cards": (MovesNetwork, PlainMoves)}


def twins(actions, **keywords):
    """The compiled network and the plain one, with the same weights, of which no bias is 0."""
    env = gymnasium.make("Canfield-v0", observation="cards", actions=actions)
    torch.manual_seed(0)
    quick, plain = (
        each(env.observation_space, env.action_space, **keywords) for each in FORMS[actions]
    )
    for parameter in plain.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    quick.load_state_dict(plain.state_dict())
    return quick, plain


def positions(actions, rules="classic"):
    """Observations and masks from every stage of some games."""
    games, rng, seen, masks = Games(range(8), rules, actions), np.random.default_rng(0), [], []
    for _ in range(30):
        seen.append(games.observe("cards")), masks.append(games.masks())
        games.play(random_legal(rng, masks[-1]))
    return torch.tensor(np.concatenate(seen)), np.concatenate(masks)


@pytest.mark.parametrize(
    ("actions", "rules", "keywords"),
    [
        ("piles", "classic", {}),
        ("piles", "classic", {"width": 32, "layers": 1}),
        ("cards", "classic", {}),
        ("cards", "casino", {"width": 32, "layers": 3}),
        ("cards", Rules(column_moves="runs", visibility="all", passes=3), {}),
    ],
)
def test_compiled_network_and_its_gradient_are_the_plain_ones(actions, rules, keywords):
    quick, plain = twins(actions, **keywords)
    seen, _ = positions(actions, rules)
    rows = quick.read_out(seen)
    assert "_Read" in (rows if actions == "piles" else rows[0]).grad_fn.name()
    torch.testing.assert_close(rows, plain.read_out(seen), atol=1e-4, rtol=1e-4)
    ours, theirs = quick(seen), plain(seen)
    with torch.no_grad():
        assert torch.equal(quick(seen)[0], ours[0])
    slopes = [torch.randn(each.shape) for each in theirs]
    torch.testing.assert_close(
        torch.autograd.grad(ours, [*quick.parameters()], slopes),
        torch.autograd.grad(theirs, [*plain.parameters()], slopes),
        atol=5e-3,
        rtol=1e-3,
    )


@pytest.mark.parametrize("width", [16, 5])
def test_saved_network_for_card_actions_plays_its_favourite_legal_move(width, tmp_path):
    quick, plain = twins("cards", width=width)
    save_policy(quick, tmp_path / "mine.npz")
    seen, masks = positions("cards")
    logits = np.where(masks, plain(seen)[0].detach(), -np.inf)
    played = load(tmp_path / "mine.npz").act(seen.numpy(), masks)
    np.testing.assert_allclose(logits[range(len(seen)), played], logits.max(1), atol=1e-5)
    assert len(set(played)) > 20


def test_network_for_card_actions_treats_the_two_black_suits_alike():
    quick, _ = twins("cards")
    seen, _ = positions("cards")

    def swapped(by_card):
        """Clubs and spades change places, and so do a red card's two parents."""
        by_suit = by_card.unflatten(1, (13, 4))[:, :, [1, 0, 2, 3]].clone()
        by_suit[:, :, 2:] = by_suit[:, :, 2:][..., [0, 2, 1, 3]]
        return by_suit.flatten(1, 2)

    other = seen.unflatten(1, (13, 4))[:, :, [1, 0, 2, 3]].flatten(1, 2)
    other[..., 27:31] = swapped(seen[..., 27:31])
    (logits, values), (other_logits, other_values) = quick(seen), quick(other)
    torch.testing.assert_close(other_values, values)
    torch.testing.assert_close(
        other_logits[:, 1:], swapped(logits[:, 1:].view(-1, 52, 4)).flatten(1)
    )


def test_network_takes_bfloat16_and_gives_a_gradient_for_its_input():
    network, _ = twins("piles")
    seen = torch.tensor(Games(range(3)).observe("cards"))
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(seen.bfloat16())[0]
    logits.sum().backward()
    torch.testing.assert_close(logits.float(), network(seen)[0], atol=0.05, rtol=0.05)
    network(seen.requires_grad_())[0].sum().backward()
    assert seen.grad.any()
