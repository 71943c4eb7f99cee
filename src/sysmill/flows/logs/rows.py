"""The rows that one log adds to a `flow-logs` table."""

import contextlib
import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sysmill.core.errors import BadInput
from sysmill.core.inputs import Input, Job, path_of
from sysmill.core.kind import Converted, Piece
from sysmill.flows.logs import columns, threads, trace
from sysmill.flows.logs.chunk import Chunk
from sysmill.flows.logs.complete import complete, finished
from sysmill.flows.logs.formats import LogFile
from sysmill.flows.logs.spool import Spool
from sysmill.flows.logs.summary import summarise
from sysmill.flows.options import Format, LogOptions
from sysmill.flows.records import Flow


def convert_log(item: Input, job: Job, options: LogOptions) -> Converted:
    """Return the rows of one log, or none for a file that was only lying beside the logs."""
    [file] = item.files
    log = LogFile(file.location, job.read(file), job.max_bytes, options)
    if (log_format := _format_of(log, options, required=item.details["required"])) is None:
        return Converted([], {"skipped": 1})
    batches, mark, counts = _read(log, log_format, options)
    group = _group(path_of(item.name), options.group_by, mark)
    split, pieces = job.split_of(group), []
    zeros = pa.array(np.zeros(max(map(len, batches)), np.int32))
    texts = [pa.array([text], pa.string()) for text in (item.name, group, split)]
    for flows in batches:
        same = [pa.DictionaryArray.from_arrays(zeros[: len(flows)], t, safe=False) for t in texts]
        data = pa.RecordBatch.from_arrays([same[0], *flows.columns], schema=columns.DATA)
        index = pa.RecordBatch.from_arrays(same, schema=columns.INDEX)
        pieces.append({"data": data, "index": index})
    pieces[0]["slowdowns"] = summarise(item.name, log_format, batches, options)
    return Converted([Piece(split, parts) for parts in pieces], +counts)


def flow_records(piece: Piece) -> Iterator[Flow]:
    """Return the rows of a piece as records."""
    name, *others = piece.parts["data"].columns
    rows = zip(*map(_python_values, [name, piece.parts["index"]["group"], *others]), strict=True)
    return map(tuple.__new__, itertools.repeat(Flow), rows)  # which skips a call in Python


def load_kernels() -> None:
    """Convert a single flow, which loads what most logs need."""
    options, text = LogOptions(), np.frombuffer(b"0 1 0 0 1 0 1 1\n", np.uint8)
    batches, *_ = _read(LogFile("", text, len(text), options), "conweave", options)
    summarise("", "conweave", batches, options)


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


def _read(
    log: LogFile, log_format: Format, options: LogOptions
) -> tuple[list[pa.RecordBatch], trace.Mark, Counter[str]]:
    """Return the flows that are kept, the mark of their trace, and the counts for `status`."""
    has_every_start = log_format == "flowmonitor" or (
        log_format == "htsim" and options.default_start is None
    )
    mark_of = trace.first_flows if has_every_start else trace.surest_flow

    def prepare(chunk: Chunk) -> tuple[Chunk, pa.RecordBatch, trace.Mark]:
        flows = complete(chunk, options)
        return chunk, flows, mark_of(flows)

    mark, counts, n_flows = trace.NO_MARK, Counter[str](), 0
    with contextlib.closing(Spool()) as spool:
        for chunk, flows, own_mark in threads.in_order(prepare, log.chunks(log_format)):
            if "flow" not in chunk.columns:
                flows = flows.set_column(0, "flow", pa.array(np.arange(len(flows)) + n_flows))
            n_flows, mark = n_flows + len(flows), min(mark, own_mark)
            if len(kept := _on_ports(flows, chunk, options)):
                spool.add(kept)
            counts["flows_on_other_ports"] += len(flows) - len(kept)
            counts["unfinished_flows"] += len(kept) - int(np.count_nonzero(finished(kept)))
        batches = spool.batches()
    if not batches:
        cause = (
            f"none of its {n_flows} flows goes to one of `dports`" if n_flows else "it has no flows"
        )
        raise BadInput("empty", f"{cause}.")
    return batches, mark, counts


def _on_ports(flows: pa.RecordBatch, chunk: Chunk, options: LogOptions) -> pa.RecordBatch:
    if options.dports is None:
        return flows
    if "dport" not in chunk.columns:
        raise BadInput("unsupported", "it gives no ports. Put it in a table without `dports`.")
    return flows.filter(np.isin(columns.filled(flows["dport"], -1), options.dports))


def _group(name: str, group_by: str, mark: trace.Mark) -> str:
    plain = {"trace": mark.group(), "file": name, "folder": posixpath.dirname(name) or "."}
    if group_by in plain:
        return plain[group_by]
    if not (match := re.search(group_by, name)) or match[1] is None:
        raise BadInput("unsupported", f"its name does not match group_by, which is {group_by!r}.")
    return match[1]


def _python_values(column: pa.Array) -> Iterable[Any]:
    """Return `column.to_pylist()`, several times as fast, and with each name made once."""
    if column.type == columns.NAMES:
        names = np.array([*column.dictionary.to_pylist(), None], object)
        return names[columns.filled(column.indices, -1)].tolist()
    return column.to_pylist() if column.null_count else column.to_numpy().tolist()
