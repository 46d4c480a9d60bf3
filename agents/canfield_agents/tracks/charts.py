"""The learning curves of entries, drawn with Matplotlib."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from canfield_agents.evaluation.plots import Plot, draw_curves, save_plot
from canfield_agents.evaluation.tables import printable
from canfield_agents.tracks.entry import About, shipped_entries, steps_of
from canfield_agents.tracks.track import CURVE_DEALS, Track, untrained_results
from canfield_env import VALIDATION_DEALS

_PANELS_A_ROW = 3


def save_curves(tracks: Sequence[Track], path: Path, *entries: About) -> None:
    """A panel for each track, with its baselines and these entries."""
    columns = min(len(tracks), _PANELS_A_ROW)
    rows = math.ceil(len(tracks) / columns)
    figure = Plot(figsize=(2 + 3.5 * columns, 3.8 * rows), dpi=100, layout="constrained")
    panels = [figure.add_subplot(rows, columns, 1 + at) for at in range(len(tracks))]
    for panel, track in zip(panels, tracks, strict=True):
        methods = shipped_entries(track)
        for about in entries:
            name = printable(about["name"])
            methods[f"{name} (yours)" if name in methods else name] = about
        _draw_track(panel, track, methods)
    highest = max(panel.get_ylim()[1] for panel in panels)
    for panel in panels:
        panel.set_ylim(0, 1.3 * highest)  # with room for the legend
    for panel in panels[::columns]:
        panel.set_ylabel("validation deals won (dot: test deals)")
    save_plot(figure, path)


def _draw_track(panel: Any, track: Track, methods: dict[str, About]) -> None:
    for index, about in enumerate(methods.values()):
        steps = steps_of(about["seeds"])
        if steps is not None:
            panel.scatter(steps, about["figures"]["win_rate"], color=f"C{index % 10}", zorder=3)
    curves = {name: [seed["curve"] for seed in about["seeds"]] for name, about in methods.items()}
    untrained = untrained_results(track, VALIDATION_DEALS[:CURVE_DEALS])
    levels = {name: results.summary for name, results in untrained.items()}
    lines = draw_curves(panel, "win_rate", curves, levels)
    legend = panel.legend(lines, [*curves, *levels], frameon=False, ncols=2, loc="upper left")
    for text in legend.get_texts():
        text.set_parse_math(False)
    panel.set(title=track.name, xlim=(0, 1.03 * track.steps))
    panel.spines[["top", "right"]].set_visible(False)
