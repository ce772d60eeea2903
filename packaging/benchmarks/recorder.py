"""Measures what recording costs, beside strace and reprozip. The tools take turns, in another order each round.

usage: .venv/bin/python packaging/benchmarks/recorder.py [WORKLOAD...] [--tools native,c2sr] [--rounds N]
"""

import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import click
from runs import TOOLS, Run, measure
from workloads import ENV, WORKLOADS, Failed, Memory, Nginx, Nothing, Workload

LEGEND = """Medians, with the least and the most. x is against the native run of the same round.
program: wall time, measured inside the recording. whole: from the tool's start to its exit, so with c2sr's seal.
CPU: user and system time of the program and the tool, collector included."""
Column = tuple[str, str, Callable[[Run], float]]  # a title, a unit and the figure


def spread(values: Sequence[float], digits: int) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f}-{max(values):,.{digits}f})"


def columns(workload: Workload) -> list[Column]:
    if isinstance(workload, Nginx):
        return [("throughput", "/s", lambda r: r.rate), ("CPU a request", "µs", lambda r: 1e6 * r.cpu / r.requests)]
    inside: list[Column] = [("program", "ms", lambda r: 1e3 * r.program)] if workload.is_timed_inside else []
    return [*inside, ("whole", "ms", lambda r: 1e3 * r.whole), ("CPU", "ms", lambda r: 1e3 * r.cpu)]


def cell(column: Column, runs: list[Run], native: list[Run]) -> str:
    _, unit, figure = column
    if not native:
        return f"{spread([figure(run) for run in runs], 0)} {unit}"
    ratios = [figure(run) / figure(base) for run, base in zip(runs, native, strict=False)]
    return f"{spread(ratios, 2)} x, {statistics.median(map(figure, runs)):,.0f} {unit}"


def report_traces(workload: Workload, runs: list[Run]) -> None:
    traces = [run.trace for run in runs if run.trace]
    apart = [trace.raw_log / (trace.size - trace.stored_snapshots) for trace in traces]
    together = [(trace.raw_log + trace.raw_snapshots) / trace.size for trace in traces]
    sizes, snapshots = [t.size / 1e6 for t in traces], [t.stored_snapshots / 1e6 for t in traces]
    records = statistics.median(trace.records for trace in traces)
    gaps = ", ".join(sorted({kind for trace in traces for kind in trace.gaps})) or "none"
    print(f"  trace     {spread(sizes, 1)} MB, of which snapshots {spread(snapshots, 1)}", end="; ")
    print(f"{records:,.0f} records; gaps: {gaps}")
    print(f"            the raw log is {spread(apart, 1)} times as large; with snapshots on both sides", end=" ")
    print(spread(together, 1))
    if isinstance(workload, Memory) and all(run.peaks for run in runs):
        halfway, peak = ([run.peaks[len(run.peaks) // 2] / 1e6 for run in runs], [run.peaks[-1] / 1e6 for run in runs])
        print(
            f"  collector {spread(peak, 0)} MB resident at its peak, ring included; {spread(halfway, 0)} by half time"
        )


def compare(workload: Workload, tools: list[str], rounds: int, home: Path, cold: bool) -> bool:
    """Returns whether all runs but the peers' succeeded."""
    runs: dict[str, list[Run]] = {tool: [] for tool in tools}
    problems: dict[str, str] = {}
    turns = [] if isinstance(workload, Memory) else [(tool, False) for tool in tools if tool in ("native", "c2sr")]
    for number in range(rounds):
        first = number % len(tools)
        turns += [(tool, True) for tool in tools[first:] + tools[:first]]
    for tool, counts in turns:
        if cold:
            shutil.rmtree(home)
            home.mkdir()
        try:
            if tool not in problems:
                runs[tool] += [measure(workload, tool, home)] * counts
        except Failed as reason:
            problems[tool] = f"no figure: {reason}"
    print(f"  {'':10}" + "".join(f"{title:36}" for title, _, _ in columns(workload)).rstrip())
    for tool in tools:
        # Beside the millisecond that true takes, a ratio would say nothing.
        native = (
            [] if tool == "native" or "native" in problems or isinstance(workload, Nothing) else runs.get("native", [])
        )
        text = problems.get(tool) or "".join(f"{cell(column, runs[tool], native):36}" for column in columns(workload))
        print(f"  {tool:10}{text.rstrip()}")
    if runs.get("c2sr") and "c2sr" not in problems:
        report_traces(workload, runs["c2sr"])
    return not {"native", "c2sr"} & problems.keys()


@click.command(help=__doc__.partition("\n")[0])
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--tools", default=",".join(TOOLS), show_default=True, help="Which ones, with commas between them.")
@click.option("--rounds", type=click.IntRange(1), help="By default 5, after a warm-up; 15 for true, and 1 for memory.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Times the work; tar's is fixed.")
@click.option("--cold", is_flag=True, help="Give each run an empty home, so that no tool finds a cache of its own.")
@click.option("--folder", type=click.Path(exists=True, file_okay=False), help="Work on this folder's file system.")
def main(names: tuple[str, ...], tools: str, rounds: int | None, scale: float, cold: bool, folder: str | None) -> None:
    chosen, succeeded = list(dict.fromkeys(tools.split(","))), True
    if not set(chosen) <= set(TOOLS):
        raise click.BadParameter(f"choose from {', '.join(TOOLS)}", param_hint="--tools")
    print(LEGEND)
    os.umask(0o022)  # nginx's workers may be another user
    for name in names or WORKLOADS:
        kind = WORKLOADS[name]
        if missing := [program for program in kind.needs if not shutil.which(program, path=ENV["PATH"])]:
            print(f"\n{name}: not measured, for want of {' and '.join(missing)}")
            continue
        # The long run is about c2sr's memory alone, and would take the peers many minutes.
        taking_part = [tool for tool in chosen if kind is not Memory or tool in ("native", "c2sr")]
        if not taking_part:
            continue
        with tempfile.TemporaryDirectory(prefix="c2sr-benchmark-", dir=folder) as scratch:
            os.chmod(scratch, 0o755)
            (home := Path(scratch, "home").absolute()).mkdir()
            workload = kind(home.parent, scale)
            workload.prepare()
            times = rounds or {Memory: 1, Nothing: 15}.get(kind, 5)
            print(f"\n{name}: {workload.title}; rounds: {times}", flush=True)
            succeeded &= compare(workload, taking_part, times, home, cold)
    sys.exit(not succeeded)


if __name__ == "__main__":
    main()
