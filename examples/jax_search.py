"""mctx's Gumbel search (Danihelka et al., 2022) with our network, beside that network alone.

A `State` holds the hidden cards. So each search starts from a `reshuffle`, and the move is the one
that several such searches like best together. It plays `classic`, and needs mctx.

Usage: python examples/jax_search.py [WEIGHTS [DEALS]]
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mctx
from jax import Array

from canfield_agents.jax import MovesNetwork, load_network
from canfield_env import Outcome
from canfield_env.jax import Canfield, State, decks

ROWS, SHUFFLES, SIMULATIONS, CANDIDATES = 32, 4, 16, 4
ENV = Canfield(actions="cards")
# Values are in cards, and mctx multiplies this by about 55. So a card weighs as much as 3 logits.
Q_TRANSFORM = functools.partial(
    mctx.qtransform_completed_by_mix_value, value_scale=0.055, rescale_values=False
)


def judge(network: MovesNetwork, state: State) -> dict[str, Array]:
    assert network.reward_scale is not None
    logits, values = network(state.observation)
    return {
        "prior_logits": jnp.where(state.legal_action_mask, logits, -1e8),
        "value": jnp.where(state.terminated, 0, values / network.reward_scale),
    }


def expand(network: MovesNetwork, key: Array, actions: Array, state: State) -> tuple[Any, State]:
    state = jax.vmap(ENV.step)(state, actions)
    discount = jnp.ones_like(state.reward)  # a finished game rests, and is worth nothing
    return mctx.RecurrentFnOutput(
        reward=state.reward, discount=discount, **judge(network, state)
    ), state


def policy(network: MovesNetwork, state: State, key: Array) -> Array:
    return judge(network, state)["prior_logits"].argmax(1)


def search(network: MovesNetwork, state: State, key: Array) -> Array:
    shuffling, searching = jax.random.split(key)
    copies = jax.tree.map(lambda each: each.repeat(SHUFFLES, 0), state)
    roots = jax.vmap(ENV.reshuffle)(copies, jax.random.split(shuffling, len(copies.reward)))
    found = mctx.gumbel_muzero_policy(
        network,
        searching,
        mctx.RootFnOutput(embedding=roots, **judge(network, roots)),
        expand,
        SIMULATIONS,
        invalid_actions=~roots.legal_action_mask,
        qtransform=Q_TRANSFORM,
        max_num_considered_actions=CANDIDATES,
        gumbel_scale=0.0,  # noise is for training
    )
    scores = jnp.log(found.action_weights + 1e-30).reshape(-1, SHUFFLES, ENV.num_actions).mean(1)
    return jnp.where(state.legal_action_mask, scores, -jnp.inf).argmax(1)


@functools.partial(jax.jit, static_argnums=0)
def play(choose: Callable[..., Array], network: MovesNetwork, games: State) -> State:
    """Each turn moves in the first ROWS games that go on, so few rows wait for a long game."""

    def turn(now: tuple[State, Array]) -> tuple[State, Array]:
        games, (key, later) = now[0], jax.random.split(now[1])
        rows = jnp.flatnonzero(
            games.outcome == Outcome.PLAYING, size=ROWS, fill_value=len(games.outcome)
        )
        state = jax.tree.map(lambda each: each[rows], games)
        state = jax.vmap(ENV.step)(state, choose(network, state, key))
        return jax.tree.map(
            lambda every, few: every.at[rows].set(few, mode="drop"), games, state
        ), later

    def goes_on(now: tuple[State, Array]) -> Array:
        return (now[0].outcome == Outcome.PLAYING).any()

    finished: State = jax.lax.while_loop(goes_on, turn, (games, jax.random.key(0)))[0]
    return finished


if __name__ == "__main__":
    name = sys.argv[1] if sys.argv[1:] else "ppo-cards"
    count = int(sys.argv[2]) if sys.argv[2:] else 1000
    network = load_network(name)
    if network.reward != "cards":
        sys.exit(f"{name} has no critic that learnt the reward cards, which this search needs")
    dealt = jax.jit(jax.vmap(ENV.deal))(decks(range(count)))
    alone, searched = (play(choose, network, dealt) for choose in (policy, search))
    for player, games in ((name, alone), ("with search", searched)):
        won = (games.outcome == Outcome.WON).mean()
        print(f"{player}: {won:.1%} won, {games.foundation_cards.mean():.2f} cards")
    gains = searched.foundation_cards - alone.foundation_cards
    margin = 1.96 * gains.std() / count**0.5
    print(f"On {count:,} test deals, the search gains {gains.mean():+.2f} ± {margin:.2f} cards")
