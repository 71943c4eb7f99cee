"""Random access to the columns of a Parquet part, as the arrays of a batch.

Parquet decodes a whole page to give one row. So each file is decoded once into the cache, under
its checksum, and mapped from there: a shuffle then reads only the rows that it draws.

A decoded file starts with a record for each row, so that a row lies in one page and not in one for
each column. For a column whose rows vary in length, the record has the position of the row's items,
which come after all records, and their number. A null string has the position 0.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.io.inputs import Bytes
from sysmill.io.mapped import PartFiles, PerFile, Rows, Spec
from sysmill.io.paging import Pager, request
from sysmill.jit.addresses import gather
from sysmill.kinds.loader import starts_of
from sysmill.kinds.row_finder import RowFinder
from sysmill.kinds.transpose import to_columns, to_records

_PLACE = np.dtype((np.int64, (2,)))
_DECODED_BYTES = 2 << 20  # of records at a time, which the processor's cache holds
_ALIGNMENT = 8
_TEXTS = (str, bytes)
_INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
_NUMBERS = {
    pa.from_numpy_dtype(dtype): dtype
    for dtype in (*_INTEGERS, np.bool_, np.float16, np.float32, np.float64)
}


def row_spec(arrow_type: pa.DataType) -> Spec | None:
    """Return the `Spec` of one value of an Arrow type, or None if a batch cannot hold it."""
    types = pa.types
    if types.is_dictionary(arrow_type):
        return row_spec(arrow_type.value_type)
    if types.is_string(arrow_type) or types.is_large_string(arrow_type):
        return Spec(str, ())
    if arrow_type in (pa.binary(), pa.large_binary()) or types.is_fixed_size_binary(arrow_type):
        return Spec(bytes, ())
    shape: list[int | None] = []
    if types.is_list(arrow_type) or types.is_large_list(arrow_type):
        shape, arrow_type = [None], arrow_type.value_type
    while types.is_fixed_size_list(arrow_type):
        shape, arrow_type = [*shape, arrow_type.list_size], arrow_type.value_type
    return Spec(_NUMBERS[arrow_type], tuple(shape)) if arrow_type in _NUMBERS else None


def batch_specs(specs: Mapping[str, Spec]) -> dict[str, Spec]:
    """Describe what `Columns.take` gives for columns whose rows have these specs."""
    described: dict[str, Spec] = {}
    for name, (dtype, shape) in specs.items():
        if None in shape:
            described |= {name: Spec(dtype, shape), f"{name}_offsets": Spec(np.int64)}
        else:
            described[name] = Spec(dtype, (None, *shape))
    return described


class Columns:
    """Some columns of a part, each given by the `Spec` of one row.

    `Spec(np.int64, ())` is a number, `Spec(np.float32, (400,))` a fixed-size list,
    `Spec(np.float32, (None, 1000))` a list of those, and `Spec(str, ())` a string. A null becomes
    NaN, -1 (the largest value, if unsigned), False, an empty list, or among strings None.
    """

    def __init__(self, files: PartFiles, specs: Mapping[str, Spec]) -> None:
        self._files, self._specs = files, specs
        self._items = {name: _item_type(spec) for name, spec in specs.items()}
        self._lists = [name for name, s in specs.items() if None in s.shape or s.dtype in _TEXTS]
        self._field_types = self._items | dict.fromkeys(self._lists, _PLACE)
        self._record = np.dtype(list(self._field_types.items()), align=True)
        self._offsets = {name: field[1] for name, field in (self._record.fields or {}).items()}
        sizes = [field.itemsize for field in self._field_types.values()]
        self._fields = np.array([[*self._offsets.values()], sizes], np.int64).T.copy()
        self._finder, self._starts = RowFinder(files.first_row), PerFile(files, 1, self._open)
        least_bytes = max(files.first_row[-1] * self._record.itemsize, files.sizes.sum())
        self._pager = Pager(int(least_bytes))

    def take(self, rows: Rows) -> dict[str, Any]:
        """Return a copy of each column at `rows`.

        Lists that vary in length are concatenated, and `NAME_offsets` says where each starts.
        """
        if not self._specs:
            return {}
        starts, addresses = self._locate(rows)
        fields = {name: np.empty(len(rows), kind) for name, kind in self._field_types.items()}
        to_columns(addresses, self._fields, _addresses_of(fields.values()))
        batch: dict[str, Any] = {}
        for name, item in self._items.items():
            if name not in self._lists:
                batch[name] = fields[name]
                continue
            positions, lengths = fields[name].T.copy()
            values = _copied(self._requested(starts + positions, lengths, item), lengths, item)
            offsets = starts_of(lengths)
            if (dtype := self._specs[name].dtype) in _TEXTS:
                batch[name] = _texts(values.tobytes(), offsets, positions == 0, dtype)
            else:
                batch |= {name: values, f"{name}_offsets": offsets}
        return batch

    def find(self, name: str, rows: Rows) -> tuple[Rows, Rows]:
        """For a kernel, return the address of each row's values and the length of its `None`."""
        starts, records = self._locate(rows)
        addresses, lengths = records + self._offsets[name], np.ones(len(rows), np.int64)
        if name in self._lists:
            positions, lengths = _copied(addresses, lengths, _PLACE).T.copy()
            addresses = self._requested(starts + positions, lengths, self._items[name])
        return addresses, lengths

    def _locate(self, rows: Rows) -> tuple[Rows, Rows]:
        """Return the address of each row's file, and of its record."""
        files, within = self._finder.locate(rows)
        starts = self._starts.covering(files).take(files)
        return starts, self._requested(starts + within * self._record.itemsize, 1, self._record)

    def _requested(self, addresses: Rows, lengths: Rows | int, item: np.dtype[Any]) -> Rows:
        if self._pager.is_short_of_memory():
            request(addresses, lengths * item.itemsize)
        return addresses

    def _open(self, file: int) -> list[int]:
        layout = repr((self._items, self._lists))
        content = self._files.decoded(file, layout, self._decode)
        if not self._is_whole(content, self._files.shards[file].rows):
            cause = f"its copy in {self._files.cache.folder / 'columns'} is damaged, so delete that"
            raise self._files.damaged(file, cause)
        return [content.ctypes.data]

    def _is_whole(self, content: Bytes, rows: int) -> bool:
        """Whether every record and list lies inside the file, since kernels follow them."""
        if len(content) < rows * self._record.itemsize:
            return False
        records = np.frombuffer(content, self._record, rows)
        for name in self._lists:
            positions, lengths = records[name].T
            room = (len(content) - positions) // self._items[name].itemsize
            if not ((positions >= 0) & (lengths >= 0) & (lengths <= room)).all():
                return False
        return True

    def _decode(self, parquet: Any) -> Bytes:
        size = self._record.itemsize
        # Arrow's pool reuses the pages of a released file, where `malloc` faults in fresh ones.
        room = pa.allocate_buffer(end := parquet.metadata.num_rows * size)
        records, filled = np.frombuffer(room, np.uint8), 0
        items: list[Bytes] = []
        for batch in self._batches(parquet):
            columns = []
            for name, item in self._items.items():
                values, lengths = flattened(column := batch[name], self._specs[name])
                count = len(batch) if lengths is None else lengths.sum()
                if values.nbytes != count * item.itemsize:
                    raise ValueError(f"column {name!r} lacks items of shape {item.shape}")
                if lengths is not None:
                    positions = end + (lengths.cumsum() - lengths) * item.itemsize
                    if column.null_count:
                        positions[column.is_null().to_numpy(zero_copy_only=False)] = 0
                    padding = np.zeros(-values.nbytes % _ALIGNMENT, np.uint8)
                    items += [values.view(np.uint8), padding]
                    end += values.nbytes + len(padding)
                    values = np.stack([positions, lengths], axis=1)
                columns.append(values)
            start, filled = filled, filled + len(batch) * size
            to_records(_addresses_of(columns), self._fields, size, records[start:filled])
        if filled != len(records):
            raise ValueError("its number of rows is not what it says")
        return np.concatenate([records, *items]) if items else records

    def _batches(self, parquet: Any) -> Iterator[pa.RecordBatch]:
        """Yield no more than a row group at a time, since the rows of a list may be of any size."""
        rows = 1 + _DECODED_BYTES // self._record.itemsize
        for group in range(parquet.num_row_groups):
            yield from parquet.iter_batches(rows, [group], [*self._items], use_threads=False)


def _addresses_of(arrays: Iterable[NDArray[Any]]) -> Rows:
    return np.array([array.ctypes.data for array in arrays], np.int64)


def _item_type(spec: Spec) -> np.dtype[Any]:
    if spec.dtype in _TEXTS:
        return np.dtype(np.uint8)
    return np.dtype((spec.dtype, tuple(size for size in spec.shape if size is not None)))


def _copied(addresses: Rows, lengths: Rows, item: np.dtype[Any]) -> NDArray[Any]:
    values = np.empty(lengths.sum(), item)
    gather(addresses, lengths * item.itemsize, values.reshape(-1).view(np.uint8))
    return values


def _texts(joined: bytes, offsets: Rows, is_null: NDArray[np.bool_], dtype: Any) -> list[Any]:
    texts: list[Any] = [joined[start:end] for start, end in itertools.pairwise(offsets.tolist())]
    if dtype is str:
        texts = [text.decode() for text in texts]
    for row in np.flatnonzero(is_null):
        texts[row] = None
    return texts


def flattened(column: pa.Array, spec: Spec) -> tuple[NDArray[Any], Rows | None]:
    """Return all of a column's numbers or bytes, and each row's length if that varies."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if spec.dtype in _TEXTS:
        _, bounds, text = (column := column.cast(pa.large_binary())).buffers()
        offsets = np.frombuffer(bounds, np.int64, len(column) + 1, 8 * column.offset)
        return np.frombuffer(text, np.uint8)[offsets[0] : offsets[-1]], np.diff(offsets)
    lengths = None
    if None in spec.shape:
        lengths, column = np.diff(column.offsets.to_numpy()).astype(np.int64), column.flatten()
    while pa.types.is_fixed_size_list(column.type):  # `flatten` would skip a null list's items
        size = column.type.list_size
        column = column.values.slice(column.offset * size, len(column) * size)
    if column.null_count:
        null = {"f": np.nan, "b": False}.get(np.dtype(spec.dtype).kind, -1)
        column = column.fill_null(np.array(null).astype(spec.dtype)[()])
    return np.ascontiguousarray(column.to_numpy(zero_copy_only=False), spec.dtype), lengths
