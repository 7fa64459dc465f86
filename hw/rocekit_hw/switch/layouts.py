"""What the switch's parts tell each other of a frame, and the turns in which they do it.

The ports take turns, in a round of four cycles. In its turn a port may admit one frame, start one and release
one. No frame leaves by the port that it came in by, so no counter ever sees two events in one cycle.
"""

from typing import Final

from amaranth import Const, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data

from rocekit_hw.bus.registers import register_values
from rocekit_spec.flow.feedback import NAME_BITS
from rocekit_spec.flow.parameters import LEAST_FRAME
from rocekit_spec.registers import Access
from rocekit_spec.switch.parameters import SwitchParameters
from rocekit_spec.switch.registers import switch_registers

TURNS: Final = 4

IP_FORM = data.StructLayout({"ecn": 2, "has_vlan": 1, "is_ipv6": 1})
"""Where a frame's ECN field lies, and what it holds: 0 if it is not IP."""

_ROCE_FIELDS = {
    "is_data": 1,
    "is_ack": 1,
    "is_setup": 1,
    "is_reply": 1,
    "request": 32,
    "src_ip": 32,
    "dst_ip": 32,
    "dst_qp": 24,
    "psn": 24,
    "ack_request": 1,
}
ROCE = data.StructLayout(
    _ROCE_FIELDS | {"src_mac": 48, "dst_mac": 48, "vlan": 12, "udp_port": 16, "pkey": 16}
)
"""What PACC and NetCC need of a RoCEv2 packet over IPv4. A CM message's ``dst_qp`` is the one it opens."""


class Layouts:
    """The descriptors of a frame on its way through a switch of these sizes."""

    def __init__(self, parameters: SwitchParameters) -> None:
        self._beat_bytes = parameters.beat_bytes
        port, queue = range(parameters.ports), range(parameters.queues)
        length = range(parameters.max_frame + 1)
        roce: ShapeLike = ROCE if parameters.marked_ports else 0
        self.settings = register_values(switch_registers(parameters), Access.SETTING)
        self.received = data.StructLayout(
            {
                "length": length,
                "discard": 1,
                "dst": 48,
                "priority": 3,
                "borrowed": 1,
                "ip": IP_FORM,
                "roce": roce,
            }
        )
        """A whole frame, in its port's receive buffer."""
        self.routed = data.StructLayout(
            {"valid": 1, "discard": 1, "ingress": port, "egress": port, "length": length}
            | {"size": parameters.frame_bits, "queue": queue, "account": queue, "name": NAME_BITS}
            | {"ip": IP_FORM, "roce": roce}
        )
        """``account`` is the ingress queue, which differs from ``queue`` if the frame came in the spare."""
        self.copy = data.StructLayout({"beats": length, "discard": 1, "egress": port, "queue": queue})
        """What is to become of the next frame in a receive buffer."""
        self.release = data.StructLayout({"ingress": port, "length": length, "account": queue, "spilled": 1})
        """What a frame gives back to its ingress port's buffer accounting when it leaves."""
        self.waiting = data.StructLayout({"release": self.release, "ip": IP_FORM, "borrowed": 1, "mark": 1})
        """A frame in an egress queue."""
        self.departure = data.StructLayout({"frame": self.waiting, "queue": queue})
        """Such a frame and its queue, as it joins or leaves."""

    def beats(self, length: Value) -> Value:
        return (length + self._beat_bytes - 1) >> self._beat_bytes.bit_length() - 1

    def size(self, length: Value) -> Value:
        """The bytes of memory that a frame takes."""
        return self.beats(length) * Const(self._beat_bytes)

    def least_size(self) -> int:
        return -(-LEAST_FRAME // self._beat_bytes) * self._beat_bytes


def mechanisms(settings: data.View) -> data.View:
    """The bits of the register ``cures``, by name: what this switch may ask of its neighbours."""
    return data.StructLayout({"rate_feedback": 1, "decoupling": 1, "spill": 1})(settings.cures)


def priorities(settings: data.View, parameters: SwitchParameters) -> list[Value]:
    return [settings[f"priority{queue}"] for queue in range(parameters.queues)]
