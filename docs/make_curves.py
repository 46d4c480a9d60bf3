"""Draws the benchmark's learning curves. Usage: python docs/make_curves.py FOLDER_OF_THE_SWEEPS"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from canfield_train.runs.curves import read_curve

TRACKS = {
    "features": {"features-mlp": "mlp", "features-privileged": "mlp, privileged critic"},
    "raw cards": {"cards-mlp": "mlp", "cards-graph": "cards"},
    "memory": {"features-mlp": "mlp, with memory", "memory-lstm": "lstm", "memory-mlp": "mlp"},
}

if __name__ == "__main__":
    figure = Figure(figsize=(12, 3.8), dpi=100, layout="constrained")
    panels = figure.subplots(1, len(TRACKS), sharey=True)
    for panel, (track, baselines) in zip(panels, TRACKS.items(), strict=True):
        for sweep, label in baselines.items():
            curves = [read_curve(run) for run in sorted(Path(sys.argv[1], sweep).glob("seed-*"))]
            steps = [point["steps"] for point in curves[0]]
            wins = np.array([[point["win_rate"] for point in curve] for curve in curves])
            panel.plot(steps, wins.mean(axis=0), label=label)
            panel.fill_between(steps, wins.min(axis=0), wins.max(axis=0), alpha=0.2)
        panel.set(title=track, xlabel="training steps")
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.3)
        panel.legend(loc="lower right", frameon=False)
    panels[0].set(ylabel="validation deals won", ylim=(0, None))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.savefig(Path(__file__).with_name("curves.png"))
