"""`canfield benchmark`."""

import json
from typing import Any

import click

from canfield_agents import TRACKS, Entry, Track, benchmark
from canfield_agents.evaluation.tables import Report
from canfield_agents.tracks import entry as entries
from canfield_agents.tracks.running import run_trial
from canfield_agents.tracks.seeds import MAX_SEEDS
from canfield_agents.tracks.track import MAX_STEPS, as_track
from canfield_train.cli import options, terminal

_NOT_IN_A_TRIAL = ("out", "agents", "steps", "allow_changed")


@click.command("benchmark")
@click.argument("track", required=False)
@click.argument("given", metavar="[MODULE:FUNCTION[:OPTIONS] | --agents AGENT...]", nargs=-1)
@click.option(
    "--trial",
    type=options.Count(1, MAX_STEPS),
    metavar="STEPS",
    help="Try the method: train for so many steps, and play validation deals. It makes no entry.",
)
@click.option(
    "--seeds", type=options.Count(1, MAX_SEEDS), help="Seeds to train.  [default: 3; in a trial, 1]"
)
@click.option("--out", type=options.PathText(), help="The entry's folder. It keeps finished seeds.")
@click.option("--name", help="What to call the method.")
@click.option("--privileged", is_flag=True, help="Say that the training reads the hidden cards.")
@click.option("--agents", is_flag=True, help="Enter agents that were trained elsewhere, as seeds.")
@click.option("--steps", type=options.Count(0, MAX_STEPS), help="With --agents: the steps of each.")
@click.option(
    "--allow-changed",
    is_flag=True,
    help="Keep the seeds in --out although the method now plays differently, and mark the entry.",
)
@click.option("--check", type=options.PathText(), help="Replay this entry, and check its figures.")
@options.import_flag
@options.json_flag
@options.worker_flags
@terminal.notices()
def command(track: str | None, given: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Try or enter a method on a TRACK: moves, open-moves, features, cards, memory or open.

    FUNCTION takes a task, trains on its envs, and returns an agent. It is called once for each
    seed, with any OPTIONS as keywords: mine:learn:rate=3e-4,batch=256. Tune it with --trial, and
    then enter it with --out. Without a function, this lists the tracks and their baselines.
    """
    where = options.take_workers(flags)
    asked = {
        key: value
        for key, value in flags.items()
        if key not in where and value is not None and value is not False
    }
    if "check" in asked:
        if track or len(asked) > 1:
            raise ValueError("--check takes only the entry's folder")
        _print_entry(Entry.load(asked["check"]), as_json)
        terminal.say("Every game replays, and the figures follow from them.")
    elif not given and not asked:
        _list([as_track(track)] if track else list(TRACKS.values()), as_json)
    elif "trial" in asked:
        _try(track, given, asked | where, as_json)
    else:
        _enter(track, given, asked | where, as_json)


def _try(track: str | None, given: tuple[str, ...], asked: dict[str, Any], as_json: bool) -> None:
    for key in _NOT_IN_A_TRIAL:
        if key in asked:
            raise ValueError(f"a trial is never an entry, so leave out --{key.replace('_', '-')}")
    if not track or len(given) != 1:
        raise ValueError("give a track and one MODULE:FUNCTION to try")
    with terminal.stdout_reserved(as_json):
        summary, report = run_trial(track, given[0], asked.pop("trial"), **asked)
    print(json.dumps(summary, indent=2) if as_json else report)


def _enter(track: str | None, given: tuple[str, ...], asked: dict[str, Any], as_json: bool) -> None:
    has_agents = asked.pop("agents", False)
    if not track or not given or "out" not in asked or (len(given) > 1 and not has_agents):
        raise ValueError(
            "give a track, one MODULE:FUNCTION or --agents, and --out; or to try it, --trial STEPS"
        )
    if has_agents and "seeds" in asked:
        raise ValueError("each of --agents is one seed, so leave out --seeds")
    asked["imports"] = click.get_current_context().meta["imports"]
    with terminal.stdout_reserved(as_json):
        if has_agents:
            entry = benchmark(track, agents=list(given), **asked)
        else:
            entry = benchmark(track, given[0], **asked)
    _print_entry(entry, as_json)


def _print_entry(entry: Entry, as_json: bool) -> None:
    print(json.dumps(entry.summary, indent=2) if as_json else entries.entry_report(entry))


def _list(tracks: list[Track], as_json: bool) -> None:
    if as_json:
        print(json.dumps({track.name: _summary(track) for track in tracks}, indent=2))
        return
    for track in tracks:
        keywords = ", ".join(f"{key}={value}" for key, value in track.keywords.items())
        table = entries.standings(list(entries.baseline_rows(track).values()))
        print(Report(f"{track.name}: {track.steps:,} steps; {keywords}", table), end="\n\n")


def _summary(track: Track) -> dict[str, Any]:
    baselines = {name: entries.figures_of(track, each) for name, each in track.baselines.items()}
    for name, about in entries.shipped_entries(track).items():
        baselines[name]["steps"] = entries.steps_of(about["seeds"])
    return {
        "keywords": {**track.keywords, "rules": track.rules.to_dict()},
        "steps": track.steps,
        "deals": len(track.deals),
        "baselines": baselines,
    }
