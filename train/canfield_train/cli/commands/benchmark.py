"""`canfield benchmark`."""

import json
from typing import Any

import click

from canfield_agents import TRACKS, Entry, Track, benchmark
from canfield_agents.tracks import tables
from canfield_agents.tracks.entry import figures_of
from canfield_agents.tracks.running import MAX_SEEDS
from canfield_agents.tracks.track import as_track
from canfield_train.cli import options, terminal


@click.command("benchmark")
@click.argument("track", required=False)
@click.argument("given", metavar="[MODULE:FUNCTION | --agents AGENT...]", nargs=-1)
@click.option("--seeds", type=options.Count(1, MAX_SEEDS), help="Seeds to train.  [default: 3]")
@click.option("--out", type=options.PathText(), help="The entry's folder. It keeps finished seeds.")
@click.option("--name", help="What to call the method.")
@click.option("--privileged", is_flag=True, help="The training reads the hidden cards.")
@click.option("--agents", is_flag=True, help="Enter agents that were trained elsewhere, as seeds.")
@click.option("--steps", type=options.Count(0, 10**13), help="With --agents: the steps of each.")
@click.option("--allow-changed", is_flag=True, help="Keep seeds of changed code, and mark that.")
@click.option("--check", type=options.PathText(), help="Replay this entry, and check its figures.")
@options.json_flag
@options.worker_flags
@terminal.notices()
def command(track: str | None, given: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Enter a learning method on a TRACK: features, cards, memory or open.

    FUNCTION takes a task, trains on its envs, and returns an agent. It is called once for each
    seed. Without one, this lists the tracks and their baselines.
    """
    where, check, has_agents = options.take_workers(flags), flags.pop("check"), flags.pop("agents")
    asked = {key: value for key, value in flags.items() if value is not None and value is not False}
    asked = {key: value for key, value in asked.items() if key not in where}
    if check:
        if track or has_agents or asked:
            raise ValueError("--check takes only the entry's folder")
        _print(Entry.load(check), as_json)
        terminal.say("Every game replays, and the figures follow from them.")
    elif not (given or has_agents or asked):
        _list([as_track(track)] if track else list(TRACKS.values()), as_json)
    elif not track or not given or "out" not in asked or (len(given) > 1 and not has_agents):
        raise ValueError("give a track, one MODULE:FUNCTION or --agents, and --out")
    elif has_agents and "seeds" in asked:
        raise ValueError("each of --agents is one seed, so leave out --seeds")
    else:
        method: Any = {"agents": list(given)} if has_agents else {"learn": given[0]}
        with terminal.stdout_reserved(as_json):
            entry = benchmark(track, **method | asked | where)
        _print(entry, as_json)


def _print(entry: Entry, as_json: bool) -> None:
    if as_json:
        print(json.dumps(entry.summary, indent=2))
        return
    about, baselines = entry.about, entry.track.baselines
    steps = max(seed["steps"] for seed in about["seeds"])
    print(f"{entry.track.name}, after {steps:,} steps, with 95% intervals\n")
    terminal.print_table(*tables.score_table(entry.track, [entry.results, *baselines.values()]))
    if baselines:
        print()
        terminal.print_table(*tables.difference_table(entry))


def _list(tracks: list[Track], as_json: bool) -> None:
    listed = {}
    for track in tracks:
        listed[track.name] = {
            "keywords": {**track.keywords, "rules": track.rules.to_dict()},
            "steps": track.steps,
            "deals": len(track.deals),
            "baselines": {name: figures_of(track, each) for name, each in track.baselines.items()},
        }
        if not as_json:
            keywords = ", ".join(f"{key}={value}" for key, value in track.keywords.items())
            print(f"{track.name}: {track.steps:,} steps; {keywords}\n")
            if track.baselines:
                terminal.print_table(*tables.score_table(track, track.baselines.values()))
                print()
    if as_json:
        print(json.dumps(listed, indent=2))
