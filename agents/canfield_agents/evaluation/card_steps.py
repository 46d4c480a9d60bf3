"""A recorded game as steps of card actions, where those can express it."""

import numpy as np

from canfield_agents.evaluation.records import Record, deal_title, played_out
from canfield_env import Game, Games
from canfield_env.games import as_pile_actions
from canfield_env.support import checks
from canfield_env.text.saying import say_move


def card_steps(record: Record) -> list[int]:
    """The player's own card actions; or if the record has none, the fewest that make its moves.

    Raises:
        ValueError: with the move at which the game leaves what card actions can play.
    """
    with checks.located(f"{deal_title(record.deal)}, played by {record.agent}"):
        if record.card_actions is None:
            return _fewest_steps(record)
        steps, start = list(record.card_actions), Game(record.deal, record.rules)
        # The list stops at a step that is not legal, so the last one must add to it.
        whole, less = (as_pile_actions(start, np.c_[each]) for each in (steps, steps[:-1]))
        if whole != [list(record.actions)] or (steps and whole == less):
            raise ValueError("its card_actions do not make the moves that are its actions")
        return steps


def _fewest_steps(record: Record) -> list[int]:
    """Looking and then playing a card can make the same moves as playing that card at once."""
    moves, start = list(record.actions), Game(record.deal, record.rules)
    (own,) = as_pile_actions(start, [])
    done = _shared(own, moves)
    if done < len(own):
        raise _inexpressible(record, done, own[done])
    games, steps = Games.from_games(start, "cards"), []
    while done < len(moves):
        legal = np.flatnonzero(games.masks()[0]).tolist()
        lines = as_pile_actions(games[[0] * len(legal)], [legal])
        shared = [_shared(line, moves[done:]) for line in lines]
        whole = [at for at, line in enumerate(lines) if shared[at] == len(line)]
        if not whole:
            at = int(np.argmax(shared))
            (chosen,) = as_pile_actions(games, [[legal[at]]], own_moves=False)
            own_move = lines[at][shared[at]] if shared[at] >= len(chosen) else None
            raise _inexpressible(record, done + shared[at], own_move)
        at = max(whole, key=shared.__getitem__)
        games.play([legal[at]])
        steps.append(legal[at])
        done += shared[at]
    return steps


def _shared(line: list[int], moves: list[int]) -> int:
    """How many moves both begin with."""
    pairs = enumerate(zip(line, moves, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(line), len(moves)))


def _inexpressible(record: Record, done: int, own_move: int | None) -> ValueError:
    """After so many moves, the env would make its own, or else no action goes on as the game."""
    game = played_out(record.deal, record.rules, record.actions[:done])
    if done == len(record.actions):
        reason = f"it ends after move {done}, in the middle of a step"
    else:
        played = f'move {done + 1} is "{say_move(game, record.actions[done]).typed}"'
        reason = f"{played}, which no card action makes there"
        if own_move is not None:
            reason = f'{played}, where the env plays "{say_move(game, own_move).typed}" by itself'
    return ValueError(
        f"card actions cannot express this game, since {reason}. Store it with pile actions, or "
        "take an agent that has card actions, such as ppo-cards or random:actions=cards"
    )
