"""The `binary-graphs` kind: a graph for each function of each binary."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from sysmill.binaries.naming.labels import NAMED_LABELS
from sysmill.binaries.records import FunctionGraph, records_of
from sysmill.binaries.schema import INDEX_SCHEMA, TOKEN_NAMES, data_schema
from sysmill.core.errors import unknown
from sysmill.core.inputs import Input, Job, Listing
from sysmill.core.kind import Converted, Kind, KindOptions
from sysmill.core.parts import ArrowPart, ParquetPart, Part


class GraphOptions(KindOptions, frozen=True):
    """How a `binary-graphs` table reads its inputs."""

    graph: Literal["cfg", "dataflow"] = "cfg"
    """Basic blocks and jumps, or operations and the values that pass between them."""
    min_nodes: int = Field(5, ge=1)
    """A function with fewer nodes is left out and counted."""
    max_nodes: int = Field(1000, ge=1)
    """A function with more nodes is left out and counted."""
    dedup: bool = True
    """Of an input's functions with the same group and graph, keep only the first."""
    pattern: str | None = None
    """A regular expression for an input's name. Its named groups give the labels."""
    split_by: dict[Literal["val", "test"], list[str]] | None = None
    """The packages of `val` and `test`. All others are `train`, whatever their groups."""
    dgl: bool = False
    """Also write each shard as a file that `dgl.load_graphs` opens."""

    @field_validator("pattern")
    @classmethod
    def _names_only_labels(cls, pattern: str | None) -> str | None:
        try:
            groups = re.compile(pattern or "").groupindex
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        for group in groups:
            if group not in NAMED_LABELS:
                raise ValueError(unknown("label", group, NAMED_LABELS))
        if pattern is not None and not groups:
            raise ValueError("it names no label. Write a group as (?P<package>...)")
        return pattern

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.min_nodes > self.max_nodes:
            raise ValueError(f"min_nodes is {self.min_nodes}, above max_nodes {self.max_nodes}")
        if self.split_by is not None:
            if self.split:
                raise ValueError("split and split_by contradict each other. Keep one")
            if both := set(self.split_by.get("val", ())) & set(self.split_by.get("test", ())):
                raise ValueError(f"split_by has {min(both)!r} in both val and test")
        return self


class BinaryGraphs(Kind[GraphOptions]):
    options_type = GraphOptions
    libraries = ("pypcode", "capstone", "pycxxfilt")
    follows_links = False

    def find_inputs(self, listing: Listing) -> list[Input]:
        return [Input(file.name, () if file.link else (file,)) for file in listing.files]

    def cost(self, item: Input) -> float:
        return 8.0 if self.options.graph == "cfg" else 16.0

    def table_schema(self, inputs: Sequence[Input], listing: Listing) -> dict[str, Any]:
        return {"graph": self.options.graph, "features": list(TOKEN_NAMES)}

    def warm_up(self) -> None:
        from sysmill.binaries import rows

        rows.warm_up(self.options.graph)

    def parts(self) -> Mapping[str, Part]:
        parts: dict[str, Part] = {
            "data": ArrowPart(data_schema(self.options.graph)),
            "index": ParquetPart(INDEX_SCHEMA),
        }
        if self.options.dgl:
            from sysmill.binaries.dgl_file import DglPart

            parts["dgl"] = DglPart(len(TOKEN_NAMES))
        return parts

    def convert(self, item: Input, job: Job) -> Converted:
        from sysmill.binaries.rows import convert_binary

        if not item.files:
            return Converted([], {"skipped": 1})
        return convert_binary(item.name, job.read(item.files[0]), self.options, job.split_of)

    def records(self, converted: Converted) -> Iterator[FunctionGraph]:
        for piece in converted.pieces:
            yield from records_of(piece.parts["data"])
