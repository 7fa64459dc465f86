"""What is fixed when a congestion core is generated."""

from dataclasses import dataclass

from rocekit_spec.congestion.codes import RATE_FRACTION, UNLIMITED
from rocekit_spec.errors import InputError
from rocekit_spec.parameters import Parameters, parameter

_BITS_A_SECOND = 8 * 10**9
"""Of a byte a nanosecond."""


@dataclass(frozen=True, kw_only=True)
class LinkParameters(Parameters):
    """Gives the registers their units, and their values after a reset."""

    link_mbps: int = parameter(40_000, "the link's rate, in Mb/s", 1, 8_000_000)
    tick_ns: int = parameter(64, "the period of the tick input", 2, 1024)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.link_rate >= UNLIMITED:
            raise InputError(
                f"link_mbps = {self.link_mbps:,} is over 4,095 bytes in a tick of {self.tick_ns} ns: "
                "lower tick_ns"
            )

    @property
    def link_bps(self) -> int:
        return self.link_mbps * 10**6

    @property
    def bytes_a_tick(self) -> float:
        return self.link_bps * self.tick_ns / _BITS_A_SECOND

    @property
    def link_rate(self) -> int:
        """Rounded up, so that it holds nothing back."""
        return -(-(self.link_bps * self.tick_ns << RATE_FRACTION) // _BITS_A_SECOND)

    def rate(self, bits_a_second: float) -> int:
        """The nearest rate that a register or a ``limit`` word can hold."""
        return round(bits_a_second * (self.tick_ns << RATE_FRACTION) / _BITS_A_SECOND)

    def bits_a_second(self, rate: int) -> float:
        return rate * _BITS_A_SECOND / (self.tick_ns << RATE_FRACTION)

    def ticks(self, time_ns: float) -> int:
        return round(time_ns / self.tick_ns)


@dataclass(frozen=True, kw_only=True)
class NicParameters(LinkParameters):
    """Of the pacer, DCQCN and LCC."""

    connections: int = parameter(512, "connections, with their state in RAM", 2, 16_384, power_of_two=True)
    mtu: int = parameter(1024, "the bytes that a grant is taken to send", 64, 8192, power_of_two=True)

    @property
    def connection_bits(self) -> int:
        return (self.connections - 1).bit_length()


@dataclass(frozen=True, kw_only=True)
class MarkerParameters(LinkParameters):
    """Of PACC and NetCC."""

    entries: int = parameter(1024, "flows that the table holds", 16, 16_384, power_of_two=True)
    framer: int = parameter(1, "0 leaves out the CNP framer, so that the core only marks", 0, 1)
    rtt_ns: int = parameter(
        10_000, "the longest base RTT of the flows, which the reset values suit", 1, 1_000_000
    )
    width: int = parameter(256, "bits in a beat of a CNP", 64, 512, power_of_two=True)
