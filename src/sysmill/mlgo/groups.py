"""Which modules are probably one source file, and so must share a split."""

import re

# lld's `libz.a(crc32.o at 1234)`. That offset moves whenever an earlier member changes.
_MEMBER = re.compile(r"(?:.*?\.a\()?(.+) at \d+\)")
_OBJECT = re.compile(
    r"""
    (?:\.\._)*                                  # Meson spells the folder `../` so
    (?:.+?_l?a-)?                               # Automake adds the library, as in `libz_la-`
    (.+?)
    (?:\.(?:c|cc|cpp|cxx|c\+\+|C|m|mm|cu))?     # CMake and Meson keep the source's suffix
    (?:\.pic)?                                  # Bazel
    \.(?:o|obj|lo)
    """,
    re.VERBOSE,
)


def basename(module: str) -> str:
    """Return a module's last component, without what a build system adds to an object's name.

    >>> basename("CMakeFiles/z.dir/crc32.c.o"), basename(".libs/libz_la-crc32.o")
    ('crc32.o', 'crc32.o')
    """
    last = module.rpartition("/")[2]
    if member := _MEMBER.fullmatch(last):
        last = member[1]
    return f"{found[1]}.o" if (found := _OBJECT.fullmatch(last)) else last
