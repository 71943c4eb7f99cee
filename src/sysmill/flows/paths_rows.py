"""The rows that one workload adds to a `flow-paths` table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.core.errors import BadInput
from sysmill.core.inputs import Input, Job
from sysmill.core.kind import Converted, Piece
from sysmill.flows.maps import Mapper
from sysmill.flows.npy import for_kernel
from sysmill.flows.options import PathOptions
from sysmill.flows.records import PathSample
from sysmill.flows.workload import Folder, Run, Workload


def convert_workload(
    item: Input, job: Job, options: PathOptions, schemas: dict[str, pa.Schema]
) -> Converted:
    """Return the rows of one workload folder."""
    folder = Folder(item, job)
    workload = folder.workload(options)
    mapper, n_flows = Mapper(workload, options), len(workload.sizes)
    params, targets, unfinished, foreground = [], [], [], []
    for sample in folder.samples:
        params.append(_model_params(folder.settings(sample), workload.n_hosts))
        run = folder.run(sample, workload)
        target, n_foreground = mapper.target_map(run)
        targets.append(target)
        foreground.append(n_foreground)
        unfinished.append(n_flows - len(run.ids))
        if unfinished[-1] / n_flows > options.max_unfinished:
            raise BadInput(
                "unfinished",
                f"{sample.results[0]}: {unfinished[-1]} of {n_flows} flows never finished, and "
                f"max_unfinished is {options.max_unfinished:g}. The slowest flows are missing "
                "from such a run. Simulate for longer, or exclude the sample.",
            )
    maps, split = mapper.input_maps(), job.split_of(folder.name)

    shared = {
        "input": item.name,
        "group": folder.name,
        "workload": folder.name,
        "split": split,
        "n_hosts": workload.n_hosts,
        "n_flows": n_flows,
    }
    per_sample = {name: [value] * len(targets) for name, value in shared.items()} | {
        "sample": [sample.tag for sample in folder.samples],
        "params": _rows(np.array(params, np.float32)),
        "target": _rows(np.concatenate([target.slowdowns for target in targets])),
        "target_counts": _rows(np.concatenate([target.counts for target in targets])),
        "n_unfinished": unfinished,
        "n_foreground": foreground,
    }
    all_maps = pa.array([0, len(maps.counts)], pa.int32())
    per_workload = {name: [value] for name, value in shared.items()} | {
        "link_rate": [workload.link_rate],
        "flowsim": [workload.fluid_source],
        "maps": pa.ListArray.from_arrays(all_maps, _rows(maps.slowdowns)),
        "counts": pa.ListArray.from_arrays(all_maps, _rows(maps.counts)),
    }
    parts = {
        part: _batch(per_workload if part == "workloads" else per_sample, schema)
        for part, schema in schemas.items()
    }
    counts = {
        "unfinished_flows": sum(unfinished),
        "flowsim_runs": int(workload.fluid_source == "computed"),
    }
    return Converted([Piece(split, parts)], counts)


def path_samples(piece: Piece) -> Iterator[PathSample]:
    """Return the rows of one workload as records."""
    data, workload = piece.parts["data"], piece.parts["workloads"]
    shared = workload.select(["workload", "link_rate", "flowsim"]).to_pylist()[0]
    shared |= {name: _matrix(workload[name][0].values) for name in ("maps", "counts")}
    arrays = {name: _matrix(data[name]) for name in ("params", "target", "target_counts")}
    for row, line in enumerate(piece.parts["index"].drop_columns("split").to_pylist()):
        yield PathSample(**line, **shared, **{name: array[row] for name, array in arrays.items()})


def load_kernels(options: PathOptions) -> None:
    """Map a single flow, which loads what every workload needs."""
    one, ends = for_kernel(np.ones(1), np.int64), for_kernel(np.array([[0, 2]]), np.int32)
    mapper = Mapper(Workload(3, 1.0, one, ends, for_kernel(one, np.float64), "file"), options)
    mapper.target_map(Run(for_kernel(one - 1, np.int64), one, one, str, str, str))
    _rows(mapper.input_maps().counts)


def _model_params(settings: list[float], n_hosts: int) -> list[float]:
    """Return the 19 numbers by which m3's model knows a path and its network configuration."""
    hosts = [n_hosts == 3, n_hosts == 5, n_hosts == 7]
    bdp_packets, pfc_off = 2.5 * (n_hosts - 1), settings[3] != 1
    return [*hosts, bdp_packets, *settings[1:4], pfc_off, *settings[4:]]


def _batch(columns: dict[str, Any], schema: pa.Schema) -> pa.RecordBatch:
    arrays = [pa.array(columns[field.name], field.type) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _rows(rows: NDArray[Any]) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.reshape(-1)), rows.shape[1])


def _matrix(rows: pa.FixedSizeListArray) -> NDArray[Any]:
    return rows.flatten().to_numpy().reshape(len(rows), -1)
