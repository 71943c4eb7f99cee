"""Turn a shape that the decoder met back into an instruction that can be lifted."""

from typing import NamedTuple

from sysmill.binaries.lifting import architectures as archs
from sysmill.binaries.lifting.architectures import InstructionSet
from sysmill.binaries.lifting.encodings import X86_STAND_INS, stand_in


class Shape(NamedTuple):
    """An instruction with zeros for its immediates and stand-ins for its registers."""

    low: int
    high: int
    """Further bytes or the row, and in the top one the number of the instruction set."""
    length: int
    row: int
    """Which of the set's fields it has, if it is a word."""
    exact: int
    """Whether nothing was replaced after all."""
    displacement_size: int
    immediate_size: int
    tail: int
    """How many bytes follow an x86 displacement."""
    variables: int
    """A bit for each stand-in."""


class Probe(NamedTuple):
    """An instruction with recognisable immediates."""

    code: bytes
    word: int
    immediates: dict[int, int]
    stand_ins: dict[int, int]
    """For each register that stands for any, the number of its variable, from 1."""
    align: int = 1


def probe_of(instructions: InstructionSet, shape: Shape) -> Probe:
    low, high, length, row, exact, displacement_size, immediate_size, tail, variables = shape
    active = [variable for variable in range(4) if variables >> variable & 1]
    if instructions.cutting in (archs.X86_32, archs.X86_64):
        word, immediates = low % 2**64 | high % 2**56 << 64, {}
        if displacement_size and not exact:
            immediates[1] = 0x5B if displacement_size == 1 else 0x5B5
            word |= immediates[1] << 8 * (length - tail - displacement_size)
        if immediate_size and not exact:
            immediates[2] = 0x6D if immediate_size == 1 else 0x6D3
            word |= immediates[2] << 8 * (length - immediate_size)
        stand_ins = {X86_STAND_INS[variable]: variable + 1 for variable in active}
        return Probe(word.to_bytes(length, "little"), word, immediates, stand_ins)
    word, immediates, align = low, {}, 1
    if row >= 0 and not exact and (runs := (field := instructions.fields[row]).runs):
        width = sum(size for _, size in runs)
        immediates[1] = rest = 0x5B5 if width >= 12 else 0x5B if width >= 8 else 0xB
        for lowest, size in reversed(runs):
            word |= rest % (1 << size) << lowest
            rest >>= size
        word, align = word ^ field.flip, field.align
    stored = word >> 16 | word % 65536 << 16 if instructions.cutting == archs.THUMB else word
    code = stored.to_bytes(4, "big" if instructions.cutting == archs.BIG_WORDS else "little")
    # A wide value may take up the next register too.
    bits = instructions.register_bits
    stand_ins = {stand_in(v, bits) + more: v + 1 for v in active for more in (0, 1)}
    return Probe(code[:length], word, immediates, stand_ins, align)


def with_distinct_registers(instructions: InstructionSet, shape: Shape) -> Shape:
    """Return the shape in which no two fields share a stand-in."""
    if not shape.variables or not instructions.fields:
        return shape
    word, count, bits = shape.low, 0, instructions.register_bits
    for place in instructions.fields[shape.row].registers:
        if (number := word >> place & (1 << bits) - 1) not in instructions.special:
            word ^= (number ^ stand_in(count, bits)) << place
            count += 1
    return shape._replace(low=word, variables=(1 << count) - 1)
