"""Finds, on a model, the values at which a decision turns.

Random stimulus hides an error in the low bits of a sum that only feeds a comparison. At an edge it shows.
"""

import random
from collections.abc import Callable

from rocekit.verify.testbench.registers import any_size

_TRIES = 6


def find_edge(outcome: Callable[[int], object], start: int, least: int, bits: int) -> int | None:
    """A value whose ``outcome`` differs from that of the next one up. None if every value tried is alike."""
    usual = outcome(start)
    for _ in range(_TRIES):
        other = random.choice([any_size(bits), random.randint(start // 2, 2 * start + 1)])
        other = min(max(other, least), (1 << bits) - 1)
        if outcome(other) != usual:
            break
    else:
        return None
    while abs(other - start) > 1:
        middle = (start + other) // 2
        start, other = (middle, other) if outcome(middle) == usual else (start, middle)
    return min(start, other)
