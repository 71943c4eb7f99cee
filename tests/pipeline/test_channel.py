import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from sysmill.workers.channel import INLINE_BYTES, Channel


@pytest.mark.parametrize("size", [0, 1, INLINE_BYTES // 8, INLINE_BYTES // 8 + 1, 1_000_000])
def test_arrays_and_tables_arrive_whole_and_in_order(size):
    numbers = np.random.default_rng(size).integers(1 << 62, size=size)
    arrays = [numbers, numbers[::2], np.stack([numbers, -numbers]).T]
    table = pa.table({"n": numbers, "text": numbers.astype(str)})
    sender, receiver = map(Channel, socket.socketpair())
    assert not receiver.wait(0)
    with ThreadPoolExecutor(1) as thread:
        thread.map(sender.send, [arrays, table])
        for sent, received in zip(arrays, receiver.receive(), strict=True):
            np.testing.assert_array_equal(received, sent, strict=True)
        assert receiver.receive() == table
    sender.close()
    assert receiver.wait(0)
    with pytest.raises(EOFError):
        receiver.receive()
    receiver.close()
