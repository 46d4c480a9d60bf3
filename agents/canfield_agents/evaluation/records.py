"""Game records: JSON Lines, with every action of one game on each line."""

import base64
import collections
import functools
import html
import io
import json
import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

import msgspec

from canfield_agents.evaluation.outputs import refuse_irreplaceable
from canfield_agents.evaluation.tables import label
from canfield_env import Deal, Game, Outcome, Rules
from canfield_env.deals.deal import deal_of_entry
from canfield_env.render.scene import Scene
from canfield_env.support import checks
from canfield_env.support.files import atomic, check_writable
from canfield_env.support.text_files import append_lines, read_lines
from canfield_env.text.saying import describe_result, say_move

FORMAT_VERSION = 3  # a line has the oldest version that can hold its game
GIF_DELAY, LONGEST_DELAY = 0.5, 60  # seconds a move

T = TypeVar("T")


@dataclass(frozen=True)
class Record:
    """One game as it was played. A notebook shows it move by move, as its player saw it.

    Attributes:
        agent: who played it.
        actions: every action, draws included, so that `Game(deal, rules)` replays it.
        outcome: `Outcome.PLAYING` if a person left the game before its end.
        fair: False if the player is known to have seen the hidden cards.
        replies: of an agent that plays in words. Each is the move that it was asked for, counted
            from 1, and its text. A move that was asked for again has several.
        replaced: the moves, counted from 1, that the env made in place of an illegal choice.
        custom: True if `agent` is a built-in agent's name, but the code or weights were the user's.
        card_actions: the steps of an agent that chose among those, which `actions` spells out.
    """

    agent: str
    rules: Rules
    deal: Deal
    actions: tuple[int, ...]
    foundation_cards: int
    outcome: Outcome
    fair: bool = True
    replies: tuple[tuple[int, str], ...] = ()
    replaced: tuple[int, ...] = ()
    custom: bool = False
    card_actions: tuple[int, ...] | None = field(default=None, compare=False)

    def positions(self) -> Iterator[Game]:
        """The game at the deal, and after each action."""
        game = Game(self.deal, self.rules)
        yield game.copy()
        for action in self.actions:
            game.play(action)
            yield game.copy()

    def write_gif(
        self, path: str | os.PathLike[str], delay: float = GIF_DELAY, overwrite: bool = False
    ) -> None:
        """Write the game as an animated GIF. Cards that the rules hide lie face down.

        Args:
            path: the file, which appears whole or not at all.
            delay: seconds for each move, up to 60.
            overwrite: replace even a file that cannot be made again, such as one of records.
        """
        if not isinstance(delay, numbers.Real) or not 0 <= delay <= LONGEST_DELAY:
            raise ValueError(
                f"delay must be from 0 to {LONGEST_DELAY} seconds, not {checks.brief(delay)}"
            )
        if not overwrite:
            refuse_irreplaceable(path)
        with atomic(path) as file:
            self._animate(file, float(delay))

    def _animate(self, file: IO[bytes], delay: float) -> None:
        from canfield_env.render.picture import write_gif  # which imports Pillow

        write_gif(file, list(captioned_scenes(Game(self.deal, self.rules), self.actions)), delay)

    def _repr_html_(self) -> str:
        gif = io.BytesIO()
        self._animate(gif, GIF_DELAY)
        end = Scene.of(played_out(self.deal, self.rules, self.actions).observe(), self.rules)
        caption = (
            f"{deal_title(self.deal)}, {self.rules}, played by {label(self.agent, self.fair)}. "
            f"{describe_result(end, self.outcome == Outcome.FORFEIT)}"
        )
        if self.replaced:
            caption += f" {say_replaced(len(self.replaced))}"
        source = f"data:image/gif;base64,{base64.b64encode(gif.getvalue()).decode()}"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>'
            f'<img src="{source}" width="540" alt="The game, move by move"></div>'
        )


def deal_title(deal: Deal) -> str:
    return "Unnumbered deal" if deal.number is None else f"Deal {deal.number}"


def say_replaced(count: int) -> str:
    """Of so many moves that a model without masks did not choose."""
    return f"The env made {count:,} of these moves, each in place of an illegal choice."


def captioned_scenes(game: Game, actions: Iterable[int]) -> Iterator[tuple[Scene, str]]:
    """The table as it is, and then after each action, which is played in the game."""
    yield Scene.of(game.observe(), game.rules), "The deal"
    for number, action in enumerate(actions, start=1):
        before, caption = game.observe(), f"{number}. {say_move(game, action).caption}"
        game.play(action)
        yield Scene.of(game.observe(), game.rules, before), caption


def by_player(records: Iterable[Record]) -> dict[tuple[str, Rules], list[int]]:
    """Where each agent's games under each of its rules are, in the order of their first."""
    rows = collections.defaultdict(list)
    for row, record in enumerate(records):
        rows[record.agent, record.rules].append(row)
    return rows


class StoredGame(msgspec.Struct, kw_only=True):
    """What the lines of records and of puzzles share. Playing the actions checks them."""

    rules: dict[str, Any]
    deal: str
    deal_number: int = -1
    actions: tuple[Any, ...]

    def setting(self) -> tuple[Rules, Deal]:
        return Rules.from_dict(self.rules), deal_of_entry(msgspec.structs.asdict(self))


class _StoredReply(msgspec.Struct):
    move: int
    text: str


class _StoredRecord(StoredGame, kw_only=True):
    agent: str
    foundation_cards: int
    outcome: str
    fair: bool = True
    custom: bool = False
    replies: tuple[_StoredReply, ...] = ()
    replaced: tuple[int, ...] = ()
    card_actions: tuple[int, ...] | None = None


_dict_of = functools.lru_cache(maxsize=16)(Rules.to_dict)


def _oldest_version(record: Record) -> int:
    if record.replaced:
        return 3
    return 2 if record.replies or record.outcome == Outcome.FORFEIT else 1


def record_line(record: Record) -> str:
    fields = {
        "format_version": _oldest_version(record),
        "agent": record.agent,
        "rules": _dict_of(record.rules),
        "deal": str(record.deal),
        "deal_number": -1 if record.deal.number is None else record.deal.number,
        "actions": list(map(int, record.actions)),
        "foundation_cards": int(record.foundation_cards),
        "outcome": Outcome(record.outcome).name.lower(),
    }
    if not record.fair:
        fields["fair"] = False
    if record.custom:
        fields["custom"] = True
    if record.replies:
        fields["replies"] = [{"move": move, "text": text} for move, text in record.replies]
    if record.replaced:
        fields["replaced"] = list(map(int, record.replaced))
    if record.card_actions is not None:
        fields["card_actions"] = list(map(int, record.card_actions))
    return json.dumps(fields) + "\n"


def write_games(
    path: str | os.PathLike[str],
    records: Iterable[Record],
    append: bool = False,
    overwrite: bool = False,
) -> None:
    """Write the file that `read_games` reads: all of the records, or none.

    Args:
        append: add to a file of records, whose own bytes stay as they are.
        overwrite: replace even a file that cannot be made again, such as one of a run's games.
    """
    lines = map(record_line, checked_records(records))
    if append and os.path.isfile(path):
        check_appendable(path)
        append_lines(path, lines)
        return
    if not overwrite:
        refuse_irreplaceable(path, kept_games=())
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
    return read_each(path, _parse)


def read_each(path: str | os.PathLike[str], parse: Callable[[str], T]) -> Iterator[T]:
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            with checks.located(f"{path}, line {number}"):
                parsed = parse(line)
            yield parsed


def parse_line(line: str, kind: str, newest: int, stored_as: type[T]) -> T:
    """A line of the `kind` "record" or "puzzle", if it has the keys and types of `stored_as`."""
    try:
        fields = json.loads(line)  # msgspec's reader refuses a reply that has half an emoji
    except (ValueError, RecursionError) as error:
        _, has_actions, listed = line.partition('"actions"')
        cut = f" at move {listed.count(',') + 1}" if has_actions and "]" not in listed else ""
        cause = getattr(error, "msg", error)
        raise ValueError(f"the {kind} is cut short{cut}, or is not JSON ({cause})") from None
    if not isinstance(fields, dict) or "format_version" not in fields:
        raise ValueError(f"{checks.brief(fields)} is not a game record or a puzzle")
    if kind == "record" and "winning" in fields:
        raise ValueError(
            "this is a puzzle, and not a record: it is for canfield evaluate --puzzles"
        )
    if kind == "puzzle" and "agent" in fields and "winning" not in fields:
        raise ValueError("this is a record, and not a puzzle: it is for canfield review --games")
    checks.format_version(fields["format_version"], newest)
    return msgspec.convert(fields, stored_as)


def _parse(line: str) -> Record:
    stored = parse_line(line, "record", FORMAT_VERSION, _StoredRecord)
    rules, deal = stored.setting()
    outcome = checks.choice("outcome", stored.outcome, [each.name.lower() for each in Outcome])
    record = Record(
        agent=stored.agent,
        rules=rules,
        deal=deal,
        actions=stored.actions,
        foundation_cards=stored.foundation_cards,
        outcome=Outcome[outcome.upper()],
        fair=stored.fair,
        custom=stored.custom,
        replies=tuple((reply.move, reply.text) for reply in stored.replies),
        replaced=stored.replaced,
        card_actions=stored.card_actions,
    )
    replay(record)
    return record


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


def played_out(deal: Deal, rules: Rules, actions: Iterable[int]) -> Game:
    """The game after these actions. Raises ValueError with the move, if one is not legal."""
    game = Game(deal, rules)
    for number, action in enumerate(actions, start=1):
        try:  # which is quicker than `located`
            game.play(action)
        except ValueError as error:
            raise ValueError(f"move {number}: {error}") from None
    return game


def replay(record: Record) -> None:
    """Raise ValueError unless the actions are legal, and end as the record says."""
    game = played_out(record.deal, record.rules, record.actions)
    outcome = Outcome.PLAYING if record.outcome == Outcome.FORFEIT else record.outcome
    if (game.foundation_cards, game.outcome) != (record.foundation_cards, outcome):
        raise ValueError(
            f"after its last move, {len(record.actions)}, the game is {game.outcome.name.lower()} "
            f"with {game.foundation_cards} cards up, but the record says "
            f"{record.outcome.name.lower()} with {record.foundation_cards}"
        )
    for move in record.replaced:
        checks.integer("a replaced move", move, 1, len(record.actions))
    for move, text in record.replies:
        checks.integer("the move of a reply", move, 1, len(record.actions) + 1)
        if not isinstance(text, str):
            raise ValueError(f"the text of a reply must be a string, not {checks.brief(text)}")
