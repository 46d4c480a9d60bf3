"""Names that users chose, kept as plain text wherever they are shown."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from canfield_agents import Results

UNFAIR = "sees all cards"


def printable(text: str) -> str:
    """The text with escapes for control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def label(results: "Results") -> str:
    return printable(results.name) + ("" if results.fair else f" ({UNFAIR})")


def csv_cell(text: str) -> str:
    """The text, led by an apostrophe if a spreadsheet would take it for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
