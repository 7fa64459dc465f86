"""The NIC's sizes: the endpoint's, with defaults that suit a host, and those of its DMA."""

from dataclasses import dataclass
from typing import Any, Final

from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.parameters import parameter

WIDTH: Final = 256
BEAT_BYTES: Final = WIDTH // 8
PLAIN_TAGS: Final = 32
"""The tags that a function may use without extended tags."""
COMPLETION_BOUNDARY: Final = 64
"""A host may split a completion at any multiple of this many bytes."""
LARGEST_TLP: Final = 512
"""The most bytes that we write or ask for at once, whatever the host allows."""


def _with_default(name: str, default: int) -> Any:
    it = EndpointParameters.limits()[name]
    return parameter(default, it.meaning, it.least, it.most, power_of_two=it.power_of_two)


@dataclass(frozen=True, kw_only=True)
class HostNicParameters(EndpointParameters):
    """Everything that shapes the NIC's Verilog: the endpoint's sizes, and those of its DMA."""

    width: int = parameter(WIDTH, "bits in a beat of frames and of the PCIe block's streams", WIDTH, WIDTH)
    regions: int = _with_default("regions", 512)
    completion_queues: int = _with_default("completion_queues", 128)
    address_bits: int = parameter(48, "bits of a bus address", 32, 64)
    host_latency_ns: int = _with_default("host_latency_ns", 1280)
    buffers: int = _with_default("buffers", 8)
    translations: int = _with_default("translations", 512)
    completion_events: int = _with_default("completion_events", 1)
    tags: int = parameter(64, "read requests in flight", 8, 256, power_of_two=True)
    read_bytes: int = parameter(
        16_384, "bytes being read; the PCIe block needs a header for each 64", 2048, 16_384, power_of_two=True
    )

    def _sizes_for_latency(self) -> dict[str, int]:
        """Writes are posted, so no send engine waits for the host. A payload also waits for its pages."""
        sizes = super()._sizes_for_latency()
        doubled = {name: 2 * sizes[name] for name in ("receive_bytes", "send_bytes")}
        return sizes | doubled | {"send_engines": EndpointParameters().send_engines}
