"""Puzzles for training a language model: prompts as rows of a dataset, and the reward."""

from collections.abc import Sequence
from typing import Any

from canfield_agents.puzzles.puzzle import Puzzle, Puzzles, as_puzzles, parse_puzzle, puzzle_line
from canfield_env.envs.text import CanfieldTextEnv
from canfield_env.support import checks


def puzzle_rows(puzzles: Puzzles) -> list[dict[str, Any]]:
    """A row for each puzzle, as `datasets.Dataset.from_list` takes them.

    `prompt` is a system and a user message, which list the puzzle's actions as the text env does.
    `level` is the puzzle's, and `puzzle` its line of JSON.
    """
    rows = []
    for puzzle in as_puzzles(puzzles):
        env, position = _posed(puzzle)
        prompt = [
            {"role": "system", "content": env.instructions},
            {"role": "user", "content": position},
        ]
        rows.append({"prompt": prompt, "level": puzzle.level, "puzzle": puzzle_line(puzzle)})
    return rows


def puzzle_reward(
    completions: Sequence[Any], puzzle: Sequence[str | Puzzle], **_: Any
) -> list[float]:
    """1 for a reply that keeps the win, 0 for one that loses it, and -1 for no legal move.

    A reply is read as the text env reads it. Its text does not show that it was cut off, so give
    such a reply no reward yourself, as the recipe for TRL does.

    Args:
        completions: each a text, or a list of chat messages that ends with the reply.
        puzzle: that column of `puzzle_rows`, or `Puzzle`s; one for each completion.
    """
    if isinstance(completions, str) or isinstance(puzzle, str) or len(completions) != len(puzzle):
        raise ValueError("give a list of completions, and a list with the puzzle of each")
    rewards = []
    for completion, line in zip(completions, puzzle, strict=True):
        asked = line if isinstance(line, Puzzle) else parse_puzzle(line)
        reply = completion[-1].get("content") if isinstance(completion, list) else completion
        if not isinstance(reply, str | None):
            raise ValueError(f"a reply must be a text, not {checks.brief(reply)}")
        info = _posed(asked)[0].step(reply or "")[-1]
        rewards.append(-1.0 if info["illegal_action"] else float(info["action"] in asked.winning))
    return rewards


def _posed(puzzle: Puzzle) -> tuple[CanfieldTextEnv, str]:
    """A text env that stands at the puzzle and takes one reply, and its text."""
    env = CanfieldTextEnv(puzzle.rules, tries=0, actions=puzzle.action_kind)
    return env, env.reset(options={"game": puzzle.game()})[0]
