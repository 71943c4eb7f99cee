"""Manifests. A version of a dataset exists once its manifest does, and is never rewritten."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NotRequired, TypedDict

from sysmill.errors import Damaged, UsageError, unknown
from sysmill.io import locks
from sysmill.io.storage import Stat, Storage

FORMAT = 1
REFUSED = "refused.json"
"""Why the last build published nothing. It stays until a build succeeds."""

SKIPPED = "_skipped"
"""The part of the file that lists what a table skipped."""

_PATH = re.compile(r"manifests/(\d{8})\.json")
_TABLE_FILE = re.compile(r"tables(/\w[\w.-]*){3}")


class FileEntry(TypedDict):
    path: str
    part: str
    split: str
    rows: int
    bytes: int
    sha256: str
    crc32c: NotRequired[int]


class RejectEntry(TypedDict):
    input: str
    code: str
    message: str
    rows: NotRequired[int]
    """How many rows it had in the last version in which it had any."""
    accepted: NotRequired[bool]
    """Set once a raised limit has let it pass, so that it never counts again."""


class TableEntry(TypedDict):
    kind: str
    options: dict[str, Any]
    schema: Any
    inputs: int
    rows: int
    counts: dict[str, int]
    recipe: str
    """The table's build key."""
    source: str
    files: list[FileEntry]
    rejects: list[RejectEntry]
    skipped: NotRequired[FileEntry]
    """The list of the files that gave no row."""
    units: NotRequired[list[str]]
    """The keys of its units. Their receipts tell the next build which inputs to keep together."""
    replaced: NotRequired[list[FileEntry]]
    """Shards as they were before rows went to `overlap`. Only the next build reads them."""
    twins_elsewhere: NotRequired[dict[str, int]]
    """By other table, how many held-out rows of this one have a twin on another side there."""


class Size(TypedDict):
    inputs: int
    rows: int


class Manifest(TypedDict):
    format: int
    version: int
    libraries: dict[str, str]
    splits: dict[str, float]
    tables: dict[str, TableEntry]
    earlier: NotRequired[dict[str, list[Size]]]
    """Each table's size in its last few versions, which gc may have deleted."""
    checksum: NotRequired[str]


def check_table_name(name: object, where: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII)):
        raise UsageError(f"{where}: a table's name is up to 100 ASCII letters, digits and `_.-`.")


def manifest_path(version: int) -> str:
    return f"manifests/{version:08d}.json"


def encode_manifest(manifest: Manifest) -> bytes:
    whole = manifest | {"checksum": checksum_of(manifest)}
    return json.dumps(whole, sort_keys=True, indent=1).encode() + b"\n"


def checksum_of(manifest: Manifest) -> str:
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def list_versions(storage: Storage) -> list[int]:
    """Return the versions that exist, oldest first."""
    matches = map(_PATH.fullmatch, storage.list("manifests"))
    return sorted(int(match[1]) for match in matches if match)


def newest_manifest(storage: Storage) -> Manifest | None:
    versions = list_versions(storage)
    return read_manifest(storage, versions[-1]) if versions else None


def read_manifest(storage: Storage, version: int | None = None) -> Manifest:
    """Return a version's manifest, by default the newest's."""
    if version is None:
        version = max(list_versions(storage), default=1)
    path = manifest_path(version)
    try:
        manifest: Manifest = json.loads(storage.read(path))
        if manifest["format"] > FORMAT:
            raise UsageError(
                f"{storage.url(path)} has format {manifest['format']}, and this sysmill reads "
                f"up to format {FORMAT}. Upgrade sysmill."
            )
        _check_shape(manifest)
    except (FileNotFoundError, NotADirectoryError):
        raise _no_such_version(storage, version) from None
    except UsageError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise Damaged(
            f"{storage.url(path)} is not a whole manifest ({error}). Delete it and build again."
        ) from error
    return manifest


def hold_version(storage: Storage, version: int) -> IO[bytes] | None:
    """Keep gc off a version in a folder until the file returned is closed.

    An object store has no locks. There gc keeps a version for a day after the next appears.
    """
    if not storage.is_local:
        return None
    try:
        file = open(storage.url(manifest_path(version)), "rb")  # noqa: SIM115
    except FileNotFoundError:
        raise _no_such_version(storage, version) from None
    with contextlib.suppress(OSError):  # reading needs no lock, and gc does
        locks.lock(file, shared=True)
    if not storage.stat(manifest_path(version)):  # gc held it while we waited
        file.close()
        raise _no_such_version(storage, version)
    return file


def table_entry(manifest: Manifest, name: str) -> TableEntry:
    if name not in manifest["tables"]:
        raise UsageError(unknown("table", name, manifest["tables"]))
    return manifest["tables"][name]


def files_of(table: TableEntry) -> list[FileEntry]:
    """Return the files of a table's rows, and its list of skipped files."""
    return [*table["files"], table["skipped"]] if "skipped" in table else table["files"]


def missing_files(files: Iterable[FileEntry], present: Mapping[str, Stat]) -> list[str]:
    return [
        file["path"]
        for file in files
        if file["path"] not in present or present[file["path"]].size != file["bytes"]
    ]


def is_still_whole(published: TableEntry, built: TableEntry, present: Mapping[str, Stat]) -> bool:
    """Tell whether a published table can stand for one just built, table-wide parts and all."""
    is_same = published["source"] == built["source"]
    return is_same and not missing_files(files_of(published), present)


def rows_by_split(table: TableEntry) -> dict[str, int]:
    """Return the rows of each split that has any."""
    rows: dict[str, int] = {}
    for file in table["files"]:
        if file["part"] == "index":
            rows[file["split"]] = rows.get(file["split"], 0) + file["rows"]
    return rows


def _check_shape(manifest: Manifest) -> None:
    _require_keys(manifest, Manifest)
    for table in manifest["tables"].values():
        _require_keys(table, TableEntry)
        for file in files_of(table):
            _require_keys(file, FileEntry)
            if not _TABLE_FILE.fullmatch(file["path"]):
                raise ValueError(f"{file['path']!r} is not a path inside the dataset")


def _require_keys(value: Any, shape: Any) -> None:
    if missing := shape.__required_keys__ - value.keys():
        raise ValueError(f"{min(missing)!r} is missing")


def _no_such_version(storage: Storage, version: int) -> UsageError:
    if versions := list_versions(storage):
        known = ", ".join(map(str, versions))
        return UsageError(f"{storage.location} has no version {version}. It has: {known}.")
    if storage.stat(REFUSED):
        advice = "Its only builds were refused, and `sysmill rejects` says why."
        return UsageError(f"{storage.location} has no version yet. {advice}")
    return UsageError(f"{storage.location} holds no dataset. {_where_to_look(storage)}")


def _where_to_look(storage: Storage) -> str:
    if storage.is_local:
        place = Path(storage.location)
        folder = place.parent if place.is_file() else place
        if near := min(folder.glob("*/manifests"), default=None):
            return f"Did you mean {near.parent}?"
    return "Run `sysmill build` first, and give the `output` that its mill.toml names."
