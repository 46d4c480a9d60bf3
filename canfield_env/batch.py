"""Many episodes at once, without Gymnasium: the common part of every env and of evaluation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_env.actions import checked_actions
from canfield_env.constants import DECK, RESERVE, TALON
from canfield_env.deals.deal import TRAINING_DEALS
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals, as_deals
from canfield_env.deals.held_out import Spans, held_out_spans, joined
from canfield_env.engine import card_episodes
from canfield_env.engine import episodes as engine
from canfield_env.engine.games import deal
from canfield_env.engine.rules.cards import FACE_DOWN
from canfield_env.engine.rules.state import Array
from canfield_env.game import Game, game_from_records
from canfield_env.games import as_pile_actions, games_of, why_illegal
from canfield_env.observations import Encoder, revealed
from canfield_env.piles import blank_games, rebuild_games
from canfield_env.rules import Rules, RulesLike, as_rules
from canfield_env.support import checks
from canfield_env.support.threads import share_rows

MAX_ENVS = 2**20
REWARDS = ("cards", "win", "money")
SCORES = ("is_success", "foundation_cards", "points", "money", "outcome", "deal_number")
_SCORE_KEYS = (*SCORES, *(f"_{key}" for key in SCORES))
_IF_ENDED = {"refuse": engine.REFUSE, "restart": engine.RESTART, "rest": engine.REST}
_KEPT = ("stream", "deal_code", "paid", "ended")
_ANY_DEAL = DealList(np.zeros(0, np.int64))


class StepArrays:
    """Where a step puts its rewards, and which rows ended and had their action masked."""

    def __init__(self, size: int) -> None:
        self.rewards = np.empty(size)
        self.ended, self.masked = np.empty(size, np.bool_), np.empty(size, np.bool_)


class ScoreArrays:
    """Where scores go. `info` has each of SCORES, and as `_key` which rows have it."""

    def __init__(self, size: int) -> None:
        counts, money = np.empty((4, size), np.int64), np.empty(size)
        flags = np.empty((1 + len(SCORES), size), np.bool_)
        self.arrays = counts, money, flags
        values = flags[0], counts[0], counts[1], money, counts[2], counts[3], *flags[1:]
        self.info = dict(zip(_SCORE_KEYS, values, strict=True))


class Batch:
    """A fixed number of rows, each with a game and a stream of deals.

    Attributes:
        actions: the number of actions. Their kind is `encoder.actions`.
        reward: the name of the reward that `returns` holds, however that is scaled.
    """

    _earlier_held_out: Spans | None = None  # of the pools that it has played and given up

    def __init__(
        self,
        size: int,
        rules: RulesLike = "classic",
        observation: str | None = None,
        reward: str = "cards",
        auto_draw: bool = False,
        on_illegal: str = "fallback",
        deals: Deals | None = None,
        memory: bool = True,
        threads: int = 1,
        actions: str = "piles",
    ) -> None:
        self.size = checks.integer("num_envs", size, 1, MAX_ENVS)
        self.rules = as_rules(rules)
        self.encoder = Encoder(observation, self.rules, memory, threads, actions)
        self.actions = self.encoder.action_count
        self.strict = checks.choice("on_illegal", on_illegal, ("fallback", "raise")) == "raise"
        self.money = money_by_cards(self.rules)
        self.reward, self.returns = reward, returns_by_cards(self.rules, reward)
        self.games = blank_games(self.rules, self.size)
        self.episodes = np.zeros(self.size, engine.EPISODE)
        self.episodes["auto_draw"] = checks.flag("auto_draw", auto_draw) and not self.by_card
        self.started = False
        self.set_deals(deals)

    @property
    def by_card(self) -> bool:
        """Whether its actions name a card."""
        return self.encoder.actions == "cards"

    def set_deals(self, deals: Deals | None) -> None:
        if deals is None or (isinstance(deals, range) and deals == TRAINING_DEALS):
            pool = _ANY_DEAL
        else:
            pool = as_deals(deals)
        if self.started:
            self._earlier_held_out = self.held_out
        self.pool = pool

    @property
    def held_out(self) -> Spans | None:
        """The test and validation deals in all the pools that it has had; None if it had none."""
        if not self.pool:
            return self._earlier_held_out
        return joined(self._earlier_held_out or (), held_out_spans(self.pool))

    def scale_rewards(self, factor: float) -> None:
        self.returns = self.returns * factor

    def check_seeds(self, seeds: Sequence[int | None]) -> list[int | None]:
        if len(seeds) != self.size:
            raise ValueError(f"a list of seeds must have {self.size} entries, not {len(seeds)}")
        return [None if each is None else check_seed(each) for each in seeds]

    def seed(
        self,
        seed: int | None,
        own_seeds: Sequence[int | None] | None = None,
        rows: NDArray[np.intp] | None = None,
    ) -> None:
        """Start the streams of these rows, or of all, from a row's own seed or from `seed`."""
        if seed is None and own_seeds is None:
            return
        streams = self.episodes["stream"].copy() if seed is None else _streams(seed, self.size)
        for row, each in enumerate(own_seeds or ()):
            if each is not None:
                streams[row] = _streams(each, 1)[0]
        chosen = slice(None) if rows is None else rows
        self.episodes["stream"][chosen] = streams[chosen]

    def reset(
        self,
        deals: DealList | None = None,
        rows: NDArray[np.intp] | None = None,
        games: Array | None = None,
    ) -> None:
        """Start these rows anew, or all: from the given games or deals, or the streams' next.

        `deals` and `games` have one entry for every row of the batch.
        """
        if rows is None:
            rows = np.arange(self.size)
        if games is not None:
            engine.take_up(self.games, self.episodes, rows, games[rows], self.returns)
        else:
            source = self.pool if deals is None else deals
            codes = source.codes if deals is None else source.codes[rows]
            engine.start(self.games, self.episodes, rows, codes, source.written, deals is not None)
        if self.by_card:
            card_episodes.play_to_choices(self.games, rows)
        self.started = True

    def step(
        self, actions: Any, if_ended: str, out: "StepArrays", seen: Array | None = None
    ) -> int:
        """Play one action in each row. A row that has ended will "refuse", "restart" or "rest".

        Fills `out`, and `seen` with the new observations. Gives the number of masked actions.
        """
        self.require_start()
        mode = _IF_ENDED[if_ended]
        checked = self._check_actions(actions, mode)
        step = card_episodes.step_by_card if self.by_card else engine.step
        tables = self.returns, self.pool.codes, self.pool.written
        if self.encoder.threads == 1:  # slices would cost more than a small batch's whole step
            outputs = out.rewards, out.ended, out.masked
            masked = step(self.games, self.episodes, checked, *tables, *outputs, mode)
            if seen is not None:
                self.encoder.write(self.games, seen)
            return masked

        def play(rows: slice) -> int:
            games = self.games[rows]
            outputs = out.rewards[rows], out.ended[rows], out.masked[rows]
            masked = step(games, self.episodes[rows], checked[rows], *tables, *outputs, mode)
            if seen is not None:
                self.encoder.write(games, seen[rows])
            return masked

        return sum(share_rows(play, self.size, self.encoder.threads))

    def _check_actions(self, actions: Any, mode: int) -> NDArray[np.int64]:
        checked = checked_actions(actions, self.size)
        strict = self.strict and not self.by_card
        row, why = engine.find_refusal(self.episodes, checked, self.actions, strict, mode)
        if why == engine.ENDED:
            raise RuntimeError(f"the game in row {row} is over: reset it before the next step")
        if why == engine.OUT_OF_RANGE:
            given = int(np.asarray(actions)[row])
            checks.integer(f"the action in row {row}", given, 0, self.actions - 1)
        if self.strict and self.by_card:
            row = card_episodes.find_masked(self.games, checked, self.ended())
            why = engine.ACCEPTED if row < 0 else engine.MASKED
        if why == engine.MASKED:
            raise ValueError(f"row {row}: {self.illegal_message(row, checked[row])}")
        return checked

    def ended(self) -> NDArray[np.bool_]:
        return np.array(self.episodes["ended"])

    def cut_short(self, rows: NDArray[np.bool_]) -> None:
        """End these rows' episodes, though their games are not over."""
        self.episodes["ended"] |= rows

    def illegal_message(self, row: int, action: int) -> str:
        return why_illegal(action, self.masks()[row], self.games[row], self.encoder.actions)

    def require_start(self) -> None:
        if not self.started:
            raise RuntimeError("there is no game yet: call reset() first")

    def observe(self, out: Array | None = None) -> Array:
        return self.encoder(self.games, out)

    def state(self, observation: str = "piles") -> Array:
        """An observation with every card shown."""
        return Encoder(observation, self.rules)(revealed(self.games))

    def masks(self, out: Array | None = None) -> NDArray[np.int8]:
        self.require_start()
        masks = np.empty((self.size, self.actions), np.int8) if out is None else out
        if self.by_card:
            card_episodes.write_card_masks(self.games, masks)
        else:
            engine.write_masks(self.episodes, masks)
        return masks

    def write_scores(self, out: "ScoreArrays", running_too: bool = False) -> bool:
        """Score the games that have ended, or all. Says whether there is any."""
        return engine.write_scores(self.games, self.episodes, self.money, running_too, *out.arrays)

    def scores(self, running_too: bool = False) -> dict[str, Array]:
        """The last info of each game that has ended, as arrays with zeros in the other rows."""
        out = ScoreArrays(self.size)
        self.write_scores(out, running_too)
        return {key: out.info[key] for key in SCORES}

    def rewards_so_far(self) -> NDArray[np.float64]:
        return np.array(self.episodes["paid"])

    def all_actions(self, chosen: Sequence[Array], starts: Array | None = None) -> list[list[int]]:
        """Each game's moves so far, with those that the env made, as ids of `actions="piles"`.

        Args:
            chosen: the actions of every step since the reset.
            starts: the games that were given to the reset, if it did not deal.
        """
        if starts is None:
            starts = self.games.copy()
            deal(starts, np.ascontiguousarray(self.episodes["deck"]))
        steps = np.array(chosen, np.int64).reshape(-1, self.size)
        if self.by_card:
            return as_pile_actions(games_of(starts, self.rules), steps)
        ends = np.zeros(self.size, np.int64)
        for _ in range(2):  # once to count, and once to list
            actions = np.empty(ends[-1], np.uint8)
            engine.list_all_actions(starts.copy(), self.episodes, steps, actions, ends)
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


def returns_by_cards(rules: Rules, reward: str) -> NDArray[np.float64]:
    """The sum of a game's rewards, indexed by its foundation cards."""
    cards = np.arange(DECK + 1.0)
    returns = {"cards": cards - 1, "win": cards == DECK, "money": money_by_cards(rules)}
    return np.asarray(returns[checks.choice("reward", reward, REWARDS)], np.float64)


def check_seed(seed: object) -> int:
    return checks.integer("seed", seed, 0, 2**128 - 1)


def _streams(seed: int, count: int) -> NDArray[np.int64]:
    """Unrelated random states. NumPy keeps what a SeedSequence gives the same in all versions."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64).view(np.int64)
