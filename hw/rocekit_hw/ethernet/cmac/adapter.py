"""The adapter for the UltraScale+ 100G MAC: its two halves, their clocks, and its registers."""

from collections.abc import Mapping

from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    Const,
    DomainRenamer,
    Module,
    Mux,
    ResetSignal,
    Signal,
    Value,
)
from amaranth.build import Platform
from amaranth.lib import cdc, data, wiring
from amaranth.lib.wiring import In, Out

from rocekit_hw.bus.registers import RegisterFile, axi_lite
from rocekit_hw.ethernet.cmac.buffer import CrossingBuffer, unpacked
from rocekit_hw.ethernet.cmac.listener import Listener
from rocekit_hw.ethernet.cmac.sender import PRIORITY_BITS, Sender
from rocekit_hw.lib.cdc import add_domain, cross_count
from rocekit_hw.lib.streams import stream_members
from rocekit_hw.wire.lanes import swap_bytes
from rocekit_spec.ethernet.cmac import (
    CMAC_IDENTITY,
    SHORTEST_FRAME,
    VLAN_ETHERTYPE,
    CmacParameters,
    cmac_registers,
    cmac_streams,
)
from rocekit_spec.ethernet.pause import PRIORITIES

_COUNT_BITS = 6
"""Of an event's count as it crosses: ``clk`` may be a sixteenth as fast as the MAC's clocks."""


def _cross(m: Module, name: str, value: Value, source: str | None, sink: str) -> Signal:
    """Bits that each stand alone, from a register of ``source``, or from a port."""
    sent, crossed = (
        Signal(len(value), name=f"{name}_sent", reset_less=True),
        Signal(len(value), name=f"{name}_crossed"),
    )
    m.d[source or "comb"] += sent.eq(value)
    m.submodules[name] = cdc.FFSynchronizer(sent, crossed, o_domain=sink)
    return crossed


class CmacAdapter(wiring.Component):
    """Between frame streams on ``sync`` and the MAC's AXI4-Stream ports. It stores whole frames.

    Parameters
    ----------
    parameters : CmacParameters

    Members
    -------
    tx, rx : streams
        Frames without their FCS.
    pause, paused, link
        As on the 40G MAC.
    tx_clk, cmac_tx, ctl_tx_enable, ctl_tx_send_rfi, ctl_tx_pause_req, tx_unfout
        The MAC's transmitter.
    rx_clk, cmac_rx, stat_rx_aligned, stat_rx_pause_req, ctl_rx_pause_ack
        Its receiver.
    usr_tx_reset, usr_rx_reset
        Its resets, on any clock.
    s_axil : AXI4-Lite
        Registers.
    """

    def __init__(self, parameters: CmacParameters) -> None:
        self._parameters, self._registers = parameters, cmac_registers(parameters)
        ours = {"pause": In(PRIORITIES), "paused": Out(PRIORITIES), "link": Out(1)}
        transmitter = {"tx_clk": In(1), "usr_tx_reset": In(1), "ctl_tx_enable": Out(1), "tx_unfout": In(1)}
        transmitter |= {"ctl_tx_send_rfi": Out(1), "ctl_tx_pause_req": Out(PRIORITIES + 1)}
        receiver = {"rx_clk": In(1), "usr_rx_reset": In(1), "stat_rx_aligned": In(1)}
        receiver |= {"stat_rx_pause_req": In(PRIORITIES + 1), "ctl_rx_pause_ack": Out(PRIORITIES + 1)}
        streams = stream_members(cmac_streams(parameters), "tx", "rx", "cmac_tx", "cmac_rx")
        bus = {"s_axil": In(axi_lite(self._registers.address_bits))}
        super().__init__(streams | ours | transmitter | receiver | bus)

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        for name, clock in ("tx", self.tx_clk), ("rx", self.rx_clk):
            self._add_domains(m, name, clock)
        m.submodules.registers = registers = RegisterFile(self._registers)
        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        settings, status = registers.settings, registers.status
        aligned, filling = self._receive(m, status)
        sender = self._transmit(m, registers)

        # The MAC times a pause once it is acknowledged.
        asked = Signal(PRIORITIES + 1, reset_less=True)
        m.d.rx += asked.eq(self.stat_rx_pause_req)
        state = _cross(m, "rx_state", Cat(aligned, filling, asked), "rx", "sync")
        is_aligned, is_filling, by_pfc, by_pause = state[0], state[1], state[2:-1], state[-1]
        m.d.sync += [
            self.link.eq(is_aligned),
            self.paused.eq(
                (by_pfc & settings.obey_pfc) | (by_pause & settings.obey_pause).replicate(PRIORITIES)
            ),
        ]
        wanted = self.pause | Mux(is_filling, settings.lossless, 0)
        orders = Cat(Mux(self.link, ~self.paused, 0), wanted, settings.send_pause)
        # The link does not pass through `sync`, so that `rst` leaves it up.
        enabled = _cross(m, "enabled", aligned, "rx", "tx")
        m.d.comb += [
            Cat(sender.open_to, sender.wanted, sender.use_pause).eq(
                _cross(m, "orders", orders, "sync", "tx")
            ),
            Cat(self.ctl_tx_enable, self.ctl_tx_send_rfi).eq(Cat(enabled, ~enabled)),
            self.ctl_tx_pause_req.eq(sender.pause_request),
            self.ctl_rx_pause_ack.eq(asked),
            Cat(status.identity, status.link, status.paused).eq(
                Cat(Const(CMAC_IDENTITY, 32), self.link, self.paused)
            ),
            registers.count.link_losses.eq(self.link & ~is_aligned),
        ]
        return m

    @staticmethod
    def _add_domains(m: Module, name: str, clock: Value) -> None:
        """One for the MAC's clock, and ``NAME_client`` for what faces it on ours.

        The MAC's clocks stop while its transceivers are reset, and a pointer on such a clock keeps its old
        value through our reset. So our side stays in reset until the other has come out.
        """
        add_domain(m, name, clock)
        client = ClockDomain(f"{name}_client", local=True)
        m.domains += client
        waiting = Signal(name=f"{name}_waiting")
        m.submodules[f"{name}_in_reset"] = cdc.FFSynchronizer(
            ResetSignal(name), waiting, init=1, reset_less=False
        )
        m.d.comb += [client.clk.eq(ClockSignal()), client.rst.eq(waiting | ResetSignal())]

    def _receive(self, m: Module, status: data.View) -> tuple[Value, Value]:
        """Gives, in ``rx``, whether the receiver is aligned, and whether its buffer is filling."""
        parameters, listener = self._parameters, Listener()
        buffer = CrossingBuffer(parameters.rx_buffer, parameters.max_frame, lossy=True)
        m.submodules.listener = DomainRenamer("rx")(listener)
        m.submodules.rx_buffer = DomainRenamer({"write": "rx", "read": "rx_client"})(buffer)
        aligned, beat = Signal(reset_less=True), Signal.like(self.rx.payload, reset_less=True)
        m.d.rx += aligned.eq(self.stat_rx_aligned & ~listener.mac_reset)
        m.d.comb += [
            Cat(listener.i.valid, listener.i.payload).eq(Cat(self.cmac_rx.valid, self.cmac_rx.payload)),
            listener.mac_reset.eq(_cross(m, "mac_rx_reset", self.usr_rx_reset, None, "rx")),
            listener.aligned.eq(aligned),
            Cat(buffer.i.valid, buffer.i.payload).eq(Cat(listener.o.valid, listener.o.payload)),
            buffer.o.ready.eq(~self.rx.valid | self.rx.ready),
            self.rx.payload.eq(beat),
        ]
        with m.If(buffer.o.ready):
            m.d.rx_client += [self.rx.valid.eq(buffer.o.valid), beat.eq(unpacked(buffer.o.payload))]
        events = {
            "rx_frames": buffer.kept,
            "rx_control": buffer.bad & listener.is_control,
            "rx_overflows": buffer.overflowed,
            "rx_bad": buffer.bad & ~listener.is_control & ~listener.is_runt,
            "rx_runts": buffer.bad & listener.is_runt,
            "rx_oversize": buffer.too_long,
        }
        self._count(m, status, "rx", events)
        return aligned, buffer.filling

    def _transmit(self, m: Module, registers: RegisterFile) -> Sender:
        parameters, sender, beat = self._parameters, Sender(), self.tx.payload
        buffer = CrossingBuffer(
            parameters.tx_buffer, parameters.max_frame, lossy=False, tag_bits=PRIORITY_BITS
        )
        m.submodules.tx_buffer = DomainRenamer({"write": "tx_client", "read": "tx"})(buffer)
        m.submodules.sender = DomainRenamer("tx")(sender)
        wiring.connect(m, wiring.flipped(self.tx), buffer.i)
        wiring.connect(m, buffer.o, sender.i)
        wiring.connect(m, sender.o, wiring.flipped(self.cmac_tx))
        # The MAC does not pad.
        padded = Cat(Mux(beat.keep[at], beat.data.word_select(at, 8), 0) for at in range(SHORTEST_FRAME))
        tagged = (swap_bytes(beat.data[96:112]) == VLAN_ETHERTYPE) & beat.keep[14]
        m.d.comb += [
            buffer.i.payload.data[: len(padded)].eq(padded),
            buffer.i.payload.keep.eq(beat.keep | Mux(buffer.is_first, (1 << SHORTEST_FRAME) - 1, 0)),
            buffer.tag.eq(Mux(tagged, beat.data[117:120], registers.settings.priority)),
            sender.mac_reset.eq(_cross(m, "mac_tx_reset", self.usr_tx_reset, None, "tx")),
            registers.count.tx_dropped.eq(buffer.bad | buffer.too_long),
        ]
        events = {"tx_frames": sender.sent, "tx_cut": sender.cut, "tx_held": sender.held}
        self._count(m, registers.status, "tx", events | {"tx_underflows": self.tx_unfout})
        return sender

    @staticmethod
    def _count(m: Module, status: data.View, side: str, events: Mapping[str, Value]) -> None:
        """Events may come faster than ``clk``, so their count crosses, and not they."""
        client = f"{side}_client"
        for name, event in events.items():
            pulse, count = Signal(name=f"{name}_pulse"), Signal(_COUNT_BITS, name=f"{name}_low")
            m.d[side] += [pulse.eq(event), count.eq(count + pulse)]
            crossed, total = cross_count(m, name, count, side, client), Signal(32, name=name)
            m.d.comb += status[name].eq(total)
            m.d[client] += total.eq(
                Cat(crossed, total[_COUNT_BITS:] + (total[_COUNT_BITS - 1] & ~crossed[-1]))
            )
