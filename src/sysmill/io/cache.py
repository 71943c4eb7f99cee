"""Files of the cache, which processes and versions of a dataset share.

A *checksum record* has a file's SHA-256, the file's stamp when that was computed, and the time. It
saves reading the file again. That of a copy lies beside it, and is touched at each use of the copy.
"""

import contextlib
import dataclasses
import errno
import hashlib
import json
import math
import os
import re
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from sysmill.io.folder import is_settled, stamp_of
from sysmill.io.inputs import Bytes
from sysmill.io.locks import taking_turns
from sysmill.io.paging import map_file, mapped_paths

DAY_S = 24 * 3600
TRUSTED_S = 7 * DAY_S
"""A disk can change a file without changing its stamp, so no record counts for longer."""
KEPT_S = 30 * DAY_S
ABANDONED_S = 3600
"""A draft that has not changed for so long was left by a process that died."""
LEFT_FREE_BYTES, LEFT_FREE_SHARE = 2 << 30, 0.1
"""The cache leaves the smaller of these on its disk."""

_FOLDERS = ("shards", "columns", "checksums")
_OWN_NAME = re.compile(r"([0-9a-f]{64}[^.]*)(?:\.(\d+)\.\w+\.room|.*)")
_SPARE_NOTE = "checksums/spare.json"
_OVERHEAD_BYTES = 2 * 4096  # a block for a copy's end, and one for its record
_EVICTED_AHEAD = 0.02  # of the cache, so that the next copies find room
_EVICTION_INTERVAL_S = 60
_next_eviction: dict[Path, float] = {}


@dataclasses.dataclass(frozen=True)
class Cache:
    """Copies of shards, named `FOLDER/CHECKSUM...`. It may be read-only, full or absent."""

    folder: Path
    limit_bytes: float = math.inf
    spared_since: float = math.inf
    """No copy that was used after this time is evicted."""

    def find(self, name: str, sha256: str | None = None) -> Bytes | None:
        """Map a copy, if it is there and as it was written."""
        with contextlib.suppress(OSError):  # another process may evict it at any time
            if _is_whole(self.folder / name, sha256):
                return map_file(self.folder / name)
        return None

    def add(
        self, name: str, size: int, write: Callable[[Path], object], sha256: str | None = None
    ) -> Bytes | None:
        """Map a copy, first having `write` put its `size` bytes at a path unless it is there.

        Return None if it has no place. If the caller knows their `sha256`, `write` must check it.
        """
        path, written = self.folder / name, None
        claim = Path(f"{path}.{size}.{secrets.token_hex(8)}.room")

        def fill(draft: Path) -> None:
            nonlocal written
            claim.touch()  # whoever lists the cache from now on counts the size in this name
            if not self.make_room(size):
                raise OSError(errno.ENOSPC, "The cache is full", str(path))
            write(draft)
            written = sha256 or file_checksum(draft)
            _write_record(_record_of(path), written, "")  # for whoever finds the copy first

        try:
            cached_file(path, lambda copy: _is_whole(copy, sha256), fill)
            if written:
                _write_record(_record_of(path), written, stamp_of(path.stat()))
        except OSError as error:
            if "://" in str(error.filename):  # the source has failed, and not the cache
                raise
            return None
        finally:
            _delete(claim)
        return self.find(name, sha256)

    def make_room(self, size: int) -> bool:
        """Tell whether all claims fit, if need be after evicting. `size` is the newest's.

        Listing 2,000 copies takes as long as fetching one. So whoever lists them notes how much
        of the limit is spare, and all processes draw on that until it runs out.
        """
        disk = shutil.disk_usage(self.folder)
        lacking = size + min(LEFT_FREE_BYTES, LEFT_FREE_SHARE * disk.total) - disk.free
        is_due = lacking > 0 or time.time() >= _next_eviction.get(self.folder, 0)
        if self.limit_bytes == math.inf:
            return not is_due or self._evict(lacking)[0]
        with taking_turns(note := self.folder / _SPARE_NOTE):
            fits, spare = True, self._noted_spare(note) - size - _OVERHEAD_BYTES
            if is_due or spare < 0:
                fits, spare = self._evict(lacking)
            with contextlib.suppress(OSError):
                note.write_text(json.dumps([float(self.limit_bytes), float(spare)]))
        return fits

    def _noted_spare(self, note: Path) -> float:
        with contextlib.suppress(OSError, ValueError, TypeError):
            limit, spare = json.loads(note.read_bytes())
            if limit == self.limit_bytes and os.access(note, os.W_OK):
                return float(spare)
        return 0

    def _evict(self, lacking_on_disk: float) -> tuple[bool, float]:
        """Delete copies, the longest unused first. Return whether all fit, and what is spare.

        What this process has mapped stays, since deleting it would free nothing.
        """
        now = time.time()
        _next_eviction[self.folder] = now + _EVICTION_INTERVAL_S
        entries, mapped = _entries(self.folder), {*map(str, mapped_paths())}
        used, freed = sum(entry.size() for entry in entries.values()), 0
        lacking = max(lacking_on_disk, used - self.limit_bytes)
        unused = [e for copy, e in entries.items() if copy not in mapped and not e.is_busy(now)]
        unused = [entry for entry in unused if entry.last_use < self.spared_since]
        is_worth_it = 0 < lacking <= sum(entry.size() for entry in unused)
        wanted = lacking + _EVICTED_AHEAD * used if is_worth_it else 0
        for entry in sorted(unused, key=lambda entry: entry.last_use):
            if now - entry.last_use < KEPT_S and freed >= wanted:
                break
            freed += entry.size() if _delete(*entry.paths) else 0
        return lacking <= freed, self.limit_bytes - used + freed


@dataclasses.dataclass
class _Entry:
    """A copy, with its checksum record and any drafts."""

    paths: list[str] = dataclasses.field(default_factory=list)
    last_use: float = 0
    stored_bytes: int = 0
    claimed_bytes: int = 0

    def size(self) -> int:
        return max(self.stored_bytes, self.claimed_bytes) + _OVERHEAD_BYTES

    def is_busy(self, now: float) -> bool:
        is_unfinished = any(path.endswith((".room", ".tmp")) for path in self.paths)
        return is_unfinished and now - self.last_use < ABANDONED_S


def _entries(cache: Path) -> dict[str, _Entry]:
    """List the cache, which `pathlib` does several times slower."""
    entries: dict[str, _Entry] = defaultdict(_Entry)
    for file in (file for folder in _FOLDERS for file in _files_in(cache / folder)):
        # The folder may be the user's own, so only names that start with a checksum are ours.
        if match := _OWN_NAME.fullmatch(file.name):
            entry = entries[file.path.removesuffix(file.name) + match[1]]
            entry.paths.append(file.path)
            entry.claimed_bytes += int(match[2] or 0)
            try:
                status = file.stat()
                entry.stored_bytes += status.st_size
                entry.last_use = max(entry.last_use, status.st_mtime)
            except OSError:  # a draft may just have become the copy, which is not in this listing
                entry.last_use = time.time()
    return entries


def _files_in(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as files:
        return list(files)
    return []


def cached_file(
    path: Path, is_whole: Callable[[Path], bool], write: Callable[[Path], None]
) -> Path:
    """Return `path`, first having `write` fill a draft of it unless it is there and whole.

    Each writer has its own draft, so the lock only saves them doing the same work.
    """
    if path.exists() and is_whole(path):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    lock, draft = (Path(f"{path}.{end}") for end in ("lock", f"{secrets.token_hex(8)}.tmp"))
    with taking_turns(lock):
        try:
            if not (path.exists() and is_whole(path)):
                write(draft)
                with draft.open("ab") as file:
                    os.fsync(file.fileno())
                draft.replace(path)
        finally:
            _delete(draft, lock)
    return path


def checksum_of(path: Path, cache: Path) -> str:
    """Return the SHA-256 of a file outside the cache, which is read once for each stamp it has."""
    record = cache / "checksums" / hashlib.sha256(os.fsencode(path.absolute())).hexdigest()
    if time.time() >= _next_eviction.get(cache, 0) or not os.path.isdir(record.parent):
        with contextlib.suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            Cache(cache).make_room(0)
    return _recorded_checksum(path, record, None)


def _is_whole(copy: Path, sha256: str | None) -> bool:
    expected = sha256 or _read_record(_record_of(copy))[0]
    return bool(expected) and _recorded_checksum(copy, _record_of(copy), expected) == expected


def _record_of(copy: Path) -> Path:
    return copy.with_suffix(".checksum")


def _recorded_checksum(path: Path, record: Path, expected: str | None) -> str:
    """Read a file unless its record is current. One that is not as `expected` gets no record."""
    stamp = stamp_of(path.stat())
    sha256, recorded_stamp, recorded_at = _read_record(record)
    if stamp == recorded_stamp and time.time() - recorded_at < TRUSTED_S:
        with contextlib.suppress(OSError):
            os.utime(record)
        return sha256
    may_record, sha256 = bool(expected) or is_settled(stamp), file_checksum(path)
    if may_record and expected in (None, sha256):
        _write_record(record, sha256, stamp)
    return sha256


def _read_record(record: Path) -> tuple[str, str, float]:
    try:
        sha256, stamp, recorded_at = json.loads(record.read_bytes())
        return str(sha256), str(stamp), float(recorded_at)
    except (OSError, ValueError, TypeError):
        return "", "", 0


def _write_record(record: Path, sha256: str, stamp: str) -> None:
    # A record that is torn, or missing in a read-only cache, only costs another check.
    with contextlib.suppress(OSError):
        if not os.access(record, os.W_OK):  # another user's
            _delete(record)
        record.write_text(json.dumps([sha256, stamp, int(time.time())]))


def file_checksum(path: Path) -> str:
    """Read a file, and return its SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _delete(*paths: Path | str) -> bool:
    """Tell whether all are gone. Some may be another user's."""
    for path in paths:
        with contextlib.suppress(OSError):
            os.unlink(path)
    return not any(map(os.path.exists, paths))
