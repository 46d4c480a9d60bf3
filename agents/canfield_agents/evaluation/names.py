"""Names that users chose, kept as plain text wherever they are shown."""

UNFAIR = "sees all cards"
MIXED = "changed during the job"


def printable(text: str) -> str:
    """The text with escapes for control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def label(name: str, fair: bool = True, mixed: bool = False) -> str:
    return printable(name) + f" ({UNFAIR})" * (not fair) + f" ({MIXED})" * mixed


def csv_cell(text: str) -> str:
    """The text, led by an apostrophe if a spreadsheet would take it for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
