"""Path selection at the two ends of a connection."""

from typing import Final

from mypy_extensions import i64

from rocekit_sim.model.congestion.paths import NO_STAMP, NONE, Explorer, PathSelector
from rocekit_sim.net.engine import NS
from rocekit_sim.net.packet import PROBE, Packet


class Paths:
    """An entropy value is in the low bits of a packet's label. ``path_was_clear`` is an ACK without BECN."""

    def __init__(self, label: i64, near: Explorer, far: Explorer, tick_ns: i64) -> None:
        self._label = label
        self._sender: Final = PathSelector(near)
        self._receiver: Final = PathSelector(far)
        self._tick: i64 = tick_ns * NS

    def on_send(self, packet: Packet) -> None:
        """Each packet asks for an ACK, or its value would not come back."""
        packet.label = self._label ^ self._sender.on_request()
        packet.ack_request = True

    def on_request(self, packet: Packet) -> i64:
        """Returns the label of the receiver's frames from now on."""
        stamp = NO_STAMP if packet.kind == PROBE else packet.sent_at // self._tick
        self._receiver.on_arrival(packet.label ^ self._label, stamp, packet.marked)
        return self._label ^ self._receiver.way_back()

    def on_answer(self, ack: Packet) -> None:
        value = self._receiver.on_ack_sent()
        if value != NONE:
            ack.label = self._label ^ value
            ack.path_was_clear = True

    def on_ack(self, ack: Packet) -> None:
        if ack.path_was_clear:
            self._sender.on_echo(ack.label ^ self._label)
