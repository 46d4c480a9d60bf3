"""TRL's GRPO on training puzzles, whose rewards the solver has proved.

Usage: python with_trl.py MODEL [STEPS]
"""

import sys

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from canfield_agents import make_puzzles, puzzle_reward, puzzle_rows

if __name__ == "__main__":
    model, steps = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 200
    config = GRPOConfig(
        "canfield-grpo",
        max_steps=steps,
        num_generations=4,
        per_device_train_batch_size=4,  # so a step is one puzzle
        max_completion_length=256,
        mask_truncated_completions=True,  # a move in an unfinished thought is not yet a choice
        bf16=torch.cuda.is_available(),
        logging_steps=1,
        report_to="none",
    )
    rows = Dataset.from_list(puzzle_rows(make_puzzles(steps, split="train")))
    trainer = GRPOTrainer(model, reward_funcs=puzzle_reward, args=config, train_dataset=rows)
    trainer.train()
    trainer.save_model()
    rewards = [each["reward"] for each in trainer.state.log_history if "reward" in each]
    print(f"The mean reward in training was {sum(rewards) / len(rewards):.2f}")
