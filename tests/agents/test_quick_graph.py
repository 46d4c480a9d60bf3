"""The compiled graph layers against the plain ones."""

import numpy as np
import pytest
import torch

from canfield_agents.players.networks.making import make_network
from canfield_env import Games, Rules
from tests.helpers import random_legal

pytestmark = pytest.mark.processor


@pytest.mark.parametrize("keywords", [{}, {"width": 32, "layers": 1}])
def test_compiled_read_out_and_its_gradient_are_the_plain_ones(keywords):
    torch.manual_seed(0)
    network = make_network("cards", keywords, "cards", Rules())
    games, rng = Games(range(7)), np.random.default_rng(0)
    for _ in range(40):
        games.play(random_legal(rng, games.masks()))
    seen, weights = (
        torch.tensor(games.observe("cards")),
        [*network.embed.parameters(), *network.graph.parameters()],
    )
    quick, plain = network.read_out(seen), network.plain_read_out(seen)
    assert "QuickGraph" in quick.grad_fn.name()
    torch.testing.assert_close(quick, plain, atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        assert torch.equal(network.read_out(seen), quick)
    slopes = torch.randn(plain.shape)
    ours, theirs = (torch.autograd.grad(each, weights, slopes) for each in (quick, plain))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


def test_network_takes_bfloat16_and_gives_a_gradient_for_its_input():
    network = make_network("cards", {}, "cards", Rules())
    seen = torch.tensor(Games(range(3)).observe("cards"))
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(seen.bfloat16())[0]
    logits.sum().backward()
    torch.testing.assert_close(logits.float(), network(seen)[0], atol=0.05, rtol=0.05)
    network(seen.requires_grad_())[0].sum().backward()
    assert seen.grad.any()
