"""The rows that one log adds to a `flow-logs` table."""

import contextlib
import posixpath
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sysmill.core.errors import BadInput
from sysmill.core.inputs import Input, Job, path_of
from sysmill.core.kind import Converted, Piece
from sysmill.flows import checks
from sysmill.flows.logs import columns
from sysmill.flows.logs.chunk import Chunk
from sysmill.flows.logs.formats import LogFile
from sysmill.flows.logs.spool import Spool
from sysmill.flows.logs.summary import finished, summarise
from sysmill.flows.logs.trace import TraceHash
from sysmill.flows.options import Format, LogOptions
from sysmill.flows.records import Flow

_LEAST = {
    "flow": (0, "a flow id"),
    "dport": (0, "a port"),
    "size": (1, "a size"),
    "start_ns": (0, "a start time in ns"),
    "fct_ns": (0, "a completion time in ns"),
    "ideal_ns": (1e-9, "an ideal time in ns"),
    "slowdown": (0, "a slowdown"),
}


def convert_log(item: Input, job: Job, options: LogOptions) -> Converted:
    """Return the rows of one log, or none for a file that was only lying beside the logs."""
    [file] = item.files
    log = LogFile(file.location, job.read(file), job.max_bytes, options)
    if (log_format := _format_of(log, options, required=item.details["required"])) is None:
        return Converted([], {"skipped": 1})
    trace, counts, n_flows = TraceHash(), Counter[str](), 0
    with contextlib.closing(Spool()) as spool:
        for chunk in log.chunks(log_format):
            flows = _complete(chunk, n_flows, options)
            n_flows += len(flows)
            trace.add(flows)
            if len(kept := _on_ports(flows, chunk, options)):
                spool.add(kept)
            counts["flows_on_other_ports"] += len(flows) - len(kept)
            counts["unfinished_flows"] += int((~finished(kept)).sum())
        batches = spool.batches()
    if not batches:
        cause = (
            f"none of its {n_flows} flows goes to one of `dports`" if n_flows else "it has no flows"
        )
        raise BadInput("empty", f"{cause}.")

    group = _group(path_of(item.name), options.group_by, trace)
    split, pieces = job.split_of(group), []
    zeros = pa.array(np.zeros(max(map(len, batches)), np.int32))
    constants = [
        pa.DictionaryArray.from_arrays(zeros, [text]) for text in (item.name, group, split)
    ]
    for flows in batches:
        index = pa.table([column[: len(flows)] for column in constants], schema=columns.INDEX)
        data = pa.table([index["input"], *flows.columns], schema=columns.DATA)
        pieces.append({"data": data, "index": index})
    summary = summarise(batches, options)
    labels = {"input": item.name, "format": log_format}
    summary |= {name: [label] * len(summary["count"]) for name, label in labels.items()}
    pieces[0]["slowdowns"] = pa.table(summary, columns.SLOWDOWNS)
    return Converted([Piece(split, parts) for parts in pieces], +counts)


def flow_records(piece: Piece) -> Iterator[Flow]:
    """Return the rows of a piece as records."""
    table = piece.parts["data"].add_column(1, "group", piece.parts["index"]["group"])
    plain = (c.cast(pa.string()) if c.type == columns.NAMES else c for c in table.columns)
    return map(Flow, *(column.to_pylist() for column in plain))


def load_kernels() -> None:
    """Convert a single flow, which loads what most logs need."""
    options, text = LogOptions(), np.frombuffer(b"0 1 0 0 1 0 1 1\n", np.uint8)
    [chunk] = LogFile("", text, len(text), options).chunks("conweave")
    flows = _complete(chunk, 0, options)
    TraceHash().add(flows)
    summarise([flows], options)


def _format_of(log: LogFile, options: LogOptions, required: bool) -> Format | None:
    if not required:
        return log.recognise()
    if not log.head.strip():
        raise BadInput("empty", "the file is empty. The simulator probably finished no flow.")
    if log_format := log.recognise() if options.format == "auto" else options.format:
        return log_format
    first = log.head.strip()[:100].splitlines()[0].decode(errors="replace")
    raise BadInput(
        "unsupported",
        f"line 1: {first!r} starts no log of FlowMonitor, HPCC, ConWeave or htsim, and no table "
        "with the columns size and fct or slowdown. Save it as UTF-8 text, give the names of its "
        "columns in `columns`, or exclude it.",
    )


def _complete(chunk: Chunk, first_row: int, options: LogOptions) -> pa.RecordBatch:
    """Check a chunk, and give it every column of `data` but `input`."""
    given, n_rows = chunk.columns, len(chunk.columns["size"])
    for name, (least, what) in _LEAST.items():
        if name in given:
            checks.require_at_least(least, given[name].fill_null(1).to_numpy(), chunk.place, what)
    flows = {
        name: given[name].cast(kind, safe=False) if name in given else pa.nulls(n_rows, kind)
        for name, kind in zip(columns.DATA.names, columns.DATA.types, strict=True)
        if kind != columns.NAMES
    }
    for name in ("src", "dst"):
        hosts = given.get(name, pa.nulls(n_rows, pa.string())).dictionary_encode()
        flows[name] = hosts.cast(columns.NAMES)
    if "flow" not in given:
        flows["flow"] = pa.array(np.arange(first_row, first_row + n_rows))
    if options.link_rate:
        sending = pc.divide(pc.multiply(flows["size"].cast("f8", False), 8.0), options.link_rate)
        flows["ideal_ns"] = pc.coalesce(flows["ideal_ns"], pc.add(sending, options.base_delay))
    ratio = pc.divide(flows["fct_ns"], flows["ideal_ns"])
    slowdown = pc.max_element_wise(ratio, 1.0, skip_nulls=False)
    flows["slowdown"] = (
        pc.coalesce(slowdown, flows["slowdown"]) if "slowdown" in given else slowdown
    )
    batch = pa.record_batch(flows, columns.DATA.remove(0))
    if batch["size"].null_count:
        unsized = finished(batch) & batch["size"].is_null().to_numpy(False)
        if unsized.any():
            place = chunk.place(int(unsized.argmax()))
            raise BadInput("unsupported", f"{place}: this flow finished, but has no size.")
    return batch


def _on_ports(flows: pa.RecordBatch, chunk: Chunk, options: LogOptions) -> pa.RecordBatch:
    if options.dports is None:
        return flows
    if "dport" not in chunk.columns:
        raise BadInput("unsupported", "it gives no ports. Put it in a table without `dports`.")
    return flows.filter(pc.is_in(flows["dport"], pa.array(options.dports, pa.int64())))


def _group(name: str, group_by: str, trace: TraceHash) -> str:
    plain = {"trace": trace.name(), "file": name, "folder": posixpath.dirname(name) or "."}
    if group_by in plain:
        return plain[group_by]
    if not (match := re.search(group_by, name)) or match[1] is None:
        raise BadInput("unsupported", f"its name does not match group_by, which is {group_by!r}.")
    return match[1]
