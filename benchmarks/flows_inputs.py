"""Random workloads and completion logs for the flow benchmarks."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from benchmarks.flows_peers import LOG_COLUMNS
from sysmill.flows import flowsim

LOG_HOSTS = 320
BLOCK_FLOWS = 500_000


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


def log_text(rng, sizes, arrivals, as_csv=False):
    """Return a run as HPCC's nine columns, or as a CSV of them with a header."""
    ids, fct, ideal = draw_run(rng, sizes, arrivals)
    addresses = pa.array([f"{0x0B000001 + 256 * host:08x}" for host in range(LOG_HOSTS)])
    hosts = map(addresses.take, rng.integers(LOG_HOSTS, size=(2, len(ids))))
    ports = np.full(len(ids), 10_000), np.full(len(ids), 100)
    table = pa.table([ids, *hosts, *ports, sizes[ids], arrivals[ids], fct, ideal], LOG_COLUMNS)
    style = arrow_csv.WriteOptions(
        include_header=False, delimiter="," if as_csv else " ", quoting_style="none"
    )
    arrow_csv.write_csv(table, text := pa.BufferOutputStream(), style)
    return text.getvalue().to_pybytes()


def write_logs(folder, n_logs, n_flows, as_csv=False):
    """Write logs of different traces. A long one repeats its first `BLOCK_FLOWS` flows."""
    folder.mkdir(exist_ok=True)
    for number in range(n_logs):
        rng = np.random.default_rng([7, number])
        sizes, arrivals, _ = draw_flows(rng, 3, min(n_flows, BLOCK_FLOWS), 0.6)
        block = log_text(rng, sizes, arrivals, as_csv)
        with (folder / f"fct_{number}.{'csv' if as_csv else 'txt'}").open("wb") as file:
            file.write(f"{','.join(LOG_COLUMNS)}\n".encode() * as_csv)
            file.writelines([block] * (n_flows // len(sizes)))
    return folder


def write_workloads(root, n_folders, n_samples, flows_per_pair, n_different=6):
    """Write folders of 3, 5 and 7 hosts. After `n_different` they are hard links to those."""
    originals = []
    for shard in range(n_folders):
        n_hosts = 3 + 2 * (shard % 3)
        folder = root / f"shard{shard}_nflows{flows_per_pair}_nhosts{n_hosts}_lr10Gbps"
        folder.mkdir(parents=True)
        if shard < n_different:
            rng = np.random.default_rng([7, shard])
            _write_workload(folder, rng, n_hosts, n_samples, flows_per_pair)
            originals.append(list(folder.iterdir()))
        else:
            for path in originals[shard % n_different]:
                (folder / path.name).hardlink_to(path)
    return root


def _write_workload(folder, rng, n_hosts, n_samples, flows_per_pair):
    n_flows = flows_per_pair * n_hosts * (n_hosts - 1) // 2
    sizes, arrivals, ends = draw_flows(rng, n_hosts, n_flows, 0.6)
    arrays = {"fsize": sizes, "fsd": ends, "fct_flowsim": flowsim(sizes, arrivals, ends)}
    for sample in range(n_samples):
        run = *draw_run(rng, sizes, arrivals), rng.uniform(0, 50, 15)
        stems = [f"{stem}_s{sample}" for stem in ("fid", "fct", "fct_i", "param")]
        arrays |= dict(zip(stems, run, strict=True))
    for name, values in arrays.items():
        np.save(folder / name, values)
