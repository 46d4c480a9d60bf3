"""The env, in the shape of Pgx's; and games that start anew, as a batch and for gymnax."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike
from numpy.typing import NDArray

from canfield_env.actions import action_count
from canfield_env.batch import MAX_ENVS, returns_by_cards
from canfield_env.constants import DECK, DRAW, PLAYING
from canfield_env.deals.files import Deals, as_deals
from canfield_env.jax import rules as game
from canfield_env.jax.observations import OBSERVATIONS
from canfield_env.jax.rules import Table, either
from canfield_env.observations import Encoder
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import checks

_ROWS_PER_SHUFFLE = 128  # of so many rows, about one ends its game in a step


@contextlib.contextmanager
def _usual_promotion() -> Iterator[None]:
    """The rules add flags to counts and broadcast, also where the caller's own code may not."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


class State(NamedTuple):
    """One game after a step.

    Attributes:
        observation: uint8 (109,) for `piles`, and float32 (52, 27) for `cards`.
        legal_action_mask: bool (actions,). A finished game has the draw alone.
        reward: float32, of the last step.
        terminated: bool.
        foundation_cards: int32.
        outcome: int32, as in `Outcome`.
        illegal_action: bool, whether the last step's action was not legal.
        table: not promised. It holds the hidden cards, so `reshuffle` before a search.
        paid: not promised. The sum of the rewards so far.
    """

    observation: Array
    legal_action_mask: Array
    reward: Array
    terminated: Array
    foundation_cards: Array
    outcome: Array
    illegal_action: Array
    table: Table
    paid: Array


class Canfield:
    """`CanfieldEnv` as pure functions of one game, to `vmap` and to `jit`.

    The keywords are that env's, and so are the games.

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
        return self.deal(_shuffled(key))

    @_usual_promotion()
    def deal(self, deck: ArrayLike) -> State:
        """A game of one row of `decks`."""
        if jnp.shape(deck) != (DECK,):
            raise ValueError(f"a deck has the shape (52,), not {jnp.shape(deck)}: vmap over many")
        table = game.lay_out(self.rules, jnp.asarray(deck).astype(jnp.int8))
        return self._taken_up(table, paid=jnp.float32(0))

    @_usual_promotion()
    def step(self, state: State, action: ArrayLike) -> State:
        """The game after a move. A finished game rests.

        An action that is not legal plays the lowest legal one, and sets `illegal_action`.
        """
        if jnp.shape(action) or state.reward.shape:
            raise ValueError("step takes one game and one action: vmap it over many")
        if not jnp.issubdtype(jnp.result_type(action), jnp.integer):
            raise ValueError(f"an action is an integer, not {jnp.result_type(action)}")
        mask, table = state.legal_action_mask, state.table
        is_playing = table.outcome == PLAYING
        is_legal = (mask & (jnp.arange(self.num_actions) == action)).any()
        action = jnp.where(is_legal, jnp.asarray(action).astype(jnp.int32), mask.argmax())
        after = either(action == DRAW, game.draw(self.rules, table), game.move(table, action))
        table, mask = game.settle(self.rules, either(is_playing, after, table))
        table, mask = self._drawn_on(table, mask)
        paid = jnp.asarray(self._returns)[table.foundations.sum()]
        return self._state(table, mask, paid)._replace(
            reward=paid - state.paid,
            terminated=table.outcome != PLAYING,
            illegal_action=is_playing & ~is_legal,
        )

    @_usual_promotion()
    def reshuffle(self, state: State, key: Array) -> State:
        """The game with its unseen cards dealt anew. What its player knows stays as it is.

        A search that starts from the result learns nothing of the real game's hidden cards.
        """
        if state.reward.shape:
            raise ValueError("reshuffle takes one game and one key: vmap it over many")
        return state._replace(table=game.reshuffle(self.rules, state.table, key))

    @_usual_promotion()
    def _restarted(self, state: State, key: Array) -> State:
        """In place of a finished game, that of `init(key)`, with the results of the last step."""
        fresh = game.lay_out(self.rules, _shuffled_if(state.terminated, key))
        table, paid = either(state.terminated, (fresh, 0), (state.table, state.paid))
        new = self._taken_up(table, paid)
        return state._replace(
            observation=new.observation,
            legal_action_mask=new.legal_action_mask,
            table=new.table,
            paid=new.paid,
        )

    def _taken_up(self, table: Table, paid: Array) -> State:
        """The state of a new game, or of one that goes on."""
        table, mask = self._drawn_on(table, game.legal_actions(self.rules, table))
        return self._state(table, mask, paid)

    def _drawn_on(self, table: Table, mask: Array) -> tuple[Table, Array]:
        if not self.auto_draw:
            return table, mask
        return jax.lax.while_loop(
            lambda now: (now[0].outcome == PLAYING) & ~now[1][DRAW + 1 :].any(),
            lambda now: game.settle(self.rules, game.draw(self.rules, now[0])),
            (table, mask),
        )

    def _state(self, table: Table, mask: Array, paid: Array) -> State:
        return State(
            observation=OBSERVATIONS[self.observation](self.rules, self.memory, table),
            legal_action_mask=mask,
            reward=jnp.float32(0),
            terminated=jnp.bool_(False),
            foundation_cards=table.foundations.sum(dtype=jnp.int32),
            outcome=table.outcome.astype(jnp.int32),
            illegal_action=jnp.bool_(False),
            table=table,
            paid=paid,
        )


def decks(deals: Deals) -> NDArray[np.uint8]:
    """The project's own deals, (n, 52), from their numbers, their texts or a deal file."""
    return as_deals(deals).decks()


class Batch:
    """So many games, of which each finished one is replaced within the same step.

    Such a row has the new game's observation and mask, and the old one's `reward`, `terminated`,
    `foundation_cards`, `outcome` and `illegal_action`. Each deal is independent of all others.
    """

    def __init__(self, env: Canfield, size: int) -> None:
        self.env, self.size = env, checks.integer("size", size, 1, MAX_ENVS)

    def init(self, key: Array) -> State:
        """Games of random deals."""
        return jax.vmap(self.env.init)(jax.random.split(key, self.size))

    def step(self, state: State, actions: Array, key: Array) -> State:
        """A move in each game. `actions` is (size,), and `key` is one new key."""
        stepped = jax.vmap(self.env.step)(state, actions)
        return jax.vmap(self.env._restarted)(stepped, jax.random.split(key, self.size))


class Params(NamedTuple):
    """What gymnax's trainers read of an env's parameters. The env itself reads nothing here.

    Attributes:
        max_steps_in_episode: more than the rules let any game take, so it cuts none short. A game
            makes progress at most 98 times, with at most 170 moves before each and after the last.
    """

    max_steps_in_episode: int = 20_000


class Gymnax:
    """One game that starts anew by itself, as gymnax's wrappers expect it.

    The deal after a finished game is that of `reset` with the step's key. The info has the
    `action_mask`, `foundation_cards` and `illegal_action`.

    Args:
        version: 0 for the five values of gymnax 0.0's `step`, which PureJaxRL and Rejax take too;
            or 1 for the six of gymnax 1.x, with `final_observation` in the info.
    """

    name = "Canfield"
    default_params = Params()

    def __init__(self, env: Canfield, version: int = 0) -> None:
        self.env, self.num_actions = env, env.num_actions
        self.version = checks.integer("version", version, 0, 1)

    def reset(self, key: Array, params: Params | None = None) -> tuple[Array, State]:
        """The observation and the state of a random deal."""
        state = self.env.init(key)
        return state.observation, state

    def step(
        self, key: Array, state: State, action: Array, params: Params | None = None
    ) -> tuple[Any, ...]:
        """The observation, state, reward, `terminated`, in version 1 `truncated`, and the info."""
        stepped = self.env.step(state, action)
        new = self.env._restarted(stepped, key)
        info = {
            "action_mask": new.legal_action_mask,
            "foundation_cards": new.foundation_cards,
            "illegal_action": new.illegal_action,
        }
        if self.version == 0:
            return new.observation, new, new.reward, new.terminated, info
        truncated = jnp.bool_(False)
        info |= {
            "terminated": new.terminated,
            "truncated": truncated,
            "final_observation": stepped.observation,
        }
        return new.observation, new, new.reward, new.terminated, truncated, info

    def action_space(self, params: Params | None = None) -> Any:
        """gymnax's own `Discrete`. Only the two spaces import gymnax."""
        from gymnax.environments import spaces

        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Params | None = None) -> Any:
        """gymnax's own `Box`."""
        from gymnax.environments import spaces

        encoder = Encoder(self.env.observation, self.env.rules)
        return spaces.Box(encoder.dtype.type(0), encoder.high.max(), encoder.shape, encoder.dtype)


def _shuffled(key: Array) -> Array:
    return jnp.argsort(jax.random.bits(key, (DECK,), jnp.uint32)).astype(jnp.int8)


@custom_vmap
def _shuffled_if(is_needed: Array, key: Array) -> Array:
    """The key's deck if it is needed, and otherwise anything."""
    return _shuffled(key)


@_shuffled_if.def_vmap
def _shuffled_where(
    size: int, is_batched: tuple[bool, ...], is_needed: Array, keys: Array
) -> tuple[Array, bool]:
    """A shuffle costs eight steps, and `vmap` would make one for every row, even in a `cond`.

    So this shuffles for the rows that need it, a few at a time.
    """
    if not is_batched[1]:
        return _shuffled(keys), False
    is_needed = jnp.broadcast_to(is_needed, (size,))
    few = size // _ROWS_PER_SHUFFLE + 1

    def shuffle_a_few(now: tuple[Array, Array]) -> tuple[Array, Array]:
        is_left, decks = now
        rows = jnp.flatnonzero(is_left, size=few, fill_value=is_left.argmax())
        return is_left.at[rows].set(False), decks.at[rows].set(jax.vmap(_shuffled)(keys[rows]))

    blank = jnp.zeros_like(is_needed, jnp.int8, (size, DECK))
    _, decks = jax.lax.while_loop(lambda now: now[0].any(), shuffle_a_few, (is_needed, blank))
    return decks, True
