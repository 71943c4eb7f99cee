"""The files of a table's part, as read-only memory maps."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.core.errors import Damaged, Fault
from sysmill.core.inputs import Bytes

Rows: TypeAlias = NDArray[np.int64]
"""Contiguous and writable, so a kernel compiles for one type."""


class Spec(NamedTuple):
    """The type of an array, or with `str` of a list of strings. `None` is a length that varies."""

    dtype: Any
    shape: tuple[int | None, ...] = (None,)


class Shard(NamedTuple):
    """One file, as the manifest lists it."""

    location: str
    split: str
    rows: int
    size: int
    sha256: str


class PartFiles:
    """A part's files in the manifest's order. Each is fetched and mapped on first use.

    A map holds no file descriptor and lasts as long as this object. A kernel reaches any number
    of files in one call through `addresses` and `sysmill.core.memory.array_at`.
    """

    def __init__(self, shards: Sequence[Shard], fetch: Callable[[Shard], Path], cache: Path):
        self.shards, self.cache = shards, cache
        self.first_row: Rows = np.cumsum([0, *(shard.rows for shard in shards)], dtype=np.int64)
        self.sizes: Rows = np.array([shard.size for shard in shards], np.int64)
        self._fetch = fetch
        self._maps: dict[str, Bytes] = {}
        self._addresses = PerFile(len(shards), 1, lambda file: [self.content(file).ctypes.data])

    def __len__(self) -> int:
        return len(self.shards)

    def locate(self, rows: Rows) -> tuple[Rows, Rows]:
        """Return the file of each row, and the row's number within that file."""
        files = self.first_row.searchsorted(rows, "right") - 1
        return files, rows - self.first_row[files]

    def content(self, file: int) -> Bytes:
        """Return a file's bytes, which are as many as the manifest says."""
        shard = self.shards[file]
        if shard.location not in self._maps:
            # Of two threads, both must use the map that stays.
            self._maps.setdefault(shard.location, self._map(file))
        return self._maps[shard.location]

    def addresses(self, files: Rows) -> Rows:
        """Map these files, and return the address of every file of the part: 0 if not mapped."""
        return self._addresses.covering(files).reshape(-1)

    def parquet(self, file: int) -> Any:
        """Open a file as a `ParquetFile`, once its checksum holds. It is unmapped with that."""
        import pyarrow.parquet as pq

        content = self._map(file)
        if hashlib.sha256(content.data).hexdigest() != self.shards[file].sha256:
            raise self.damaged(file, "its checksum is not the manifest's")
        return pq.ParquetFile(pa.BufferReader(pa.py_buffer(content)), pre_buffer=False)

    def damaged(self, file: int, cause: str) -> Damaged:
        """Return the error for a file whose content is wrong."""
        return damaged(self.shards[file], cause)

    def _map(self, file: int) -> Bytes:
        shard = self.shards[file]
        try:
            content = map_file(self._fetch(shard))
        except FileNotFoundError:
            raise damaged(shard, "the file is gone") from None
        if len(content) != shard.size:
            raise damaged(shard, f"it has {len(content)} bytes, not {shard.size}")
        return content


class PerFile:
    """A line of integers for each file, such as addresses, worked out when first needed."""

    def __init__(self, files: int, width: int, describe: Callable[[int], Sequence[int]]) -> None:
        self._lines = np.zeros((files, width), np.int64)
        self._known = np.zeros(files, np.bool_)
        self._describe, self._lock = describe, threading.Lock()
        self.complete = False
        """Whether every line is filled in, so that callers may skip finding their files."""

    def covering(self, files: Rows) -> NDArray[np.int64]:
        """Return all lines, with those of `files` filled in."""
        if not self.complete and not self._known[files].all():
            with self._lock:
                for file in sorted(set(files[~self._known[files]].tolist())):
                    self._lines[file] = self._describe(file)
                    self._known[file] = True
                self.complete = bool(self._known.all())
        return self._lines


def damaged(shard: Shard, cause: str) -> Damaged:
    """Return the error for a file that is not as it was written."""
    return Damaged(f"{shard.location}: {cause}. Run `sysmill verify` on the dataset.")


def map_file(path: Path) -> Bytes:
    """Map a file and close it. (Python's own `mmap` would keep a descriptor for each map.)"""
    with pa.memory_map(os.fspath(path)) as file:
        content = np.frombuffer(file.read_buffer(), np.uint8)
    content.flags.writeable = False
    return content


@contextmanager
def cache_entry(path: Path) -> Iterator[BinaryIO]:
    """Write a file of the cache, so that other processes see all of it or nothing."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(".tmp", dir=path.parent)
    except OSError as error:
        remedy = "Set SYSMILL_CACHE, or `cache` in `sysmill.open`, to a folder you may write."
        raise Fault(
            f"cannot write to the cache {path.parent}: {error.strerror}. {remedy}"
        ) from None
    try:
        with open(descriptor, "wb") as sink:
            yield sink
            sink.flush()
            os.fsync(descriptor)
        os.chmod(draft, path.parent.stat().st_mode & 0o666)  # as shared as its folder
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
