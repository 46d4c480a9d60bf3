"""Game records: JSON Lines, with every action of one game on each line."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from canfield_env import Deal, Game, Outcome, Rules
from canfield_env.deals.json_files import deal_of_entry
from canfield_env.support import checks
from canfield_env.support.text_files import read_lines

FORMAT_VERSION = 1
_KEYS = ("agent", "rules", "deal", "actions", "foundation_cards", "outcome")


@dataclass(frozen=True)
class Record:
    """One game as it was played.

    Attributes:
        agent: who played it.
        actions: every action, draws included, so that `Game(deal, rules)` replays it.
        outcome: `Outcome.PLAYING` if a person left the game before its end.
    """

    agent: str
    rules: Rules
    deal: Deal
    actions: tuple[int, ...]
    foundation_cards: int
    outcome: Outcome

    def positions(self) -> Iterator[Game]:
        """The game at the deal, and after each action."""
        game = Game(self.deal, self.rules)
        yield game.copy()
        for action in self.actions:
            game.play(action)
            yield game.copy()


def record_line(
    agent: str, rules: dict[str, Any], deal: Deal, actions: Sequence[int], cards: int, outcome: int
) -> str:
    fields = {
        "format_version": FORMAT_VERSION,
        "agent": agent,
        "rules": rules,
        "deal": str(deal),
        "deal_number": -1 if deal.number is None else deal.number,
        "actions": list(actions),
        "foundation_cards": cards,
        "outcome": Outcome(outcome).name.lower(),
    }
    return json.dumps(fields) + "\n"


def read_games(path: str | os.PathLike[str]) -> Iterator[Record]:
    """The records of a file, one at a time, each checked by replaying it.

    Raises:
        ValueError: with the line and the move, on reaching a record that does not replay.
    """
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            try:
                record = _parse(line)
                _replay(record)
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}") from None
            yield record


def _parse(line: str) -> Record:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        _, has_actions, listed = line.partition('"actions"')
        cut = f" at move {listed.count(',') + 1}" if has_actions and "]" not in listed else ""
        cause = getattr(error, "msg", error)
        raise ValueError(f"the record is cut short{cut}, or is not JSON ({cause})") from None
    if not isinstance(fields, dict) or "format_version" not in fields:
        raise ValueError(f"{checks.brief(fields)} is not a game record")
    version = checks.integer("format_version", fields["format_version"], 1, 10**6)
    if version > FORMAT_VERSION:
        raise ValueError(f"format version {version} needs a newer canfield-env")
    if missing := [key for key in _KEYS if key not in fields]:
        raise ValueError(f"the record lacks {', '.join(missing)}")
    for key, kind in (("agent", str), ("rules", dict), ("deal", str), ("actions", list)):
        if not isinstance(fields[key], kind):
            raise ValueError(f"{key} must be a {kind.__name__}, not {checks.brief(fields[key])}")
    outcome = checks.choice("outcome", fields["outcome"], [each.name.lower() for each in Outcome])
    return Record(
        fields["agent"],
        Rules.from_dict(fields["rules"]),
        deal_of_entry(fields),
        tuple(fields["actions"]),
        checks.integer("foundation_cards", fields["foundation_cards"], 1, 52),
        Outcome[outcome.upper()],
    )


def _replay(record: Record) -> None:
    game = Game(record.deal, record.rules)
    for number, action in enumerate(record.actions, start=1):
        try:
            game.play(action)
        except ValueError as error:
            raise ValueError(f"move {number}: {error}") from None
    if (game.foundation_cards, game.outcome) != (record.foundation_cards, record.outcome):
        raise ValueError(
            f"after its last move, {len(record.actions)}, the game is {game.outcome.name.lower()} "
            f"with {game.foundation_cards} cards up, but the record says "
            f"{record.outcome.name.lower()} with {record.foundation_cards}"
        )
