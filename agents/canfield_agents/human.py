"""A person's game: its moves, taking them back, hints, and keeping it for later."""

import os
import secrets
from collections.abc import Iterable

from canfield_agents import rollouts
from canfield_agents.evaluation.records import Record, played_out, read_games, write_games
from canfield_agents.loading import load_player
from canfield_agents.players.search.hints import hint
from canfield_env import Deal, Games, Outcome, Rules, solve
from canfield_env.deals.deal_list import DealList
from canfield_env.piles import count_unseen

_NAME = "you"
_TRIED_DEALS = 10_000


class HumanGame:
    """One deal, as far as it has been played."""

    def __init__(
        self, deal: Deal, rules: Rules, actions: Iterable[int] = (), saved_in: str | None = None
    ) -> None:
        self.deal, self.rules, self.actions = deal, rules, list(actions)
        self.game = played_out(deal, rules, self.actions)
        self._saved: dict[str, tuple[int, ...]] = {}  # the moves that each file has
        if saved_in:
            self._saved[os.path.realpath(saved_in)] = tuple(self.actions)

    @staticmethod
    def resumed(path: str) -> "HumanGame":
        """The last unfinished game of a file, of those whose deal has no later record."""
        latest: dict[tuple[Deal, Rules], Record] = {}
        for record in read_games(path):
            if record.agent == _NAME:
                latest.pop((record.deal, record.rules), None)
                latest[record.deal, record.rules] = record
        for record in reversed(latest.values()):
            if record.outcome == Outcome.PLAYING:
                return HumanGame(record.deal, record.rules, record.actions, path)
        raise ValueError(f"{path} holds no unfinished game of yours")

    @property
    def record(self) -> Record:
        return Record(
            agent=_NAME,
            rules=self.rules,
            deal=self.deal,
            actions=tuple(self.actions),
            foundation_cards=self.game.foundation_cards,
            outcome=self.game.outcome,
        )

    def play(self, action: int) -> None:
        self.game.play(action)
        self.actions.append(action)

    def go_back(self, moves: int) -> None:
        """Keep only so many moves."""
        del self.actions[moves:]
        self.game = played_out(self.deal, self.rules, self.actions)

    def last_choice(self) -> int | None:
        """How many moves came before the last that was not forced, if there is one."""
        positions = list(self.record.positions())[:-1]
        choices = [at for at, game in enumerate(positions) if len(game.legal_moves()) > 1]
        return choices[-1] if choices else None

    def save(self, path: str) -> None:
        """Add the game to a file of records, unless it is there as it stands."""
        if self._saved.get(os.path.realpath(path)) != tuple(self.actions):
            write_games(path, [self.record], append=True)
            self._saved[os.path.realpath(path)] = tuple(self.actions)

    def hint(self) -> tuple[dict[int, float], int]:
        """The cards that the guided search expects after each legal move, and its choice."""
        return hint(self.game)

    def finishing_moves(self) -> list[int]:
        """Those that win, if every card has been seen and winning takes no more thought."""
        if count_unseen(self.game.observe()):
            return []
        rollout = rollouts.play(load_player("greedy", self.rules), self._block())
        _, (outcome,) = rollout.scores()
        return rollout.moves()[0] if outcome == Outcome.WON else []

    def _block(self) -> rollouts.Block:
        """The game as it stands, for an agent to go on with."""
        deals, positions = DealList.of([self.deal]), Games([self.deal], self.rules)
        positions[0] = self.game
        return rollouts.Block(self.rules, deals, deals.seeds(0), positions)


def winnable_deal(rules: Rules) -> Deal:
    """A random deal that the solver wins, with a number short enough to type again."""
    for _ in range(_TRIED_DEALS):
        if solve(number := secrets.randbelow(10**6), rules, max_nodes=10**5).moves:
            return Deal.from_number(number)
    raise ValueError(f"none of {_TRIED_DEALS:,} deals could be won under {rules}")
