"""Batches of games as episodes: dealing, stepping, rewards and masks."""

import numpy as np

from canfield_env.constants import (
    DECK,
    DRAW,
    FORFEIT,
    PLAYING,
    POINTS_PER_CARD,
    RESERVE,
    SPLIT,
    SPLITS,
    TALON,
    WON,
)
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.lanes import write_flags
from canfield_env.engine.core.random_numbers import next_below
from canfield_env.engine.rules.dealing import fill_deck, next_deal_number
from canfield_env.engine.rules.legality import ONLY_DRAW, first_legal, is_legal, legal_actions
from canfield_env.engine.rules.moves import draws_quickly, lay_out, play, play_draw
from canfield_env.engine.rules.state import Array, Record

# What an env keeps beside each game.
EPISODE = np.dtype(
    [
        ("moves", np.int64),  # with `splits`, the game's legal_actions; or FORFEITED
        ("splits", np.int64),
        ("stream", np.int64),  # the random state from which the next deal comes
        ("deal_code", np.int64),  # as fill_deck takes it
        ("paid", np.float64),  # the sum of the rewards so far
        ("deck", np.uint8, (DECK,)),
        ("ended", np.bool_),  # a game can be over at reset, but an episode ends on a step
        ("auto_draw", np.bool_),
        ("padding", np.uint8, (2,)),
    ]
)

# Actions that name a card leave `moves` and `splits` unused, but for this mark.
FORFEITED = -1

ACCEPTED, OUT_OF_RANGE, MASKED, ENDED = range(4)  # what `find_refusal` says of an action
REFUSE, RESTART, REST = range(3)  # what a step does with a row that has ended


@inline
def _advance(game: Record, episode: Record, action: int) -> None:
    """Play an action, and under `auto_draw` every draw that is then the only legal one."""
    while game.outcome == PLAYING:
        if action == DRAW and episode.deal_code >= 0 and draws_quickly(game):
            episode.moves, episode.splits = play_draw(game, episode.moves, episode.splits)
        else:
            episode.moves, episode.splits = play(game, action)
        if not _draws_by_itself(episode):
            break
        action = DRAW


@inline
def _draws_by_itself(episode: Record) -> bool:
    forced: bool = episode.auto_draw and episode.moves == ONLY_DRAW and episode.splits == 0
    return forced


@inline
def _begin(game: Record, episode: Record, code: int) -> None:
    episode.deal_code, episode.ended = code, False
    episode.moves, episode.splits = legal_actions(game)
    if _draws_by_itself(episode):
        _advance(game, episode, DRAW)


@compiled
def _start(game: Record, episode: Record, code: int, written: Array) -> None:
    fill_deck(episode.deck, code, written)
    lay_out(game, episode.deck)
    episode.paid = 0.0
    _begin(game, episode, code)


@inline
def _next_code(episode: Record, pool: Array) -> int:
    """The stream's next deal: one from the pool, or with an empty pool any training deal."""
    if len(pool) == 0:
        episode.stream, code = next_deal_number(episode.stream)
    else:
        episode.stream, index = next_below(episode.stream, len(pool))
        code = pool[index]
    return code


@inline
def start_next(game: Record, episode: Record, pool: Array, written: Array) -> None:
    _start(game, episode, _next_code(episode, pool), written)


@inline
def write_mask(moves: int, splits: int, mask: Array) -> None:
    write_flags(mask, 0, SPLIT, moves)
    if len(mask) > SPLIT:
        write_flags(mask, SPLIT, SPLITS, splits)


@kernel
def write_masks(episodes: Array, masks: Array) -> None:
    for row in range(len(episodes)):
        write_mask(episodes[row].moves, episodes[row].splits, masks[row])


@kernel
def start(
    games: Array, episodes: Array, rows: Array, codes: Array, written: Array, as_given: bool
) -> None:
    """Deal these rows anew: the codes `as_given`, one for each, or else drawn from among them."""
    for index in range(len(rows)):
        episode = episodes[rows[index]]
        code = codes[index] if as_given else _next_code(episode, codes)
        _start(games[rows[index]], episode, code, written)


@kernel
def refresh_legal(games: Array, episodes: Array) -> None:
    for row in range(len(games)):
        episodes[row].moves, episodes[row].splits = legal_actions(games[row])


@inline
def pay(game: Record, episode: Record, returns: Array) -> float:
    """The reward that has fallen due since the last one."""
    due = returns[count(game.foundations)]
    reward: float = due - episode.paid
    episode.paid = due
    return reward


@inline
def _step(game: Record, episode: Record, action: int, returns: Array) -> tuple[float, bool]:
    """Gives the reward, and whether the action was masked and so replaced."""
    masked = not is_legal(episode.moves, episode.splits, action)
    _advance(game, episode, first_legal(episode.moves, episode.splits) if masked else action)
    episode.ended = game.outcome != PLAYING
    return pay(game, episode, returns), masked


@kernel
def step_one(
    games: Array, episodes: Array, action: int, returns: Array, mask: Array
) -> tuple[float, bool, bool]:
    """Step row 0 by an action in range. Gives the reward, the end, and whether it was masked.

    `returns[n]` is the sum of an episode's rewards once n cards are on the foundations.
    """
    reward, masked = _step(games[0], episodes[0], action, returns)
    write_mask(episodes[0].moves, episodes[0].splits, mask)
    return reward, episodes[0].ended, masked


@kernel
def find_refusal(
    episodes: Array, actions: Array, limit: int, strict: bool, if_ended: int
) -> tuple[int, int]:
    """The first row whose action `step` must not be given, and why; or ACCEPTED."""
    for row in range(len(episodes)):
        episode, action = episodes[row], actions[row]
        if if_ended == REFUSE and episode.ended:
            return row, ENDED
        if not 0 <= action < limit and not episode.ended:
            return row, OUT_OF_RANGE
        if strict and not episode.ended and not is_legal(episode.moves, episode.splits, action):
            return row, MASKED
    return 0, ACCEPTED


@kernel
def step(
    games: Array,
    episodes: Array,
    actions: Array,
    returns: Array,
    pool: Array,
    written: Array,
    rewards: Array,
    ended: Array,
    masked: Array,
    if_ended: int,
) -> int:
    """Step every row that has not ended. Gives the number of actions that were masked."""
    replaced = 0
    for row in range(len(games)):
        game, episode = games[row], episodes[row]
        if episode.ended:
            if if_ended == RESTART:
                start_next(game, episode, pool, written)
            rewards[row], masked[row] = 0.0, False
        else:
            rewards[row], masked[row] = _step(game, episode, actions[row], returns)
        ended[row] = episode.ended
        replaced += masked[row]
    return replaced


@inline
def _clear(values: Array) -> None:
    for index in range(len(values)):
        values[index] = 0


@kernel
def write_scores(
    games: Array,
    episodes: Array,
    money_by_cards: Array,
    running_too: bool,
    counts: Array,
    money: Array,
    flags: Array,
) -> bool:
    """Fill in the scores of the episodes that are over or forfeit, and zeros in the other rows.

    `counts` is (4, n): cards, points, outcome and deal number. The first row of `flags` takes the
    wins, and each other row which rows have scores. Says whether any has.
    """
    for kind in range(len(counts)):
        _clear(counts[kind])
    for kind in range(len(flags)):
        _clear(flags[kind])
    _clear(money)
    has_any = False
    for row in range(len(games)):
        outcome = games[row].outcome if episodes[row].ended else PLAYING
        if episodes[row].moves == FORFEITED:
            outcome = FORFEIT
        if outcome != PLAYING or running_too:
            cards, has_any = count(games[row].foundations), True
            counts[0, row], counts[1, row], counts[2, row] = cards, POINTS_PER_CARD * cards, outcome
            counts[3, row] = max(episodes[row].deal_code, -1) if outcome != PLAYING else -1
            money[row], flags[0, row] = money_by_cards[cards], outcome == WON
            for kind in range(1, len(flags)):
                flags[kind, row] = True
    return has_any


@kernel
def take_up(games: Array, episodes: Array, rows: Array, given: Array, returns: Array) -> None:
    """Start these rows' episodes from the games given, one for each. Earlier cards earn nothing."""
    for index in range(len(rows)):
        games[rows[index]] = given[index]
        game, episode = games[rows[index]], episodes[rows[index]]
        is_unplayed = (
            game.waste_size == 0 and game.reserve_size + game.talon_size == RESERVE + TALON
        )
        episode.paid = 0.0 if is_unplayed else returns[count(game.foundations)]
        _begin(game, episode, -1)


@kernel
def list_all_actions(
    games: Array, episodes: Array, chosen: Array, actions: Array, ends: Array
) -> None:
    """Replay the actions `chosen`, (steps, n), on `games`, and list them with the automatic draws.

    Row i's list ends at `ends[i]`; what does not fit is only counted.
    """
    size = 0
    for row in range(len(games)):
        game, step = games[row], 0
        moves, splits = legal_actions(game)
        while game.outcome == PLAYING:
            action = DRAW
            if not (episodes[row].auto_draw and moves == ONLY_DRAW and splits == 0):
                if step == len(chosen):
                    break
                action, step = chosen[step, row], step + 1
            if not is_legal(moves, splits, action):
                action = first_legal(moves, splits)
            if size < len(actions):
                actions[size] = action
            size += 1
            moves, splits = play(game, action)
        ends[row] = size
