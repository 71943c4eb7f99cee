"""Functions a second from binaries, against smda.

    python -m benchmarks.binaries [FOLDER]

The inputs are the x86 and ARM programs and libraries of 50 kB to 4 MB in FOLDER (by default
/usr/bin), up to 400 MB of them in name order. No two are alike, so nothing is gained by having seen
an input before. Every function counts, whatever its size.

- Builds are whole commands on two workers, with start-up and with compiled kernels. smda (`pip
  install smda`) runs on two processes over every n-th input, 1.5 MB in all, after a warm-up.
- A first file is one conversion in a process that has lifted no instruction yet, against smda on
  the same file.
- The demo's binaries, converted again and again in one process, give the rate of each graph kind
  once every instruction has a template.
"""

import argparse
import hashlib
import importlib.util
import json
import logging
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.harness import WORKERS, Row, build_table, rate, report
from sysmill.core.source import PACKAGE

DEMO = PACKAGE / "demo" / "inputs" / "bin"
EVERY_FUNCTION = {"min_nodes": 1, "max_nodes": 10**6, "dedup": False}
SMDA_MACHINES = (3, 62, 40, 183)
UNIT = "functions/s"


def choose_inputs(folder: Path, most_bytes: float = 400e6) -> list[Path]:
    chosen, total = {}, 0
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink() and 50e3 < path.stat().st_size < 4e6:
            content = path.read_bytes()
            if content[:4] == b"\x7fELF" and content[16] in (2, 3) and content[18] in SMDA_MACHINES:
                chosen.setdefault(hashlib.sha256(content).digest(), path)
                if (total := total + len(content)) > most_bytes:
                    break
    return list(chosen.values())


def with_smda(path: Path) -> int:
    from smda.Disassembler import Disassembler

    logging.disable()
    return len(list(Disassembler().disassembleUnmappedBuffer(path.read_bytes()).getFunctions()))


def with_sysmill(path: Path, graph: str = "cfg") -> int:
    from sysmill.binaries.kind import GraphOptions
    from sysmill.binaries.rows import convert_binary

    options = GraphOptions(graph=graph, **EVERY_FUNCTION)
    converted = convert_binary(path.name, np.fromfile(path, np.uint8), options, lambda _: "train")
    return sum(len(piece.parts["index"]) for piece in converted.pieces)


def first_file_rates(path: Path, has_smda: bool) -> tuple[float, float | None]:
    from sysmill.binaries.rows import warm_up

    def timed(convert):
        start = time.perf_counter()
        return convert(path) / (time.perf_counter() - start)

    warm_up("cfg")
    if has_smda:
        with_smda(next(DEMO.glob("*x86_64*")))
    return timed(with_sysmill), timed(with_smda) if has_smda else None


def smda_rate(inputs: list[Path]) -> float:
    small = [path for path in inputs if path.stat().st_size < 400e3]
    sample = small[:: max(1, round(sum(path.stat().st_size for path in small) / 1.5e6))]
    with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
        list(pool.map(with_smda, list(DEMO.glob("*x86_64*"))))
        start = time.perf_counter()
        functions = sum(pool.map(with_smda, sorted(sample, key=lambda p: -p.stat().st_size)))
        return functions / (time.perf_counter() - start)


def rows(work: Path, folder: Path = Path("/usr/bin")) -> Iterator[Row]:
    inputs, has_smda = choose_inputs(folder), bool(importlib.util.find_spec("smda"))
    peer, theirs = ("smda", smda_rate(inputs)) if has_smda else ("", None)
    megabytes = sum(path.stat().st_size for path in inputs) / 1e6
    for graph in ("cfg", "dataflow"):
        build_table(work / f"warm-{graph}", "binary-graphs", [DEMO], graph=graph)
        run = build_table(work / graph, "binary-graphs", inputs, graph=graph, **EVERY_FUNCTION)
        ours = json.loads(run.stdout)["tables"]["table"]["rows"] / run.seconds
        case = f"Build `{graph}` graphs of {len(inputs)} different binaries, {megabytes:.0f} MB"
        yield Row(
            case, UNIT, ours, *((peer, theirs) if graph == "cfg" else ("", None)), run.peak_mb
        )

    first = min(inputs, key=lambda path: abs(path.stat().st_size - 300e3))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        ours, theirs = pool.submit(first_file_rates, first, has_smda).result()
    yield Row("A process's first file, 0.3 MB", UNIT, ours, peer, theirs)

    for graph in ("cfg", "dataflow"):
        ours = rate(lambda graph=graph: sum(with_sysmill(path, graph) for path in DEMO.iterdir()))
        yield Row(f"The demo's small libraries to `{graph}` graphs, one process", UNIT, ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("/usr/bin"))
    with tempfile.TemporaryDirectory() as scratch:
        report(rows(Path(scratch), parser.parse_args().folder))
