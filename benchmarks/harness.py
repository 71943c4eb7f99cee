"""What every benchmark shares: its row of the table, its peers, and timing a command or a call."""

import contextlib
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

WORKERS = 2
SHAPES = ("tiny", "usual", "tenfold", "many small files", "one huge file")


class Row(NamedTuple):
    """One figure beside its peer's and its limit, all in one unit and measured in this run.

    Less is better if the unit is `s`. Otherwise more is.
    """

    case: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    peak_mb: float | None = None
    limit: str = ""
    at_limit: float | None = None


Timing = tuple[str, float]
"""What was run, and its seconds."""

Section = Callable[[Path], Iterable[Row]]
"""Measures once in an empty folder. What it leaves in that folder's parent, its next run finds."""


class Subject(NamedTuple):
    """A kind of input, for `matrix` to take through every interface."""

    name: str
    kind: str
    write_inputs: Callable[[Path, str], object]
    """Fills an empty folder with inputs of one of `shapes`."""
    peer: Callable[[Path], Timing | None]
    """Times the fastest other way to convert such a folder, start-up included, or gives None if
    that is not installed. A slow peer is timed on a sample, and its time scaled."""
    decoder: Callable[[Path], Timing] | None = None
    """Times the bare decoder on such a folder, where that is a tighter limit than the disk."""
    options: Mapping[str, Any] = {}
    shapes: tuple[str, ...] = SHAPES


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    """The largest resident memory of any one process."""
    stdout: str
    worker_mb: float
    """The same, leaving out the first process."""


def peer_path(name: str) -> Path | None:
    """Return a file or folder in `$SYSMILL_PEERS`, if it is there."""
    folder = os.environ.get("SYSMILL_PEERS")
    return path if folder and (path := Path(folder, name).absolute()).exists() else None


def run_python(*arguments: object, **variables: str) -> Run:
    """Time a whole process of this interpreter, with some more environment variables."""
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    start, launcher, worker, stdout = time.perf_counter(), 0, 0, None
    with subprocess.Popen(command, env=env, text=True, **pipes) as running:
        process = psutil.Process(running.pid)
        while stdout is None:
            with contextlib.suppress(psutil.Error):
                launcher = max(launcher, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children())])
            with contextlib.suppress(subprocess.TimeoutExpired):
                pause = 0.02 if time.perf_counter() - start < 0.3 else 0.2
                stdout, stderr = running.communicate(timeout=pause)
    if running.returncode:
        raise RuntimeError(f"{' '.join(command)} exited with {running.returncode}:\n{stderr}")
    return Run(time.perf_counter() - start, max(launcher, worker) / 1e6, stdout, worker / 1e6)


def run_sysmill(*arguments: object, **variables: str) -> Run:
    """Time the whole command, start-up included."""
    return run_python("-m", "sysmill", *arguments, **variables)


def build_table(
    folder: Path, kind: str, inputs: Iterable[Path], beam: Iterable[str] = (), **options: Any
) -> Run:
    """Build the table `table` into `folder/out`."""
    settings = {"kind": kind, "inputs": [str(path) for path in inputs], **options}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mill.toml").write_text('output = "out"\n[tables.table]\n' + "".join(lines))
    return run_sysmill("build", folder / "mill.toml", "--workers", WORKERS, "--json", "--", *beam)


def rate(work: Callable[[], float], seconds: float = 2.0) -> float:
    """Call `work`, which returns how much it did, once to warm up and then for `seconds`."""
    work()
    gc.collect()  # with a framework loaded, one full collection can outlast the timing
    done, start = 0.0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        done += work()
    return done / elapsed


def medians(runs: Sequence[Sequence[Row]]) -> list[Row]:
    """Join the runs of a section. Each figure is its own median, and ratios follow from those."""

    def median(cells: Sequence[Any]) -> Any:
        if isinstance(cells[0], str):
            return statistics.mode(cells)  # a limit may be another in each run
        figures = [cell for cell in cells if cell is not None]
        return statistics.median(figures) if figures else None

    return [Row(*map(median, zip(*rows, strict=True))) for rows in zip(*runs, strict=True)]


def report(rows: Iterable[Row]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("| Case | sysmill | Fastest peer | Lead | Limit | Gap | Peak MB |")
    print("| --- " * 7 + "|")
    for row in rows:
        turn = -1 if row.unit == "s" else 1
        cells = [row.case, f"{_figure(row.ours)} {row.unit}".strip()]
        for name, value, power in (row.peer, row.theirs, turn), (row.limit, row.at_limit, -turn):
            ratio = value and (row.ours / value) ** power
            cells += [f"{name}: {_figure(value)}", f"{_figure(ratio)}x"] if value else ["", ""]
        cells.append(_figure(row.peak_mb) if row.peak_mb else "")
        print(f"| {' | '.join(cells)} |".replace("  ", " "), flush=True)


def _figure(value: float) -> str:
    """Keep two digits: a third would be noise."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:#.2g}"
