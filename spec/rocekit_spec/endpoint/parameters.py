"""The endpoint's sizes, from which those of its parts follow."""

from dataclasses import dataclass
from typing import Final

from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.endpoint.entries import MOST_BUFFERS, PAGE_ENTRY_SHIFT, PAGE_SHIFT
from rocekit_spec.errors import InputError
from rocekit_spec.frames import WireParameters
from rocekit_spec.parameters import Parameters, parameter
from rocekit_spec.sack.parameters import TICKS_IN_A_CONTROLLER_TICK, ControllerParameters
from rocekit_spec.wire import MTUS

_NEAR_HOST_NS: Final = 640
"""100 cycles at 156.25 MHz."""


@dataclass(frozen=True, kw_only=True)
class EndpointParameters(Parameters):
    """The four sizes that hide the host's latency follow from it and ``link_mbps``, if left at 0."""

    width: int = parameter(256, "bits in a beat of frames and of host memory", 64, 512, power_of_two=True)
    connections: int = parameter(512, "connections, all kept on the chip", 4, 16_384, power_of_two=True)
    regions: int = parameter(256, "memory regions", 2, 65_536, power_of_two=True)
    completion_queues: int = parameter(16, "completion queues", 2, 1024, power_of_two=True)
    address_bits: int = parameter(48, "address width of both memory ports", 16, 64)
    work_requests: int = parameter(32, "messages that a connection has in flight", 2, 1024, power_of_two=True)
    saved_atomics: int = parameter(8, "READs and atomics that can be repeated", 2, 16, power_of_two=True)
    window: int = parameter(1024, "packets that a connection has in flight", 64, 16_384, power_of_two=True)
    pages: int = parameter(224, "the controller's bitmap pages, of 32 packets each", 0, 1024)
    engines: int = parameter(2, "connections that the controller's receiver serves at once", 1, 64)
    send_engines: int = parameter(0, "connections that the controller's sender serves at once", 1, 64)
    queue_depth: int = parameter(0, "packets that wait for memory in each place", 4, 256, power_of_two=True)
    receive_bytes: int = parameter(0, "buffer for received payload", 8192, 1 << 20, power_of_two=True)
    send_bytes: int = parameter(0, "buffer for payload to send", 8192, 1 << 20, power_of_two=True)
    side_bytes: int = parameter(16_384, "buffer of each side port", 2048, 1 << 16, power_of_two=True)
    link_mbps: int = parameter(40_000, "the link's rate in Mb/s, for congestion control", 100, 400_000)
    tick_ns: int = parameter(64, "the period of the tick input", 32, 256)
    parking_slots: int = parameter(512, "early packets that wait for their turn", 4, 4096, power_of_two=True)
    host_latency_ns: int = parameter(_NEAR_HOST_NS, "how long memory takes to answer", 0, 20_000)
    path_selection: int = parameter(1, "0 leaves out path selection by the sender", 0, 1)
    buffers: int = parameter(0, "buffers a request; 0 leaves out local keys and inline data", 0, MOST_BUFFERS)
    translations: int = parameter(
        0, "pages in each translation cache; 0 leaves out paged regions", 0, 4096, power_of_two=True
    )
    completion_events: int = parameter(0, "1 adds completion events and their moderation", 0, 1)

    def __post_init__(self) -> None:
        self.check("link_mbps", "host_latency_ns")
        limits = self.limits()
        for name, size in self._sizes_for_latency().items():
            if getattr(self, name) == 0:
                size = 1 << (size - 1).bit_length() if limits[name].power_of_two else size
                object.__setattr__(self, name, min(size, limits[name].most))
        super().__post_init__()
        if self.location_bits > 64:
            most = 64 - self.location_bits + self.address_bits
            raise InputError(f"address_bits = {self.address_bits} must be at most {most} with translations")
        _ = self.controller, self.wire, self.rate_control

    def _sizes_for_latency(self) -> dict[str, int]:
        """A payload to send waits for one read, and a received one for up to two reads of WQEs."""
        latency, waiting = max(self.host_latency_ns, _NEAR_HOST_NS), self._link_bytes(self.host_latency_ns)
        return {
            "send_engines": -(-16 * latency // _NEAR_HOST_NS),
            "queue_depth": -(-32 * latency // _NEAR_HOST_NS),
            "receive_bytes": max(2 * waiting + 3 * max(MTUS), 32_768),
            "send_bytes": max(waiting + 2 * max(MTUS), 16_384),
        }

    def _link_bytes(self, time_ns: int) -> int:
        return time_ns * self.link_mbps // 8000

    @property
    def lookahead(self) -> int:
        """The bytes that must be on their way to the wire to hide the reads of a WQE and its payload."""
        beyond = self._link_bytes(max(self.host_latency_ns - _NEAR_HOST_NS, 0))
        return min(max(640 * self.beat_bytes, 8192) + 2 * beyond, (1 << 20) - 1)

    @property
    def prefetched_wqes(self) -> int:
        """Of each connection."""
        return max(min(self.queue_depth // 4, self.work_requests), 4)

    @property
    def location_bits(self) -> int:
        """A location is a bus address, or with its top bit a page list's entry and a byte of that page."""
        if not self.translations:
            return self.address_bits
        return self.address_bits - PAGE_ENTRY_SHIFT + PAGE_SHIFT + 1

    @property
    def connection_bits(self) -> int:
        return self.connections.bit_length() - 1

    @property
    def beat_bytes(self) -> int:
        return self.width // 8

    @property
    def lane_bits(self) -> int:
        """Of a byte's place within a beat."""
        return self.beat_bytes.bit_length() - 1

    @property
    def packets_inside(self) -> int:
        """The most received packets that are between the parser and the answer to their last write."""
        stages = bool(self.buffers) + 2 * self.scatters
        return 4 * self.queue_depth + 63 + stages * (self.queue_depth + 4)

    @property
    def most_pieces(self) -> int:
        """Of one packet's payload: each buffer's share of it may cross into another page."""
        return max(self.buffers, 1) * (2 if self.translations else 1)

    @property
    def scatters(self) -> bool:
        """Whether a packet's payload may lie in several places in memory."""
        return bool(self.buffers or self.translations)

    @property
    def controller(self) -> ControllerParameters:
        return ControllerParameters(
            connections=self.connections,
            cache=self.connections,
            send_cache=self.connections,
            engines=self.engines,
            send_engines=self.send_engines,
            pages=self.pages,
            window=self.window,
            work_requests=self.work_requests,
            read_records=self.saved_atomics,
            tick_ns=self.tick_ns * TICKS_IN_A_CONTROLLER_TICK,
            tag_bits=self.queue_depth.bit_length() - 1,
            address_bits=self.address_bits,
        )

    @property
    def wire(self) -> WireParameters:
        return WireParameters(width=self.width, buffer_bytes=self.receive_bytes, side_bytes=self.side_bytes)

    @property
    def rate_control(self) -> NicParameters:
        return NicParameters(connections=self.connections, link_mbps=self.link_mbps, tick_ns=self.tick_ns)
