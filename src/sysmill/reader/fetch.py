"""Getting a shard's bytes from a folder or an object store, and checking them."""

import dataclasses
import hashlib
import importlib.util
import time
from pathlib import Path
from typing import Any

import pyarrow as pa

from sysmill.io.cache import Cache, checksum_of, file_checksum
from sysmill.io.contents import checksum
from sysmill.io.inputs import Bytes
from sysmill.io.mapped import Shard, checked_digest, damaged, require_checksum, require_size
from sysmill.io.paging import in_memory, map_file
from sysmill.io.storage import Storage
from sysmill.reader.remote import request

_FULL_S = 60
"""How long a cache counts as full, since to find that out it must be listed."""


class LocalShards:
    """Checks Arrow. Parquet is checked when it is decoded, and a TFRecord record by record."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._checked: set[Shard] = set()

    def __call__(self, shard: Shard, may_skip_cache: bool) -> Bytes:
        content = map_file(path := Path(shard.location))
        if path.suffix == ".arrow" and len(content) == shard.size and shard not in self._checked:
            require_checksum(shard, checksum_of(path, self._cache.folder))
            self._checked.add(shard)
        return content


class RemoteShards:
    """Maps a shard's copy in the cache, or holds the shard in memory.

    If all of a large table passed through the cache, each copy would be evicted before the next
    epoch came to it. So a shard that may skip the cache evicts no copy that has been used since
    the dataset was opened, and every epoch finds the same ones there.

    Such a shard needs only its CRC32C to hold, which saves an epoch of graphs a tenth. Whatever is
    cached is shared under the shard's SHA-256, so it must have that.
    """

    def __init__(self, storage: Storage, cache: Cache, opened_at: float) -> None:
        self._storage, self._cache = storage, cache
        self._sparing_cache = dataclasses.replace(cache, spared_since=opened_at)
        self._full_until = 0.0
        self._has_crc32c = bool(importlib.util.find_spec("google_crc32c"))
        """An install of only the reader may lack the library."""

    def __call__(self, shard: Shard, may_skip_cache: bool) -> Bytes:
        storage, name = self._storage, f"shards/{checked_digest(shard)}"
        path = shard.location.removeprefix(storage.url(""))

        def download(draft: Path) -> None:
            request(storage, type(storage).download, path, draft)
            require_checksum(shard, file_checksum(draft))

        if not may_skip_cache:
            content = self._cache.add(name, shard.size, download, shard.sha256)
        elif time.time() < self._full_until:
            content = self._cache.find(name, shard.sha256)
        elif (content := self._sparing_cache.add(name, shard.size, download, shard.sha256)) is None:
            self._full_until = time.time() + _FULL_S
        if content is None:
            content = in_memory(memoryview(request(storage, read_pooled, path, shard)))
            may_use_crc32c = may_skip_cache and self._has_crc32c and shard.crc32c is not None
            if not (may_use_crc32c and checksum(content) == shard.crc32c):
                require_checksum(shard, hashlib.sha256(content.data).hexdigest())
        return content


def read_pooled(storage: Any, path: str, shard: Shard) -> pa.Buffer:
    """Download into Arrow's pool, which reuses pages where `malloc` faults in fresh ones."""
    sink = pa.FixedSizeBufferWriter(content := pa.allocate_buffer(shard.size))
    for chunk in storage.chunks(path):
        if sink.tell() + len(chunk) > shard.size:
            raise damaged(shard, f"it has more than its {shard.size:,} bytes")
        sink.write(chunk)
    require_size(shard, sink.tell())
    return content
