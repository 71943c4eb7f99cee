"""Find functions in the tables that exceptions use, which survive stripping."""

import re
import struct

import numpy as np

from sysmill.binaries.formats.image import Image, Symbol, malformed

_FORMATS = {2: "H", 3: "I", 4: "q", 10: "h", 11: "i", 12: "q"}
_RELATIVE = 0x10
_NUMBER = rb"[\x80-\xff]*[\0-\x7f]"
_COMMON = re.compile(
    rb"(?:\x01(z\w*)\0(?:%s){2}.|[\x03\x04](z\w*)\0(?:%s){3})%s" % ((_NUMBER,) * 3), re.S
)
# A function starts without a frame. What has one before its first instruction is a cold part.
_HAS_FRAME = re.compile(rb"[\x0c-\x0f\x80-\xbf]")


def eh_frame(image: Image, start: int, end: int) -> list[Symbol]:
    """Return a function for each frame description in a range."""
    data, order = image.read(start, end).tobytes(), image.order
    formats = _FORMATS | {0: "I" if image.word_size == 4 else "q"}
    header = struct.Struct(f"{order}II")
    commons: dict[int, tuple[struct.Struct, bool, bool]] = {}
    functions, at = [], 0
    try:
        while at + 8 <= len(data):
            length, back = header.unpack_from(data, at)
            if length in (0, 0xFFFFFFFF):
                break
            body, following = at + 8, at + 4 + length
            if back:
                layout, relative, augmented = commons[at + 4 - back]
                address, size = layout.unpack_from(data, body)
                rules = body + layout.size
                rules += 1 + data[rules] if augmented else 0
                fragment = bool(_HAS_FRAME.match(data, rules, following))
                address += start + body if relative else 0
                if size > 0:
                    functions.append(Symbol(address, size, fragment=fragment))
            else:
                encoding, common = 0, _COMMON.match(data, body)
                if common:
                    cursor = common.end()
                    for letter in (common[1] or common[2])[1:].decode():
                        encoding = data[cursor] if letter == "R" else encoding
                        if letter == "P":
                            cursor += struct.calcsize(formats[data[cursor] & 15])
                        cursor += letter in "LPR"
                layout = struct.Struct(order + 2 * formats[encoding & 15])
                commons[at] = layout, bool(encoding & _RELATIVE), bool(common)
            at = following
    except (KeyError, IndexError, struct.error):
        raise malformed(f"the entry at byte {at} of .eh_frame cannot be read") from None
    return (
        [f._replace(address=likely_entry(image, f.address)) for f in functions]
        if image.arch == "arm_32"
        else functions
    )


def eh_frame_by_header(image: Image, header: int) -> list[Symbol]:
    """Read the `.eh_frame` that an `.eh_frame_hdr` points at."""
    data = image.read(header, header + 8).tobytes()
    if data[:2] != b"\x01\x1b" or len(data) < 8:
        return []
    return eh_frame(image, header + 4 + struct.unpack(f"{image.order}4xi", data)[0], 2**63)


def arm_index(image: Image, start: int, end: int) -> list[Symbol]:
    """Return the functions of `.ARM.exidx`. Runs that cannot be unwound share one entry."""
    data = image.read(start, end)
    words = data[: len(data) // 8 * 8].view("<i4").astype(np.int64)
    addresses = start + 8 * np.arange(len(words) // 2) + (words[::2] << 33 >> 33)
    return [
        Symbol(likely_entry(image, address)) for address in addresses[words[1::2] != 1].tolist()
    ]


def likely_entry(image: Image, address: int, previous: int = 1) -> int:
    """Add the Thumb bit unless the code looks like ARM's, which is mostly unconditional.

    `previous` is the entry of the function before, which is usually of the same kind.
    """
    if image.arch != "arm_32" or address & 1:
        return address
    always = [byte >> 4 == 14 for byte in image.read(address, address + 32)[3::4].tolist()]
    is_arm = any(always[:2]) if previous % 2 == 0 else all(always[:1]) and sum(always) >= 4
    return address if is_arm and address % 4 == 0 else address + 1
