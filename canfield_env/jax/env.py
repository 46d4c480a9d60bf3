"""The env, in the shape of Pgx's: functions of one game, to `vmap` and to `jit`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from canfield_env.actions import action_count
from canfield_env.batch import returns_by_cards
from canfield_env.constants import DECK, DRAW, PLAYING
from canfield_env.deals.files import Deals, as_deals
from canfield_env.jax import rules as game
from canfield_env.jax.observations import OBSERVATIONS
from canfield_env.jax.rules import Table, either
from canfield_env.observations import Encoder
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import checks


class State(NamedTuple):
    """One game after a step. `table` and `deck` hold the hidden cards too, and are not promised.

    Attributes:
        observation: uint8 (109,) for `piles`, and float32 (52, 27) for `cards`.
        legal_action_mask: bool (actions,). A finished game has the draw alone.
        reward: float32, of the last step.
        terminated: bool.
        foundation_cards, outcome: int32; the latter as in `Outcome`.
    """

    observation: Array
    legal_action_mask: Array
    reward: Array
    terminated: Array
    foundation_cards: Array
    outcome: Array
    table: Table
    deck: Array
    paid: Array  # the sum of the rewards so far


class Canfield:
    """`CanfieldEnv` as pure functions. The keywords are its own, and so are the games.

    Attributes:
        num_actions, observation_shape: as in Pgx.
    """

    def __init__(
        self,
        rules: RulesLike = "classic",
        observation: str = "piles",
        memory: bool = True,
        reward: str = "cards",
        auto_draw: bool = False,
    ) -> None:
        if observation in ("features", "lookahead"):
            raise ValueError(
                f"the JAX env has the observations piles and cards. For {observation}, use the "
                "Gymnasium env, or give piles to canfield_env.encode on the host."
            )
        self.rules, self.memory = as_rules(rules), checks.flag("memory", memory)
        self.observation = checks.choice("observation", observation, OBSERVATIONS)
        self.auto_draw = checks.flag("auto_draw", auto_draw)
        self.num_actions = action_count(self.rules)
        self.observation_shape = Encoder(observation, self.rules).shape
        self._returns = returns_by_cards(self.rules, reward).astype(np.float32)

    def init(self, key: Array) -> State:
        """A game of a random deal."""
        return self.deal(shuffled(key))

    def deal(self, deck: ArrayLike) -> State:
        """A game of one row of `decks`."""
        if jnp.shape(deck) != (DECK,):
            raise ValueError(f"a deck has the shape (52,), not {jnp.shape(deck)}: vmap over many")
        cards = jnp.asarray(deck).astype(jnp.int8)
        return self._taken_up(game.lay_out(self.rules, cards), cards, jnp.float32(0))

    def step(self, state: State, action: ArrayLike) -> State:
        """A finished game rests, and an action that is not legal plays the lowest legal one."""
        if jnp.shape(action) or state.reward.shape:
            raise ValueError("step takes one game and one action: vmap it over many")
        if not jnp.issubdtype(jnp.result_type(action), jnp.integer):
            raise ValueError(f"an action is an integer, not {jnp.result_type(action)}")
        mask, table = state.legal_action_mask, state.table
        is_legal = (mask & (jnp.arange(self.num_actions) == action)).any()
        action = jnp.where(is_legal, action, mask.argmax())
        after = either(action == DRAW, game.draw(self.rules, table), game.move(table, action))
        table, mask = game.settle(self.rules, either(table.outcome == PLAYING, after, table))
        table, mask = self._drawn_on(table, mask)
        paid = jnp.asarray(self._returns)[table.foundations.sum()]
        return self._state(table, mask, state.deck, paid - state.paid, paid)

    def _taken_up(self, table: Table, deck: Array, paid: Array) -> State:
        """The state of a new game, or of one that goes on."""
        table, mask = self._drawn_on(table, game.legal_actions(self.rules, table))
        state = self._state(table, mask, deck, jnp.float32(0), paid)
        return state._replace(terminated=jnp.bool_(False))

    def _drawn_on(self, table: Table, mask: Array) -> tuple[Table, Array]:
        if not self.auto_draw:
            return table, mask
        return jax.lax.while_loop(
            lambda now: (now[0].outcome == PLAYING) & ~now[1][DRAW + 1 :].any(),
            lambda now: game.settle(self.rules, game.draw(self.rules, now[0])),
            (table, mask),
        )

    def _state(self, table: Table, mask: Array, deck: Array, reward: Array, paid: Array) -> State:
        scores = table.foundations.sum(dtype=jnp.int32), table.outcome.astype(jnp.int32)
        ended = table.outcome != PLAYING
        seen = OBSERVATIONS[self.observation](self.rules, self.memory, table)
        return State(seen, mask, reward, ended, *scores, table, deck, paid)


def shuffled(key: Array) -> Array:
    return jnp.argsort(jax.random.bits(key, (DECK,))).astype(jnp.int8)


def decks(deals: Deals) -> NDArray[np.uint8]:
    """The project's own deals, (n, 52), from their numbers, their texts or a deal file."""
    return as_deals(deals).decks()
