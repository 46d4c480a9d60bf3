"""A run's learning curve, drawn with Matplotlib."""

from collections.abc import Sequence
from typing import IO

from matplotlib.ticker import EngFormatter, PercentFormatter

from canfield_agents import Results
from canfield_agents.evaluation.plots import two_panels
from canfield_train.learner import Point

_PANELS = (("win_rate", "Games won"), ("mean_cards", "Foundation cards per game"))


def plot_curve(points: Sequence[Point], references: Sequence[Results], file: IO[bytes]) -> None:
    """The policy on the validation deals over its training, beside other agents' levels."""
    first = references[0]
    figure, panels = two_panels(f"{first.rules}: {len(first.deals):,} validation deals")
    steps = [point["steps"] for point in points]
    for panel, (key, title) in zip(panels, _PANELS, strict=True):
        panel.plot(steps, [point[key] for point in points], marker=".", label="policy")
        for index, results in enumerate(references, start=1):
            panel.axhline(results.summary[key], color=f"C{index}", ls="--", label=results.name)
        panel.set(title=title, xlabel="training steps", ylim=(0, None))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.grid(axis="y", alpha=0.3)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(file, format="png")
