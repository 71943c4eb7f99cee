"""Writing a table's files. Each is named after its content, so writing it twice does no harm."""

import contextlib
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast

from sysmill.io.sink import Sink
from sysmill.kinds.kind import SplitRows
from sysmill.kinds.parts import Part
from sysmill.store.splits import split_order
from sysmill.store.temporary import temporary_folder

if TYPE_CHECKING:
    from sysmill.io.folder import FolderStorage
    from sysmill.io.storage import Storage
    from sysmill.store.manifest import FileEntry

SHARD_BYTES = 256 << 20


class Scratch(NamedTuple):
    """A local folder for files in progress."""

    folder: Path
    is_final: bool
    """Whether its files are renamed into the dataset, and not read again for an upload."""


class Draft(NamedTuple):
    """A finished local file that is not yet in the dataset."""

    entry: "FileEntry"
    local: Path


@contextlib.contextmanager
def scratch_folder(storage: "Storage") -> Iterator[Scratch]:
    with contextlib.ExitStack() as cleanup:
        if storage.is_local:
            folder = cast("FolderStorage", storage).scratch()
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        else:
            folder = cleanup.enter_context(temporary_folder())
        yield Scratch(folder, storage.is_local)


def shards_of(files: Iterable["FileEntry"]) -> list[dict[str, "FileEntry"]]:
    """Return each shard's files by part. Within a split, file `k` of each part is of shard `k`."""
    shards: dict[tuple[str, int], dict[str, FileEntry]] = defaultdict(dict)
    seen = Counter[tuple[str, str]]()
    for file in files:
        if not file["part"].startswith("_"):
            seen[file["split"], file["part"]] += 1
            shards[file["split"], seen[file["split"], file["part"]]][file["part"]] = file
    return list(shards.values())


def keep(storage: "Storage", drafts: Sequence[Draft]) -> list["FileEntry"]:
    """Put finished files into the dataset, and return their entries."""
    storage.put_files({draft.entry["path"]: draft.local for draft in drafts})
    return [draft.entry for draft in drafts]


class ShardWriter:
    """Writes one file for each part and split, and starts others when `data` is full."""

    def __init__(self, table: str, parts: Mapping[str, Part], scratch: Scratch) -> None:
        self._table, self._parts, self._scratch = table, parts, scratch
        self._open: dict[str, dict[str, _OpenFile]] = {}
        self._drafts: list[Draft] = []
        self._started = 0

    def write(self, rows: Iterable[SplitRows]) -> bool:
        """Write rows, and tell whether there were any."""
        has_rows = False
        for split, payloads in rows:
            self._write(split, payloads)
            has_rows |= "index" in payloads
        return has_rows

    def close(self) -> list[Draft]:
        """Return every file, by split and then in the order written."""
        for split in list(self._open):
            self._close(split)
        return sorted(self._drafts, key=lambda draft: split_order(draft.entry["split"]))

    def _write(self, split: str, payloads: Mapping[str, Any]) -> None:
        files = self._open.setdefault(split, {})
        for part, payload in payloads.items():
            if part not in files:
                self._started += 1
                local = self._scratch.folder / str(self._started)
                # A working part is read again at the end of the build.
                direct = self._scratch.is_final and not part.startswith("_")
                files[part] = _OpenFile(self._parts[part], local, direct)
            files[part].writer.write(payload)
        if "data" in files and files["data"].size() >= SHARD_BYTES:
            self._close(split)

    def _close(self, split: str) -> None:
        for part, file in sorted(self._open.pop(split).items()):
            rows = file.writer.close()
            file.sink.finish()
            digest, size = file.sink.digest.hexdigest(), file.sink.tell()
            name = f"{split}-{digest[:32]}.{self._parts[part].extension}"
            path = f"tables/{self._table}/{part}/{name}"
            entry: FileEntry = {
                "path": path,
                "part": part,
                "split": split,
                "rows": rows,
                "bytes": size,
                "sha256": digest,
                "crc32c": file.sink.crc32c,
            }
            self._drafts.append(Draft(entry, file.local))


class _OpenFile:
    def __init__(self, part: Part, local: Path, direct: bool) -> None:
        self.local = local
        self.sink = Sink(local, direct)
        self.writer = part.writer(cast(BinaryIO, self.sink))

    def size(self) -> int:
        return self.sink.tell() + self.writer.held_bytes()
