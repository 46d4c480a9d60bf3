"""Players for canfield-env, from random to an oracle, and their evaluation. Needs no torch."""

from canfield_agents.agent import Agent
from canfield_agents.datasets import write_dataset
from canfield_agents.evaluation.comparison import Comparison, compare, evaluate, play_games
from canfield_agents.evaluation.luck import adjust_luck
from canfield_agents.evaluation.records import Record, read_games, write_games
from canfield_agents.evaluation.results import Results
from canfield_agents.evaluation.solving import Solutions, solve_deals
from canfield_agents.loading import load
from canfield_agents.players.planner import move_values
from canfield_agents.puzzles.making import make_puzzles
from canfield_agents.puzzles.prompts import puzzle_reward, puzzle_rows
from canfield_agents.puzzles.puzzle import Puzzle, read_puzzles
from canfield_agents.puzzles.scoring import PuzzleScores, score_puzzles
from canfield_agents.review.reviews import Review, review_games
from canfield_agents.tracks.entry import Entry
from canfield_agents.tracks.running import benchmark
from canfield_agents.tracks.track import TRACKS, Task, Track

__all__ = [
    "TRACKS",
    "Agent",
    "Comparison",
    "Entry",
    "Puzzle",
    "PuzzleScores",
    "Record",
    "Results",
    "Review",
    "Solutions",
    "Task",
    "Track",
    "adjust_luck",
    "benchmark",
    "compare",
    "evaluate",
    "load",
    "make_puzzles",
    "move_values",
    "play_games",
    "puzzle_reward",
    "puzzle_rows",
    "read_games",
    "read_puzzles",
    "review_games",
    "score_puzzles",
    "solve_deals",
    "write_dataset",
    "write_games",
]
