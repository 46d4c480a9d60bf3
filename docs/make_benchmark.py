"""Makes the tables and curves of benchmark.md. Usage: python docs/make_benchmark.py"""

from collections.abc import Iterator
from pathlib import Path

from canfield_agents import TRACKS
from canfield_agents.tracks.curves import draw_curves
from canfield_agents.tracks.tables import score_table

PAGE = Path(__file__).with_name("benchmark.md")
START, END = "<!-- tables -->\n", "<!-- end -->"
ENTERED = [track for track in TRACKS.values() if track.baselines]


def lines() -> Iterator[str]:
    for track in ENTERED:
        (_, *headings), rows = score_table(track, track.baselines.values())
        rule = ["---", *["---:"] * len(headings)]
        table = [[f"track `{track.name}`", *headings], rule]
        yield ""
        for cells in table + [[f"`{name}`", *rest] for name, *rest in rows]:
            yield f"| {' | '.join(cells)} |"
    yield "\n"


def page() -> str:
    text = PAGE.read_text("utf-8")
    return text[: text.index(START)] + START + "\n".join(lines()) + text[text.index(END) :]


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    trained = [each for each in ENTERED if any(b.seeds for b in each.baselines.values())]
    draw_curves(trained, PAGE.with_name("curves.png"))
