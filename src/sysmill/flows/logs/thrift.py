"""Thrift's compact protocol, as far as editing the footer of a Parquet file needs it."""

import io
from typing import Any, TypeAlias

Struct: TypeAlias = dict[tuple[int, int], Any]
"""Values by field number and type. A list is its elements' type and the elements."""

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, STRUCT = *range(1, 10), 12
_FIXED_BYTES = {TRUE: 0, FALSE: 0, BYTE: 1, DOUBLE: 8}


def read(source: io.BytesIO, kind: int = STRUCT) -> Any:
    """Read one value. The bytes are trusted: Arrow has just written them."""
    if kind == STRUCT:
        fields: Struct = {}
        number = 0
        while head := source.read(1)[0]:
            number = number + (head >> 4) if head >> 4 else read(source, I16)
            fields[number, head & 15] = read(source, head & 15)
        return fields
    if kind == LIST:
        head = source.read(1)[0]
        length = head >> 4 if head < 0xF0 else _read_varint(source)
        return head & 15, [read(source, head & 15) for _ in range(length)]
    if kind in (I16, I32, I64):
        zigzag = _read_varint(source)
        return zigzag >> 1 ^ -(zigzag & 1)
    return source.read(_read_varint(source) if kind == BINARY else _FIXED_BYTES[kind])


def encode(value: Any, kind: int = STRUCT) -> bytes:
    """Undo `read`."""
    if kind == STRUCT:
        encoded, before = bytearray(), 0
        for (number, held), field in value.items():
            is_near = 0 < number - before <= 15
            encoded.append((number - before) * is_near << 4 | held)
            encoded += (b"" if is_near else encode(number, I16)) + encode(field, held)
            before = number
        return bytes(encoded + b"\0")
    if kind == LIST:
        held, elements = value
        head = bytes([min(len(elements), 15) << 4 | held])
        head += _varint(len(elements)) if len(elements) >= 15 else b""
        return head + b"".join(encode(element, held) for element in elements)
    if kind in (I16, I32, I64):
        return _varint(value << 1 ^ value >> 63)
    return _varint(len(value)) + bytes(value) if kind == BINARY else bytes(value)


def _read_varint(source: io.BytesIO) -> int:
    byte = source.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(source) << 7


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
