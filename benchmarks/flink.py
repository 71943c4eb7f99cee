"""A build of a minute on Flink, with two task managers, against the local runner.

The inputs are hard links to the demo's binaries. Start-up is what a build of two copies takes on
the same runner. This needs Java, and Maven to fetch Flink.
"""

import contextlib
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Row
from benchmarks.pipeline import build_copies

CLUSTER = [sys.executable, str(Path(__file__).parent.parent / "launch/flink/cluster")]
KIND, COPIES = "binary-graphs", 2200


def rows(work: Path) -> Iterator[Row]:
    if not (shutil.which("java") and shutil.which("mvn")):
        return
    control = [*CLUSTER, "--folder", str(work / "cluster")]
    local = [build_copies(work / "local", KIND, n).seconds for n in (1, 2, COPIES)][1:]
    options = subprocess.check_output([*control, "up"], text=True).split()
    try:
        remote = [build_copies(work / "flink", KIND, n, options).seconds for n in (1, 2)][1:]
        with _watch_pools(work / "cluster") as spent:
            remote.append(build_copies(work / "flink", KIND, COPIES, options).seconds)
    finally:
        subprocess.check_call([*control, "down"])
    yield Row("Flink: start-up", "s", remote[0], limit="local runner", at_limit=local[0])
    case, seconds = "Flink: a build, start-up aside", remote[1] - remote[0]
    yield Row(case, "s", seconds, limit="local runner", at_limit=local[1] - local[0])
    for number, by_process in enumerate(spent, 1):
        yield Row(f"Flink: CPU time below task manager {number}", "s", sum(by_process.values()))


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
