"""The list of an image's functions: which symbol names each, and where each ends."""

import bisect
from collections.abc import Iterable
from typing import NamedTuple

from sysmill.binaries.formats.image import Image, Symbol
from sysmill.binaries.names import is_fragment, is_stub


class Function(NamedTuple):
    start: int
    end: int
    symbol: Symbol
    """Its address is the entry, and its size is 0 if `end` is only where something else starts."""


def code_range(image: Image, address: int) -> tuple[int, int] | None:
    """Return the range of code that holds an address."""
    number = bisect.bisect_right(image.code, (address, 2**63)) - 1
    return image.code[number] if number >= 0 and address < image.code[number][1] else None


def list_functions(image: Image, symbols: Iterable[Symbol]) -> list[Function]:
    """Return one function for each address of code at which symbols start, in order."""
    address_mask = -2 if image.arch == "arm_32" else -1
    best: dict[int, Symbol] = {}
    for symbol in symbols:
        if is_stub(symbol.name):
            continue
        start = symbol.address & address_mask
        if (other := best.setdefault(start, symbol)) is not symbol:
            first = min(symbol, other, key=_precedence)
            best[start] = first._replace(size=first.size or max(symbol.size, other.size))
    starts = sorted(best)
    functions = []
    for start, following in zip(starts, [*starts[1:], 2**63], strict=False):
        if limits := code_range(image, start):
            symbol = best[start]
            end = min(start + symbol.size if symbol.size > 0 else following, limits[1])
            if is_fragment(symbol.name):
                symbol = symbol._replace(fragment=True)
            functions.append(Function(start, end, symbol))
    return functions


def _precedence(symbol: Symbol) -> tuple[bool, int, int, bytes]:
    name = symbol.name.encode()
    return not name, symbol.binding, len(name), name
