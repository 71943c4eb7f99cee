"""Getting a shard's bytes from a folder or an object store, and checking them."""

import hashlib
import itertools
import multiprocessing
from collections.abc import Sequence
from pathlib import Path

from sysmill.io.cache import Cache, checksum_of, file_checksum
from sysmill.io.inputs import Bytes
from sysmill.io.mapped import Shard, checked_digest, require_checksum
from sysmill.io.paging import in_memory, map_file
from sysmill.io.storage import Storage
from sysmill.reader.remote import request

RESIDENT_SHARE = 0.9
"""Of the cache's limit. The rest is for the table's smaller parts."""


class LocalShards:
    """Checks Arrow. Parquet is checked when it is decoded, and a TFRecord record by record."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._checked: set[Shard] = set()

    def __call__(self, shard: Shard, is_passing: bool) -> Bytes:
        content = map_file(path := Path(shard.location))
        if path.suffix == ".arrow" and len(content) == shard.size and shard not in self._checked:
            require_checksum(shard, checksum_of(path, self._cache.folder))
            self._checked.add(shard)
        return content


class RemoteShards:
    """Maps a shard's copy in the cache, or holds the shard in memory.

    If all of a large part passed through the cache, each copy would be evicted before the next
    epoch came to it. So the same few shards are *resident* in every epoch, and the rest pass by.
    """

    def __init__(self, storage: Storage, cache: Cache, shards: Sequence[Shard]) -> None:
        self._storage, self._cache = storage, cache
        ends = itertools.accumulate(shard.size for shard in shards)
        room = RESIDENT_SHARE * cache.limit_bytes
        self._resident = {shard for shard, end in zip(shards, ends, strict=True) if end <= room}

    def __call__(self, shard: Shard, is_passing: bool) -> Bytes:
        storage, name = self._storage, f"shards/{checked_digest(shard)}"
        path = shard.location.removeprefix(storage.url(""))

        def download(draft: Path) -> None:
            request(storage, type(storage).download, path, draft)
            require_checksum(shard, file_checksum(draft))

        # A DataLoader's workers are daemons. They all need the same shards, and share the copies.
        is_shared = multiprocessing.current_process().daemon
        if is_passing and shard not in self._resident and not is_shared:
            content = self._cache.find(name, shard.sha256)
        else:
            content = self._cache.add(name, shard.size, download, shard.sha256)
        if content is None:
            content = in_memory(request(storage, type(storage).read, path))
            require_checksum(shard, hashlib.sha256(content.data).hexdigest())
        return content
