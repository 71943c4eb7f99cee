"""The datasets that `sysmill build` writes, in a folder or an object store."""

import functools
import hashlib
import json
import math
import os
import time
import weakref
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from sysmill.errors import UsageError, unknown
from sysmill.io.cache import Cache
from sysmill.io.mapped import Fetch, PartFiles, Shard
from sysmill.io.storage import Storage, open_storage
from sysmill.io.threads import in_parallel
from sysmill.kinds.kind import TABLE_WIDE
from sysmill.kinds.loader import StoredTable
from sysmill.reader.dataset import Dataset
from sysmill.reader.fetch import LocalShards, RemoteShards
from sysmill.reader.remote import request
from sysmill.source import cache_folder
from sysmill.store.manifest import (
    TableEntry,
    hold_version,
    read_manifest,
    rows_by_split,
)


class BuiltDataset(Dataset):
    """It keeps `gc` off its version for as long as it, or a table of it, is alive."""

    def __init__(
        self,
        location: str,
        version: int | None,
        cache: str | os.PathLike[str] | None,
        cache_limit_mb: float | None = None,
    ) -> None:
        self._storage, self._cache_limit_mb = open_storage(location), cache_limit_mb
        self._cache = None if cache is None else Path(cache).expanduser().absolute()
        self._opened_at = time.time()
        self.manifest = request(self._storage, read_manifest, version)
        kinds = {name: table["kind"] for name, table in self.manifest["tables"].items()}
        super().__init__(self._storage.location, self.manifest["version"], kinds)
        if lock := hold_version(self._storage, self.version):
            weakref.finalize(self, lock.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return BuiltDataset, (self.location, self.version, self._cache, self._cache_limit_mb)

    def _rows_by_split(self, name: str) -> dict[str, int]:
        return rows_by_split(self.manifest["tables"][name])

    def _stored(self, name: str, splits: Collection[str]) -> StoredTable:
        limit = math.inf if self._cache_limit_mb is None else self._cache_limit_mb * 10**6
        cache = Cache(self._cache or cache_folder(), limit)
        fetch: Fetch = (
            LocalShards(cache)
            if self._storage.is_local
            else RemoteShards(self._storage, cache, self._opened_at)
        )
        return TableFiles(self._storage, fetch, cache, name, self.manifest["tables"][name], splits)


class TableFiles:
    """The files of some splits of a table. It is a `StoredTable`."""

    def __init__(
        self,
        storage: Storage,
        fetch: Fetch,
        cache: Cache,
        name: str,
        entry: TableEntry,
        splits: Collection[str],
    ) -> None:
        self.name, self.kind, self.schema = name, entry["kind"], entry["schema"]
        self.options: Mapping[str, Any] = entry["options"]
        self.parts: Collection[str] = {file["part"] for file in entry["files"]}
        self.opened: dict[str, PartFiles] = {}
        self.schema_file = 0
        self._storage, self._fetch, self._cache, self._entry = storage, fetch, cache, entry
        self._splits = {*splits, TABLE_WIDE}
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._schemas: dict[str, pa.Schema] = {}

    @functools.cached_property
    def digest(self) -> str:
        files = [
            (f["part"], f["sha256"]) for f in self._entry["files"] if f["split"] in self._splits
        ]
        return hashlib.sha256(json.dumps([self.kind, self.schema, files]).encode()).hexdigest()

    def part(self, name: str) -> PartFiles:
        if name not in self.opened:
            self.opened.setdefault(name, self._files(name, self._splits))
        return self.opened[name]

    def index(self, *columns: str) -> pa.Table:
        known = self.arrow_schema("index").names
        for column in columns:
            if column not in known:
                raise UsageError(f"table {self.name!r}: {unknown('column', column, known)}")
        wanted = list(columns or known)
        if missing := [column for column in wanted if column not in self._columns]:
            self._columns.update(zip(missing, self._read_index(missing).columns, strict=True))
        return pa.Table.from_arrays([self._columns[column] for column in wanted], wanted)

    def arrow_schema(self, part: str) -> pa.Schema:
        if part not in self._schemas:
            files = self.part(part) or self._files(part, rows_by_split(self._entry))
            file = min(self.schema_file, len(files) - 1)
            self._schemas[part] = files.schema(file) if files else pa.schema([])
        return self._schemas[part]

    def _read_index(self, columns: list[str]) -> pa.Table:
        files = self.part("index")
        if not files:
            return self.arrow_schema("index").empty_table().select(columns)
        tables = in_parallel(lambda file: files.table(file, columns), range(len(files)))
        return pa.concat_tables(tables).combine_chunks()

    def _files(self, part: str, splits: Collection[str]) -> PartFiles:
        url = self._storage.url
        shards = [
            Shard(url(f["path"]), f["split"], f["rows"], f["bytes"], f["sha256"], f.get("crc32c"))
            for f in self._entry["files"]
            if f["part"] == part and f["split"] in splits
        ]
        return PartFiles(shards, self._fetch, self._cache)
