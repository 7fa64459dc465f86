"""A train of 1, 2, 4 or 8 CNPs, as its repeats: 0, 1, 3 or 7. So AND gives the shorter, and OR the longer."""

from amaranth import Cat, Value

from rocekit_hw.lib.bits import first_of
from rocekit_hw.lib.pipeline import Stage
from rocekit_spec.congestion.codes import TRAIN

DOUBLINGS = (TRAIN - 1).bit_length()


def train_for(pressure: Value, step: Value) -> Value:
    """One CNP up to the step, and twice as many for each doubling beyond it."""
    return Cat(pressure > step.shift_left(doubled) for doubled in range(DOUBLINGS))


def times_cnps(value: Value, train: Value) -> Value:
    return _choose(train, [value.shift_left(doubled) for doubled in range(DOUBLINGS + 1)])


def times_repeats(earlier: Stage, setting: Value, train: Value) -> Value:
    """The multiples of the setting are registered, in the stage before that of ``train``."""
    multiples = [(setting.shift_left(doubled) - setting).as_unsigned() for doubled in range(2, DOUBLINGS + 1)]
    return _choose(train, [Cat(), setting, *map(earlier.registered, multiples)])


def _choose(train: Value, choices: list[Value]) -> Value:
    return first_of(*reversed([*zip(train, choices[1:], strict=True)]), default=choices[0])
