"""SACK-RoCE and go-back-N: the controller's golden model in its two modes, driven as the hardware is."""

from __future__ import annotations

from typing import Final

from mypy_extensions import i64

from rocekit_sim.model.sack.outputs import Ack, Progress
from rocekit_sim.model.sack.port import Port
from rocekit_sim.model.sack.receiver import Receiver
from rocekit_sim.model.sack.sender import Sender
from rocekit_sim.net.base_network import BaseNetwork
from rocekit_sim.net.connection import Connection, Recovery
from rocekit_sim.net.engine import NS, Alarm
from rocekit_sim.net.packet import PROBE, RESEND, Packet
from rocekit_sim.net.paths import Paths
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import MAX_MESSAGE_BYTES, AckKind, Failure, SendKind, Verdict, Work
from rocekit_spec.sack.parameters import ControllerParameters, ControllerSettings

_NO_RETRY_LIMIT: Final = -1


class ControllerRecovery(Recovery):
    """Each host has one controller, and so one pool of pages. ``timeout`` is InfiniBand's code.

    With ``nak_repeat_ns``, a go-back-N receiver repeats the NAK of an open gap that often, as ns-3's does.
    """

    def __init__(
        self,
        parameters: ControllerParameters,
        settings: ControllerSettings,
        *,
        sack: bool,
        timeout: int,
        retry_limit: int | None,
        tail_probe: bool,
        nak_repeat_ns: int,
    ) -> None:
        self.parameters = parameters
        self.settings = settings
        self.sack = sack
        self.timeout = timeout
        self.retry_limit = _NO_RETRY_LIMIT if retry_limit is None else retry_limit
        self.tail_probe = tail_probe
        self.nak_repeat: i64 = nak_repeat_ns * NS
        self._ack_mask = settings.registers(parameters)["ack_mask"]
        self._controllers: dict[int, Port] = {}

    def controller(self, host: int) -> Port:
        if host not in self._controllers:
            self._controllers[host] = Port(self.parameters, self.settings)
        return self._controllers[host]

    def connect(self, network: BaseNetwork, index: int) -> Connection:
        return ControllerConnection(network, index, self)

    def draws_ack(self, psn: int) -> bool:
        return psn & self._ack_mask == self._ack_mask


class ControllerConnection(Connection):
    """The model sees time in whole ticks, and a sender's deadline is looked at only every ``poll`` ticks."""

    def __init__(self, network: BaseNetwork, index: int, recovery: ControllerRecovery) -> None:
        super().__init__(network, index)
        self.recovery: Final = recovery
        self.sender: Final = Sender(recovery.controller(self.flow.src))
        self.receiver: Final = Receiver(recovery.controller(self.flow.dst))
        self.sender.open(
            sack=recovery.sack,
            psn=0,
            mtu=self.mtu,
            timeout=recovery.timeout,
            retry_limit=recovery.retry_limit,
        )
        self.receiver.open(sack=recovery.sack, psn=0)
        self.tick: i64 = recovery.parameters.tick_ns * NS
        self._poll: i64 = self.sender.port.poll
        self._first_poll: i64 = self.engine.now // self.tick
        self._last_activity: i64 = 0
        self._last_nak: i64 = 0
        self._posting = self.oldest
        self._unposted = self.flow.size
        # The controller's own interval is for the controls that read no ACKs.
        self._asks_always = self.scheme.hears_acks and not self.plan.all_hear_acks()
        self.paths: Paths | None = None
        self._hole_alarm = Alarm(self.engine, self._on_hole_timer)
        self._post()

    def ready(self, window_is_open: bool) -> bool:
        return self.sender.ready() if window_is_open else self.sender.repairing()

    def in_flight(self) -> i64:
        return self.sender.in_network()

    def next_packet(self, now: i64, window_is_open: bool) -> Packet | None:
        if not (window_is_open or self.sender.repairing()):
            return None
        ticks = now // self.tick
        grant = self.sender.on_grant(ticks, self.fills_window())
        piece = grant.piece
        if piece is not None:
            resend = grant.kind is SendKind.RESEND
            packet = self.data_packet(now, grant.psn, piece.length, piece.offset == 0, resend)
            packet.ack_request = grant.ack_request or self._asks_always
            self.unasked = True
            if not resend:
                self.sent += 1
                self._last_activity = ticks
                self._post()
        elif grant.kind is SendKind.PROBE:
            packet = self.new_packet(PROBE, self.plan.framing.probe, self.priority)
            packet.psn = grant.psn
            self.counters.probes += 1
            self._last_activity = ticks
        else:
            self._follow_sender(ticks, grant)
            return None
        packet.opcode = grant.opcode
        if self.paths is not None:
            self.paths.on_send(packet)
        self._follow_sender(ticks, grant)
        return packet

    def on_request(self, now: i64, packet: Packet) -> None:
        receiver = self.receiver
        if self.paths is not None:
            self.label_back = self.paths.on_request(packet)
        ticks = now // self.tick
        if receiver.nak_sent and 0 < self.recovery.nak_repeat <= now - self._last_nak:
            receiver.nak_sent = False
        result = receiver.on_packet(
            ticks, packet.opcode, packet.psn, packet.ack_request, packet.kind == RESEND
        )
        for ack in result.acks:
            self._answer(now, ack, packet)
        if receiver.pages:
            self._arm_hole_timer(now)
        if result.verdict is Verdict.ACCEPTED:
            self.deliver(packet)
        elif result.verdict is Verdict.DUPLICATE:
            self.counters.duplicates += 1
        elif result.verdict is Verdict.REFUSED:
            self.counters.refused += 1

    def on_ack(self, now: i64, packet: Packet) -> None:
        ack = packet.ack
        assert ack is not None
        if self.paths is not None:
            self.paths.on_ack(packet)
        ticks = now // self.tick
        progress = self.sender.on_ack(ticks, ack)
        step: i64 = (self.sender.oldest_psn - self.acked) & PSN_MASK
        if step:
            self.acked += step
            self._last_activity = ticks
            self._post()
        self._follow_sender(ticks, progress)

    def on_sender_timer(self, now: i64) -> None:
        ticks = now // self.tick
        progress = self.sender.on_timer(ticks) if self._ticks_to_timer(ticks) == 0 else None
        if progress is not None and not (self.recovery.sack and self.recovery.tail_probe):
            self.counters.timeouts += 1
        self._follow_sender(ticks, progress)

    def on_post(self) -> None:
        self._post()

    def close(self) -> None:
        self.receiver.close()
        self._hole_alarm.retire()
        super().close()

    def _post(self) -> None:
        """A flow is one WRITE, unless it is longer than a message may be."""
        if not self._unposted and self._posting.next is not None:
            self._posting = self._posting.next
            self._unposted = self._posting.flow.size
        if self._unposted and self.sender.wants_work():
            length = min(self._unposted, MAX_MESSAGE_BYTES - MAX_MESSAGE_BYTES % int(self.mtu))
            self.sender.on_work(Work.WRITE, length)
            self._unposted -= length

    def _ticks_to_timer(self, ticks: i64) -> i64:
        wait: i64 = self.sender.ticks_to_timer(ticks)
        if wait < 0 or self.recovery.tail_probe:
            return wait
        timeout: i64 = self.sender.port.timeout_ticks[self.recovery.timeout]
        return max(wait, self._last_activity + timeout - ticks)

    def _follow_sender(self, ticks: i64, progress: Progress | None) -> None:
        if progress is not None and progress.failure is not Failure.NONE:
            self.fail()
            return
        wait = self._ticks_to_timer(ticks)
        if wait >= 0 and (ticks + wait) * self.tick < self.sender_alarm.due:
            due = ticks + max(wait, 1)
            self.sender_alarm.wake((due + (self._first_poll - due) % self._poll) * self.tick)

    def _answer(self, now: i64, ack: Ack, cause: Packet | None) -> None:
        packet = self.ack_packet(ack.kind is AckKind.SACK or ack.kind is AckKind.SACK_REST, cause)
        packet.ack = ack
        if self.paths is not None:
            self.paths.on_answer(packet)
        if ack.kind is AckKind.NAK_SEQUENCE:
            self._last_nak = now
        self.receiver_port.answer(now, packet)

    def _arm_hole_timer(self, now: i64) -> None:
        ticks = now // self.tick
        wait: i64 = self.receiver.ticks_to_timer(ticks)
        if wait >= 0:
            self._hole_alarm.wake(max((ticks + wait) * self.tick, now))

    def _on_hole_timer(self, now: int) -> None:
        for ack in self.receiver.on_timers(now // self.tick):
            self._answer(now, ack, None)
        self._arm_hole_timer(now)
