"""The small language that P-code is reduced to, and which every analysis reads."""

(
    CONSTANT,
    READ,  # register `a`
    WRITE,  # register `b` = `a`
    LOAD,
    STORE,  # memory at `a` = `b`
    TRUNCATE,
    SIGN_EXTEND,
    ADD,
    SUBTRACT,
    MULTIPLY,
    AND,
    OR,
    XOR,
    SHIFT_LEFT,
    SHIFT_RIGHT,
    SHIFT_SIGNED,
    COMPARE,  # how `a` stands to `b`
    TEST,  # whether comparison `a` came out in one of the ways in the operation's `value`
    MERGE,  # made of `a` and `b`, and no operation of its own
    OPAQUE,  # computed from `a` and `b` in a way that only its token describes
) = range(20)

BELOW, EQUAL, ABOVE = 1, 2, 4
"""The outcomes of a comparison."""

NEXT, JUMP, CALL, RETURN, TRAP, INVALID, IF_THEN, UNFIT = range(8)
"""Where control goes after an instruction. `UNFIT` marks a template whose immediate was not
found in the P-code, so that each of its encodings needs one of its own."""

NO_TOKEN = -1
SIDE_EFFECT = -2
"""In place of a token: flags that an instruction sets besides its result."""
DISPLACEMENT = -3
"""In place of a token: the constant part of an address."""
