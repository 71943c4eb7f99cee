"""What `mlgo-logs` and `mlgo-corpus` share: a log goes in, and the same parts come out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from sysmill.core.errors import BadInput
from sysmill.core.inputs import Bytes, Input, Job
from sysmill.core.kind import Converted, Kind, KindOptions, Piece
from sysmill.core.parts import Part
from sysmill.mlgo import groups, vocab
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
    """What shares a split: modules that are named after one source file, or only one module."""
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
        from sysmill.mlgo.index import IndexPart

        parts: dict[str, Part] = {"data": TFRecordPart(), "index": IndexPart()}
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
            lines, examples = piece.parts["index"], piece.parts["data"].unframed()
            input_name, group, _, module = lines.labels
            columns = lines.context_names(), lines.steps.tolist(), lines.rewards.tolist()
            for context, steps, reward, example in zip(*columns, examples, strict=True):
                yield Trajectory(
                    input_name, group, module, context, steps, reward, lines.native_size, example
                )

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
        from sysmill.mlgo.encode import encode, may_be_rejected, portions
        from sysmill.mlgo.index import Lines

        if job.schema is not None:
            log.header.require_schema(job.schema)
        if not (rows := len(log.step_bounds) - 1):
            return Converted([], {"without_steps": 1})
        if max(len(log.names), rows * len(max(item.name, module, key=len).encode())) >> 30:
            cause = "the names of its contexts, or its own name for each, come to over 1 GiB"
            raise BadInput("too-large", f"byte 0: {cause}. Split the log.")
        group = module if self.options.group_by == "module" else groups.basename(module)
        split = job.split_of(group)

        def piece(portion: Log) -> Piece:
            records, sizes, rewards = encode(portion, module, native_size, reward)
            names, steps = portion.name_bounds, portion.step_bounds
            lines = Lines(
                (item.name, group, split, module),
                portion.names,
                names[1:] - names[:-1],
                steps[1:] - steps[:-1],
                rewards,
                native_size,
                sizes,
            )
            parts = {"data": records, "index": lines}
            if self.options.vocab_buckets and job.schema is not None and split == "train":
                parts["_counts"] = portion
            return Piece(split, parts)

        if len(logs := portions(log)) == 1:
            return Converted([piece(log)], {"steps": log.n_steps})
        # Of a large log, only the piece that is being written takes memory.
        for portion in filter(may_be_rejected, logs):
            piece(portion)  # so that no reject comes once writing has begun
        return Converted(map(piece, logs), {"steps": log.n_steps})
