"""The files of a table's part, as read-only memory maps.

Kernels hold raw addresses into the maps, and a large table must still let some of them go. So a
load first takes a `Pin`, which keeps alive whatever is released while the load lasts.
"""

import functools
import hashlib
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sysmill.errors import Damaged, Fault
from sysmill.io.cache import Cache
from sysmill.io.inputs import Bytes
from sysmill.io.paging import Pager, in_memory, is_mapped, memory_bytes
from sysmill.io.threads import PARALLEL_REQUESTS, in_parallel
from sysmill.words import counted

Rows: TypeAlias = NDArray[np.int64]
"""Contiguous and writable, so a kernel compiles for one type."""
Kept = TypeVar("Kept")

MAX_OPEN_FILES = 16_384
"""Of one part, between batches. Linux gives a process 65,530 maps."""
KEPT_MEMORY_SHARE, MAX_MEMORY_SHARE = 0.5, 0.75
"""What may be held of files that have no place in the cache: between batches, and for one."""

_mutex = threading.Lock()  # only ever held briefly, so a fork can wait for it
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_mutex.release
    )


class Spec(NamedTuple):
    """The type of an array, or of a list of `str` or `bytes`. `None` is a length that varies."""

    dtype: Any
    shape: tuple[int | None, ...] = (None,)


class Shard(NamedTuple):
    """One file, as the manifest lists it."""

    location: str
    split: str
    rows: int
    size: int
    sha256: str
    crc32c: int | None = None


Fetch: TypeAlias = Callable[[Shard, bool], Bytes]
"""Returns a shard's bytes. It is told whether they may skip the cache."""


class Pin:
    """Holds what was released while it was the newest pin, and the pin that came next.

    So a pin that outlives its load holds every later shard too. It must not be left in a variable,
    which lives on in the traceback of an error or an interrupt.
    """

    newest: "Pin"
    held: tuple[Any, ...] = ()


def _forget_pins() -> None:
    Pin.newest = Pin()


_forget_pins()
if hasattr(os, "register_at_fork"):  # the loads of the parent's threads never end in a child
    os.register_at_fork(after_in_child=_forget_pins)


class PartFiles:
    """A part's files in the manifest's order. Each is fetched and mapped on first use.

    A map holds no file descriptor. A kernel reaches any number of files in one call through
    `addresses` and `sysmill.jit.addresses.array_at`.
    """

    def __init__(self, shards: Sequence[Shard], fetch: Fetch, cache: Cache) -> None:
        self.shards, self.cache, self._fetch = shards, cache, fetch
        self.first_row: Rows = np.cumsum([0, *(shard.rows for shard in shards)], dtype=np.int64)
        self.sizes: Rows = np.array([shard.size for shard in shards], np.int64)
        self.pager = Pager(int(self.sizes.sum()))
        self.passing: set[int] = set()
        """Files that will be released soon, so that copies of them are seldom worth caching."""
        self.may_skip_cache = False
        """Whether the passing files may be held in memory even if the cache could make room."""
        self.is_overfull = False
        self._kept: dict[int, dict[Any, Any]] = {}
        self._fetching: dict[tuple[int, int], threading.Lock] = {}
        self._bytes_in_memory = 0
        self._releases = np.zeros(len(shards), np.int64)
        self._per_file: weakref.WeakSet[PerFile] = weakref.WeakSet()
        self._addresses = PerFile(self, 1, lambda file: [self.content(file).ctypes.data])

    def __len__(self) -> int:
        return len(self.shards)

    def locate(self, rows: Rows | np.int64) -> tuple[Rows, Rows]:
        """Return the file of each row, and the row's number within that file."""
        files = self.first_row.searchsorted(rows, "right") - 1
        return files, rows - self.first_row[files]

    def content(self, file: int) -> Bytes:
        """Return a file's bytes, which are as many as the manifest says, and keep them."""
        # One thread fetches, and the others wait. A fork must not wait for its parent's threads.
        with self._fetching.setdefault((os.getpid(), file), threading.Lock()):
            return self.kept(file, "content", lambda: self._fetched(file))

    def map(self, file: int) -> Bytes:
        """Return what `content` does, and keep it only if the file is passing."""
        if file in self.passing or "content" in self._kept.get(file, {}):
            return self.content(file)
        return self._fetched(file)

    def prefetch(self, files: Sequence[int]) -> None:
        """Get the `content` of these files side by side."""
        in_parallel(self.content, files)

    def addresses(self, files: Rows) -> Rows:
        """Map these files, and return an address for every file. Only theirs are valid."""
        return self._addresses.covering(files).reshape(-1)

    def is_parquet(self) -> bool:
        return all(shard.location.endswith(".parquet") for shard in self.shards[:1])

    def schema(self, file: int) -> pa.Schema:
        """Return the columns of a Parquet or Arrow file. A file of another format has none."""
        if self.is_parquet():
            return self.parquet(file).schema_arrow
        is_arrow = self.shards[file].location.endswith(".arrow")
        return self.table(file, None).schema if is_arrow else pa.schema([])

    def table(self, file: int, columns: Sequence[str] | None) -> pa.Table:
        """Read some columns of a Parquet or Arrow file, or all."""
        if self.is_parquet():
            return self.parquet(file).read(columns, use_threads=False)
        try:
            table = pa.ipc.open_file(pa.py_buffer(self.map(file))).read_all()
            table = table if columns is None else table.select(columns)
            table.validate(full=columns is not None)
        except (pa.ArrowException, KeyError) as error:
            raise self.damaged(file, f"it is not a whole Arrow file ({error})") from None
        return table

    def parquet(self, file: int, encoded: Sequence[str] = ()) -> Any:
        """Open a file as a `ParquetFile`, once its checksum holds. It is unmapped with that.

        A `fingerprint` that is text is read as a dictionary, since it is long and many share it.
        So are the columns in `encoded`.
        """
        import pyarrow.parquet as pq

        content = self.map(file)
        if "://" not in self.shards[file].location:  # a download has been checked
            require_checksum(self.shards[file], hashlib.sha256(content.data).hexdigest())
        reopen = functools.partial(
            pq.ParquetFile, pa.BufferReader(pa.py_buffer(content)), pre_buffer=False
        )
        parquet = reopen()
        if encoded := [n for n in parquet.schema_arrow.names if n in ("fingerprint", *encoded)]:
            parquet = reopen(metadata=parquet.metadata, read_dictionary=encoded)
        if parquet.metadata.num_rows != self.shards[file].rows:
            raise self.damaged(file, "its number of rows is not the manifest's")
        return parquet

    def decoded(self, file: int, layout: str, decode: Callable[[Any], Any]) -> Bytes:
        """Return and keep the bytes that `decode(parquet_file)` gives, cached for each `layout`.

        A `ValueError` from `decode` means that the file is damaged.
        """

        def make() -> Bytes:
            suffix = hashlib.sha256(layout.encode()).hexdigest()[:16]
            name = f"columns/{checked_digest(self.shards[file])}-{suffix}"
            if (content := self.cache.find(name)) is not None:
                return content
            try:
                content = in_memory(memoryview(decode(self.parquet(file))))
            except ValueError as error:
                raise self.damaged(file, str(error)) from None
            if file in self.passing:
                return content
            copy = self.cache.add(name, len(content), lambda draft: draft.write_bytes(content.data))
            return content if copy is None else copy

        content = self.kept(file, layout, make)
        # A passing file may have no copy, so another layout would have to download it again.
        if file not in self.passing:
            with _mutex:
                stored = self._kept.get(file, {}).pop("content", None)
                self._bytes_in_memory -= _bytes_held([stored])
        return content

    def kept(self, file: int, key: Any, make: Callable[[], Kept]) -> Kept:
        """Return what `make` gives for a file, which is remembered until the file is released."""
        if (value := self._kept.get(file, {}).get(key)) is not None:
            return value
        made = make()
        with _mutex:  # of two threads, both must use the one that stays
            value = self._kept.setdefault(file, {}).setdefault(key, made)
            self._bytes_in_memory += _bytes_held([made]) if value is made else 0
            self.is_overfull = self._is_over(len(self._kept), self._bytes_in_memory)
        if self._bytes_in_memory > MAX_MEMORY_SHARE * memory_bytes():
            raise Fault(
                f"{self.shards[file].location}: the shards of one batch fit neither in the cache "
                f"{self.cache.folder} nor in memory. Use a small shuffle_shards, or a larger cache."
            )
        return value

    def keep(self, file: int, value: Any) -> None:
        """Keep something alive until the file is released."""
        self.kept(file, id(value), lambda: value)

    def release(self, files: Iterable[int]) -> None:
        """Let go of all that is kept for these files, once the loads under way have ended."""
        with _mutex:
            released = {file: self._kept.pop(file, {}) for file in files}
            self._releases[[*released]] += 1
            self.passing -= released.keys()
            self._bytes_in_memory -= sum(_bytes_held(kept.values()) for kept in released.values())
            self.is_overfull = self._is_over(len(self._kept), self._bytes_in_memory)
            for per_file in self._per_file:
                per_file.complete = per_file._known[[*released]] = False
            Pin.newest.held = released, Pin()
            Pin.newest = Pin.newest.held[1]

    def has_room(self) -> bool:
        """Whether to open files early, which can triple what is held. A fourth is a margin."""
        return not self._is_over(4 * len(self._kept), 4 * self._bytes_in_memory)

    def trim(self) -> None:
        """Release the files that were opened first, until the part is not overfull."""
        oldest = []
        with _mutex:
            count, held = len(self._kept), self._bytes_in_memory
            for file, kept in self._kept.items():
                if not self._is_over(count, held):
                    break
                oldest.append(file)
                count, held = count - 1, held - _bytes_held(kept.values())
        self.release(oldest)

    def damaged(self, file: int, cause: str) -> Damaged:
        """Return the error for a file whose content is wrong."""
        return damaged(self.shards[file], cause)

    def _fetched(self, file: int) -> Bytes:
        shard = self.shards[file]
        try:
            content = self._fetch(shard, self.may_skip_cache and file in self.passing)
        except FileNotFoundError:
            raise damaged(shard, "the file is gone") from None
        require_size(shard, len(content))
        return content

    @staticmethod
    def _is_over(files: int, bytes_in_memory: int) -> bool:
        return files > MAX_OPEN_FILES or bytes_in_memory > KEPT_MEMORY_SHARE * memory_bytes()


class PerFile:
    """A line of integers for each file, such as addresses, worked out when first needed.

    `describe` may point into anything that the part keeps for the file. It is called again after
    the file has been released, and threads may call it at once.
    """

    def __init__(self, part: PartFiles, width: int, describe: Callable[[int], Sequence[int]]):
        self.lines = np.zeros((len(part), width), np.int64)
        self.complete = False
        """Whether every line is filled in, so that callers may skip finding their files."""
        self._known = np.zeros(len(part), np.bool_)
        self._part, self._describe = part, describe
        with _mutex:
            part._per_file.add(self)

    def covering(self, files: Rows) -> NDArray[np.int64]:
        """Return all lines, with those of `files` filled in."""
        if not self.complete and not self._known[files].all():
            missing = sorted(set(files[~self._known[files]].tolist()))
            for first in range(0, len(missing), PARALLEL_REQUESTS):
                self._part.prefetch(some := missing[first : first + PARALLEL_REQUESTS])
                for file in some:
                    self._fill(file)
            with _mutex:
                self.complete = bool(self._known.all())
        return self.lines

    def _fill(self, file: int) -> None:
        while not self._known[file]:
            releases, line = self._part._releases[file], self._describe(file)
            with _mutex:
                if releases == self._part._releases[file]:  # or else the line may be stale
                    self.lines[file], self._known[file] = line, True
                    return


def damaged(shard: Shard, cause: str) -> Damaged:
    """Return the error for a file that is not as it was written."""
    return Damaged(f"{shard.location}: {cause}. Run `sysmill verify` on the dataset.")


def require_size(shard: Shard, size: int) -> None:
    """Raise `Damaged` unless this is the shard's size."""
    if size != shard.size:
        raise damaged(shard, f"it has {counted(size, 'byte')}, not {shard.size:,}")


def require_checksum(shard: Shard, sha256: str) -> None:
    """Raise `Damaged` unless this is the shard's checksum."""
    if sha256 != shard.sha256:
        raise damaged(shard, "its checksum is not the manifest's")


def checked_digest(shard: Shard) -> str:
    """Return a shard's checksum as a name in the cache, which a manifest must not lead out of."""
    if not re.fullmatch("[0-9a-f]{64}", shard.sha256):
        raise damaged(shard, "the manifest has no checksum for it")
    return shard.sha256


def _bytes_held(values: Iterable[Any]) -> int:
    return sum(v.nbytes for v in values if isinstance(v, np.ndarray) and not is_mapped(v))
