"""The sizes of the board designs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rocekit_spec.congestion.parameters import MarkerParameters
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import InputError
from rocekit_spec.ethernet.coding import CLOCK_HZ, WORD_BITS
from rocekit_spec.pcie.parameters import HostNicParameters
from rocekit_spec.streamer.parameters import StreamerParameters

MAX_CONNECTIONS = 2048
BOTTLENECK_SHARE = 2
"""The self-test's queue drains at the link's rate over this."""
PORTS = ("40g", "rmii", "frames")
RMII_CLOCK_HZ = 50_000_000


def marker_parameters(endpoint: EndpointParameters) -> MarkerParameters:
    """Of the PACC that watches that queue."""
    link_mbps = endpoint.link_mbps // BOTTLENECK_SHARE
    return MarkerParameters(entries=16, link_mbps=link_mbps, tick_ns=endpoint.tick_ns, width=endpoint.width)


@dataclass(frozen=True, kw_only=True)
class DesignParameters:
    clock_hz: int
    baud: int

    @property
    def core(self) -> EndpointParameters | StreamerParameters:
        raise NotImplementedError

    @property
    def cycles_a_bit(self) -> int:
        return round(self.clock_hz / self.baud)

    @property
    def cycles_a_tick(self) -> int:
        return self.core.tick_ns * self.clock_hz // 10**9

    def _check(self, has_port: bool, own_rules: Mapping[str, bool]) -> None:
        rules = {
            f"the 40G port needs a width of {WORD_BITS} bits": not has_port or self.core.width == WORD_BITS,
            f"the 40G port needs a clock of {CLOCK_HZ / 1e6:g} MHz": not has_port
            or self.clock_hz == CLOCK_HZ,
            "the clock must be within 2% of a multiple of the baud rate, and at least twice it": (
                self.baud > 0
                and self.cycles_a_bit >= 2
                and abs(self.clock_hz / self.cycles_a_bit / self.baud - 1) < 0.02
            ),
            f"tick_ns = {self.core.tick_ns} must be whole cycles of {self.clock_hz / 1e6:g} MHz": (
                self.core.tick_ns * self.clock_hz % 10**9 == 0
            ),
        }
        for rule, holds in {**rules, **own_rules}.items():
            if not holds:
                raise InputError(f"this board design cannot be built: {rule}")


@dataclass(frozen=True, kw_only=True)
class BoardParameters(DesignParameters):
    """Of the endpoint design."""

    endpoint: EndpointParameters
    has_port: bool
    """There is a MAC and a PCS. Without them, frames only loop back on the chip."""
    ram_bytes: int
    queue_bytes: int

    def __post_init__(self) -> None:
        endpoint = self.endpoint
        rules = {
            f"the generator serves at most {MAX_CONNECTIONS} connections": endpoint.connections
            <= MAX_CONNECTIONS,
            "the endpoint needs 32 address bits": endpoint.address_bits == 32,
            "ram_bytes and queue_bytes must be powers of two from 16 KiB to 1 MiB": all(
                size.bit_count() == 1 and 1 << 14 <= size <= 1 << 20
                for size in (self.ram_bytes, self.queue_bytes)
            ),
        }
        self._check(self.has_port, rules)

    @property
    def core(self) -> EndpointParameters:
        return self.endpoint

    @property
    def marker(self) -> MarkerParameters:
        return marker_parameters(self.endpoint)


@dataclass(frozen=True, kw_only=True)
class StreamerDesignParameters(DesignParameters):
    """A board's design that sends a source's data to a server, through the streamer."""

    streamer: StreamerParameters
    port: str
    """``40g`` is our MAC and PCS, ``rmii`` a 100 Mb/s PHY, and ``frames`` two streams for your own MAC."""
    source: Callable[[int], Any] | None = None
    """From the streamer's width to a component whose stream ``o`` has the data. None is a counter."""

    def __post_init__(self) -> None:
        rules = {
            f"port must be one of {', '.join(PORTS)}": self.port in PORTS,
            "it has no memory behind m_axi, so external must be 0": not self.streamer.external,
            "an RMII port needs a clock of 25 MHz or more": self.port != "rmii"
            or 2 * self.clock_hz >= RMII_CLOCK_HZ,
        }
        self._check(self.has_port, rules)

    @property
    def core(self) -> StreamerParameters:
        return self.streamer

    @property
    def has_port(self) -> bool:
        """As in the endpoint design: there is a 40G MAC and PCS."""
        return self.port == "40g"


@dataclass(frozen=True, kw_only=True)
class NicDesignParameters(DesignParameters):
    """``clock_hz`` is the 40G port's. The NIC itself runs on the PCIe block's clock."""

    nic: HostNicParameters
    lanes: int

    def __post_init__(self) -> None:
        rules = {
            "the PCIe block has 256-bit streams only with 4 or 8 lanes": self.lanes in (4, 8),
            f"tick_ns = {self.nic.tick_ns} must be whole cycles of {self.pcie_clock_hz / 1e6:g} MHz": (
                self.nic.tick_ns * self.pcie_clock_hz % 10**9 == 0
            ),
        }
        self._check(True, rules)

    @property
    def core(self) -> HostNicParameters:
        return self.nic

    @property
    def pcie_clock_hz(self) -> int:
        """PCIe 3.0 moves a byte in a nanosecond on each lane."""
        return self.lanes * 10**9 // (self.nic.width // 8)
