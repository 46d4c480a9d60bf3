"""`canfield plot`."""

import click

from canfield_agents.evaluation.outputs import plot_format
from canfield_train.cli import options, terminal
from canfield_train.runs.plots import plot_curves


@click.command("plot")
@click.argument("folders", nargs=-1, required=True, type=options.PathText(), metavar="FOLDER...")
@click.option(
    "--out", required=True, type=options.PathText(), help="The picture: a .png, .svg or .pdf file."
)
@click.option(
    "--label", "labels", multiple=True, help="A curve's name. Give one for each folder, in order."
)
@click.option(
    "--x",
    type=click.Choice(["steps", "time"]),
    default="steps",
    show_default=True,
    help="Plot against the steps of training, or its time.",
)
@terminal.notices()
def command(folders: tuple[str, ...], out: str, labels: tuple[str, ...], x: str) -> None:
    """Lay the learning curves of runs, sweeps and benchmark entries over one another.

    It draws wins and cards on validation deals. Several seeds are drawn as their mean, with a band
    from the worst to the best. Level lines show random and greedy play.
    """
    plot_format(out)
    from canfield_agents.evaluation.plots import save_plot

    save_plot(plot_curves(folders, labels or None, x), out)
