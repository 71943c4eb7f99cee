"""The catalog against CompilerGym's `Datasets`, on ten folders of 2,000 small files each.

    python -m benchmarks.catalog [--peer-python PYTHON]

`PYTHON` belongs to an environment with `compiler_gym` 0.2.5, whose pins conflict with ours.
Each side runs the same calls in a process of its own, on a warm file cache. A figure is the best of
three rounds in CPU time. Listing starts from new datasets, and the other cases from listed ones.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, report

DATASETS, FOLDERS, FILES = 10, 20, 100

OURS = """
from sysmill.catalog import Datasets, FilesDataset

def dataset(root):
    return FilesDataset(f"benchmark://{root.name}", root, ".bc")
"""
THEIRS = """
from compiler_gym.datasets import Datasets, FilesDataset

def dataset(root):
    name = f"benchmark://{root.name}"
    return FilesDataset(root, ".bc", name=name, description="", license="", site_data_base=root)
"""
CASES = """
import json, pathlib, sys, time
import numpy as np

def make():
    return Datasets([dataset(root) for root in sorted(pathlib.Path(sys.argv[1]).iterdir())])

def rate(work):
    start = time.process_time()
    return len(work()) / (time.process_time() - start)

listed, rng = make(), np.random.default_rng(0)
uris, draws = list(listed.benchmark_uris()), range(1000)
cases = {
    "list URIs": lambda: list(make().benchmark_uris()),
    "look up": lambda: [listed.benchmark(uri) for uri in uris[::3]],
    "draw": lambda: [listed.random_benchmark(rng) for _ in draws],
    "draw by size": lambda: [listed.random_benchmark(rng, weighted=True) for _ in draws],
}
print(json.dumps({name: max(rate(work) for _ in range(3)) for name, work in cases.items()}))
"""


def rows(work: Path, peer_python: str | None = None) -> Iterator[Row]:
    root = work / "catalog"
    for number in range(DATASETS * FOLDERS):
        (folder := root / f"set{number % DATASETS}-v0/folder{number}").mkdir(parents=True)
        for file in range(FILES):
            (folder / f"program{file}.bc").write_bytes(b"BC")
    theirs = _rates(peer_python, THEIRS, root) if peer_python else {}
    for case, ours in _rates(sys.executable, OURS, root).items():
        peer = "CompilerGym" if theirs else ""
        yield Row(f"catalog: {case}", "benchmarks/s", ours, peer, theirs.get(case))


def _rates(python: str, setup: str, root: Path) -> dict[str, float]:
    return json.loads(subprocess.check_output([python, "-c", setup + CASES, root]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    with tempfile.TemporaryDirectory() as folder:
        report(rows(Path(folder), parser.parse_args().peer_python))
