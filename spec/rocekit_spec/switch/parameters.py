"""What is fixed when a switch is generated."""

from dataclasses import dataclass

from rocekit_spec.errors import InputError
from rocekit_spec.flow.parameters import FlowParameters
from rocekit_spec.frames import frame_port
from rocekit_spec.layout import Streams
from rocekit_spec.parameters import parameter

MOST_FRAME_MEMORY = 128 << 20


@dataclass(frozen=True, kw_only=True)
class SwitchParameters(FlowParameters):
    ports: int = parameter(2, "ports, each with a stream in and a stream out", 2, 4)
    routes: int = parameter(8, "entries in the forwarding table", 1, 64)
    pacc_ports: int = parameter(0, "a bit for each egress that has PACC in place of ECN", 0, 15)
    netcc_ports: int = parameter(0, "a bit for each egress that has NetCC in place of ECN", 0, 15)
    marker_entries: int = parameter(256, "flows that one PACC or NetCC tracks", 16, 16_384, power_of_two=True)
    marker_rtt_ns: int = parameter(10_000, "the longest base RTT of their flows, end to end", 1, 1_000_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (memory := self.ports * (self.ports - 1) * self.pair_bytes) > MOST_FRAME_MEMORY:
            raise InputError(
                f"the frame memory, ports x (ports - 1) x (queues x queue_bytes + spill_bytes), is "
                f"{memory:,} bytes, and may be at most {MOST_FRAME_MEMORY >> 20} MiB: lower one of them"
            )
        if self.pacc_ports & self.netcc_ports:
            raise InputError("pacc_ports and netcc_ports share a bit: an egress can have only one of them")
        if (self.pacc_ports | self.netcc_ports) >> self.ports:
            raise InputError(
                f"pacc_ports or netcc_ports names a port that is not among the {self.ports}: they are masks, "
                f"so {(1 << self.ports) - 1} means every port"
            )

    @property
    def marked_ports(self) -> list[int]:
        """Those with PACC or NetCC."""
        return [port for port in range(self.ports) if (self.pacc_ports | self.netcc_ports) >> port & 1]


def switch_streams(parameters: SwitchParameters) -> Streams:
    ports = [
        frame_port(f"{name}{port}", name == "rx", parameters.width, f"Frames {way} the MAC of port {port}.")
        for port in range(parameters.ports)
        for name, way in (("rx", "from"), ("tx", "to"))
    ]
    return {port.name: port for port in ports}
