"""Many episodes at once, without Gymnasium: the common part of every env and of evaluation."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_env.actions import action_count, illegal_message
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals, as_deals
from canfield_env.engine import episodes as engine
from canfield_env.engine.rules.cards import DECK, FACE_DOWN
from canfield_env.engine.rules.state import GAME, RESERVE, TALON, WON, Array
from canfield_env.game import Game, Outcome, game_from_records
from canfield_env.observations import Encoder
from canfield_env.piles import blank_games, rebuild_games
from canfield_env.rules import POINTS_PER_CARD, Rules, as_rules
from canfield_env.support import checks

MAX_ENVS = 2**20
REWARDS = ("cards", "win", "money")
SCORES = ("is_success", "foundation_cards", "points", "money", "outcome", "deal_number")
_IF_ENDED = {"refuse": engine.REFUSE, "restart": engine.RESTART, "rest": engine.REST}
_KEPT = ("stream", "deal_code", "paid", "ended")
_ANY_DEAL = DealList(np.zeros(0, np.int64))


class Batch:
    """A fixed number of rows, each with a game and a stream of deals."""

    def __init__(
        self,
        size: int,
        rules: Rules | str = "classic",
        observation: str = "features",
        reward: str = "cards",
        auto_draw: bool = False,
        on_illegal: str = "fallback",
        deals: Deals | None = None,
    ) -> None:
        self.size = checks.integer("num_envs", size, 1, MAX_ENVS)
        self.rules = as_rules(rules)
        self.encoder = Encoder(observation, self.rules)
        self.actions = action_count(self.rules)
        self.strict = checks.choice("on_illegal", on_illegal, ("fallback", "raise")) == "raise"
        self.money = money_by_cards(self.rules)
        cards = np.arange(DECK + 1.0)
        self.returns: NDArray[np.float64] = {
            "cards": cards - 1,
            "win": (cards == DECK) * 1.0,
            "money": self.money,
        }[checks.choice("reward", reward, REWARDS)]
        self.games = blank_games(self.rules, self.size)
        self.episodes = np.zeros(self.size, engine.EPISODE)
        self.episodes["auto_draw"] = checks.flag("auto_draw", auto_draw)
        self.episodes["stream"] = _streams(None, self.size)
        self.started = False
        self._warned = False
        self.set_deals(deals)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.games = self.games.view(GAME)  # whatever its fields were called then

    def set_deals(self, deals: Deals | None) -> None:
        self.pool = _ANY_DEAL if deals is None else as_deals(deals)

    def scale_rewards(self, factor: float) -> None:
        self.returns = self.returns * factor

    def reset(
        self,
        seed: int | Sequence[int | None] | None = None,
        deals: DealList | None = None,
        rows: NDArray[np.intp] | None = None,
    ) -> None:
        """Start new games in these rows, or in all: the given deals, or else the streams' next.

        `seed`, if a sequence, and `deals` have one entry for every row of the batch.
        """
        if rows is None:
            rows = np.arange(self.size)
        elif not self.started:
            raise RuntimeError("the first reset must reset every row")
        if seed is not None:
            self.episodes["stream"][rows] = self._seeded_streams(seed)[rows]
        source = self.pool if deals is None else deals
        codes = source.codes if deals is None else source.codes[rows]
        engine.start(self.games, self.episodes, rows, codes, source.written, deals is not None)
        self.started = True

    def _seeded_streams(self, seed: Any) -> NDArray[np.int64]:
        if np.ndim(seed) == 0:
            return _streams(check_seed(seed), self.size)
        if len(seed) != self.size:
            raise ValueError(f"a list of seeds must have {self.size} entries, not {len(seed)}")
        streams: NDArray[np.int64] = self.episodes["stream"].copy()
        for row, each in enumerate(seed):
            if each is not None:
                streams[row] = _streams(check_seed(each), 1)[0]
        return streams

    def step(
        self, actions: Any, if_ended: str = "refuse"
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        """Play one action in each row. A row that has ended will "refuse", "restart" or "rest".

        Gives the rewards, the rows that ended, and those whose action was masked.
        """
        self.require_start()
        mode = _IF_ENDED[if_ended]
        actions = self._check_actions(actions, mode)
        rewards, flags = np.empty(self.size), np.empty((2, self.size), np.bool_)
        inputs = actions, self.returns, self.pool.codes, self.pool.written
        if engine.step(self.games, self.episodes, *inputs, rewards, flags, mode):
            self.note_fallback()
        return rewards, flags[0], flags[1]

    def _check_actions(self, actions: Any, if_ended: int) -> NDArray[np.int64]:
        given = np.asarray(actions)
        if given.shape != (self.size,):
            raise ValueError(f"actions must have shape ({self.size},), not {given.shape}")
        if given.dtype.kind not in "iu":
            raise ValueError(f"actions must be integers, not {given.dtype}")
        checked = given.astype(np.int64)
        row, why = engine.find_refusal(self.episodes, checked, self.actions, self.strict, if_ended)
        if why == engine.ENDED:
            raise RuntimeError(f"the game in row {row} is over: reset it before the next step")
        if why == engine.OUT_OF_RANGE:
            checks.integer(f"the action in row {row}", int(given[row]), 0, self.actions - 1)
        if why == engine.MASKED:
            raise ValueError(f"row {row}: {self.illegal_message(row, checked[row])}")
        return checked

    def illegal_message(self, row: int, action: int) -> str:
        return illegal_message(action, np.flatnonzero(self.masks()[row]).tolist())

    def require_start(self) -> None:
        if not self.started:
            raise RuntimeError("there is no game yet: call reset() first")

    def note_fallback(self) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(
                "A masked action was replaced by the lowest-numbered legal one. Use the action "
                'mask, or see info["illegal_action"]. This env will not warn again.',
                stacklevel=4,
            )

    def observe(self) -> NDArray[Any]:
        return self.encoder(self.games)

    def masks(self) -> NDArray[np.int8]:
        self.require_start()
        masks = np.empty((self.size, self.actions), np.int8)
        engine.write_masks(self.episodes, masks)
        return masks

    def scores(self) -> dict[str, Array]:
        """The last info of each episode that has ended, as arrays with zeros in the other rows."""
        counts, money = np.zeros((3, self.size), np.int64), np.zeros(self.size)
        engine.write_scores(self.games, self.episodes, self.money, counts, money)
        cards, outcome = counts[0], counts[1]
        return {
            "is_success": outcome == WON,
            "foundation_cards": cards,
            "points": cards * POINTS_PER_CARD,
            "money": money,
            "outcome": outcome,
            "deal_number": counts[2],
        }

    def rewards_so_far(self) -> NDArray[np.float64]:
        return np.array(self.episodes["paid"])

    def last_infos(self, rows: NDArray[np.intp] | list[int]) -> list[dict[str, Any]]:
        """`scores` for these rows, in Python's own types."""
        columns = {key: values[rows].tolist() for key, values in self.scores().items()}
        columns["outcome"] = [Outcome(outcome) for outcome in columns["outcome"]]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def all_actions(self, chosen: Sequence[Array]) -> list[list[int]]:
        """Each game's actions with its automatic draws, from the legal ones that ended them all."""
        if not self.episodes["ended"].all():
            raise RuntimeError("only finished games can be listed")
        steps, ends = np.array(chosen, np.int64), np.zeros(self.size, np.int64)
        for _ in range(2):  # once to count, and once to list
            actions = np.empty(ends[-1], np.uint8)
            engine.list_all_actions(self.games.copy(), self.episodes, steps, actions, ends)
        return [each.tolist() for each in np.split(actions, ends[:-1])]

    def snapshot(self) -> dict[str, Array]:
        """The games in play as plain arrays, in a form that does not depend on the records."""
        cards = np.hstack([self.games["reserve"][:, :RESERVE], self.games["talon"][:, :TALON]])
        return {
            "piles": Encoder("piles", self.rules)(self.games),
            "cards": cards % FACE_DOWN,
            **{field: self.episodes[field].copy() for field in _KEPT},
        }

    def restore(self, snapshot: dict[str, Array]) -> None:
        """Go on from a `snapshot` of a batch of the same size and rules."""
        games = rebuild_games(snapshot["piles"], self.rules)
        hidden = snapshot["cards"] % DECK + FACE_DOWN
        for pile, cards in zip(("reserve", "talon"), np.hsplit(hidden, [RESERVE]), strict=True):
            slots = games[pile][:, : cards.shape[1]]
            np.copyto(slots, cards, where=slots >= FACE_DOWN)
        self.games[:] = games
        for field in _KEPT:
            self.episodes[field] = snapshot[field]
        engine.refresh_legal(self.games, self.episodes)
        self.started = True

    def game(self, row: int) -> Game:
        self.require_start()
        return game_from_records(self.games[row : row + 1], self.rules)


def money_by_cards(rules: Rules) -> NDArray[np.float64]:
    """The money of a game, indexed by its foundation cards."""
    return np.array([rules.payout.money(cards) for cards in range(DECK + 1)])


def check_seed(seed: object) -> int:
    return checks.integer("seed", seed, 0, 2**128 - 1)


def _streams(seed: int | None, count: int) -> NDArray[np.int64]:
    """Unrelated random states. NumPy keeps what a SeedSequence gives the same in all versions."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64).view(np.int64)
