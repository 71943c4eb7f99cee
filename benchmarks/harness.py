"""What every benchmark shares: timing a command or a call, and printing a comparison."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

WORKERS = 2


class Row(NamedTuple):
    """One figure beside its peer's, both measured in this run. More is better."""

    case: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    peak_mb: float | None = None


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    """The largest resident memory of any one process."""
    stdout: str
    worker_mb: float
    """The same, leaving out the launcher."""


def run_sysmill(*arguments: object) -> Run:
    """Time the whole command, start-up included."""
    command = [sys.executable, "-m", "sysmill", *map(str, arguments)]
    env = os.environ | {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
    start, launcher, worker, stdout = time.perf_counter(), 0, 0, None
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env, text=True) as running:
        process = psutil.Process(running.pid)
        while stdout is None:
            with contextlib.suppress(psutil.Error):
                launcher = max(launcher, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children())])
            with contextlib.suppress(subprocess.TimeoutExpired):
                stdout, _ = running.communicate(timeout=0.1)
    if running.returncode:
        raise subprocess.CalledProcessError(running.returncode, command)
    return Run(time.perf_counter() - start, max(launcher, worker) / 1e6, stdout, worker / 1e6)


def build_table(folder: Path, kind: str, inputs: Iterable[Path], **options: Any) -> Run:
    """Build the table `table` into `folder/out`."""
    settings = {"kind": kind, "inputs": [str(path) for path in inputs], **options}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mill.toml").write_text('output = "out"\n[tables.table]\n' + "".join(lines))
    return run_sysmill("build", folder / "mill.toml", "--workers", WORKERS, "--json")


def rate(work: Callable[[], float], seconds: float = 2.0) -> float:
    """Call `work`, which returns how much it did, once to warm up and then for `seconds`."""
    work()
    done, start = 0.0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        done += work()
    return done / elapsed


def report(rows: Iterable[Row]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("| Case | sysmill | Peer | Peer's figure | Ratio | Peak MB |\n" + "| --- " * 6 + "|")
    for row in rows:
        theirs = f"{_figure(row.theirs)} {row.unit}" if row.theirs else ""
        ratio = f"{_figure(row.ours / row.theirs)}x" if row.theirs else ""
        peak = f"{row.peak_mb:.0f}" if row.peak_mb else ""
        cells = [row.case, f"{_figure(row.ours)} {row.unit}", row.peer, theirs, ratio, peak]
        print(f"| {' | '.join(cells)} |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
