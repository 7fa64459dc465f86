"""The feedback frame: a rate for each priority, and the names of congested destinations.

Each frame holds the whole state, so the next one repairs a lost one. It goes to the nearest-bridge address
under a local experimental EtherType, so a neighbour that does not know it neither obeys nor forwards it.
"""

from typing import Final

ADDRESS: Final = bytes.fromhex("0180c200000e")
ETHERTYPE: Final = 0x88B5
SUBTYPE: Final = 0x52
VERSION: Final = 1
FRAME_BYTES: Final = 60

PRIORITIES: Final = 8
NAMES: Final = 8
NAME_BITS: Final = 16
NO_NAME: Final = 0

RATE_BITS: Final = 24
RATE_SHIFT: Final = 10
"""A rate is in wire bytes for every 2 to the power of this many nanoseconds."""
UNLIMITED: Final = 0xFFFFFF

# Byte offsets. Numbers are big-endian.
HOME_AT: Final = 16
SPARE_AT: Final = 17
RATES_AT: Final = 18
NAMES_AT: Final = 42

LIFETIME: Final = 8
"""Intervals for which feedback is obeyed if no more comes."""
NAME_LIFETIME: Final = 15
"""Intervals for which a destination stays named once no frame comes for it."""
SETTLING_SHIFT: Final = 2
"""A queue's distance from its target is made up over 2 to the power of this many intervals."""
FLOOR_SHIFT: Final = 4
"""A queue may always fill its room below 7/4 of the target in 2 to the power of this many intervals."""
LEAST_RATE_SHIFT: Final = 10
"""No queue is slowed below the line rate, halved this many times."""
BURST_BYTES: Final = 2048
"""What a shaped queue may save up, to make good the time that it waited for the link."""


def rate_code(bits_a_second: int) -> int:
    return (bits_a_second << RATE_SHIFT) // 8_000_000_000


def name_of(address: int) -> int:
    """A 48-bit address, folded. Two that share a name only share a queue."""
    return (address ^ address >> 16 ^ address >> 32) & 0xFFFF or 1


def feedback_frame(source: bytes, rates: list[int], home: int, spare: int, names: list[int]) -> bytes:
    """Without its FCS. Frames of priority ``home`` that are not for one of ``names`` may borrow ``spare``."""
    frame = ADDRESS + source + ETHERTYPE.to_bytes(2, "big") + bytes([SUBTYPE, VERSION, home, spare])
    frame += b"".join(rate.to_bytes(RATE_BITS // 8, "big") for rate in rates)
    frame += b"".join(name.to_bytes(NAME_BITS // 8, "big") for name in names)
    return frame.ljust(FRAME_BYTES, b"\0")
