"""Tunes the DQN of dqn.py with Optuna, on validation deals. Any `learn` can be tuned so.

Usage: python -m examples.tune_dqn [TRIALS [STEPS]]
"""

import sys

import optuna

from canfield_agents import TRACKS
from examples.dqn import learn


def tune(trials: int = 8, steps: int = 200_000) -> optuna.Study:
    def objective(trial: optuna.Trial) -> float:
        rate = trial.suggest_float("rate", 1e-4, 1e-2, log=True)
        ahead = trial.suggest_int("ahead", 1, 16, log=True)
        task = TRACKS["features"].task(seed=trial.number, steps=steps)
        results = task.validate(learn(task, rate=rate, ahead=ahead), deals=4000)
        return float(results.foundation_cards.mean())  # which varies less than the win rate

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=trials)
    return study


if __name__ == "__main__":
    best = tune(*map(int, sys.argv[1:])).best_trial
    options = ",".join(f"{key}={value:.2g}" for key, value in best.params.items())
    print(f"The best trial averaged {best.value:.1f} cards. To enter it:")
    print(f"canfield benchmark features examples.dqn:learn:{options} --out entries/dqn")
