"""Recognise a log's format, and hand it to its parser."""

import codecs
import functools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sysmill.core import compression
from sysmill.core.inputs import Bytes
from sysmill.flows.integer_lines import CONWEAVE, HPCC, HPCC_WITH_ID, parse_integer_lines
from sysmill.flows.logs import csv_header, csv_rows, flowmonitor, htsim
from sysmill.flows.logs.chunk import BLOCK_BYTES, Chunk, whole_lines
from sysmill.flows.options import Format, LogOptions

HEAD_BYTES = 64 << 10

_HPCC_LINE = re.compile(rb"(\S+\s+)?(0[bB][0-9a-fA-F]{6}\s+){2}\S+(\s+\S+){5}\s*")
_CONWEAVE_LINE = re.compile(rb"-?\d+(\s+-?\d+){7}\s*")


class LogFile:
    """A log, plain or compressed. It is read block by block, so it need not fit in memory."""

    def __init__(self, name: str, content: Bytes, max_bytes: int, options: LogOptions) -> None:
        self._name, self._content, self._max_bytes = name, content, max_bytes
        self._options = options

    @functools.cached_property
    def head(self) -> bytes:
        """The start of its text."""
        head = b""
        for block in self._blocks(HEAD_BYTES):
            head += block[:HEAD_BYTES]
            if len(head) >= HEAD_BYTES:
                break
        return head.removeprefix(codecs.BOM_UTF8)

    def recognise(self) -> Format | None:
        """Return the first format that fits, among those that the options allow."""
        if b"\0" in self._first_line():
            return None
        return next((f for f in self._fitting() if self._options.format in ("auto", f)), None)

    def chunks(self, log_format: Format) -> Iterator[Chunk]:
        """Parse it."""
        if log_format == "flowmonitor":
            return flowmonitor.parse(self._blocks())
        if log_format == "csv":
            return csv_rows.parse(self.head, whole_lines(self._blocks()), self._options)
        if log_format == "htsim":
            return htsim.parse(whole_lines(self._blocks()), self._options.default_start)
        if log_format == "conweave":
            return self._integer_chunks(CONWEAVE)
        return self._integer_chunks(HPCC_WITH_ID if len(self._first_line().split()) > 8 else HPCC)

    def _fitting(self) -> Iterator[Format]:
        if b"<FlowMonitor" in self.head[:4096]:
            yield "flowmonitor"
        if _HPCC_LINE.fullmatch(self._first_line()):
            yield "hpcc"
        if _CONWEAVE_LINE.fullmatch(self._first_line()):
            yield "conweave"
        header = csv_header.find_header(self.head, self._options.columns)
        if header and header.has_results:
            yield "csv"
        if self._options.format in ("auto", "htsim") and htsim.mentions_flows(self._blocks()):
            yield "htsim"
        # Last, since any program may print the word `size`, and any note may start with it.
        if header and (header.delimiter != " " or csv_header.has_rows(self.head, header)):
            yield "csv"

    def _first_line(self) -> bytes:
        return b"".join(self.head.lstrip()[:1024].splitlines()[:1])

    def _blocks(self, size: int | None = None) -> Iterator[bytes]:
        size = size or BLOCK_BYTES
        if compression.split_suffix(self._name)[1]:
            return compression.chunks(self._name, self._content, self._max_bytes)
        return (
            self._content[at : at + size].tobytes() for at in range(0, len(self._content), size)
        )

    def _integer_chunks(self, fields: tuple[str, ...]) -> Iterator[Chunk]:
        for text, first in whole_lines(self._blocks()):
            content = np.frombuffer(text, np.uint8)
            found, numbers = parse_integer_lines(content, fields, ("sport",), first)
            if "sip" in found:
                found["src"], found["dst"] = (found[ip] >> 8 & 0xFFFF for ip in ("sip", "dip"))
            names = {"flow": "id", "start_ns": "start", "fct_ns": "fct", "ideal_ns": "ideal"}
            names |= {same: same for same in ("src", "dst", "dport", "size")}
            columns = {ours: pa.array(found[own]) for ours, own in names.items() if own in found}
            yield Chunk(columns, functools.partial(_line_of, numbers))


def _line_of(numbers: np.ndarray, row: int) -> str:
    return f"line {numbers[row]}"
