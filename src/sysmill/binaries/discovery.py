"""Find the functions that no symbol or table names.

Each round walks the known functions. What they call or jump to outside themselves is a function.
So is the first code after the last that a function reaches, once the padding is skipped.
"""

import bisect
import re

from sysmill.binaries.analysis import Analysis
from sysmill.binaries.architectures import ARCHITECTURES
from sysmill.binaries.functions import Function, code_range, list_functions
from sysmill.binaries.image import IMPORTS, Image, Symbol
from sysmill.binaries.unwind import likely_entry

_MAX_ROUNDS = 12
_STUB_STEPS = 8


def discover(analysis: Analysis, image: Image) -> list[Function]:
    """Return all of an image's functions, and leave the analysis settled on them."""
    functions = list_functions(image, image.symbols)
    analysis.settle(functions)
    if image.complete:
        return functions
    search = _Search(analysis, image)
    for _ in range(_MAX_ROUNDS):
        found = list_functions(image, search.round(functions))
        if found == functions:
            break
        functions = found
        analysis.settle(functions)
    return functions


class _Search:
    def __init__(self, analysis: Analysis, image: Image) -> None:
        self._analysis, self._image, self._w = analysis, image, analysis.w
        arch = ARCHITECTURES[image.arch]
        self._padding = re.compile(b"(?:%s)*+" % arch.padding, re.DOTALL)
        self._alignment = (
            1 if "x86" in image.arch else 2 if image.arch[:5] in ("arm_3", "riscv") else 4
        )
        self._given = list_functions(image, image.symbols)
        self._sized = [function for function in self._given if function.symbol.size > 0]
        self._sized_starts = [function.start for function in self._sized]
        self._targets: set[int] = set()
        self._branched_to: set[int] = set()
        self._in_gaps: list[Symbol] = []

    def round(self, functions: list[Function]) -> list[Symbol]:
        """Return the symbols that follow from walking these functions."""
        # What was found in a gap is looked for afresh, since a function may have grown over it.
        guessed = {symbol.address for symbol in self._in_gaps} - self._targets
        anchors = list_functions(
            self._image, (f.symbol for f in functions if f.symbol.address not in guessed)
        )
        self._in_gaps, self._guessed = [], guessed
        covered = {}
        for number, function in enumerate(anchors):
            reach = function.end
            if not function.symbol.fragment:
                reach = self._explore(function)
            following = anchors[number + 1].start if number + 1 < len(anchors) else 2**63
            limits = code_range(self._image, function.start) or (0, 0)
            covered.setdefault(limits, function.start)
            self._fill(function.end if function.symbol.size else reach, min(following, limits[1]))
        for start, end in self._image.code:
            self._fill(start, covered.get((start, end), end))
        given = [
            f.symbol._replace(fragment=True)
            if f.start in self._branched_to and not f.symbol.name
            else f.symbol
            for f in self._given
        ]
        known = {function.start for function in self._given}
        mask = -2 if self._image.arch == "arm_32" else -1
        called = [
            Symbol(address) for address in sorted(self._targets) if address & mask not in known
        ]
        return given + called + self._in_gaps

    def _explore(self, function: Function) -> int:
        """Walk a function, note where it leads, and return the end of what it reaches."""
        self._analysis.walk(function)
        w = self._w
        if not w["undecodable"] or function.symbol.size:
            for stray in w["strays"][: w["stray_count"]].tolist():
                if stray < 0:
                    self._branched_to.add(-stray)
                elif stray % self._alignment <= (self._image.arch == "arm_32") and self._is_free(
                    stray
                ):
                    self._targets.add(stray)
        return int(w["reach"])

    def _is_free(self, address: int) -> bool:
        number = bisect.bisect_right(self._sized_starts, address) - 1
        inside = number >= 0 and address < self._sized[number].end
        return not inside and code_range(self._image, address) is not None

    def _fill(self, start: int, end: int) -> None:
        """Take the code between two addresses as one function after another."""
        w = self._w
        while self._image.search_gaps and start < end:
            start += -start % self._alignment
            padding = self._padding.match(self._image.read(start, end).data)
            start += padding.end() if padding else 0
            if start >= end:
                break
            symbol = Symbol(likely_entry(self._image, start))
            reach = self._explore(Function(start, end, symbol))
            steps = w["steps"][: w["step_count"]]
            is_stub = (
                len(steps) <= _STUB_STEPS
                and w["edge_count"] == 1
                and (steps["callee"].max() >= IMPORTS and w["word_size"] < 0)
            )
            if not w["undecodable"] and not is_stub:
                self._in_gaps.append(symbol)
            start = max(reach, start + self._alignment)
