"""Random access to the numeric columns of a Parquet part.

Parquet decodes a whole page to give one row. So each file is decoded once into the cache, under
its checksum, and mapped from there: a shuffle then reads only the rows that it draws.

A cached file holds, for each column, its values and then, if rows vary in length, `rows + 1`
offsets. It ends with the position of each of these arrays, and its own size. All are int64.
"""

import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.core.cache import cached_file
from sysmill.core.inputs import Bytes
from sysmill.core.mapped import PartFiles, PerFile, Rows, Spec, checked_digest, map_file
from sysmill.core.memory import gather

_ALIGNMENT = 64


class _Column(NamedTuple):
    dtype: np.dtype[Any]
    item: tuple[int, ...]
    item_bytes: int
    varies: bool
    """Whether a row is a list of items, and not one."""
    slot: int
    """Where the position of its values is among a file's. That of its offsets follows."""


class Columns:
    """Some columns of a part, each given by the `Spec` of one row.

    `Spec(np.int64, ())` is a number, `Spec(np.float32, (400,))` a fixed-size list, and
    `Spec(np.float32, (None, 1000))` a list of those. A null number becomes NaN or -1.
    """

    def __init__(self, files: PartFiles, specs: Mapping[str, Spec]) -> None:
        self._files = files
        self._columns: dict[str, _Column] = {}
        for number, (name, (dtype, shape)) in enumerate(specs.items()):
            item = tuple(size for size in shape if size is not None)
            item_bytes = math.prod(item) * np.dtype(dtype).itemsize
            self._columns[name] = _Column(
                np.dtype(dtype), item, item_bytes, None in shape, 2 * number
            )
        self._maps: list[Bytes] = []
        self._starts = PerFile(files, 2 * len(specs), self._open)

    def take(self, rows: Rows) -> dict[str, NDArray[Any]]:
        """Return a copy of each column at `rows`: stacked, or concatenated if lengths vary."""
        located, taken = self._locate(rows), {}
        for name, column in self._columns.items():
            addresses, lengths = _find(column, *located)
            count = lengths.sum() if column.varies else len(rows)
            taken[name] = np.empty((count, *column.item), column.dtype)
            gather(addresses, lengths * column.item_bytes, taken[name].reshape(-1).view(np.uint8))
        return taken

    def find(self, name: str, rows: Rows) -> tuple[Rows, Rows]:
        """For a kernel, return the address of each row's values and the length of its `None`."""
        return _find(self._columns[name], *self._locate(rows))

    def _locate(self, rows: Rows) -> tuple[NDArray[np.int64], Rows]:
        files, within = self._files.locate(rows)
        return self._starts.covering(files).take(files, axis=0), within

    def _open(self, file: int) -> list[int]:
        shard = self._files.shards[file]
        layout = hashlib.sha256(repr(list(self._columns.items())).encode()).hexdigest()[:16]
        path = self._files.cache / "columns" / f"{checked_digest(shard)}-{layout}"

        def write(draft: Path) -> None:
            with draft.open("wb") as sink:
                self._decode(file, sink)

        content = map_file(cached_file(path, lambda copy: self._is_whole(copy, shard.rows), write))
        self._maps.append(content)
        return (content.ctypes.data + self._footer(content)[:-1]).tolist()

    def _footer(self, content: Bytes) -> NDArray[np.int64]:
        return content[-8 * (2 * len(self._columns) + 1) :].view(np.int64)

    def _is_whole(self, path: Path, rows: int) -> bool:
        """Whether every position and offset leads inside the file, since kernels follow them."""
        content = map_file(path)
        if len(content) % 8 or len(content) < 8 * (2 * len(self._columns) + 1):
            return False
        footer, end = self._footer(content).tolist(), 0
        for column in self._columns.values():
            values, bounds = footer[column.slot : column.slot + 2]
            count = rows + 1 if column.varies else 1
            if not end <= values <= bounds <= len(content) - 8 * count:
                return False
            end = bounds + 8 * count
            offsets = content[bounds:end].view(np.int64)
            size = (int(offsets[-1]) if column.varies else rows) * column.item_bytes
            is_sorted = count == 1 or (offsets[:-1] <= offsets[1:]).all()
            if offsets[0] or not is_sorted or size + -size % _ALIGNMENT != bounds - values:
                return False
        return footer[-1] == len(content)

    def _decode(self, file: int, sink: BinaryIO) -> None:
        parquet, positions = self._files.parquet(file), []
        for name, (dtype, item, item_bytes, varies, _) in self._columns.items():
            positions.append(_aligned(sink))
            first, lengths = sink.tell(), [np.zeros(1, np.int64)]
            for group in range(parquet.num_row_groups):
                for chunk in parquet.read_row_group(group, [name], use_threads=False)[0].chunks:
                    if varies:
                        lengths.append(np.diff(chunk.offsets.to_numpy()))
                    sink.write(_flat_values(chunk, dtype).data)
            offsets = np.concatenate(lengths).cumsum()
            items = offsets[-1] if varies else self._files.shards[file].rows
            if sink.tell() - first != items * item_bytes:
                raise self._files.damaged(
                    file, f"column {name!r} does not hold items of shape {item}"
                )
            positions.append(_aligned(sink))
            sink.write(offsets.data)
        size = _aligned(sink) + 8 * (len(positions) + 1)
        sink.write(np.array([*positions, size], np.int64).data)


def _find(column: _Column, starts: NDArray[np.int64], within: Rows) -> tuple[Rows, Rows]:
    values, count = starts[:, column.slot], len(within)
    if not column.varies:
        return values + within * column.item_bytes, np.ones(count, np.int64)
    bounds, sizes = np.empty((count, 2), np.int64), np.full(count, 16, np.int64)
    gather(starts[:, column.slot + 1] + 8 * within, sizes, bounds.reshape(-1).view(np.uint8))
    return values + bounds[:, 0] * column.item_bytes, bounds[:, 1] - bounds[:, 0]


def _flat_values(values: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    while pa.types.is_nested(values.type):
        values = values.flatten()
    if values.null_count:
        values = values.fill_null(np.nan if dtype.kind == "f" else -1)
    return np.ascontiguousarray(values.to_numpy(zero_copy_only=False), dtype)


def _aligned(sink: BinaryIO) -> int:
    sink.write(bytes(-sink.tell() % _ALIGNMENT))
    return sink.tell()
