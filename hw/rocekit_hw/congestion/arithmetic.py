"""Saturating arithmetic, and products and tables that take more than one stage."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Value
from amaranth.lib.memory import Memory

from rocekit_hw.lib.bits import encode, lowest
from rocekit_hw.lib.pipeline import Stage, stages
from rocekit_spec.congestion import codes

_MULTIPLIER_BITS = 17
"""The unsigned operand that one multiplier block takes, in every FPGA family."""


def saturate(value: Value, width: int) -> Value:
    """The nearest unsigned number of that width."""
    if value.shape().signed:
        return Mux(value[-1], 0, saturate(value[:-1], width))
    return value if len(value) <= width else Mux(value[width:].any(), (1 << width) - 1, value[:width])


def multiply(stage: Stage, wide: Value, narrow: Value) -> Value:
    """The product, which is ready in the following stage. ``wide`` may be too wide for one multiplier."""
    low = stage.registered(wide[:_MULTIPLIER_BITS] * narrow)
    high = stage.registered(wide.shift_right(_MULTIPLIER_BITS) * narrow)
    product = (low + high.shift_left(_MULTIPLIER_BITS))[: len(wide) + len(narrow)]
    return product.as_signed() if wide.shape().signed else product


def larger(first: Value, second: Value) -> Value:
    return Mux(first < second, second, first)


def bit_length(value: Value) -> Value:
    """The number of bits up to the highest that is set."""
    return encode(Cat(~value.any(), *(value[bit] & ~value[bit + 1 :].any() for bit in range(len(value)))))


def quotient(m: Module, stage: Stage, name: str, dividend: Value, divisor: Value) -> Value:
    """In 1/4096 and saturating, four stages on. A divisor of 0 counts as 1."""
    bits, width = codes.DIVISOR_BITS, len(divisor)
    _, s2, s3, s4 = stages(stage, 4)
    zeros = stage.registered(encode(lowest(Cat(divisor[:0:-1], 1))))
    leading = (stage.registered(divisor) << zeros)[: width - 1].shift_left(bits)[1 - bits :]
    reciprocal = s3.registered(rom(m, f"{name}_reciprocals", codes.RECIPROCALS, leading))
    product = multiply(s4, stage.registered(dividend, 3), reciprocal)
    shifted = product << s2.registered(zeros, 3)
    whole = shifted[codes.RECIPROCAL_BITS - codes.RATE_FRACTION + width : len(product) + width - 1]
    return saturate(whole, codes.RATE_BITS)


def half_lives(m: Module, stage: Stage, share: Value, count: Value) -> Value:
    """What is left of a share, three stages on. Both are in 1/65,536, and ``share`` is from one stage on."""
    _, s2, s3 = stages(stage, 3)
    halvings = saturate(count[codes.SHARE_BITS :], (codes.FADED >> codes.SHARE_BITS).bit_length())
    kept = rom(m, "fades", codes.FADES, count[: codes.SHARE_BITS][-codes.FADE_TABLE_BITS :])
    partly_faded = (s2.registered(share) * s2.registered(kept))[codes.SHARE_BITS :]
    return s3.registered(partly_faded) >> stage.registered(halvings, 3)


def rom(m: Module, name: str, table: Sequence[int], index: Value) -> Value:
    """The entry of a ROM, a cycle later."""
    m.submodules[name] = memory = Memory(shape=max(table).bit_length(), depth=len(table), init=table)
    port = memory.read_port()
    m.d.comb += port.addr.eq(index)
    return port.data
