"""The standard output of htsim, where a flow's start and its finish are lines of their own."""

import re
from array import array
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sysmill.core.errors import BadInput
from sysmill.flows.logs.chunk import NS_PER_UNIT, Chunk, Lines

CHUNK_ROWS = 1 << 17

# Not tied to the start of a line, because htsim prints its progress dots there.
_START = rb"startflow (\S{1,200}) (?:[^\r\n]{0,200} )?at (\S+)"
_FINISH = rb"Flow (\S{1,200}) (?:[^\r\n]{0,200} )?finished at (\S+)"
_EVENT = re.compile(rb"%s|%s(?:[^\r\n]{0,200} total bytes (\S+))?" % (_START, _FINISH))
_HOSTS = re.compile(r".*_([^_]+)_([^_]+)")


def mentions_flows(blocks: Iterable[bytes]) -> bool:
    """Tell whether any line is a flow's start or finish."""
    tail = b""
    for block in blocks:
        text = tail + block
        if (b"startflow " in text or b" finished at " in text) and _EVENT.search(text):
            return True
        tail = text[-1000:]
    return False


def parse(blocks: Iterable[Lines], default_start: float | None) -> Iterator[Chunk]:
    """Return the flows in order of start. One that never finished has no size."""
    flows = _Flows(default_start)
    for lines in blocks:
        flows.add(lines)
    return flows.chunks()


class _Flows:
    """Pairs each finish with the oldest open start of its name. A flow takes 36 bytes."""

    def __init__(self, default_start: float | None) -> None:
        self._default_start = default_start
        self._open: dict[bytes, list[int]] = {}
        """For each name: its number, then the first and last of its open flows, or -1."""
        self._names, self._next_open, self._sizes = array("i"), array("q"), array("q")
        self._starts, self._fcts = array("d"), array("d")

    def add(self, lines: Lines) -> None:
        last = lines.text[max(map(lines.text.rfind, b"\r\n")) + 1 :]
        if last.lstrip(b".|").startswith((b"Flow ", b"startflow ")):
            line = lines.first + lines.text.count(b"\n")
            remedy = "htsim was probably stopped. Run it again, or end or delete the line."
            raise BadInput("truncated", f"line {line}: it has no newline. {remedy}")
        for event in _EVENT.finditer(lines.text):
            started, start, finished, finish, size = event.groups()
            try:
                if started:
                    self._start(started, _time_ns(start))
                else:
                    self._finish(finished, _time_ns(finish), _size(size))
            except BadInput as error:
                line = lines.first + lines.text.count(b"\n", 0, event.start())
                raise BadInput(error.code, f"line {line}: {error}") from None

    def chunks(self) -> Iterator[Chunk]:
        hosts = [_HOSTS.fullmatch(name.decode(errors="replace")) for name in self._open]
        sources, destinations = (
            pa.array([h and h[end] for h in hosts], "string") for end in (1, 2)
        )
        names, sizes = np.asarray(self._names), np.asarray(self._sizes)
        starts, fcts = np.asarray(self._starts), np.asarray(self._fcts)
        order = starts.argsort(kind="stable")
        for first in range(0, len(order), CHUNK_ROWS):
            rows = order[first : first + CHUNK_ROWS]
            unfinished = sizes[rows] == 0
            columns = {
                "src": sources.take(names[rows]),
                "dst": destinations.take(names[rows]),
                "size": pa.array(sizes[rows], mask=unfinished),
                "start_ns": pa.array(starts[rows]),
                "fct_ns": pa.array(fcts[rows], mask=unfinished),
            }
            yield Chunk(columns, lambda _: "a flow")

    def _start(self, name: bytes, start_ns: float) -> None:
        flow = len(self._names)
        queue = self._open.get(name) or self._open.setdefault(name, [len(self._open), -1, -1])
        if queue[1] < 0:
            queue[1] = flow
        else:
            self._next_open[queue[2]] = flow
        queue[2] = flow
        self._names.append(queue[0])
        self._next_open.append(-1)
        self._sizes.append(0)
        self._starts.append(start_ns)
        self._fcts.append(0)

    def _finish(self, name: bytes, finish_ns: float, size: int) -> None:
        if name not in self._open or self._open[name][1] < 0:
            if self._default_start is None:
                raise BadInput(
                    "unsupported",
                    f"{name.decode(errors='replace')} finishes, but no `startflow` line gave its "
                    "start. If its protocol prints none, set default_start.",
                )
            self._start(name, self._default_start)
        queue = self._open[name]
        flow, queue[1] = queue[1], self._next_open[queue[1]]
        if finish_ns < self._starts[flow]:
            raise BadInput("bad-value", "this flow finishes before it starts.")
        self._sizes[flow], self._fcts[flow] = size, finish_ns - self._starts[flow]


def _time_ns(text: bytes) -> float:
    try:
        time_ns = float(text) * NS_PER_UNIT["us"]
    except ValueError:
        raise BadInput("malformed", f"expected a time, but found {_shown(text)}.") from None
    if not 0 <= time_ns < 2.0**63:
        raise BadInput("bad-value", f"a time must be finite and not negative: {_shown(text)}.")
    return time_ns


def _size(text: bytes | None) -> int:
    if text is None:
        raise BadInput("unsupported", "this finish has no `total bytes`, so its size is unknown.")
    if not text.removeprefix(b"-").isdigit() or len(text) > 18:
        raise BadInput("malformed", f"expected a number of bytes, but found {_shown(text)}.")
    if (size := int(text)) < 1:
        raise BadInput("bad-value", f"a size must be at least 1, but found {size}.")
    return size


def _shown(text: bytes) -> str:
    return repr(text[:40].decode(errors="replace"))
