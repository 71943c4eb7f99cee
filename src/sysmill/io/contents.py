"""Reading an input file whole, and noticing if it changed meanwhile."""

import errno
import mmap
import os
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from sysmill.io.folder import is_settled, stamp_of
from sysmill.io.inputs import Bytes, File
from sysmill.io.storage import Moved, is_url, open_parent

MAP_FROM_BYTES = 32 << 20
"""Larger files are mapped, and so take no memory. The others are copied into reused memory, which
is faster."""


def read_file(file: File) -> Bytes:
    """Return a file's content. If it is given a stamp and now has another, raise `Moved`."""
    if is_url(file.location):
        return _download(file)
    descriptor = os.open(file.location, os.O_RDONLY | os.O_NONBLOCK)
    try:
        size = file.size if file.stamp else os.fstat(descriptor).st_size
        content = _load(descriptor, size)
        if file.stamp and stamp_of(os.fstat(descriptor)) != file.stamp:
            raise Moved(file.location)
    except OSError as error:
        raise OSError(error.errno, error.strerror, file.location) from error
    finally:
        os.close(descriptor)
    return content


def read_start(file: File, size: int) -> Bytes:
    """Return a file's first `size` bytes, or all of a shorter one, as it is now."""
    if not is_url(file.location):
        with open(file.location, "rb") as local:
            return np.frombuffer(local.read(size), np.uint8)
    end = size if size < file.size else 0  # which asks for all, since an empty object has no range
    chunks = _chunks(file._replace(stamp=""), end) if size else ()
    return np.frombuffer(b"".join(chunks), np.uint8)


def restat(file: File) -> File:
    """Return the file as it is now."""
    storage, name = open_parent(file.location)
    if not (stat := storage.stat(name)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), file.location)
    return file._replace(size=stat.size, stamp=stat.stamp)


def trusted_stamp(file: File) -> str | None:
    """Return a file's stamp, or None if the file is so new that a write might not change it."""
    return file.stamp if file.link or is_url(file.location) or is_settled(file.stamp) else None


def checksum(content: Bytes, so_far: int = 0) -> int:
    """CRC32C, which is ten times as fast as SHA-256 and only has to notice a change.

    `so_far` is that of the bytes before.
    """
    import google_crc32c  # which reading a dataset can do without

    return int(google_crc32c.extend(so_far, content))


def _load(descriptor: int, size: int) -> Bytes:
    if size >= MAP_FROM_BYTES and os.fstat(descriptor).st_size:
        return np.frombuffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ), np.uint8)
    content = os.pread(descriptor, size, 0)
    while len(content) < size and (more := os.pread(descriptor, size - len(content), len(content))):
        content += more  # a network file system may answer in pieces
    return np.frombuffer(content, np.uint8)


def _chunks(file: File, end: int = 0) -> Iterator[memoryview]:
    from sysmill.io.objects import ObjectStorage

    folder, _, name = file.location.rpartition("/")
    return ObjectStorage(folder).chunks(name, file.stamp, end)


def _download(file: File) -> Bytes:
    chunks = _chunks(file)
    if file.size < MAP_FROM_BYTES:
        return np.frombuffer(b"".join(chunks), np.uint8)
    spool: IO[bytes]
    with tempfile.TemporaryFile() as spool:
        spool.writelines(chunks)
        spool.flush()
        return _load(spool.fileno(), spool.tell())
