"""m3's feature maps: percentiles of slowdown for each size bucket.

A flow becomes one 64-bit *key*. From the top: its bucket (8 bits), its slowdown as a float32
(32 bits), and the range of maps that hold it (two times 12 bits). Slowdowns are never negative, so
their bits sort as they do, and rounding before the sort picks the same values as rounding after it.
One integer sort therefore orders every bucket of every map.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysmill.core.errors import BadInput
from sysmill.core.jit import kernel, subkernel
from sysmill.flows.fluid import wire_bits
from sysmill.flows.options import PathOptions
from sysmill.flows.percentiles import nearest_ranks, size_bucket
from sysmill.flows.workload import Run, Workload

_BUCKET_SHIFT, _SLOWDOWN_SHIFT, _FIRST_MAP_SHIFT, _MAP_MASK = 56, 24, 12, 0xFFF
_BACKGROUND, _SEEN = 254, 255  # in place of a flow's target bucket
_FINE, _OUTSIDE, _REPEATED, _NEGATIVE, _NO_IDEAL = range(5)


class Map(NamedTuple):
    """The summary of a set of flows."""

    slowdowns: NDArray[np.float32]
    """`[buckets * percentiles]`"""
    counts: NDArray[np.int64]
    """`[buckets]`"""


class Mapper:
    """Makes the maps of one workload."""

    def __init__(self, workload: Workload, options: PathOptions) -> None:
        self._workload, self._options = workload, options
        self._percentiles = np.array(options.percentiles)
        self._target_edges = options.target_edges
        sources, destinations = workload.ends.T
        background = (sources != 0) | (destinations != workload.n_hosts - 1)
        buckets = size_bucket(workload.sizes, self._target_edges)
        self._target_buckets = np.maximum(buckets, background * np.uint8(_BACKGROUND))
        self._scratch = np.empty(len(buckets) + 1, np.uint64)

    def input_maps(self) -> list[Map]:
        """Return the foreground's map of fluid slowdowns and, with context, one for each link."""
        workload, options = self._workload, self._options
        edges, keys = options.input_edges, np.empty(len(workload.sizes), np.uint64)
        _fluid_keys(
            workload.sizes,
            workload.ends.reshape(-1),
            workload.fluid_fct,
            size_bucket(workload.sizes, edges),
            workload.n_hosts,
            workload.link_rate,
            options.core_factor,
            float(options.mtu),
            float(options.header),
            options.hop_delay,
            keys,
        )
        if not options.context:
            keys = self._members(keys, 0).copy()
        keys.sort()
        numbers = range(workload.n_hosts if options.context else 1)
        return [self._summarise(self._members(keys, n), len(edges) + 1, fill=0) for n in numbers]

    def target_map(self, run: Run) -> tuple[Map, int]:
        """Return the map of a run's finished foreground flows, and how many there are."""
        buckets = self._target_buckets.copy()
        problem, at = _target_keys(run.ids, run.fct, run.ideal, buckets, self._scratch)
        if problem != _FINE:
            raise _bad_run(run, problem, at, len(buckets))
        keys = self._scratch[:at]
        keys.sort()
        return self._summarise(keys, len(self._target_edges) + 1, fill=1), at

    def _members(self, keys: NDArray[np.uint64], number: int) -> NDArray[np.uint64]:
        return self._scratch[: _select(keys, number, self._scratch)]

    def _summarise(self, keys: NDArray[np.uint64], n_buckets: int, fill: int) -> Map:
        starts = keys.searchsorted(np.arange(n_buckets + 1, dtype=np.uint64) << _BUCKET_SHIFT)
        counts = starts[1:] - starts[:-1]
        filled = counts >= self._options.bucket_threshold
        picked = keys[starts[:-1][filled, None] + nearest_ranks(counts[filled], self._percentiles)]
        slowdowns = np.full((n_buckets, len(self._percentiles)), fill, np.float32)
        slowdowns[filled] = (picked >> _SLOWDOWN_SHIFT).astype(np.uint32).view(np.float32)
        return Map(slowdowns.reshape(-1), counts * filled)


def _bad_run(run: Run, problem: int, at: int, n_flows: int) -> BadInput:
    place, values, rule = {
        _OUTSIDE: (run.id_place, run.ids, f"a flow id must be within 0 .. {n_flows - 1}"),
        _REPEATED: (run.id_place, run.ids, "a flow must not finish twice"),
        _NEGATIVE: (run.fct_place, run.fct, "a completion time must not be negative"),
        _NO_IDEAL: (run.ideal_place, run.ideal, "an ideal time must be at least 1"),
    }[problem]
    return BadInput("bad-value", f"{place(at)}: {rule}, but found {values[at]}.")


@subkernel
def _key(bucket: int, slowdown: float) -> np.uint64:
    bits = np.float32(slowdown).view(np.uint32)
    return np.uint64(bucket) << _BUCKET_SHIFT | np.uint64(bits) << _SLOWDOWN_SHIFT


@kernel
def _fluid_keys(
    sizes: NDArray[np.int64],
    ends: NDArray[np.int32],
    fluid_fct: NDArray[np.float64],
    buckets: NDArray[np.uint8],
    n_hosts: int,
    rate: float,
    core_factor: float,
    mtu: float,
    header: float,
    hop_delay: float,
    keys: NDArray[np.uint64],
) -> None:
    # Trained models depend on these exact values: keep the order of the arithmetic.
    last = n_hosts - 1
    for flow in range(len(sizes)):
        src, dst = ends[2 * flow], ends[2 * flow + 1]
        fore = np.int64((src == 0) & (dst == last))
        inner = np.int64((src != 0) & (dst != last))
        hops = dst - src + (1 - fore) + inner
        bits = (min(float(sizes[flow]), mtu) + header) * 8
        at_edge = bits / rate
        send = at_edge * fore + bits / (rate * core_factor) * (hops - 2) - at_edge * inner
        before = hop_delay * max(min(src, last - src) - 1, 0)
        after = hop_delay * max(min(dst, last - dst) - 1, 0)
        delay = (hop_delay * hops + send) + (before + after)
        ideal = wire_bits(sizes[flow], mtu, header) / rate + delay
        slowdown = max((fluid_fct[flow] + delay) / ideal, 1.0)
        maps = 1 if fore else (src + 1) << _FIRST_MAP_SHIFT | (dst + 1)
        keys[flow] = _key(buckets[flow], slowdown) | np.uint64(maps)


@kernel
def _select(keys: NDArray[np.uint64], number: int, chosen: NDArray[np.uint64]) -> int:
    """Copy the keys of map `number` to `chosen`, and return how many they are."""
    count = np.uint64(0)
    for index in range(len(keys)):
        key = np.int64(keys[index])
        chosen[count] = key
        count += np.uint64(
            (key >> _FIRST_MAP_SHIFT & _MAP_MASK <= number) & (number < key & _MAP_MASK)
        )
    return int(np.int64(count))


@kernel
def _target_keys(
    ids: NDArray[np.int64],
    fct: NDArray[np.int64],
    ideal: NDArray[np.int64],
    buckets: NDArray[np.uint8],
    keys: NDArray[np.uint64],
) -> tuple[int, int]:
    """Return `_FINE` and the number of keys, or a problem and its position. Uses up `buckets`."""
    # Foreground flows come at random, so they are collected without a branch.
    count = np.uint64(0)
    for position in range(len(ids)):
        flow = np.uint64(ids[position])
        if flow >= np.uint64(len(buckets)):
            return _OUTSIDE, position
        bucket = buckets[flow]
        if bucket == _SEEN:
            return _REPEATED, position
        buckets[flow] = _SEEN
        keys[count] = position << 8 | bucket
        count += np.uint64(bucket != _BACKGROUND)
    for index in range(np.int64(count)):
        position = int(np.int64(keys[index] >> 8))
        if fct[position] < 0:
            return _NEGATIVE, position
        if ideal[position] <= 0:
            return _NO_IDEAL, position
        keys[index] = _key(keys[index] & 0xFF, fct[position] / ideal[position])
    return _FINE, int(np.int64(count))
