"""The learning curves of entries, drawn with Matplotlib."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from canfield_agents.evaluation.names import printable
from canfield_agents.tracks.entry import ENTRY_FILE, About, read_about
from canfield_agents.tracks.track import Track
from canfield_env.support.files import atomic


def draw_curves(tracks: Sequence[Track], path: Path, *entries: About) -> None:
    """A panel for each track, with its baselines and these entries."""
    figure = Figure(figsize=(2 + 3.5 * len(tracks), 3.8), dpi=100, layout="constrained")
    panels = figure.subplots(1, len(tracks), sharey=True, squeeze=False)[0]
    for panel, track in zip(panels, tracks, strict=True):
        files = sorted(track.shipped.glob(f"*/{ENTRY_FILE}"))
        for about in (*(read_about(file.parent) for file in files), *entries):
            _draw(panel, about)
        panel.set(title=track.name, xlabel="training steps", xlim=(0, 1.03 * track.steps))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.3)
        labels = [line.get_label() for line in panel.lines]
        for text in panel.legend(panel.lines, labels, frameon=False).get_texts():
            text.set_parse_math(False)
    panels[0].set(ylabel="validation deals won (dot: test deals)", ylim=(0, None))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    with atomic(path) as file:
        figure.savefig(file, format="png")


def _draw(panel: Any, about: About) -> None:
    """The mean and the range of the seeds."""
    curves = [seed["curve"] for seed in about["seeds"] if seed["curve"]]
    steps = sorted({point["steps"] for curve in curves for point in curve})
    columns = ([[point[key] for point in each] for key in ("steps", "win_rate")] for each in curves)
    wins = np.array([np.interp(steps, at, won) for at, won in columns] or [[]])
    (line,) = panel.plot(steps, wins.mean(axis=0), label=printable(about["name"]))
    panel.fill_between(steps, wins.min(axis=0), wins.max(axis=0), color=line.get_color(), alpha=0.2)
    end = max(seed["steps"] for seed in about["seeds"])
    panel.scatter(end, about["figures"]["win_rate"], color=line.get_color(), zorder=3)
