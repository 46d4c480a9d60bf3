"""The env, in the shape of Pgx's; and games that start anew, as a batch and for gymnax."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from canfield_env.actions import ACTION_KINDS
from canfield_env.batch import MAX_ENVS, returns_by_cards
from canfield_env.constants import DECK, DRAW, FORFEIT, PLAYING
from canfield_env.deals.files import Deals, as_deals
from canfield_env.jax import card_actions
from canfield_env.jax import rules as game
from canfield_env.jax.few_rows import made_if
from canfield_env.jax.observations import OBSERVATIONS, with_moves
from canfield_env.jax.rules import Table, either
from canfield_env.observations import Encoder
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import checks

# A shuffle costs eight steps, so only finished games get one. Of so many rows, about one is.
_ROWS_PER_DEAL = {"piles": 128, "cards": 16}


@contextlib.contextmanager
def _usual_promotion() -> Iterator[None]:
    """The rules add flags to counts and broadcast, also where the caller's own code may not."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


class State(NamedTuple):
    """One game after a step.

    Attributes:
        observation: uint8 (109,) for `piles`, and float32 (52, 27) for `cards`, or (52, 32) with
            card actions.
        legal_action_mask: bool (actions,). A game that the rules have ended has action 0 alone.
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

    The keywords are that env's, and so are the games. Unless it is given, the observation is
    `cards` for `actions="cards"`, and otherwise `piles`.

    Attributes:
        num_actions, observation_shape: as in Pgx.
    """

    def __init__(
        self,
        rules: RulesLike = "classic",
        observation: str | None = None,
        memory: bool = True,
        reward: str = "cards",
        auto_draw: bool = False,
        actions: str = "piles",
    ) -> None:
        if observation in ("features", "lookahead"):
            raise ValueError(
                f"the JAX env has the observations piles and cards. For {observation}, use the "
                "Gymnasium env, or give piles to canfield_env.encode on the host."
            )
        self.rules, self.memory = as_rules(rules), checks.flag("memory", memory)
        self.actions = checks.choice("actions", actions, ACTION_KINDS)
        named = self.actions if observation is None else observation
        self.observation = checks.choice("observation", named, OBSERVATIONS)
        self.auto_draw = checks.flag("auto_draw", auto_draw)
        self.num_actions, self.observation_shape = self._encoder.action_count, self._encoder.shape
        self._returns = returns_by_cards(self.rules, reward).astype(np.float32)

    @property
    def _encoder(self) -> Encoder:
        return Encoder(self.observation, self.rules, self.memory, actions=self.actions)

    def init(self, key: Array) -> State:
        """A game of a random deal."""
        return self.deal(_shuffled(key))

    @_usual_promotion()
    def deal(self, deck: ArrayLike) -> State:
        """A game of one row of `decks`."""
        if jnp.shape(deck) != (DECK,):
            raise ValueError(f"a deck has the shape (52,), not {jnp.shape(deck)}: vmap over many")
        return self._taken_up(self._laid_out(jnp.asarray(deck)), paid=jnp.float32(0))

    @_usual_promotion()
    def step(self, state: State, action: ArrayLike) -> State:
        """The game after a move. A finished game rests.

        An action that is not legal sets `illegal_action`. If it is a card action it forfeits the
        game, and otherwise the lowest legal one is played.
        """
        if jnp.shape(action) or state.reward.shape:
            raise ValueError("step takes one game and one action: vmap it over many")
        if not jnp.issubdtype(jnp.result_type(action), jnp.integer):
            raise ValueError(f"an action is an integer, not {jnp.result_type(action)}")
        mask, table = state.legal_action_mask, state.table
        is_playing = table.outcome == PLAYING
        is_legal = (mask & (jnp.arange(self.num_actions) == action)).any()
        is_illegal = is_playing & ~is_legal
        action = jnp.where(is_legal, jnp.asarray(action).astype(jnp.int32), mask.argmax())
        if self.actions == "cards":
            table = card_actions.play(self.rules, table, action, is_playing & is_legal)
            table = table._replace(outcome=jnp.where(is_illegal, FORFEIT, table.outcome))
            new = self._at_choice(table)
        else:
            after = either(action == DRAW, game.draw(self.rules, table), game.move(table, action))
            new = self._drawn_on(*game.settle(self.rules, either(is_playing, after, table)))
        paid = jnp.asarray(self._returns)[new.foundation_cards]
        return new._replace(
            reward=paid - state.paid,
            terminated=new.outcome != PLAYING,
            illegal_action=is_illegal,
            paid=paid,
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
        needed = state.terminated, key, _ROWS_PER_DEAL[self.actions]
        if self.actions == "cards":  # the env's own moves are as dear as the shuffle
            fresh = made_if(lambda key: self._laid_out(_shuffled(key)), *needed)
        else:
            fresh = self._laid_out(made_if(_shuffled, *needed))
        table, paid = either(state.terminated, (fresh, 0), (state.table, state.paid))
        new = self._taken_up(table, paid)
        return state._replace(
            observation=new.observation,
            legal_action_mask=new.legal_action_mask,
            table=new.table,
            paid=new.paid,
        )

    @_usual_promotion()
    def _laid_out(self, deck: Array) -> Table:
        table = game.lay_out(self.rules, deck.astype(jnp.int8))
        return card_actions.play_to_choice(self.rules, table) if self.actions == "cards" else table

    def _taken_up(self, table: Table, paid: Array) -> State:
        """The state of a new game, or of one that goes on."""
        if self.actions == "cards":
            return self._at_choice(table)._replace(paid=paid)
        return self._drawn_on(table, game.legal_actions(self.rules, table))._replace(paid=paid)

    def _drawn_on(self, table: Table, mask: Array) -> State:
        """The state under pile actions, after the draws of `auto_draw`."""
        if self.auto_draw:
            table, mask = jax.lax.while_loop(
                lambda now: (now[0].outcome == PLAYING) & ~now[1][DRAW + 1 :].any(),
                lambda now: game.settle(self.rules, game.draw(self.rules, now[0])),
                (table, mask),
            )
        return self._state(table, self._observe(table), mask)

    def _at_choice(self, table: Table) -> State:
        """The state under card actions. A forfeit game is shown as it stands."""
        shown = table._replace(outcome=jnp.where(table.outcome == FORFEIT, PLAYING, table.outcome))
        mask, in_reach = card_actions.legal_actions(self.rules, shown)
        observation = self._observe(shown)
        if self.observation == "cards":
            observation = with_moves(observation, mask, in_reach)
        return self._state(table, observation, mask)

    def _observe(self, table: Table) -> Array:
        return OBSERVATIONS[self.observation](self.rules, self.memory, table)

    def _state(self, table: Table, observation: Array, mask: Array) -> State:
        return State(
            observation=observation,
            legal_action_mask=mask,
            reward=jnp.float32(0),
            terminated=jnp.bool_(False),
            foundation_cards=table.foundations.sum(dtype=jnp.int32),
            outcome=table.outcome.astype(jnp.int32),
            illegal_action=jnp.bool_(False),
            table=table,
            paid=jnp.float32(0),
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

        encoder = self.env._encoder
        return spaces.Box(encoder.dtype.type(0), encoder.high.max(), encoder.shape, encoder.dtype)


def _shuffled(key: Array) -> Array:
    return jnp.argsort(jax.random.bits(key, (DECK,), jnp.uint32)).astype(jnp.int8)
