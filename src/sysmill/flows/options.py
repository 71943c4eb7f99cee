"""The options of the flow tables."""

import itertools
import re
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field

from sysmill.core.kind import KindOptions

Number = TypeVar("Number", int, float)


def _rising(values: tuple[Number, ...]) -> tuple[Number, ...]:
    for before, after in itertools.pairwise(values):
        if after <= before:
            raise ValueError(f"the values must rise, but {after} follows {before}")
    return values


Edges = Annotated[
    tuple[Annotated[int, Field(ge=1, lt=2**63)], ...],
    Field(max_length=250),  # a bucket's number is kept in a byte
    AfterValidator(_rising),
]
Percentiles = Annotated[
    tuple[Annotated[float, Field(ge=0, le=100)], ...],
    Field(min_length=1, max_length=10_000),
    AfterValidator(_rising),
]
Port = Annotated[int, Field(ge=0, lt=2**63)]
Rate = Annotated[float, Field(ge=1e-9, le=1e9)]

EVERY_PERCENT = tuple(map(float, range(1, 101)))
FINE_EDGES = (250, 500, 750, 1000, 2000, 5000, 7500, 10_000, 50_000)
COARSE_EDGES = (1000, 10_000, 50_000)
USUAL_MTU = 1000


class PathOptions(KindOptions, frozen=True):
    """How a `flow-paths` table computes its features. The defaults are m3's."""

    context: bool = True
    """Add a map of the background flows on each link."""
    bucket_threshold: int = Field(default=1, ge=1)
    """A size bucket with fewer flows counts as empty."""
    link_rate: Rate = 10.0
    """Gbit/s of the first and last link, for folders whose name has no `lr<r>Gbps`."""
    mtu: int = Field(default=USUAL_MTU, ge=1, le=10**9)
    """Payload bytes of a full packet."""
    header: int = Field(default=48, ge=0, le=10**9)
    """Header bytes of a packet."""
    hop_delay: float = Field(default=1000.0, ge=0, le=1e15)
    """Propagation delay of one link, in ns."""
    core_factor: Rate = 4.0
    """Rate of the inner links, as a multiple of the link rate."""
    size_buckets: Edges | None = None
    """Edges, in bytes, of the input maps' size buckets. Unset, m3's edges scale with `mtu`."""
    target_buckets: Edges | None = None
    """The same for the target map."""
    percentiles: Percentiles = EVERY_PERCENT
    """The percentiles of slowdown that describe a bucket."""
    max_unfinished: float = Field(default=0.1, ge=0, le=1)
    """Reject a workload if a larger share of its flows never finished in one of its samples."""
    max_flows: int | None = Field(default=None, ge=1)
    """Leave out workloads with more flows."""
    require_complete: bool = False
    """Leave out workloads whose number of flows is not the `n_flows` of their `stats.npy`."""

    @property
    def input_edges(self) -> tuple[int, ...]:
        return self._scaled(FINE_EDGES) if self.size_buckets is None else self.size_buckets

    @property
    def target_edges(self) -> tuple[int, ...]:
        return self._scaled(COARSE_EDGES) if self.target_buckets is None else self.target_buckets

    def _scaled(self, edges: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(edge * self.mtu // USUAL_MTU for edge in edges)


def _known_grouping(group_by: str) -> str:
    try:
        if group_by not in ("trace", "file", "folder") and re.compile(group_by).groups == 0:
            raise ValueError(
                'it must be "trace", "file", "folder", or a regular expression with a (group)'
            )
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    return group_by


Format = Literal["flowmonitor", "hpcc", "conweave", "csv", "htsim"]
CsvColumn = Literal["flow", "src", "dst", "dport", "size", "start", "fct", "ideal", "slowdown"]


class LogOptions(KindOptions, frozen=True):
    """How a `flow-logs` table reads its inputs."""

    format: Literal["auto", Format] = "auto"
    """The simulator that wrote the logs. `auto` recognises each file by its content."""
    columns: dict[CsvColumn, Annotated[str, Field(min_length=1)]] = Field(default={})
    """For CSV, the header's own names for columns, as in `{size = "flowsize"}`."""
    time_unit: Literal["s", "ms", "us", "ns", "ps", "fs"] = "ns"
    """For CSV, the unit of `start`, `fct` and `ideal`, unless the header gives one."""
    decimal: Literal[".", ","] | None = None
    """For CSV, the decimal mark. It is needed only where the numbers do not show it."""
    link_rate: Rate | None = None
    """Gbit/s. With it, a flow without an ideal time gets `base_delay + size * 8 / link_rate`."""
    base_delay: float = Field(default=0.0, ge=0, le=1e15)
    """The fixed part of that ideal time, in ns."""
    default_start: float | None = Field(default=None, ge=0, le=1e18)
    """For htsim, the start in ns of flows whose protocol prints none."""
    dports: tuple[Port, ...] | None = Field(default=None, min_length=1)
    """Keep only the flows to these ports."""
    group_by: Annotated[str, AfterValidator(_known_grouping)] = "trace"
    """What logs of one group share: `trace`, `file`, `folder`, or a regular expression's group."""
    size_buckets: Edges = COARSE_EDGES
    """Edges, in bytes, of the size buckets of the part `slowdowns`."""
    percentiles: Percentiles = EVERY_PERCENT
    """The percentiles that describe a bucket."""
