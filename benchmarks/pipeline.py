"""What the pipeline itself costs: start-up, builds with little to do, growth, and Flink.

    python -m benchmarks.pipeline [start] [idle] [growth] [flink]

`idle` uses 100,000 one-step logs. `growth` and `flink` use hard links to the demo's inputs, each
of which counts as an input of its own. Every build has two workers.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import WORKERS, Run, build_table, run_sysmill
from sysmill.core.source import PACKAGE
from sysmill.store.folder import CLOCK_GRAIN_NS

DEMO = PACKAGE / "demo/inputs"
CLUSTER = [sys.executable, str(Path(__file__).parent.parent / "launch/flink/cluster")]
KINDS = {"mlgo-logs": ("logs", 200), "flow-paths": ("sims", 60), "binary-graphs": ("bin", 30)}
"""Each kind's folder in the demo, and how many copies of it are the smaller input."""
SMALL_INPUTS = 100_000


def start(work: Path) -> Iterator[tuple[str, str]]:
    yield "`sysmill --help`", f"{statistics.median(_timed('--help') for _ in range(9)):.2f} s"
    cold = _timed("demo", work / "cold", SYSMILL_CACHE=str(work / "cache"))
    yield "`sysmill demo`, compiling kernels", f"{cold:.1f} s"
    runs = [_timed("demo", work / str(n), SYSMILL_CACHE=str(work / "cache")) for n in range(3)]
    yield "`sysmill demo`, kernels compiled", f"{statistics.median(runs):.1f} s"


def idle(work: Path) -> Iterator[tuple[str, str]]:
    header = json.dumps({"features": [{"name": "x", "type": "int64_t", "shape": [1]}]})
    for number in range(SMALL_INPUTS):
        path = work / f"logs/{number % 100}/{number}.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'{header}\n{{"observation": 0}}\n{number:08d}\n')
    time.sleep(CLOCK_GRAIN_NS / 1e9)  # as after a night: no file is newer than its stamp can show

    def build() -> Run:
        return build_table(work, "mlgo-logs", [work / "logs"])

    first = build()
    manifest = (work / "out/manifests/00000001.json").stat().st_size
    yield f"{SMALL_INPUTS:,} small inputs, first build", f"{_cost(first)}, manifest {manifest:,} B"
    yield "the same, nothing changed", _cost(build())
    path.write_text(path.read_text().replace(f"{number:08d}", "modified"))
    changed = build()
    redone = json.loads(changed.stdout)["tables"]["table"]["processed"] / SMALL_INPUTS
    yield "the same, one input changed", f"{_cost(changed)}, {redone:.1%} of the inputs redone"


def growth(work: Path) -> Iterator[tuple[str, str]]:
    for kind, (folder, copies) in KINDS.items():
        build_table(work / kind / "warm", kind, [DEMO / folder])
        small, large = (_build_copies(work / kind, kind, n) for n in (copies, 10 * copies))
        inputs = json.loads(large.stdout)["tables"]["table"]["inputs"]
        ratios = f"{large.seconds / small.seconds:.1f}x the time, "
        ratios += f"{large.worker_mb / small.worker_mb:.2f}x a worker's memory"
        yield f"`{kind}`, {inputs // 10:,} to {inputs:,} inputs", f"{ratios}; {_cost(large)}"
        shutil.rmtree(work / kind)


def flink(work: Path) -> Iterator[tuple[str, str]]:
    """Start-up is what a build of one copy takes on the same runner."""
    kind, copies = "binary-graphs", 2200
    control = [*CLUSTER, "--folder", str(work / "cluster")]
    local = [_build_copies(work / "local", kind, n).seconds for n in (1, 2, copies)][1:]
    options = subprocess.check_output([*control, "up"], text=True).split()
    try:
        remote = [_build_copies(work / "flink", kind, n, options).seconds for n in (1, 2)][1:]
        with _watch_pools(work / "cluster") as spent:
            remote.append(_build_copies(work / "flink", kind, copies, options).seconds)
    finally:
        subprocess.check_call([*control, "down"])
    share = (local[1] - local[0]) / (remote[1] - remote[0])
    yield "local runner", f"{local[1]:.0f} s, of which {local[0]:.1f} s start-up"
    yield "Flink, two task managers", f"{remote[1]:.0f} s, of which {remote[0]:.1f} s start-up"
    yield "Flink's throughput, start-up aside", f"{share:.0%} of the local runner's"
    each = " and ".join(f"{sum(by_process.values()):.0f} s" for by_process in spent)
    yield "CPU time of each task manager's workers", each


def _build_copies(work: Path, kind: str, copies: int, beam: list[str] | None = None) -> Run:
    source, folder = work / "source", work / str(copies)
    shutil.copytree(DEMO / KINDS[kind][0], source, dirs_exist_ok=True)
    for copy in range(copies):
        shutil.copytree(source, folder / f"in/{copy}", copy_function=os.link)
    (folder / "mill.toml").write_text(
        f'output = "out"\n[tables.table]\nkind = "{kind}"\ninputs = ["in"]\n'
    )
    os.sync()
    return run_sysmill(
        "build", folder / "mill.toml", "--workers", WORKERS, "--json", "--", *beam or []
    )


@contextlib.contextmanager
def _watch_pools(cluster: Path) -> Iterator[list[dict[int, float]]]:
    """Yield, for each pool, the CPU time of each process below it. These end with their job."""
    pools = [psutil.Process(int(file.read_text())) for file in cluster.glob("pool-*.pid")]
    spent: list[dict[int, float]] = [{} for _ in pools]
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(1):
            for pool, seconds in zip(pools, spent, strict=True):
                with contextlib.suppress(psutil.Error):
                    seconds |= {p.pid: sum(p.cpu_times()[:2]) for p in pool.children(True)}

    threading.Thread(target=watch).start()
    try:
        yield spent
    finally:
        ended.set()


def _timed(*arguments: object, **variables: str) -> float:
    command, started = [sys.executable, "-m", "sysmill", *map(str, arguments)], time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    return time.perf_counter() - started


def _cost(run: Run) -> str:
    return f"{run.seconds:.1f} s, {run.peak_mb:.0f} MB"


if __name__ == "__main__":
    cases = {case.__name__: case for case in (start, idle, growth, flink)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default all")
    print("| Case | Figure |\n| --- | --- |")
    for name in parser.parse_args().cases or cases:
        with tempfile.TemporaryDirectory() as folder:
            for case, figure in cases[name](Path(folder)):
                print(f"| {case} | {figure} |", flush=True)
