"""The tables of an ELF file, checked and viewed as arrays."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sysmill.binaries.formats.image import (
    Integers,
    malformed,
    take,
    text_at,
    unsupported_arch,
    unsupported_format,
)
from sysmill.core.inputs import Bytes

OBJECT, SHARED, CORE = 1, 3, 4
PROGBITS, SYMTAB, STRTAB, RELA, NOBITS, REL, DYNSYM, SYMTAB_SHNDX = 1, 2, 3, 4, 8, 9, 11, 18
WRITABLE, ALLOCATED, EXECUTABLE = 1, 2, 4
LOAD, DYNAMIC = 1, 2
FUNCTION_TYPES, FILE_TYPE = (2, 10), 4

# `W` is a word of the file's class.
_LAYOUTS = {
    "header": "type:2 machine:2 version:4 entry:W phoff:W shoff:W flags:4 ehsize:2 phentsize:2 "
    "phnum:2 shentsize:2 shnum:2 shstrndx:2",
    "section": "name:4 type:4 flags:W address:W offset:W size:W link:4 info:4 align:W entsize:W",
    "segment4": "type:4 offset:4 address:4 physical:4 size:4 memory:4 flags:4 align:4",
    "segment8": "type:4 flags:4 offset:8 address:8 physical:8 size:8 memory:8 align:8",
    "symbol4": "name:4 value:4 size:4 info:1 other:1 section:2",
    "symbol8": "name:4 info:1 other:1 section:2 value:8 size:8",
    "rel": "offset:W info:W",
    "rela": "offset:W info:W addend:W",
    "dynamic": "tag:W value:W",
}
_MACHINES = {3: "x86_32", 62: "x86_64", 40: "arm_32", 183: "arm_64", 21: "ppc_64"}
_MIPS, _POWERPC, _RISCV = 8, 20, 243


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    align: int
    entsize: int

    @property
    def range(self) -> tuple[int, int]:
        return self.address, self.address + self.size


class Relocations(NamedTuple):
    offset: Integers
    type: Integers
    symbol: Integers
    addend: Integers | None
    """None where the addends are stored in place."""


class SymbolTable:
    """The columns of a symbol table."""

    def __init__(self, entries: NDArray[Any], strings: bytes) -> None:
        self.value, self.size, self.section, self._name, info, self.other = (
            entries[column].astype(np.int64)
            for column in ("value", "size", "section", "name", "info", "other")
        )
        self.type, self.binding = info & 15, info >> 4
        self._strings = strings
        if len(entries) and self._name.max() >= max(len(strings), 1):
            raise malformed("a symbol's name lies outside its string table")

    def __len__(self) -> int:
        return len(self.value)

    def names(self, numbers: Integers) -> list[str]:
        return [text_at(self._strings, start) for start in self._name[numbers].tolist()]


@functools.cache
def _dtype(layout: str, order: str, word_size: int) -> np.dtype[Any]:
    text = _LAYOUTS.get(layout) or _LAYOUTS[f"{layout}{word_size}"]
    pairs = (column.split(":") for column in text.replace("W", str(word_size)).split())
    # Addresses of a kernel come out negative, which suits the kernels' signed arithmetic.
    return np.dtype([(name, f"{order}{'i' if size == '8' else 'u'}{size}") for name, size in pairs])


class ElfFile:
    def __init__(self, content: Bytes) -> None:
        self.content = content
        elf_class, encoding = take(content, 0, 16, "the ELF header")[4:6].tolist()
        if elf_class not in (1, 2) or encoding not in (1, 2):
            raise malformed(f"byte 4: ELF has no class {elf_class} with byte order {encoding}")
        self.word_size, self.order = 4 * elf_class, "<>"[encoding - 1]
        entry = self.table("header", 16, 1, "the ELF header")
        self.header = header = dict(zip(entry.dtype.names or (), entry.item(), strict=True))
        if header["type"] == CORE:
            raise unsupported_format("a core dump, which has no symbols and only parts of the code")
        self.arch = self._architecture()
        self.segments = self._headers("segment", "ph", header["phnum"])
        for number, segment in enumerate(self.segments):
            if segment["type"] in (LOAD, DYNAMIC):
                take(content, int(segment["offset"]), int(segment["size"]), f"segment {number}")
        self.sections = self._sections()

    def table(self, layout: str, offset: int, count: int, what: str) -> NDArray[Any]:
        dtype = _dtype(layout, self.order, self.word_size)
        return take(self.content, offset, count * dtype.itemsize, what).view(dtype)

    def entries(self, layout: str, data: Bytes) -> NDArray[Any]:
        dtype = _dtype(layout, self.order, self.word_size)
        return data[: len(data) - len(data) % dtype.itemsize].view(dtype)

    def data(self, section: Section) -> Bytes:
        size = 0 if section.type in (0, NOBITS) else section.size
        return take(self.content, section.offset, size, f"section {section.name!r}")

    def section(self, name: str) -> Section | None:
        return next((s for s in self.sections if s.name == name and s.type != NOBITS), None)

    def symbols(self, kind: int) -> SymbolTable:
        """Return the table of type `SYMTAB` or `DYNSYM`, which is empty if there is none."""
        section = next((s for s in self.sections if s.type == kind), None)
        if section is None:
            return SymbolTable(self.entries("symbol", self.content[:0]), b"")
        if not 0 < section.link < len(self.sections):
            raise malformed(f"section {section.name!r} names no string table")
        strings = self.data(self.sections[section.link]).tobytes()
        table = SymbolTable(self.entries("symbol", self.data(section)), strings)
        table.section[(table.section >= 0xFF00) & (table.section < 0xFFFF)] = -1
        for extension in self.sections:
            if extension.type == SYMTAB_SHNDX and extension.size == 4 * len(table):
                numbers = self.data(extension).view(f"{self.order}u4")
                table.section = np.where(table.section == 0xFFFF, numbers, table.section)
        return table

    def relocations(self, data: Bytes, with_addends: bool) -> Relocations:
        entries = self.entries("rela" if with_addends else "rel", data)
        info = entries["info"].astype(np.int64)
        if self.word_size == 4:
            kind, symbol = info & 255, info >> 8
        elif self.arch == "mips_64":  # the symbol, then four single bytes
            kind, symbol = info >> 56 & 255, info & 0xFFFFFFFF
        else:
            kind = info & (255 if self.arch == "mipseb_64" else 0xFFFFFFFF)
            symbol = info >> 32 & 0xFFFFFFFF
        addend = entries["addend"].astype(f"i{self.word_size}") if with_addends else None
        offset = entries["offset"].astype(np.int64)
        return Relocations(
            offset, kind, symbol, None if addend is None else addend.astype(np.int64)
        )

    def _headers(self, layout: str, prefix: str, count: int) -> NDArray[Any]:
        offset, size = self.header[f"{prefix}off"], self.header[f"{prefix}entsize"]
        if offset and count and size != _dtype(layout, self.order, self.word_size).itemsize:
            raise malformed(f"the ELF header gives {layout} headers {size} bytes each")
        return self.table(layout, offset, count if offset else 0, f"the table of {layout}s")

    def _sections(self) -> list[Section]:
        count, names = self.header["shnum"], self.header["shstrndx"]
        if self.header["shoff"] and self.header["shentsize"] and (not count or names == 0xFFFF):
            first = self._headers("section", "sh", 1)[0]
            count = count or int(first["size"])
            names = int(first["link"]) if names == 0xFFFF else names
        rows = self._headers("section", "sh", count).tolist()
        if not rows:
            return []
        if names >= len(rows):
            raise malformed(f"the section names are said to be in section {names} of {len(rows)}")
        strings = self.data(Section("names", *rows[names][1:])).tobytes()
        sections = [Section(text_at(strings, row[0]), *row[1:]) for row in rows]
        for section in sections:
            self.data(section)
        return sections

    def _architecture(self) -> str:
        machine, flags, big = self.header["machine"], self.header["flags"], self.order == ">"
        if machine == _MIPS:
            if flags & 0x06000000 or flags >> 28 > 8:
                raise unsupported_arch("MIPS16, microMIPS or MIPS release 6")
            bits = 64 if self.word_size == 8 or flags & 0x20 else 32
            return f"mips{'eb' * big}_{bits}"
        if machine == _POWERPC and big:
            return "ppceb_32"
        if machine == _RISCV and not big:
            return f"riscv_{8 * self.word_size}"
        if machine in _MACHINES and not big:
            return _MACHINES[machine]
        raise unsupported_arch(f"ELF machine {machine}, {'big' if big else 'little'}-endian")
