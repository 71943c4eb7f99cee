"""Find the functions that no symbol or table names.

Each round walks the known functions. What they call is a function. So is the first code
after the last that a function reaches, once the padding is skipped.
"""

import re
from bisect import bisect_left, bisect_right

from sysmill.binaries.analysis import Analysis
from sysmill.binaries.formats.image import IMPORTS, Image, Symbol
from sysmill.binaries.formats.unwind import likely_entry
from sysmill.binaries.functions import Function, code_range, list_functions
from sysmill.binaries.kernels.workspace import BRANCHED_TO, CALLED, EXPLORE, PASSED_THROUGH, SURVEY
from sysmill.binaries.lifting import operations as op
from sysmill.binaries.lifting.architectures import ARCHITECTURES

_MAX_ROUNDS = 12
_STUB_STEPS = 4


def discover(analysis: Analysis, image: Image) -> list[Function]:
    """Return all of an image's functions, and leave the analysis settled on them."""
    functions = list_functions(image, image.symbols)
    if image.complete:
        analysis.settle(functions)
        return functions
    analysis.adopt(functions)
    search = _Search(analysis, image, functions)
    for number in range(_MAX_ROUNDS):
        # A table without a bound would swallow the next function, unless that one's is known.
        found = search.round(functions, EXPLORE if number else SURVEY)
        if number and found == functions:
            break
        functions = found
        analysis.settle(functions)
    analysis.has_seen_all_tables = True
    return functions


class _Search:
    def __init__(self, analysis: Analysis, image: Image, given: list[Function]) -> None:
        self._analysis, self._image, self._w = analysis, image, analysis.w
        self._arch = ARCHITECTURES[image.arch]
        self._padding = re.compile(b"(?:%s)*+" % self._arch.padding, re.DOTALL)
        self._given = given
        self._sized = [function for function in self._given if function.symbol.size > 0]
        self._sized_starts = [function.start for function in self._sized]
        self._targets: set[int] = set()
        self._purpose = SURVEY
        self._stubs: set[int] = set()
        self._branched_to: set[int] = set()
        self._in_gaps: list[Symbol] = []

    def round(self, functions: list[Function], purpose: int) -> list[Function]:
        """Return the functions that follow from walking these."""
        self._purpose, before = purpose, (set(self._targets), self._in_gaps)
        # The gaps are searched afresh, since a function may have grown over what was found there.
        guessed = {symbol.address for symbol in self._in_gaps} - self._targets
        anchors, self._in_gaps = functions, []
        if guessed:
            sure = (f.symbol for f in functions if f.symbol.address not in guessed)
            anchors = list_functions(self._image, sure)
        starts = [function.start for function in anchors]
        for start, end in self._image.code:
            previous = start
            for function in anchors[bisect_left(starts, start) : bisect_left(starts, end)]:
                self._fill(previous, start, function.start)
                reach, symbol = function.end, function.symbol
                if not symbol.size:
                    reach = self._explore(function)
                elif purpose == SURVEY and not symbol.fragment:  # once is enough for these
                    self._explore(function)
                start, previous = max(start, reach), symbol.address
            self._fill(previous, start, end)
        if purpose != SURVEY and before == (self._targets, self._in_gaps):
            return functions
        # Only a cold part is entered by a conditional branch and has its own frame description.
        given = [
            symbol._replace(fragment=True)
            if start in self._branched_to and not symbol.name
            else symbol
            for start, _, symbol in self._given
        ]
        called = map(Symbol, sorted(self._targets))
        return list_functions(self._image, [*given, *called, *self._in_gaps])

    def _explore(self, function: Function) -> int:
        """Walk a function, note where it leads, and return the end of what it reaches."""
        self._analysis.walk(function, self._purpose)
        if function.symbol.size and self._w["guessed"]:
            self._analysis.walk(function)
        if function.symbol.size or not self._w["undecodable"]:
            for address, kind in self._exits():
                if kind == BRANCHED_TO:
                    self._branched_to.add(address)
                elif kind == PASSED_THROUGH:
                    self._stubs.add(address)
                elif kind == CALLED and self._could_start_function(address):
                    self._targets.add(self._first_entry(address))
        return int(self._w["reach"])

    def _first_entry(self, address: int) -> int:
        earlier = address - self._arch.second_entry
        before = self._image.read(earlier, address).tobytes()
        return earlier if re.fullmatch(self._arch.first_entry, before, re.DOTALL) else address

    def _exits(self) -> list[tuple[int, int]]:
        return self._w["exits"][: self._w["exit_count"]].tolist()

    def _could_start_function(self, address: int) -> bool:
        number = bisect_right(self._sized_starts, address) - 1
        if number >= 0 and address < self._sized[number].end:
            return False
        is_aligned = address % self._arch.alignment < len(self._arch.sets)
        return is_aligned and code_range(self._image, address) is not None

    def _fill(self, previous: int, start: int, end: int) -> None:
        """Take the code between two addresses as functions. The last was at `previous`."""
        while self._image.search_gaps and start < end:
            start += -start % self._arch.alignment
            code = self._image.read(start, end)
            padding = self._padding.match(code.data)
            if padding is None or padding.end() == len(code):
                break
            start += padding.end()
            symbol = Symbol(likely_entry(self._image, start, previous))
            reach = self._explore(Function(start, end, symbol))
            # What jumps back into the last function is a part of it, such as a landing pad.
            is_part = any(previous + 8 < to < start and how != CALLED for to, how in self._exits())
            if not (self._w["undecodable"] or is_part or start in self._stubs or self._is_stub()):
                self._in_gaps.append(symbol)
                previous = symbol.address
            start = max(reach, start + self._arch.alignment)

    def _is_stub(self) -> bool:
        """Whether the code just walked only jumps through a pointer to an import."""
        w = self._w
        if w["step_count"] > _STUB_STEPS:
            return False
        last = w["steps"][w["step_count"] - 1]
        template = w["templates"][last["template"]]
        target = w["operations"][template["first"] + template["target"]]
        is_indirect = template["flow"] == op.JUMP and target["kind"] != op.CONSTANT
        return bool(is_indirect and last["callee"] >= IMPORTS)
