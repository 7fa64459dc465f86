"""Both ends of a connection: its messages, pacer and congestion control, which every recovery shares."""

from __future__ import annotations

from typing import Final, cast

from mypy_extensions import i64

from rocekit_sim.model.congestion.control import Feedback, Path
from rocekit_sim.model.congestion.ecn import NotificationPoint
from rocekit_sim.net.agents import FlowAgent
from rocekit_sim.net.base_network import BaseNetwork
from rocekit_sim.net.engine import NS, Alarm
from rocekit_sim.net.link import Port
from rocekit_sim.net.packet import ACK, CNP, CONTROL, DATA, PROBE, RESEND, BaseConnection, BasePort, Packet
from rocekit_sim.net.plan import Flow
from rocekit_spec.errors import InputError
from rocekit_spec.psn import psn_distance

_SLOWEST_RATE: Final = 1000.0


class Message:
    """The flow of that ``index``, as its connection's packets from ``first`` up to ``end``."""

    def __init__(self, index: int, flow: Flow, first: i64, packets: i64) -> None:
        self.index: Final = index
        self.flow: Final = flow
        self.first: Final = first
        self.end: Final = first + packets
        self.next: Message | None = None


class Connection(BaseConnection):
    """It fires when its pacer releases it. A recovery subclasses it, and keeps ``sent`` and ``acked``.

    Those count packets from its start: all that were ever sent, and those acknowledged in order.
    ``index`` and ``flow`` are those of its first message. Others may be posted later, and ``oldest`` is the
    first that has not finished, or else the last.
    It sets ``unasked`` with each packet if the receiver answers only those that ask for an ACK.
    An agent may put off the next packet with ``hold_until``, on top of what the control's rate asks.
    """

    def __init__(self, network: BaseNetwork, index: int) -> None:
        flow = network.plan.flows[index]
        plan = network.plan.hosts
        super().__init__(network.world.engine, index, flow, plan.framing.mtu)
        self.network: Final = network
        self.counters: Final = network.world.counters
        self.plan: Final = plan
        self.label: i64 = network.labels[index]
        self.label_back = self.label
        self.route_out: list[Port] | None = network.explicit.get((flow.src, flow.dst))
        self.route_back: list[Port] | None = network.explicit_back.get((flow.src, flow.dst))
        self.sender_port = network.first_port(flow.src, flow.dst, self.label, self.route_out)
        self.receiver_port = network.first_port(flow.dst, flow.src, self.label, self.route_back)
        self.scheme: Final = plan.controls[flow.cc]
        path = Path(self.sender_port.rate, network.base_rtt_ns, plan.framing.mtu)
        self.control: Final = self.scheme.make(path)
        self.notifier = NotificationPoint(plan.cnp_interval)
        self.agent: FlowAgent | None = None
        self.packets: i64 = plan.framing.packets(flow.size)
        self.oldest = self.newest = Message(index, flow, 0, self.packets)
        self.sent: i64 = 0
        self.acked: i64 = 0
        self.unasked = False
        self.sender_alarm: Final = Alarm(self.engine)
        self._control_alarm: Final = Alarm(self.engine)
        self._line_rate = float(self.sender_port.rate)
        self._pad: i64 = plan.framing.word - 1
        self._overhead: i64 = plan.framing.data + self.scheme.header
        self._has_turn = False
        self._last_sent: i64 = 0
        self._last_size: i64 = 0

    def ready(self, window_is_open: bool) -> bool:
        """Whether there is a packet to send. Some repairs need no room in the congestion window."""
        raise NotImplementedError

    def in_flight(self) -> i64:
        """The packets that count against the congestion window."""
        return self.sent - self.acked

    def next_packet(self, now: i64, window_is_open: bool) -> Packet | None:
        raise NotImplementedError

    def on_ack(self, now: i64, packet: Packet) -> None:
        raise NotImplementedError

    def on_sender_timer(self, now: i64) -> None:
        """``sender_alarm`` has rung, perhaps for a deadline that has since moved on."""
        raise NotImplementedError

    def on_post(self) -> None:
        """``newest`` is new, and ``packets`` has grown."""

    def post(self, now: i64, index: int) -> None:
        """Send another flow, behind those that it has."""
        flow = self.network.plan.flows[index]
        message = Message(index, flow, self.packets, self.plan.framing.packets(flow.size))
        if self.is_idle():
            self.oldest = message
        self.newest.next = message
        self.newest = message
        self.packets = message.end
        self.on_post()
        self.fire(now)

    def is_idle(self) -> bool:
        return self.acked == self.packets

    def message_with(self, psn: i64) -> Message:
        """That of a packet in flight, whose PSN may have wrapped."""
        message = self.oldest
        while message.next is not None and self.acked + psn_distance(self.acked, psn) >= message.end:
            message = message.next
        return message

    def packet_at(self, now: i64, psn: i64, resend: bool) -> Packet:
        """For a recovery whose PSNs do not wrap."""
        message = self.message_with(psn)
        payload = min(i64(message.flow.size) - (psn - message.first) * self.mtu, self.mtu)
        return self.data_packet(now, psn, payload, psn == message.first, resend)

    def start(self, now: i64) -> None:
        self.sender_alarm.action = self._sender_timer
        self._control_alarm.action = self._control_timer
        self.fire(now)

    def fire(self, now: i64) -> None:
        """Ask the port for a turn, or wait for the pacer, or else for an ACK."""
        if self._has_turn or self.closed or not self.ready(self._window_is_open()):
            return
        release = self._release_time()
        if release > now and release > self.sender_port.busy_until:
            self.wake(release)
        else:
            self._has_turn = True
            self.sender_port.give_turn(now, self)

    def take_turn(self, now: i64, port: BasePort) -> None:
        self._has_turn = False
        if self.closed:
            return
        packet = self.next_packet(now, self._window_is_open()) if self._release_time() <= now else None
        if packet is not None:
            if self.agent is not None and packet.kind != PROBE:
                self.agent.on_send(now, packet)
            self.counters.bytes_made += packet.size
            port.transmit(now, packet)
            if packet.kind != PROBE:
                self.unasked = self.unasked and not packet.ack_request
                self._last_sent = now
                self._last_size = packet.size
                self.control.on_send(now // NS, packet.size)
                self._follow_control(now)
        self.fire(now)

    def receive(self, now: i64, packet: Packet) -> None:
        if self.closed:
            return
        if packet.kind <= PROBE:
            if self.agent is not None:
                if packet.kind != PROBE:
                    self.agent.on_data(now, packet)
            elif packet.marked and self.scheme.hears_cnps and not self.plan.ecn_echo:
                self._notify(now)
            delay = self.network.host_delay
            if delay is None:
                self.on_request(now, packet)
            else:
                delay.hold(now, packet)
            return
        if self.agent is not None:
            self.agent.on_answer(now, packet)
        if packet.kind == CNP:
            self.control.on_cnp(now // NS)
        elif packet.kind == ACK:
            self.on_ack(now, packet)
            if self.acked >= self.oldest.end:
                self._finish_messages(now)
            if self.closed:
                return
            self._feed_back(now, packet)
        self._follow_control(now)
        self.fire(now)

    def new_packet(self, kind: i64, size: i64, priority: i64) -> Packet:
        packet = Packet(self, kind, size, priority)
        packet.dst = self.dst if kind <= PROBE else self.src
        packet.label = self.label if kind <= PROBE else self.label_back
        if self.route_out is not None:
            packet.route = cast(list[BasePort], self.route_out if kind <= PROBE else self.route_back)
        return packet

    def cnp_packet(self) -> Packet:
        self.counters.cnps += 1
        return self.new_packet(CNP, self.plan.framing.cnp, CONTROL)

    def data_packet(self, now: i64, psn: i64, payload: i64, first: bool, resend: bool) -> Packet:
        size = ((payload + self._pad) & ~self._pad) + self._overhead
        if first:
            size += self.plan.framing.first_extra
        packet = self.new_packet(RESEND if resend else DATA, size, self.priority)
        packet.psn = psn
        packet.payload = payload
        packet.sent_at = now
        if self.scheme.telemetry:
            packet.hops = []
        self.counters.data_packets += 1
        if resend:
            self.message_with(psn).flow.retransmissions += 1
        return packet

    def answer_priority(self) -> i64:
        return i64(CONTROL) if self.plan.acks_first else self.priority

    def ack_packet(self, selective: bool, cause: Packet | None) -> Packet:
        """An ACK that echoes what the data packet ``cause`` met on its way."""
        plan = self.plan
        size = (plan.framing.selective_ack if selective else plan.framing.ack) + self.scheme.header
        packet = self.new_packet(ACK, size, self.answer_priority())
        if cause is not None:
            packet.sent_at = cause.sent_at
            packet.marked = cause.marked
            if cause.hops is not None:
                packet.hops = cause.hops
        return packet

    def deliver(self, packet: Packet) -> None:
        """The receiver has placed a new packet."""
        flow = self.message_with(packet.psn).flow
        self.counters.payload_delivered += packet.payload
        flow.delivered += int(packet.payload)
        if flow.delivered == flow.size:
            self.network.on_delivered(flow)

    def fail(self) -> None:
        message: Message | None = self.oldest
        while message is not None:
            message.flow.failed = True
            self.network.on_ended(message.flow)
            message = message.next
        self.close()

    def close(self) -> None:
        self.closed = True
        self.retire()
        self.sender_alarm.retire()
        self._control_alarm.retire()
        if self.agent is not None:
            self.agent.on_close()
        self.network.on_closed(self.index)

    def fills_window(self) -> bool:
        """Whether the next packet is the last that the congestion window allows."""
        return float((self.in_flight() + 1) * self.mtu) >= self.control.window

    def _finish_messages(self, now: i64) -> None:
        while self.acked >= self.oldest.end and self.oldest.flow.finished_ps < 0:
            self.oldest.flow.finished_ps = now
            self.network.on_ended(self.oldest.flow)
            self.oldest = self.oldest if self.oldest.next is None else self.oldest.next
        if self.is_idle() and not self.network.is_awaited(self.flow):
            self.close()

    def _window_is_open(self) -> bool:
        """One that has shrunk closes only behind a packet that asks for an ACK, or nothing would open it."""
        packets = self.in_flight()
        return packets == 0 or self.unasked or float(packets * self.mtu) < self.control.window

    def _release_time(self) -> i64:
        rate = self.control.rate
        if rate >= self._line_rate:
            return self.hold_until
        if not rate >= _SLOWEST_RATE:
            raise InputError(
                f"{type(self.control).__name__} set its rate to {rate}: keep it at 1,000 b/s or more"
            )
        return max(self._last_sent + i64(float(self._last_size) * 8e12 / rate), self.hold_until)

    def _notify(self, now: i64) -> None:
        if self.notifier.on_mark(now // NS):
            self.receiver_port.answer(now, self.cnp_packet())

    def _feed_back(self, now: i64, ack: Packet) -> None:
        if ack.marked and self.plan.ecn_echo and self.scheme.hears_cnps:
            self.counters.cnps += 1
            self.control.on_cnp(now // NS)
        if self.scheme.hears_acks and ack.sent_at >= 0:
            rtt = (now - ack.sent_at) // NS
            self.control.on_ack(now // NS, Feedback(rtt, self.acked, self.sent, ack.marked, ack.hops or []))

    def _follow_control(self, now: i64) -> None:
        timer: i64 = self.control.timer
        if timer:
            self._control_alarm.wake(max(timer * NS, now + NS))

    def _control_timer(self, now: int) -> None:
        if 0 < self.control.timer <= now // NS:
            self.control.timer = 0
            self.control.on_timer(now // NS)
        self._follow_control(now)
        self.fire(now)

    def _sender_timer(self, now: int) -> None:
        self.on_sender_timer(now)
        self.fire(now)


class Recovery:
    """Makes the connections of one run."""

    def connect(self, network: BaseNetwork, index: int) -> Connection:
        raise NotImplementedError

    def draws_ack(self, psn: int) -> bool:
        """Whether that packet does, in order and in the middle of a message."""
        return False
