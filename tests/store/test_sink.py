import errno
import hashlib
import random
import subprocess
import sys

import google_crc32c
import numpy as np
import pytest

from sysmill.io import sink

BLOCK = sink.BLOCK_BYTES


def write_in_pieces(path, content, direct, seed):
    rng, file, at = random.Random(seed), sink.Sink(path, direct), 0
    while at < len(content):
        size = rng.choice([0, 1, 4095, BLOCK - at % BLOCK, BLOCK, 3 * BLOCK + 7])
        at += file.write(content[at : at + size])
        assert file.tell() == at
    file.finish()
    return file.digest.digest(), file.crc32c


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize("size", [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 20 * BLOCK + 513])
def test_a_file_holds_what_was_written_however_it_was_cut_up(tmp_path, size, direct):
    content = random.Random(size).randbytes(size)
    checksums = write_in_pieces(tmp_path / "file", content, direct, size)
    assert (tmp_path / "file").read_bytes() == content
    assert checksums == (hashlib.sha256(content).digest(), google_crc32c.value(content))


def test_arrays_are_written_as_their_bytes(tmp_path):
    arrays = [np.arange(6.0).reshape(2, 3), np.zeros((0, 3), np.int32), np.arange(3, dtype="i2")]
    file = sink.Sink(tmp_path / "file", direct=True)
    assert [file.write(array) for array in arrays] == [48, 0, 6]
    file.finish()
    assert (tmp_path / "file").read_bytes() == b"".join(array.tobytes() for array in arrays)


def test_a_disk_that_refuses_direct_writes_gets_ordinary_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(sink, "_new_block", lambda: memoryview(bytearray(BLOCK + 1))[1:])
    monkeypatch.setattr(sink, "_spare_blocks", [])
    content = random.Random(0).randbytes(3 * BLOCK + 5)
    write_in_pieces(tmp_path / "file", content, True, 0)
    assert (tmp_path / "file").read_bytes() == content


def test_a_write_that_fails_in_the_background_raises_with_its_cause(tmp_path):
    script = f"""
import pathlib, resource
from sysmill.io.sink import Sink
resource.setrlimit(resource.RLIMIT_FSIZE, ({BLOCK} + 100,) * 2)
file = Sink(pathlib.Path("file"), direct=True)
file.write(bytes(2 * {BLOCK}))
file.finish()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert f"[Errno {errno.EFBIG}]".encode() in done.stderr
