"""The section table of an ELF object: its embedded bitcode, and the size of its code."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sysmill.core.errors import BadInput
from sysmill.core.inputs import Bytes

_WRITE, _ALLOC, _EXECUTE = 1, 2, 4
_IN_SECTION_ZERO = 0xFFFF  # where an index or a count does not fit in the header


def native_size(content: Bytes) -> int:
    """Return the bytes of code and constants: the `text` of `llvm-size`. Raise `ValueError`."""
    sections, _ = _sections(content)
    flags = sections["flags"]
    is_text = (flags & _ALLOC != 0) & ((flags & _EXECUTE != 0) | (flags & _WRITE == 0))
    return int(sections["size"][is_text].sum())


def embedded(content: Bytes) -> tuple[Bytes, Bytes]:
    """Return the bitcode and the command line that `-fembed-bitcode=all` left in an object."""
    try:
        sections, names = _sections(content)
        named = {names[at : at + 9].partition(b"\0")[0]: i for i, at in enumerate(sections["name"])}
        found = [_content(content, sections[named[name]]) for name in (b".llvmbc", b".llvmcmd")]
    except (KeyError, ValueError) as error:
        missing = isinstance(error, KeyError)
        cause = f"it has no section {error.args[0].decode()}" if missing else error
        remedy = "Compile it with clang and -Xclang -fembed-bitcode=all, without -flto."
        raise BadInput("no-bitcode", f"{cause}. {remedy}") from error
    return found[0], found[1]


def _sections(content: Bytes) -> tuple[NDArray[Any], bytes]:
    """Return the section headers and the table of their names."""
    start = content[:6].tobytes()
    if len(content) < 64 or start[:4] != b"\x7fELF" or not {start[4], start[5]} <= {1, 2}:
        raise ValueError("it is not an ELF object")
    word = f"u{4 * start[4]}"
    order: Literal["<", ">"] = "<" if start[5] == 1 else ">"
    header_type = _record(
        order, start="V24", entry=(word, 2), at=word, sizes="V12", count="u2", names="u2"
    )
    section_type = _record(
        order, name="u4", type="u4", flags=word, address=word, at=word, size=word,
        link="u4", info="u4", sizes=(word, 2),
    )  # fmt: skip
    header = np.frombuffer(content, header_type, 1)[0]
    rest = content[int(header["at"]) :]
    sections = np.frombuffer(rest, section_type, len(rest) // section_type.itemsize)
    if not len(sections):
        raise ValueError("it ends before its table of sections")
    count = int(header["count"] or sections[0]["size"])
    names = int(sections[0]["link"] if header["names"] == _IN_SECTION_ZERO else header["names"])
    if not names < count <= len(sections):
        raise ValueError("its table of sections is cut or damaged")
    return sections[:count], _content(content, sections[names]).tobytes()


def _record(order: Literal["<", ">"], /, **fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items())).newbyteorder(order)


def _content(content: Bytes, section: Any) -> Bytes:
    at, size = int(section["at"]), int(section["size"])
    if at + size > len(content):
        raise ValueError(f"its section at byte {at} reaches past its end")
    return content[at : at + size]
