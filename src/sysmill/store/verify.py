"""Check a version's manifest, and read its files again against their checksums and formats."""

import hashlib
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from sysmill.errors import Fault
from sysmill.io.contents import checksum, read_file
from sysmill.io.inputs import Bytes, File
from sysmill.io.storage import Storage
from sysmill.io.threads import on_each_cpu
from sysmill.kinds.parts import Part, with_added
from sysmill.kinds.registry import kind_class
from sysmill.store.manifest import (
    FileEntry,
    Manifest,
    TableEntry,
    checksum_of,
    files_of,
    manifest_path,
    rows_by_split,
)
from sysmill.words import counted


class Damage(NamedTuple):
    file: str
    problem: str


def read_shard(storage: Storage, entry: FileEntry) -> Bytes:
    """Return one of a dataset's files. Raise `ValueError` unless it is what was written."""
    url = storage.url(entry["path"])
    content = read_file(File(url, url, entry["bytes"], "", url, "", in_folder=False))
    if len(content) != entry["bytes"]:
        raise ValueError(
            f"it has {counted(len(content), 'byte')}, and should have {entry['bytes']}"
        )
    if hashlib.sha256(content.data).hexdigest() != entry["sha256"]:
        raise ValueError("its checksum is wrong")
    return content


def read_sound_shard(storage: Storage, entry: FileEntry) -> Bytes:
    """Return a file that a build needs again, or fail the build."""
    try:
        return read_shard(storage, entry)
    except ValueError as error:
        url = storage.url(entry["path"])
        raise Fault(f"{url} is damaged: {error}. Delete it and build again.") from error


def find_damage(storage: Storage, manifest: Manifest, version: int | None = None) -> list[Damage]:
    """Return what is wrong with a manifest, or else each file that is not as it says.

    `version` is the number in the name of the manifest's file.
    """
    url = storage.url(manifest_path(version or manifest["version"]))
    for problem in _contradictions(manifest, version or manifest["version"]):
        return [Damage(url, problem)]
    checks: dict[str, tuple[FileEntry, Part | None]] = {}
    for table in manifest["tables"].values():
        parts = with_added(kind_class(table["kind"]).configured(table["options"]).parts())
        checks |= {file["path"]: (file, parts.get(file["part"])) for file in files_of(table)}
    problems = on_each_cpu(lambda check: _problem(storage, *check), checks.values())
    return [Damage(storage.url(path), p) for path, p in zip(checks, problems, strict=True) if p]


def _contradictions(manifest: Manifest, version: int) -> Iterator[str]:
    """The first release wrote no checksum, so a manifest must also agree with itself."""
    if manifest["version"] != version:
        yield f"it says that it is version {manifest['version']}"
    for name, table in manifest["tables"].items():
        yield from (f"table {name!r} {problem}" for problem in _table_contradictions(name, table))
    if manifest.get("checksum") not in (None, checksum_of(manifest)):
        yield "its checksum is wrong"


def _table_contradictions(name: str, table: TableEntry) -> Iterator[str]:
    for file in files_of(table):
        stem = f"tables/{name}/{file['part']}/{file['split']}-{file['sha256'][:32]}"
        if not file["path"].startswith(f"{stem}."):
            yield f"lists {file['path']} as {posixpath.relpath(stem, f'tables/{name}')}"
    if (rows := sum(rows_by_split(table).values())) != table["rows"]:
        yield f"should have {counted(table['rows'], 'row')}, and its files have {rows}"
    data, index = (
        [(file["split"], file["rows"]) for file in table["files"] if file["part"] == part]
        for part in ("data", "index")
    )
    if _by_split(data) != _by_split(index):
        yield "has files of `data` and of `index` that do not pair up"


def _by_split(files: list[tuple[str, int]]) -> list[tuple[str, int]]:
    return sorted(files, key=lambda file: file[0])


def _problem(storage: Storage, entry: FileEntry, part: Part | None) -> str | None:
    try:
        content = read_shard(storage, entry)
        if "crc32c" in entry and checksum(content) != entry["crc32c"]:
            return "its CRC32C is not the manifest's"
        rows = part.count_rows(content) if part else entry["rows"]
    except FileNotFoundError:
        return "it is missing"
    except ValueError as error:
        return str(error)
    return (
        None
        if rows == entry["rows"]
        else f"it has {counted(rows, 'row')}, and should have {entry['rows']}"
    )
