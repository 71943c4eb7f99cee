"""The rows of a log as the tuples that its transform emits."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sysmill.core.kind import Piece
from sysmill.flows.logs import columns
from sysmill.flows.records import Flow

_STEP = 2048  # so many Python objects stay in the processor's cache


def flow_records(piece: Piece) -> Iterator[Flow]:
    """Return the rows of a piece. No step of Python runs for each."""
    labels = (
        itertools.repeat(piece.parts["index"][name][0].as_py()) for name in ("input", "group")
    )
    flows = columns.DATA_PART.decode(piece.parts["data"]).columns[1:]
    rows = zip(*labels, *map(_python_values, flows), strict=False)
    return map(tuple.__new__, itertools.repeat(Flow), rows)


def _python_values(column: pa.Array) -> Iterable[Any]:
    if column.null_count == len(column):
        return itertools.repeat(None, len(column))
    if column.type == columns.NAMES:
        names = np.array([*column.dictionary.to_pylist(), None], object)
        values = names[columns.filled(column.indices, -1)]
    else:
        values = columns.filled(column, 0)
        if column.null_count:
            values = np.where(column.is_null().to_numpy(False), np.array(None), values)
    steps = (values[first : first + _STEP].tolist() for first in range(0, len(values), _STEP))
    return itertools.chain.from_iterable(steps)
