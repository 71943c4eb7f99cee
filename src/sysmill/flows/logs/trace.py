"""A hash of the traffic that a log describes, whatever the order and outcome of its flows."""

import functools
import hashlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.core.hashing import GOLDEN, scramble
from sysmill.core.jit import kernel, subkernel
from sysmill.flows.npy import for_kernel


class TraceHash:
    """Hashes the multiset of `(src, dst, size, start)`.

    Adding up the flows' own hashes does what sorting them would, in one pass and no memory.
    Changing it moves logs between splits.
    """

    def __init__(self) -> None:
        self._sums = np.zeros(2, np.uint64)

    def add(self, flows: pa.RecordBatch) -> None:
        starts = flows["start_ns"].fill_null(-1).to_numpy() + 0.0  # which makes -0 into 0
        sizes = for_kernel(flows["size"].fill_null(-1).to_numpy(), np.int64)
        _add(_hashed(flows["src"]), _hashed(flows["dst"]), sizes, starts.view(np.int64), self._sums)

    def name(self) -> str:
        return f"trace-{hashlib.sha256(self._sums.astype('<u8').tobytes()).hexdigest()[:24]}"


def _hashed(hosts: pa.DictionaryArray) -> NDArray[np.int64]:
    digests = b"".join(map(_digest, [*hosts.dictionary.to_pylist(), ""]))
    return np.frombuffer(digests, "<i8")[hosts.indices.fill_null(-1).to_numpy()]


@functools.lru_cache(maxsize=1 << 16)
def _digest(host: str) -> bytes:
    return hashlib.blake2b(host.encode(), digest_size=8).digest()


@subkernel
def _mix(state: np.uint64, value: np.int64) -> np.uint64:
    return scramble((state ^ np.uint64(value)) + GOLDEN)


@kernel
def _add(
    sources: NDArray[np.int64],
    destinations: NDArray[np.int64],
    sizes: NDArray[np.int64],
    starts: NDArray[np.int64],
    sums: NDArray[np.uint64],
) -> None:
    for lane in range(len(sums)):
        total = sums[lane]
        for flow in range(len(sizes)):
            hosts = _mix(_mix(np.uint64(lane), sources[flow]), destinations[flow])
            total += _mix(_mix(hosts, sizes[flow]), starts[flow])
        sums[lane] = total
