"""Writing a table's files. Each is named after its content, so writing it twice does no harm."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from sysmill.core.parts import Part
from sysmill.store.manifest import FileEntry
from sysmill.store.splits import split_order

SHARD_BYTES = 256 << 20


class Draft(NamedTuple):
    """A finished local file that is not yet in the dataset."""

    entry: FileEntry
    local: Path


class ShardWriter:
    """Writes one file for each part and split, and starts others when `data` is full."""

    def __init__(self, table: str, parts: Mapping[str, Part], folder: Path) -> None:
        self._table, self._parts, self._folder = table, parts, folder
        self._open: dict[str, dict[str, _OpenFile]] = {}
        self._drafts: list[Draft] = []
        self._started = 0

    def write(self, split: str, payloads: Mapping[str, Any]) -> None:
        files = self._open.setdefault(split, {})
        for part, payload in payloads.items():
            if part not in files:
                self._started += 1
                files[part] = _OpenFile(self._parts[part], self._folder / str(self._started))
            files[part].writer.write(payload)
        if "data" in files and files["data"].size() >= SHARD_BYTES:
            self._close(split)

    def close(self) -> list[Draft]:
        """Return every file, by split and then in the order written."""
        for split in list(self._open):
            self._close(split)
        return sorted(self._drafts, key=lambda draft: split_order(draft.entry["split"]))

    def _close(self, split: str) -> None:
        for part, file in sorted(self._open.pop(split).items()):
            rows = file.writer.close()
            file.sink.close()
            digest, size = file.sink.digest.hexdigest(), file.sink.size
            name = f"{split}-{digest[:32]}.{self._parts[part].extension}"
            path = f"tables/{self._table}/{part}/{name}"
            entry = FileEntry(
                path=path, part=part, split=split, rows=rows, bytes=size, sha256=digest
            )
            self._drafts.append(Draft(entry, file.local))


class _OpenFile:
    def __init__(self, part: Part, local: Path) -> None:
        self.local = local
        self.sink = _HashingSink(local)
        self.writer = part.writer(cast(BinaryIO, self.sink))

    def size(self) -> int:
        return self.sink.size + self.writer.held_bytes()


class _HashingSink(io.RawIOBase):
    """Hashes bytes on their way to a file, while they are still in the processor's cache."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=1 << 18)
        self.digest = hashlib.sha256()
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self.digest.update(content)
        written = self._file.write(content)
        self.size += written
        return written

    def tell(self) -> int:
        return self.size

    def close(self) -> None:
        super().close()
        self._file.close()
