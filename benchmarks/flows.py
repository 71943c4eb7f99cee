"""Speed, size and memory of the flow tables.

    python -m benchmarks.flows [--m3 CHECKOUT] [--flowsim LIBRARY]

`--m3` is a checkout of github.com/netiken/m3, and `--flowsim` the shared library that its
`clibs/Makefile` builds. Without them the rows have no peer. All inputs are random.

- Builds are whole commands on two workers, start-up included. Their folders are hard links to six
  workloads of 60,000 to 420,000 flows. m3's dataset is timed in this process on those six, and
  credited with twice its rate.
- The size on disk is that of the shards and the manifest of those six.
- Batches are shuffled, of 256 rows, and in m3's layout. m3 reads its own `feat_*.npz` and collates.
- flowSim runs on 7 hosts, at a load of 0.6 on the edge links, and at 5 times their capacity.
- Raw text is the parsing and checking of one sample, against a loop that splits each line.
- Logs are built on one worker, since one file is one input. The peer is a script with pandas that
  reads the columns, derives the slowdown, takes its percentiles by size and writes Parquet.
"""

import argparse
import ctypes
import importlib.util
import itertools
import sys
import tempfile
import time
import types
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sysmill
from benchmarks.harness import WORKERS, Row, build_table, rate, report
from sysmill.flows import flowsim
from sysmill.flows.workload import run_from_text

HPCC_LINE = "%d %08x %08x 10000 100 %d %d %d %d"


def draw_flows(rng, n_hosts, n_flows, load):
    """Return sizes, arrivals and ends. All pairs of hosts are equally likely."""
    sizes = rng.lognormal(8.5, 1.5, n_flows).astype(np.int64) + 50
    ends = rng.choice(list(itertools.combinations(range(n_hosts), 2)), n_flows).astype(np.int32)
    gap_ns = sizes[ends[:, 0] == 0].sum() * 0.84 / load / n_flows
    return sizes, 10**9 + rng.exponential(gap_ns, n_flows).cumsum().astype(np.int64), ends


def draw_run(rng, sizes, arrivals):
    """Return ids in order of finishing, with their completion and ideal times."""
    ideal = (sizes * 0.84).astype(np.int64) + 4000
    fct = (ideal * (1 + rng.exponential(1, len(sizes)))).astype(np.int64)
    ids = np.argsort(arrivals + fct)
    return ids, fct[ids], ideal[ids]


def hpcc_text(rng, sizes, arrivals, ends):
    ids, fct, ideal = draw_run(rng, sizes, arrivals)
    lines = np.column_stack(
        [ids, 0x0B000001 + 256 * ends[ids], sizes[ids], arrivals[ids], fct, ideal]
    )
    return "".join(f"{HPCC_LINE % tuple(line)}\n" for line in lines.tolist()).encode()


def write_workloads(root):
    """Write six folders of 20 samples, and return m3's list of those."""
    entries = []
    for shard, n_hosts in enumerate([3, 5, 7] * 2):
        rng = np.random.default_rng(shard)
        sizes, arrivals, ends = draw_flows(rng, n_hosts, 10_000 * n_hosts * (n_hosts - 1), 0.6)
        folder = root / f"shard{shard}_nflows20000_nhosts{n_hosts}_lr10Gbps"
        folder.mkdir(parents=True)
        arrays = {"fsize": sizes, "fsd": ends, "fct_flowsim": flowsim(sizes, arrivals, ends)}
        for tag in (f"_s{sample}" for sample in range(20)):
            run = *draw_run(rng, sizes, arrivals), rng.uniform(0, 50, 15)
            arrays |= {
                k + tag: v for k, v in zip(["fid", "fct", "fct_i", "param"], run, strict=True)
            }
            entries.append((folder.name, (0, n_hosts - 1), tag))
        for name, values in arrays.items():
            np.save(folder / name, values)
    return entries


def link_copies(originals, root, n_folders, n_samples):
    unwanted = tuple(f"_s{sample}.npy" for sample in range(n_samples, 20))
    for shard, original in zip(range(n_folders), itertools.cycle(sorted(originals.iterdir()))):
        copy = root / f"shard{shard}_{original.name.partition('_')[2]}"
        copy.mkdir(parents=True)
        for path in original.glob("*.npy"):
            if not path.name.endswith(unwanted):
                (copy / path.name).hardlink_to(path)
    return root


def import_m3(checkout):
    """Import m3's `util/dataset.py`, without the plotting libraries of its `util/utils.py`."""
    sys.path.insert(0, str(checkout))
    sys.modules["util.utils"] = types.SimpleNamespace(decode_dict=None)
    return importlib.import_module("util.dataset")


def path_rows(work, m3):
    entries = write_workloads(originals := work / "originals")
    build_table(work / "six", "flow-paths", [originals])  # which also fills the cache of kernels
    computed = cached = per_mb = None
    if m3:
        peer = m3.PathDataset_Context(entries, str(originals), 10, 1, True)
        start = time.perf_counter()
        for index in range(len(peer)):
            peer[index]
        computed = WORKERS * len(peer) / (time.perf_counter() - start)
        peer.use_first_epoch_logic = False
        order = np.random.default_rng(0).integers(len(peer), size=256)
        cached = rate(lambda: len(m3.my_collate([peer[index] for index in order])[2]))
        per_mb = len(peer) / megabytes(originals.glob("*/feat_*.npz"))
    for n_folders, n_samples in [(600, 20), (6000, 1)]:
        inputs = link_copies(originals, work / f"sims{n_samples}", n_folders, n_samples)
        run = build_table(work / f"paths{n_samples}", "flow-paths", [inputs])
        ours = n_folders * n_samples / run.seconds
        case = f"flow-paths build, {n_samples} per folder"
        yield Row(case, "samples/s", ours, "m3's dataset", computed, run.peak_mb)
    ours = len(entries) / megabytes(
        [*work.glob("six/out/tables/*/*/*"), *work.glob("six/out/manifests/*")]
    )
    yield Row("flow-paths on disk", "samples/MB", ours, "feat_*.npz", per_mb)
    table = sysmill.open(work / "paths20/out", cache=work / "cache").table("table")
    batches = table.batches(256).to_torch(layout="m3")
    ours = rate(lambda: sum(len(batch[2]) for batch in batches))
    yield Row("flow-paths batches", "samples/s", ours, "m3's dataset, cached", cached)


def megabytes(paths):
    return sum(path.stat().st_size for path in paths) / 1e6


class FlowSimResult(ctypes.Structure):
    _fields_ = [("fct", ctypes.POINTER(ctypes.c_double)), ("others", ctypes.c_void_p * 3)]


def c_flowsim(library, sizes, arrivals, ends):
    """Call m3's program for a one-layer path of 7 hosts at 10 Gbit/s."""
    library.get_fct_mmf.restype = FlowSimResult
    arrays = [arrivals.astype(float), sizes.astype(float), *ends.T.copy(), np.int32([1, 4])]
    *flows, link_factors = (array.ctypes.data_as(ctypes.c_void_p) for array in arrays)
    result = library.get_fct_mmf(len(sizes), *flows, 7, link_factors, 2, 8, 2, 10)
    return np.ctypeslib.as_array(result.fct, sizes.shape)


def flowsim_rows(library):
    for case, n_flows, load in [("normal load", 400_000, 0.6), ("overloaded", 30_000, 5)]:
        flows, theirs = draw_flows(np.random.default_rng(0), 7, n_flows, load), None
        if library:
            start = time.perf_counter()
            expected = c_flowsim(library, *flows)
            theirs = n_flows / (time.perf_counter() - start)
            if load < 1:  # m3 takes shares within 1e-4 Gbit/s for equal, which overload reaches
                np.testing.assert_allclose(flowsim(*flows), expected, rtol=1e-6)
        ours = rate(lambda flows=flows: len(flowsim(*flows)))
        yield Row(f"flowSim, {case}", "flows/s", ours, "m3's C program", theirs)


def convert_line_by_line(text):
    ids, fcts, ideals = [], [], []
    for line in text.decode().splitlines():
        fields = line.split()
        if int(fields[4]) == 100:
            ids.append(int(fields[0]))
            fcts.append(int(fields[7]))
            ideals.append(int(fields[8]))
    return np.array(ids), np.maximum(fcts, ideals), np.array(ideals)


def convert_with_pandas(log, out):
    import pandas as pd

    names = ["flow", "src", "dst", "sport", "dport", "size", "start", "fct", "ideal"]
    flows = pd.read_csv(log, sep=" ", names=names, dtype={"src": "category", "dst": "category"})
    flows["slowdown"] = (flows["fct"] / flows["ideal"]).clip(lower=1)
    for _, bucket in flows.groupby(np.digitize(flows["size"], [1000, 10_000, 50_000])):
        np.percentile(bucket[["slowdown", "fct"]], range(1, 101), axis=0, method="nearest")
    flows.to_parquet(out, compression="zstd")


def text_rows(work):
    rng = np.random.default_rng(0)
    flows = draw_flows(rng, 7, 400_000, 0.6)
    text = hpcc_text(rng, *flows)
    content = np.frombuffer(text, np.uint8)
    ours = rate(lambda: len(run_from_text("", content, flows[0]).ids))
    theirs = rate(lambda: len(convert_line_by_line(text)[0]))
    yield Row("raw ns-3 text", "lines/s", ours, "line by line in Python", theirs)

    (log := work / "fct.txt").write_bytes(text)
    build_table(work / "first", "flow-logs", [log])
    copies, theirs = 50, None
    log.write_bytes(text * copies)
    run = build_table(work / "logs", "flow-logs", [log])
    if importlib.util.find_spec("pandas"):
        start = time.perf_counter()
        convert_with_pandas(log, work / "pandas.parquet")
        theirs = copies * 400_000 / (time.perf_counter() - start)
    case, ours = (
        f"flow-logs build, one {megabytes([log]):,.0f} MB log",
        copies * 400_000 / run.seconds,
    )
    yield Row(case, "flows/s", ours, "pandas", theirs, run.peak_mb)


def rows(work: Path, m3: Path | None = None, flowsim_library: Path | None = None) -> Iterator[Row]:
    measured = itertools.chain(
        flowsim_rows(flowsim_library and ctypes.CDLL(str(flowsim_library.resolve()))),
        text_rows(work),
        path_rows(work, m3 and import_m3(m3)),
    )
    return (row if row.theirs else row._replace(peer="") for row in measured)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--m3", type=Path, metavar="CHECKOUT")
    parser.add_argument("--flowsim", type=Path, metavar="LIBRARY")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report(rows(Path(folder), arguments.m3, arguments.flowsim))
