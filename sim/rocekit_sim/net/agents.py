"""What may be attached to a link, a switch's port or a flow. Plain Python classes may subclass each."""

from mypy_extensions import i64, mypyc_attr

from rocekit_sim.net.packet import Packet


@mypyc_attr(allow_interpreted_subclasses=True)
class Tap:
    """Watches one direction of a link, as ``Port.tap``. It must copy what it keeps, and change nothing."""

    def on_frame(self, now: i64, packet: Packet) -> None:
        """A frame of any kind starts to leave."""


@mypyc_attr(allow_interpreted_subclasses=True)
class PortAgent:
    """Takes the place of a switch port's ECN marker, as ``SwitchPort.agent``."""

    def on_join(self, now: i64, packet: Packet) -> None:
        """A data packet has been routed to this port, and is about to join its queue."""

    def on_leave(self, now: i64, packet: Packet, queue_bytes: i64) -> None:
        """A data packet starts to leave, with that much of its priority behind it."""

    def on_answer(self, now: i64, packet: Packet) -> None:
        """An ACK, a CNP or a notice has come in by this port, against the data that leaves by it."""


@mypyc_attr(allow_interpreted_subclasses=True)
class FlowAgent:
    """Sits at both ends of a flow, as ``Connection.agent``, and takes the place of the receiver's CNPs."""

    def on_send(self, now: i64, packet: Packet) -> None:
        """A data packet is about to leave the sender."""

    def on_data(self, now: i64, packet: Packet) -> None:
        """A data packet has reached the receiver."""

    def on_answer(self, now: i64, packet: Packet) -> None:
        """An ACK, a CNP or a notice has reached the sender, which then reads its rate and window anew."""

    def on_close(self) -> None:
        """The flow has ended."""
