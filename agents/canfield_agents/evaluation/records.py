"""Game records: JSON Lines, with every action of one game on each line."""

import functools
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from canfield_agents.evaluation.outputs import refuse_irreplaceable
from canfield_env import Deal, Game, Outcome, Rules
from canfield_env.deals.json_files import deal_of_entry
from canfield_env.support import checks
from canfield_env.support.files import atomic, check_writable
from canfield_env.support.text_files import append_lines, read_lines

FORMAT_VERSION = 1
_KEYS = ("agent", "rules", "deal", "actions", "foundation_cards", "outcome")


@dataclass(frozen=True)
class Record:
    """One game as it was played.

    Attributes:
        agent: who played it.
        actions: every action, draws included, so that `Game(deal, rules)` replays it.
        outcome: `Outcome.PLAYING` if a person left the game before its end.
        fair: False if the player is known to have seen the hidden cards.
    """

    agent: str
    rules: Rules
    deal: Deal
    actions: tuple[int, ...]
    foundation_cards: int
    outcome: Outcome
    fair: bool = True

    def positions(self) -> Iterator[Game]:
        """The game at the deal, and after each action."""
        game = Game(self.deal, self.rules)
        yield game.copy()
        for action in self.actions:
            game.play(action)
            yield game.copy()


_fields_of = functools.lru_cache(maxsize=16)(Rules.to_dict)


def record_line(record: Record) -> str:
    fields = {
        "format_version": FORMAT_VERSION,
        "agent": record.agent,
        "rules": _fields_of(record.rules),
        "deal": str(record.deal),
        "deal_number": -1 if record.deal.number is None else record.deal.number,
        "actions": list(map(int, record.actions)),
        "foundation_cards": int(record.foundation_cards),
        "outcome": Outcome(record.outcome).name.lower(),
    }
    return json.dumps(fields if record.fair else fields | {"fair": False}) + "\n"


def write_games(
    path: str | os.PathLike[str],
    records: Iterable[Record],
    append: bool = False,
    overwrite: bool = False,
) -> None:
    """Write the file that `read_games` reads: all of the records, or none.

    Args:
        append: add to a file of records, whose own bytes stay as they are.
        overwrite: replace even a file that cannot be made again, such as one of a person's games.
    """
    lines = map(record_line, checked_records(records))
    if append and os.path.isfile(path):
        check_appendable(path)
        append_lines(path, lines)
        return
    if not overwrite:
        refuse_irreplaceable(path, agents=())
    with atomic(path, "w") as file:
        file.writelines(lines)


def check_appendable(path: str | os.PathLike[str]) -> None:
    """Raise unless records can be added here. Only the first game is read."""
    if not os.path.isfile(path):
        check_writable(path)
        return
    next(read_games(path), None)
    with open(path, "ab"):
        pass


def read_games(path: str | os.PathLike[str]) -> Iterator[Record]:
    """The records of a file, one at a time, each checked by replaying it.

    Raises:
        ValueError: with the line and the move, on reaching a record that does not replay.
    """
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            with checks.located(f"{path}, line {number}"):
                record = _parse(line)
                replay(record)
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
    checks.format_version(fields["format_version"], FORMAT_VERSION)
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
        checks.flag("fair", fields.get("fair", True)),
    )


def checked_records(records: Iterable[Record]) -> Iterator[Record]:
    """What a `records` argument gives."""
    if isinstance(records, str | os.PathLike) or not isinstance(records, Iterable):
        raise ValueError(
            f"give Records, as from read_games or play_games; not {checks.brief(records)}"
        )
    for number, record in enumerate(records, start=1):
        if not isinstance(record, Record):
            raise ValueError(f"record {number} is not a Record, but {checks.brief(record)}")
        with checks.located(f"record {number}"):
            replay(record)
        yield record


def replay(record: Record) -> None:
    """Raise ValueError unless the actions are legal, and end as the record says."""
    game = Game(record.deal, record.rules)
    for number, action in enumerate(record.actions, start=1):
        try:  # which is quicker than `located`
            game.play(action)
        except ValueError as error:
            raise ValueError(f"move {number}: {error}") from None
    if (game.foundation_cards, game.outcome) != (record.foundation_cards, record.outcome):
        raise ValueError(
            f"after its last move, {len(record.actions)}, the game is {game.outcome.name.lower()} "
            f"with {game.foundation_cards} cards up, but the record says "
            f"{record.outcome.name.lower()} with {record.foundation_cards}"
        )
