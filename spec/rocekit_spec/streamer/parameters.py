"""The streamer's sizes and addresses, from which those of its parts follow."""

from dataclasses import dataclass
from typing import Final

from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.errors import InputError
from rocekit_spec.frames import WireParameters
from rocekit_spec.parameters import Parameters, parameter
from rocekit_spec.sack.codes import TIMEOUTS_NS
from rocekit_spec.sack.parameters import TICKS_IN_A_CONTROLLER_TICK, ControllerParameters

SPARE: Final = 4
"""The beats and the messages of the buffer that are kept for what is already on its way in."""
_MOST_ON_CHIP: Final = 1 << 22
_MOST_MESSAGES: Final = 1 << 15


@dataclass(frozen=True, kw_only=True)
class StreamerParameters(Parameters):
    """A size that is left at 0 follows from the others."""

    width: int = parameter(256, "bits in a beat of data and of frames", 64, 512, power_of_two=True)
    mac: int = parameter(0x02_00_00_00_00_01, "the Ethernet address", 1, (1 << 48) - 1, notation="mac")
    ipv4: int = parameter(0x0A_00_00_01, "the IPv4 address", 0x01_00_00_00, 0xDF_FF_FF_FF, notation="ipv4")
    port: int = parameter(7471, "the port that a server connects to", 1, 65_535)
    message_bytes: int = parameter(
        1 << 14,
        "the longest message: a slot of the server's ring",
        256,
        1 << 24,
        power_of_two=True,
    )
    buffer_bytes: int = parameter(
        0, "data that is kept until the server has acknowledged it", 1 << 12, 1 << 31, power_of_two=True
    )
    messages: int = parameter(0, "messages that the buffer can hold", 8, _MOST_MESSAGES, power_of_two=True)
    external: int = parameter(0, "1 keeps the buffer behind m_axi, and 0 on the chip", 0, 1)
    address_bits: int = parameter(32, "address width of m_axi", 12, 64)
    base: int = parameter(0, "the buffer's address on m_axi, a multiple of its size", 0, (1 << 64) - 1)
    drop: int = parameter(0, "1 never stalls the source, and drops the frames that find no room", 0, 1)
    flush_ns: int = parameter(
        100_000, "how long data waits for its message to fill; 0 is for ever", 0, 1 << 28
    )
    timeout_ns: int = parameter(16_000_000, "the wait for an ACK before a retry", 1 << 15, 1 << 28)
    link_mbps: int = parameter(40_000, "the link's rate in Mb/s, for DCQCN", 100, 400_000)
    rtt_ns: int = parameter(16_000, "the round trip that the default buffer covers", 1, 100_000_000)
    tick_ns: int = parameter(64, "the period of the tick input", 32, 256)

    def __post_init__(self) -> None:
        self.check("link_mbps", "rtt_ns", "message_bytes")
        if self.buffer_bytes == 0:
            # A round trip's data, a message that is filling, and one whose last packet is on its way.
            size = self.link_mbps * self.rtt_ns // 8000 + 2 * self.message_bytes
            object.__setattr__(self, "buffer_bytes", max(1 << (size - 1).bit_length(), 1 << 12))
        self.check("buffer_bytes")
        if self.messages == 0:
            count = max(2 * self.buffer_bytes // self.message_bytes, 32)
            object.__setattr__(self, "messages", min(count, _MOST_MESSAGES))
        super().__post_init__()
        for holds, rule in self._rules():
            if not holds:
                raise InputError(rule)
        _ = self.controller, self.rate_control

    def _rules(self) -> list[tuple[bool, str]]:
        size = f"buffer_bytes = {self.buffer_bytes:,}"
        return [
            (
                not self.mac >> 40 & 1,
                f"mac = {self.mac.to_bytes(6).hex(':')} is a multicast address: its first byte must be even",
            ),
            (
                self.buffer_bytes >= 2 * self.message_bytes,
                f"{size} must hold two messages of message_bytes = {self.message_bytes:,}",
            ),
            (
                self.messages * self.message_bytes >= 2 * self.buffer_bytes,
                f"messages = {self.messages:,} must cover twice {size}: raise it, or raise message_bytes",
            ),
            (
                bool(self.external) or self.buffer_bytes <= _MOST_ON_CHIP,
                f"{size} is over the {_MOST_ON_CHIP:,} that may lie on the chip: lower it, or set external=1",
            ),
            (
                self.timeout_ns >= 2 * self.rtt_ns,
                f"timeout_ns = {self.timeout_ns:,} must be at least twice rtt_ns = {self.rtt_ns:,}",
            ),
            (bool(self.external) or not self.base, "base is an address on m_axi: it needs external=1"),
            (not self.base % self.buffer_bytes, f"base = {self.base:#x} must be a multiple of {size}"),
            (
                not self.external or self.base + self.buffer_bytes <= 1 << self.address_bits,
                f"address_bits = {self.address_bits} cannot reach {size} from base = {self.base:#x}",
            ),
        ]

    @property
    def beat_bytes(self) -> int:
        return self.width // 8

    @property
    def lane_bits(self) -> int:
        """Of a byte's place within a beat."""
        return self.beat_bytes.bit_length() - 1

    @property
    def rows(self) -> int:
        """The beats that the buffer holds. Each message starts a new one."""
        return self.buffer_bytes // self.beat_bytes

    @property
    def row_bits(self) -> int:
        return self.rows.bit_length() - 1

    @property
    def index_bits(self) -> int:
        """Of a message's place in the table."""
        return self.messages.bit_length() - 1

    @property
    def slot_order(self) -> int:
        return self.message_bytes.bit_length() - 1

    @property
    def timeout_code(self) -> int:
        return next(code for code, time in enumerate(TIMEOUTS_NS) if time >= self.timeout_ns)

    @property
    def controller(self) -> ControllerParameters:
        """The smallest that there is. Only connection 0 is used, and credits need no pages."""
        return ControllerParameters(
            connections=2,
            cache=2,
            send_cache=2,
            engines=1,
            send_engines=1,
            pages=0,
            window=min(max(self.buffer_bytes // 512, 64), 1024),
            work_requests=min(self.messages, 256),
            tick_ns=self.tick_ns * TICKS_IN_A_CONTROLLER_TICK,
            tag_bits=1,
        )

    @property
    def wire(self) -> WireParameters:
        return WireParameters(width=self.width, buffer_bytes=8192, buffer_packets=128, side_bytes=8192)

    @property
    def rate_control(self) -> NicParameters:
        return NicParameters(connections=2, mtu=4096, link_mbps=self.link_mbps, tick_ns=self.tick_ns)
