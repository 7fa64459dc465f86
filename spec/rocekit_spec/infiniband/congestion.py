"""What a subnet manager tells every switch and adapter about congestion control."""

from dataclasses import dataclass, replace
from typing import Final, NamedTuple

from rocekit_spec.infiniband.frames import LEVELS

TABLE_ENTRIES: Final = 128
SHIFT_BITS: Final = 2
MULTIPLIER_BITS: Final = 14

MOST: Final = {
    "threshold": 15,
    "packet_size": 255,
    "marking_rate": 65_535,
    "timer": 65_535,
    "increase": 255,
    "minimum": 255,
}
"""The largest value of each number. The least is 0."""


class Level(NamedTuple):
    """One service level's CCTI_Timer (0 never expires), CCTI_Increase and CCTI_Min."""

    timer: int = 0
    increase: int = 0
    minimum: int = 0


def table_entry(shift: int, multiplier: int) -> int:
    return shift << MULTIPLIER_BITS | multiplier


QUADRATIC_TABLE: Final = tuple(table_entry(3, index * index // 128) for index in range(TABLE_ENTRIES))


@dataclass(frozen=True, kw_only=True)
class CongestionSettings:
    """The defaults are the best that tuning finds on the parking lot.

    ``UNCONFIGURED`` is a fabric that was told nothing.
    """

    enabled: bool = True
    threshold: int = 15
    packet_size: int = 8
    marking_rate: int = 16
    victim_mask: int = 0
    by_level: bool = False
    levels: tuple[Level, ...] = (Level(timer=50, increase=1),) * LEVELS
    table: tuple[int, ...] = QUADRATIC_TABLE

    def with_levels(self, **values: int) -> "CongestionSettings":
        """With these fields of ``Level`` changed on every service level."""
        return replace(self, levels=tuple(level._replace(**values) for level in self.levels))


UNCONFIGURED: Final = CongestionSettings(
    enabled=False, threshold=0, packet_size=0, marking_rate=0, levels=(Level(),) * LEVELS, table=(0,)
)
