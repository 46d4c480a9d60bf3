"""Reviewing games: what each move cost by a fair expert's judgement, and what hindsight adds."""
