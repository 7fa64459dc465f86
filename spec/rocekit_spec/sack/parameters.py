"""The controller's sizes, which are fixed when it is generated, and its settings, which are registers."""

from dataclasses import dataclass
from typing import Final

from rocekit_spec.errors import InputError
from rocekit_spec.parameters import Parameters, parameter
from rocekit_spec.sack.codes import RNR_WAITS_NS, TIMEOUTS_NS

TICKS_IN_A_CONTROLLER_TICK: Final = 4
"""In a core that holds both the controller and rate control, which needs the finer time."""
HOLE_TIME_BITS: Final = 12
SEND_TIME_BITS: Final = 23
RTT_BITS: Final = 11
MAX_REORDER_TICKS: Final = 1024
MAX_REPEAT_TICKS: Final = 255
MAX_BACKOFF_TICKS: Final = (1 << HOLE_TIME_BITS - 1) - 1
CONNECTION_CALM_BITS: Final = 4
PORT_CALM_BITS: Final = 6
"""A reorder window halves after 2 to the power of these many reports with no late original between."""


@dataclass(frozen=True, kw_only=True)
class ControllerParameters(Parameters):
    """Everything that shapes the controller's Verilog. Every width is derived here."""

    connections: int = parameter(262_144, "connections in backing memory", 2, 1 << 24, power_of_two=True)
    engines: int = parameter(16, "connections that the receiver serves at once", 1, 64)
    send_engines: int = parameter(8, "connections that the sender serves at once", 1, 64)
    cache: int = parameter(64, "receiver contexts on the chip", 2, 65_536, power_of_two=True)
    send_cache: int = parameter(32, "sender contexts on the chip", 2, 65_536, power_of_two=True)
    page_size: int = parameter(32, "packets in a bitmap page and in a SACK", 4, 64, power_of_two=True)
    pages: int = parameter(224, "pages in the pool", 0, 1024)
    window: int = parameter(
        1024, "packets from the expected PSN on that are kept", 8, 16_384, power_of_two=True
    )
    work_requests: int = parameter(32, "unfinished messages of a connection", 2, 1024, power_of_two=True)
    pending_reports: int = parameter(2, "pages of lost packets that a sender remembers", 1, 4)
    tick_ns: int = parameter(256, "the period of the tick input", 128, 16_384)
    tag_bits: int = parameter(8, "width of the tag that comes back with each verdict", 1, 32)
    address_bits: int = parameter(40, "address width of the memory port", 16, 64)
    memory_bits: int = parameter(0, "data width of the memory port; 0 takes the least that fits", 0, 1024)
    allocate_in_turn: int = parameter(0, "1 hands packets to engines in turn, for comparison only", 0, 1)
    read_records: int = parameter(0, "READs in flight whose records each connection keeps on the chip", 0, 16)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window < 2 * self.page_size:
            raise InputError(f"window = {self.window} must hold two pages of page_size = {self.page_size}")
        if self.read_records not in (0, 2, 4, 8, 16):
            raise InputError(f"read_records = {self.read_records} must be 0, 2, 4, 8 or 16")
        if self.read_records and min(self.cache, self.send_cache) < self.connections:
            raise InputError(
                f"read_records = {self.read_records} needs all {self.connections:,} connections on the chip: "
                "raise cache and send_cache to that, or lower connections"
            )
        if self.memory_bits not in (0, 256, 512, 1024):
            raise InputError(f"memory_bits = {self.memory_bits} must be 0, 256, 512 or 1024")
        if self.send_context_bits > self.beat_bits:
            raise InputError(
                f"memory_bits = {self.memory_bits} cannot hold a sender context of {self.send_context_bits} "
                "bits: widen it, or lower window, page_size, work_requests or pending_reports"
            )
        if self.memory_bytes > 1 << self.address_bits:
            raise InputError(
                f"address_bits = {self.address_bits} cannot reach the {self.memory_bytes:,} bytes of backing "
                "memory: widen it, or lower connections or work_requests"
            )

    @property
    def connection_bits(self) -> int:
        return self.connections.bit_length() - 1

    @property
    def receiver_bits(self) -> int:
        """Of a receiver's number. With ``read_records``, the top bit marks a connection's tracker."""
        return self.connection_bits + bool(self.read_records)

    @property
    def read_slot_bits(self) -> int:
        return (self.read_records - 1).bit_length()

    @property
    def offset_bits(self) -> int:
        """Of a packet within its page."""
        return self.page_size.bit_length() - 1

    @property
    def near_bits(self) -> int:
        """The low bits that tell apart PSNs within a window of each other."""
        return self.window.bit_length()

    @property
    def page_number_bits(self) -> int:
        return self.near_bits - self.offset_bits

    @property
    def page_bits(self) -> int:
        """Of a page's place in the pool."""
        return max(1, (self.pages - 1).bit_length())

    @property
    def directory_bits(self) -> int:
        """Of the key of the directory of pages, which has no more entries than there are pages."""
        return max(self.pages.bit_length() - 1, 1)

    @property
    def pages_per_connection(self) -> int:
        """Enough for a whole window, but never more than three quarters of the pool."""
        return min(self.window // self.page_size + 1, self.pages * 3 // 4)

    @property
    def scan_cycles(self) -> int:
        """For one look at every hole timer. A small pool pauses, or one deadline would flood the engines."""
        return max(self.pages, 32)

    @property
    def work_bits(self) -> int:
        """Of a work request's number, which is the low part of its MSN."""
        return self.work_requests.bit_length()

    @property
    def send_context_bits(self) -> int:
        """The hardware checks its own layout against this."""
        return 129 + 3 * self.near_bits + 3 * self.work_bits + self._pending_bits

    @property
    def sack_context_bits(self) -> int:
        """What a connection stores, in both directions, that go-back-N would not need."""
        # The mode, whether it holds pages and hears its peer, its top PSN, two pages and its reorder window.
        receiver = 3 + self.near_bits + 2 * self.page_bits + 3 + CONNECTION_CALM_BITS
        # Two modes, a wider wait, whether it has probed, and the RTT. Its samples serve
        # congestion control in either mode.
        sender = 4 + RTT_BITS + self._pending_bits
        return receiver + sender

    @property
    def _pending_bits(self) -> int:
        return self.pending_reports * (self.page_size + self.page_number_bits)

    @property
    def beat_bits(self) -> int:
        """Each context, work request and timer takes one beat of the memory port."""
        return self.memory_bits or max(256, 1 << (self.send_context_bits - 1).bit_length())

    @property
    def memory_regions(self) -> dict[str, range]:
        """Backing memory, in beats from its base."""
        count = self.connections
        return {
            "receiver contexts": range(count),
            "sender contexts": range(count, 2 * count),
            "timer ring": range(2 * count, 4 * count),
            "work requests": range(4 * count, (4 + self.work_requests) * count),
        }

    @property
    def memory_bytes(self) -> int:
        return self.memory_regions["work requests"].stop * self.beat_bits // 8

    def ticks(self, time_ns: int) -> int:
        """Rounded up, so that no timer is early."""
        return -(-time_ns // self.tick_ns)

    def rnr_ticks(self) -> list[int]:
        return self._send_ticks(RNR_WAITS_NS)

    def timeout_ticks(self) -> list[int]:
        return self._send_ticks(TIMEOUTS_NS)

    def _send_ticks(self, times_ns: list[int]) -> list[int]:
        return [min(self.ticks(time), (1 << SEND_TIME_BITS - 1) - 1) for time in times_ns]


@dataclass(frozen=True, kw_only=True)
class ControllerSettings(Parameters):
    """What holds for every connection of a port, in physical units. ``registers`` turns it into ticks."""

    reorder_min_ns: int = parameter(1000, "the narrowest reorder window", 0, 1 << 24)
    reorder_max_ns: int = parameter(66_000, "the widest; at the narrowest or below, it is fixed", 0, 1 << 24)
    repeat_ns: int = parameter(16_000, "before a hole is reported again: a little over an RTT", 1, 1 << 22)
    initial_rtt_ns: int = parameter(14_000, "the RTT that a new connection assumes", 1, 1 << 24)
    response_gap_ns: int = parameter(4000, "how long a missing READ response may be merely late", 0, 1 << 24)
    poll_ns: int = parameter(4000, "between two looks at a sender's deadline", 1, 1 << 24)
    ack_interval: int = parameter(8, "packets between requests for an ACK", 1, 256, power_of_two=True)
    peer_window: int = parameter(0, "packets that a sender may have in flight; 0 is our window", 0, 16_384)
    path_window: int = parameter(
        0, "packets that may be in the network in sack mode; 0 is no limit", 0, 16_384
    )
    queued_rtt_ns: int = parameter(0, "the RTT above which the path window shrinks; 0 is never", 0, 1 << 24)
    max_reads: int = parameter(8, "READs and atomics that a connection may have in flight", 1, 15)
    rnr_timer: int = parameter(1, "the InfiniBand timer code in our RNR NAKs", 0, 31)

    def registers(self, parameters: ControllerParameters) -> dict[str, int]:
        """The value of each register that these settings fill."""

        def ticks(name: str, most: int) -> int:
            count = parameters.ticks(getattr(self, name))
            if count > most:
                raise InputError(
                    f"{name} = {getattr(self, name):,} is over {most} ticks of {parameters.tick_ns} ns: "
                    "lower it, or raise tick_ns"
                )
            return count

        if self.peer_window > parameters.window:
            raise InputError(f"peer_window = {self.peer_window} is over our own window = {parameters.window}")
        window = self.peer_window or parameters.window
        if self.path_window and not 4 <= self.path_window <= window:
            raise InputError(
                f"path_window = {self.path_window} must be 0, or from 4 to the window of {window}"
            )
        least = self.path_window // 4 or window
        narrowest = ticks("reorder_min_ns", MAX_REORDER_TICKS)
        widest = ticks("reorder_max_ns", MAX_REORDER_TICKS)
        return {
            "reorder_min": narrowest,
            "reorder_steps": max([0, *(steps for steps in range(8) if 0 < narrowest << steps <= widest)]),
            "repeat": ticks("repeat_ns", MAX_REPEAT_TICKS),
            "initial_rtt": ticks("initial_rtt_ns", (1 << RTT_BITS) - 2),
            "response_gap": ticks("response_gap_ns", MAX_REORDER_TICKS),
            "poll": ticks("poll_ns", MAX_REORDER_TICKS),
            # A full window must hold a request for an ACK.
            "ack_mask": min(self.ack_interval, 1 << least.bit_length() - 1) - 1,
            "peer_window": window,
            "path_window": self.path_window,
            "queued_rtt": ticks("queued_rtt_ns", (1 << RTT_BITS) - 1) or (1 << RTT_BITS) - 1,
            "max_reads": self.max_reads,
            "rnr_timer": self.rnr_timer,
        }


def timers_for(rtt: int, tick: int) -> dict[str, int]:
    """The timers of ``ControllerSettings`` that suit a base RTT. Both arguments are in nanoseconds."""
    longest = tick * MAX_REPEAT_TICKS
    # A queue is many round trips of a short path, and a small part of a long one.
    repeat = min(max(ControllerSettings().repeat_ns, rtt * 5 // 4), 2 * rtt)
    return {
        "queued_rtt_ns": min(rtt * 17 // 12, 8 * longest),
        "repeat_ns": min(repeat, longest),
        # The first probe comes after twice this, and a short flow that lost its tail waits for it.
        "initial_rtt_ns": min(rtt * 3 // 4, 8 * longest),
        "poll_ns": max(min(rtt // 3, longest), 1),
        "reorder_min_ns": min(rtt // 12, longest),
        "reorder_max_ns": min(rtt * 6, tick * MAX_REORDER_TICKS),
    }
