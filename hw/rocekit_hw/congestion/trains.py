"""A train of 1, 2, 4 or 8 CNPs, as its repeats: 0, 1, 3 or 7. So AND gives the shorter, and OR the longer."""

from amaranth import Cat, Value

from rocekit_hw.lib.bits import first_of
from rocekit_spec.congestion.codes import TRAIN

DOUBLINGS = (TRAIN - 1).bit_length()


def train_for(pressure: Value, step: Value) -> Value:
    """One CNP up to the step, and twice as many for each doubling beyond it."""
    return Cat(pressure > step.shift_left(doubled) for doubled in range(DOUBLINGS))


def times_cnps(value: Value, train: Value) -> Value:
    choices = [(longer, value.shift_left(doubled + 1)) for doubled, longer in enumerate(train)]
    return first_of(*reversed(choices), default=value)
