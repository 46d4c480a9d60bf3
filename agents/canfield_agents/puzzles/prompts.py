"""Puzzles for training a language model: prompts as rows of a dataset, and the reward."""

from collections.abc import Sequence
from typing import Any

from canfield_agents.puzzles.puzzle import Puzzles, as_puzzles, parse_puzzle, puzzle_line
from canfield_env.envs.text import CanfieldTextEnv
from canfield_env.text.replies import read_reply


def puzzle_rows(puzzles: Puzzles) -> list[dict[str, Any]]:
    """A row for each puzzle, as `datasets.Dataset.from_list` takes them.

    `prompt` is a system and a user message, `level` the puzzle's, and `puzzle` its line of JSON.
    """
    rows = []
    for puzzle in as_puzzles(puzzles):
        env = CanfieldTextEnv(puzzle.rules, tries=0)
        texts = {"system": env.instructions, "user": env.reset(options={"game": puzzle.game()})[0]}
        prompt = [{"role": role, "content": text} for role, text in texts.items()]
        rows.append({"prompt": prompt, "level": puzzle.level, "puzzle": puzzle_line(puzzle)})
    return rows


def puzzle_reward(completions: Sequence[Any], puzzle: Sequence[str], **_: Any) -> list[float]:
    """1 for a reply that keeps the win, 0 for one that loses it, and -1 for no legal move.

    Args:
        completions: each a text, or a list of chat messages that ends with the reply.
        puzzle: that column of `puzzle_rows`, with an entry for each completion.
    """
    rewards = []
    for completion, asked in zip(completions, map(parse_puzzle, puzzle), strict=True):
        reply = completion if isinstance(completion, str) else completion[-1].get("content") or ""
        try:
            rewards.append(float(read_reply(asked.game(), reply) in asked.winning))
        except ValueError:
            rewards.append(-1.0)
    return rewards
