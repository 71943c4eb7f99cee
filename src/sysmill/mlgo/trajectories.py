"""What `mlgo-logs` and `mlgo-corpus` share: a log goes in, and the same parts come out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from sysmill.core.errors import BadInput
from sysmill.core.inputs import Bytes, Input, Job
from sysmill.core.kind import Converted, Kind, KindOptions, Piece
from sysmill.core.parts import ParquetPart, Part
from sysmill.mlgo import vocab
from sysmill.mlgo.header import Header
from sysmill.mlgo.tfrecord import TFRecordPart

if TYPE_CHECKING:
    from sysmill.mlgo.scan import Log

_SMALLEST_LOG = b'{"features":[{"name":"a","type":"int8_t","shape":[]}]}\n{"observation":0}\n0\n'


class Trajectory(NamedTuple):
    """The steps of one context: a function, or `default` for a whole module."""

    input: str
    group: str
    module: str
    context: str
    steps: int
    reward: float
    """The sum over all steps."""
    native_size: int | None
    """The size of the compiled code and constants, where sysmill ran the compiler."""
    example: bytes
    """A serialized `tf.train.SequenceExample`, as `beam.io.WriteToTFRecord` takes it."""


class TrajectoryOptions(KindOptions, frozen=True):
    """How a table of trajectories is split and summarised."""

    group_by: Literal["basename", "module"] = "basename"
    """What shares a split: modules whose names end in the same component, or only one module."""
    vocab_buckets: int = Field(default=1000, ge=0, le=100_000, strict=True)
    """How many quantiles of each feature the `vocab` part holds. 0 leaves the part out."""


Options = TypeVar("Options", bound=TrajectoryOptions)


class TrajectoryKind(Kind[Options]):
    """A kind whose inputs each come down to one log."""

    def warm_up(self) -> None:
        from sysmill.mlgo.encode import encode
        from sysmill.mlgo.scan import scan
        from sysmill.mlgo.tally import Tally

        log = scan(np.frombuffer(_SMALLEST_LOG, np.uint8))
        encode(log, "")
        if self.options.vocab_buckets:
            list(Tally(log.header).add(log))

    def parts(self) -> Mapping[str, Part]:
        from sysmill.mlgo.index import SCHEMA

        # Dictionaries pay only for the columns that repeat.
        settings = {"compression": "zstd", "use_dictionary": SCHEMA.names[:4]}
        parts: dict[str, Part] = {"data": TFRecordPart(), "index": ParquetPart(SCHEMA, settings)}
        if self.options.vocab_buckets:
            parts |= {"_counts": vocab.CountsPart(), "vocab": vocab.vocab_part()}
        return parts

    def table_wide_parts(self) -> tuple[str, ...]:
        return ("vocab",) if self.options.vocab_buckets else ()

    def finish(
        self, shards: Callable[[str, str], Iterator[Bytes]], schema: Any
    ) -> Mapping[str, Any]:
        if not self.options.vocab_buckets:
            return {}
        if schema is None:  # no input has a header, so there is no row either
            return {"vocab": vocab.vocab_part().schema.empty_table()}
        header, counts = Header.from_json(schema), shards("_counts", "train")
        return {"vocab": vocab.vocabulary(header, counts, self.options.vocab_buckets)}

    def records(self, converted: Converted) -> Iterator[Trajectory]:
        for piece in converted.pieces:
            columns = (piece.parts["index"][name].to_pylist() for name in Trajectory._fields[:-1])
            yield from map(Trajectory, *columns, piece.parts["data"].unframed())

    def convert_log(
        self,
        item: Input,
        job: Job,
        log: Log,
        module: str,
        native_size: int | None = None,
        reward: float = 0.0,
    ) -> Converted:
        """Make a module's records. `reward` is each step's, unless the log has its own."""
        import pyarrow as pa

        from sysmill.mlgo import index
        from sysmill.mlgo.encode import encode

        if job.schema is not None:
            log.header.require_schema(job.schema)
        if not (rows := len(log.step_bounds) - 1):
            return Converted([], {"without_steps": 1})
        if max(len(log.names), rows * len(max(item.name, module, key=len).encode())) >> 30:
            cause = "the names of its contexts, or its own name for each, come to over 1 GiB"
            raise BadInput("too-large", f"byte 0: {cause}. Split the log.")
        group = module if self.options.group_by == "module" else _basename(module)
        split, encoded = job.split_of(group), encode(log, module, native_size, reward)
        sizes = None if native_size is None else np.full(rows, native_size, np.int64)
        columns = [
            *(index.repeated(text, rows) for text in (item.name, group, split, module)),
            index.strings(log.names, log.name_bounds),
            index.numbers(log.step_bounds[1:] - log.step_bounds[:-1]),
            index.numbers(encoded.rewards),
            pa.nulls(rows, pa.int64()) if sizes is None else index.numbers(sizes),
            index.numbers(encoded.sizes),
        ]
        lines = pa.RecordBatch.from_arrays(columns, schema=index.SCHEMA)
        parts = {"data": encoded.records, "index": lines}
        if self.options.vocab_buckets and job.schema is not None and split == "train":
            parts["_counts"] = log
        return Converted([Piece(split, parts)], {"steps": int(log.step_bounds[-1])})


def _basename(module: str) -> str:
    """Return a module's last component, or the member in lld's `libz.a(crc32.o at 1234)`.

    That offset moves whenever an earlier member changes, and the source may be in other targets.
    """
    last = module.rpartition("/")[2]
    member = re.fullmatch(r"(?:.*?\.a\()?(.+) at \d+\)", last)
    return member[1] if member else last
