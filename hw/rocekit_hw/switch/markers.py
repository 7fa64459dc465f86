"""PACC or NetCC at an egress port."""

from amaranth import Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from rocekit_hw.congestion.netcc import Netcc
from rocekit_hw.congestion.pacc import Pacc
from rocekit_hw.lib.fifo import Fifo
from rocekit_hw.lib.streams import stream_member
from rocekit_hw.switch.frame_arbiter import FrameArbiter
from rocekit_hw.switch.layouts import ROCE, Layouts
from rocekit_spec.congestion.parameters import MarkerParameters
from rocekit_spec.flow.parameters import WIRE_OVERHEAD
from rocekit_spec.frames import frame_port
from rocekit_spec.switch.parameters import SwitchParameters

_UNJUDGED = 64
"""Twice as many frames as can come while the core works on one."""
_UNREAD = 4


class FlowMarker(wiring.Component):
    """Frames join their queues once the core has judged them. Its CNPs enter as if this port received them.

    A frame that finds the core busy, as it is for a while after a reset, goes by unseen.

    Members
    -------
    placed, judged
        The frames for this egress, before and after. ``roce`` and ``ahead`` go with ``placed``.
    came_in
        Pulses when ``roce`` is of a frame that came in by this port.
    rx, frames
        This port's received frames, without and with the CNPs.
    """

    def __init__(self, parameters: SwitchParameters, port: int) -> None:
        self._width = width = parameters.width
        self._departure = Layouts(parameters).departure
        self._core = (Pacc if parameters.pacc_ports >> port & 1 else Netcc)(
            MarkerParameters(
                entries=parameters.marker_entries,
                link_mbps=parameters.link_mbps,
                tick_ns=parameters.tick_ns,
                rtt_ns=parameters.marker_rtt_ns,
                width=width,
            )
        )
        departures = stream.Signature(self._departure, always_ready=True)
        members = {"s_axil": self._core.signature.members["s_axil"], "tick": In(1), "came_in": In(1)}
        members |= {"placed": In(departures), "roce": In(ROCE), "ahead": In(parameters.size_bits)}
        members |= {
            name: stream_member(frame_port(name, name == "rx", width, "")) for name in ("rx", "frames")
        }
        super().__init__(members | {"judged": Out(departures)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        m.submodules.arbiter = arbiter = FrameArbiter(self._width)
        connect(m, flipped(self.s_axil), core.s_axil)
        connect(m, core.cnp, arbiter.urgent)
        connect(m, flipped(self.rx), arbiter.usual)
        connect(m, arbiter.o, flipped(self.frames))
        m.d.comb += core.tick.eq(self.tick)

        packet, answer = _queue_before(m, "packets", core.packet), _queue_before(m, "answers", core.answer)
        roce = self.roce
        frame, most = self.placed.payload.frame, (1 << len(packet.payload.queue)) - 1
        m.d.comb += [
            packet.valid.eq(self.placed.valid & roce.is_data),
            packet.payload.ack_request.eq(roce.ack_request),
            packet.payload.dst_ip.eq(roce.dst_ip),
            packet.payload.dst_mac.eq(roce.dst_mac),
            packet.payload.dst_qp.eq(roce.dst_qp),
            packet.payload.pkey.eq(roce.pkey),
            packet.payload.psn.eq(roce.psn),
            packet.payload.src_ip.eq(roce.src_ip),
            packet.payload.src_mac.eq(roce.src_mac),
            packet.payload.udp_port.eq(roce.udp_port),
            packet.payload.vlan.eq(roce.vlan),
            packet.payload.bytes.eq(frame.release.length + WIRE_OVERHEAD),
            packet.payload.queue.eq(self.ahead),
            packet.payload.vlan_valid.eq(frame.ip.has_vlan),
            answer.valid.eq(self.came_in & roce.is_ack),
            answer.payload.dst_ip.eq(roce.dst_ip),
            answer.payload.dst_qp.eq(roce.dst_qp),
            answer.payload.psn.eq(roce.psn),
            answer.payload.src_ip.eq(roce.src_ip),
        ]
        with m.If(self.ahead > most):
            m.d.comb += packet.payload.queue.eq(most)
        setup, outgoing = _queue_before(m, "setups", core.setup), self.placed.valid
        m.d.comb += [
            setup.valid.eq((outgoing | self.came_in) & roce.is_setup),
            setup.payload.sender_ip.eq(Mux(outgoing, roce.src_ip, roce.dst_ip)),
            setup.payload.receiver_ip.eq(Mux(outgoing, roce.dst_ip, roce.src_ip)),
            setup.payload.qp.eq(roce.dst_qp),
            setup.payload.request.eq(roce.request),
            setup.payload.is_reply.eq(roce.is_reply),
            setup.payload.outgoing.eq(outgoing),
        ]

        # Every frame waits here, even one that the core is not asked about, so that none overtakes another.
        entry = data.StructLayout({"departure": self._departure, "is_asked": 1})
        m.submodules.unjudged = unjudged = Fifo(entry, _UNJUDGED + 1)
        first, goes = unjudged.o.payload, Signal()
        m.d.comb += [
            unjudged.i.valid.eq(self.placed.valid),
            unjudged.i.payload.departure.eq(self.placed.payload),
            unjudged.i.payload.is_asked.eq(packet.valid & packet.ready),
            goes.eq(unjudged.o.valid & (~first.is_asked | core.verdict.valid)),
            unjudged.o.ready.eq(goes),
            core.verdict.ready.eq(unjudged.o.valid & first.is_asked),
            self.judged.valid.eq(goes),
            self.judged.payload.eq(first.departure),
            self.judged.payload.frame.mark.eq(first.is_asked & core.verdict.payload.mark),
        ]
        return m


def _queue_before(m: Module, name: str, sink: stream.Interface) -> stream.Interface:
    m.submodules[name] = queue = Fifo(sink.payload.shape(), _UNREAD + 1)
    connect(m, queue.o, sink)
    return queue.i
