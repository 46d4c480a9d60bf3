"""Makes the tables and curves of benchmark.md. Usage: python docs/make_benchmark.py"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from canfield_agents import TRACKS
from canfield_agents.tracks.charts import save_curves
from canfield_agents.tracks.entry import baseline_rows, shipped_entries, standings

PAGE = Path(__file__).with_name("benchmark.md")
START, END = "<!-- tables -->\n", "<!-- end -->"


def lines() -> Iterator[str]:
    """A row that an earlier table has, as of `greedy`, is left out."""
    shown: list[Sequence[str]] = []
    for track in TRACKS.values():
        (_, *headings), rows = standings(list(baseline_rows(track).values()))
        rows = [row for row in rows if row not in shown]
        shown += rows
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
    trained = [track for track in TRACKS.values() if shipped_entries(track)]
    save_curves(trained, PAGE.with_name("curves.png"))
