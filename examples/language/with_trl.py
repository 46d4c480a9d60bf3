"""TRL's GRPO on training puzzles, whose rewards the solver has proved.

Usage: python with_trl.py MODEL [STEPS]
"""

import sys
from typing import Any

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from canfield_agents import make_puzzles, puzzle_reward, puzzle_rows


def reward(completions: Any, puzzle: Any, completion_ids: Any, **_: Any) -> list[float | None]:
    """A cut-off reply has chosen nothing yet. None keeps it out of its group's baseline too."""
    rewards = puzzle_reward(completions, puzzle)
    is_whole = [ids[-1] in trainer.eos_token_ids for ids in completion_ids]
    return [each if whole else None for each, whole in zip(rewards, is_whole, strict=True)]


if __name__ == "__main__":
    model, steps = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 200
    config = GRPOConfig(
        "canfield-grpo",
        max_steps=steps,
        num_generations=4,
        per_device_train_batch_size=4,  # so a step is one puzzle
        max_completion_length=256,
        mask_truncated_completions=True,  # this leaves them out of the loss alone
        bf16=torch.cuda.is_available(),
        logging_steps=1,
        report_to="none",
    )
    rows = Dataset.from_list(puzzle_rows(make_puzzles(steps, split="train")))
    trainer = GRPOTrainer(model, reward_funcs=reward, args=config, train_dataset=rows)
    trainer.train()
    trainer.save_model()
    rewards = [each.get("reward") for each in trainer.state.log_history]
    rewards = [each for each in rewards if each is not None]  # of steps with a whole reply
    if rewards:
        print(f"The mean reward in training was {sum(rewards) / len(rewards):.2f}")
    else:
        print("There is no mean reward, since every reply was cut off")
