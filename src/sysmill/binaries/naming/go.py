"""Go's names, whose dots separate a package, a type and a function."""

import re
from collections.abc import Sequence

_C_CLONE = re.compile(r"\w+\.(?:\d|(?:part|isra|constprop|cold|lto_priv|llvm|localalias)\b)")
_NOISE = re.compile(r"^(?:[^\[]*/)?vendor/|^type:\.\w+\.|\[.*\]|[(*)]|(?:/|%2e)v\d+(?=[./])")
_GENERATED = re.compile(r"(?:\.(?:func|gowrap|deferwrap)?\d+|\.abi0|\.abiinternal|-fm|-range\d+)\b")


def is_program(symbols: Sequence[str], prefix: str) -> bool:
    """Whether Go's linker made a file. A symbol alone cannot tell: `f.avx2` may be C or Go."""
    return any(f"{start}runtime.main" in symbols for start in {"", prefix})


def is_symbol(symbol: str) -> bool:
    """Whether a symbol of such a program is Go's, and not of the C that it links."""
    return "." in symbol and not symbol.startswith(("_Z", "_R")) and not _C_CLONE.match(symbol)


def group_of(symbol: str) -> str:
    """Return what a function shares with its closures, wrappers, instances and vendored copies.

    >>> group_of("vendor/golang.org/x/net/idna.(*Profile).process.func1")
    'golang.org/x/net/idna.Profile.process'
    """
    return _GENERATED.split(_NOISE.sub("", symbol), maxsplit=1)[0] or symbol
