"""The catalog against CompilerGym's `Datasets`, on ten folders of 2,000 small files each.

The peer is `compiler-gym-env`, an environment with `compiler_gym` 0.2.5, whose pins conflict with
ours. Each side runs the same calls in a process of its own, on a warm file cache. A figure is the
best of ten rounds in CPU time. Listing starts from new datasets, and the other cases from listed
ones. The limit of listing is a bare `os.walk`, which sorts and names nothing.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, peer_path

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
import json, os, pathlib, sys, time
import numpy as np

def make():
    return Datasets([dataset(root) for root in sorted(pathlib.Path(sys.argv[1]).iterdir())])

def rate(work):
    start = time.process_time()
    return len(work()) / (time.process_time() - start)

listed, rng = make(), np.random.default_rng(0)
uris, draws = list(listed.benchmark_uris()), range(300)
cases = {
    "limit": lambda: [name for _, _, names in os.walk(sys.argv[1]) for name in names],
    "list URIs": lambda: list(make().benchmark_uris()),
    "look up": lambda: [listed.benchmark(uri) for uri in uris[::11]],
    "draw": lambda: [listed.random_benchmark(rng) for _ in draws],
    "draw by size": lambda: [listed.random_benchmark(rng, weighted=True) for _ in draws],
}
rounds = [{name: rate(work) for name, work in cases.items()} for _ in range(10)]
print(json.dumps({name: max(one[name] for one in rounds) for name in cases}))
"""


def rows(work: Path) -> Iterator[Row]:
    root = work / "catalog"
    for number in range(DATASETS * FOLDERS):
        (folder := root / f"set{number % DATASETS}-v0/folder{number}").mkdir(parents=True)
        for file in range(FILES):
            (folder / f"program{file}.bc").write_bytes(b"BC")
    peer = peer_path("compiler-gym-env/bin/python")
    theirs = _rates(str(peer), THEIRS, root) if peer else {}
    ours = _rates(sys.executable, OURS, root)
    limit = ours.pop("limit")
    for case, rate in ours.items():
        row = Row(f"catalog: {case}", "benchmarks/s", rate, "CompilerGym", theirs.get(case))
        yield row._replace(limit="os.walk", at_limit=limit) if case == "list URIs" else row


def _rates(python: str, setup: str, root: Path) -> dict[str, float]:
    return json.loads(subprocess.check_output([python, "-c", setup + CASES, root]))
