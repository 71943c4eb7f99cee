"""Rust's names. It has two manglings, and one program often holds both."""

import re

_OLDER = re.compile(r"17h[0-9a-f]{16}E(?:\.|$)")
_NEWER = re.compile(r"_R[INMXY]\w*?C[s\d]")
_HASH = re.compile(r"::h[0-9a-f]{16}$")
_ESCAPE = re.compile(r"(?:(?<![^:])_)?\$(SP|BP|RF|LT|GT|LP|RP|C|u[2-7][0-9a-f])\$")
_ESCAPED = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))
_IMPLEMENTATION = re.compile(r"^[\w:]*<impl ")
_BRACKETS = re.compile(r"(->|[<>])")


def is_symbol(symbol: str) -> bool:
    """Whether Rust made a symbol. Its "source file" is then a unit that differs in every build."""
    if symbol.startswith("_ZN"):
        return "17h" in symbol and bool(_OLDER.search(symbol))
    return bool(_NEWER.match(symbol))


def readable(demangled: str) -> str:
    """Finish what a C++ demangler leaves of the older mangling: its hash and its escapes."""
    text = _HASH.sub("", demangled).replace("..", "::")
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1]) or chr(int(found[1][1:], 16)), text)


def group_of(name: str) -> str:
    """Return the part of a name on which both manglings and all instances of a generic agree.

    >>> group_of("<alloc::vec::Vec<u8>>::push")
    'alloc::vec::Vec::push'
    >>> group_of("<&T as core::fmt::Debug>::fmt::{{closure}}")
    'core::fmt::Debug::fmt'
    """
    name = _IMPLEMENTATION.sub("<", name)
    owner, path, depth, in_owner = "", "", 0, name.startswith("<")
    for part in _BRACKETS.split(name):
        if part == "<":
            depth += 1
        elif part == ">":
            depth -= 1
            in_owner &= depth > 0
        elif in_owner and depth == 1:
            owner += part
        elif not depth:
            path += part
    owner = owner.rpartition(" as ")[2].partition(" for ")[0]
    return "::".join(filter(None, (owner + path.partition("{")[0]).split("::")))
