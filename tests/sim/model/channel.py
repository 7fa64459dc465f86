"""Two golden models joined by a 40 Gb/s line that loses, repeats and delays frames."""

import heapq
import itertools
import random
from collections import Counter, deque

from rocekit_sim.model.sack.outputs import Ack
from rocekit_sim.model.sack.port import Port
from rocekit_sim.model.sack.receiver import Receiver
from rocekit_sim.model.sack.sender import Sender
from rocekit_spec.psn import psn_add
from rocekit_spec.sack.codes import ROLES, AckKind, Admission, Failure, Role, SendKind, Verdict, Work
from rocekit_spec.sack.parameters import ControllerParameters, ControllerSettings

MTU = 1024
US = 1_000_000
PS_A_BYTE = 200
# Preamble, gap, Ethernet, IPv4, UDP, BTH, ICRC, FCS, and the 16 bytes that place a packet in sack mode.
OVERHEAD = 8 + 12 + 14 + 20 + 8 + 12 + 4 + 4 + 16
TAKES_RECEIVE = (Work.SEND, Work.SEND_WITH_IMMEDIATE, Work.SEND_WITH_INVALIDATE, Work.WRITE_WITH_IMMEDIATE)


def first_copies(kind, *psns):
    """For ``drops``: loses the first frame of that kind with each of these PSNs, as often as named."""
    left = Counter(psns)

    def drops(now, frame):
        if frame.kind is not kind or left[frame.psn] == 0:
            return False
        left[frame.psn] -= 1
        return True

    return drops


def outage(start_us, end_us):
    """For ``drops``."""
    return lambda now, frame: start_us * US <= now < end_us * US


class Line:
    """Times are in picoseconds. ``run`` posts the messages in order and plays until nothing is left.

    ``drops`` is asked about each frame, a ``Progress`` or an ``Ack``, and ``log`` has all with their times.
    """

    def __init__(
        self,
        messages,
        *,
        seed=1,
        sack=True,
        loss=0.0,
        repeats=0.0,
        jitter_ns=0,
        not_ready=0.0,
        psn=0,
        msn=0,
        parameters=None,
        settings=None,
        timeout=8,
        selective=False,
        orders_reads=False,
        overlapping=False,
        delay_ns=6000,
        drops=lambda now, frame: False,
    ):
        self.parameters = parameters or ControllerParameters()
        settings = settings or ControllerSettings()
        self.receiver = Receiver(Port(self.parameters, settings))
        self.sender = Sender(Port(self.parameters, settings))
        self.receiver.open(sack=sack, psn=psn, msn=msn)
        self.sender.open(sack=sack, psn=psn, msn=msn, mtu=MTU, timeout=timeout, selective=selective)
        self.messages, self.unposted = messages, deque(enumerate(messages))
        self.random = random.Random(seed)
        self.loss, self.repeats, self.jitter, self.not_ready = loss, repeats, jitter_ns * 1000, not_ready
        self.delay, self.drops, self.log = delay_ns * 1000, drops, []
        self.orders_reads, self.overlapping = orders_reads, overlapping
        self.tick = self.parameters.tick_ns * 1000
        self.events, self.order = [], itertools.count()
        self.now = self.reverse_free = self.finished = 0
        self.transmitting = self.polling = False
        self.hole_alarms = set()
        self.sent = Counter()
        self.pieces = Counter()  # (message, offset, length) of all that was placed, at either end
        self.delivered = self.receives = self.completed = 0
        self.failure = Failure.NONE

    def run(self):
        self.kick()
        while self.events and not self.failure:
            self.now, _, action, arguments = heapq.heappop(self.events)
            assert self.now < 1_000_000 * US, "it goes on for ever"
            action(*arguments)
            self.kick()
        return self

    @property
    def goodput(self):
        """As a share of the link rate, up to the last completion."""
        return sum(length for _, length in self.messages) * PS_A_BYTE / self.finished

    @property
    def ticks(self):
        return self.now // self.tick

    def at(self, time, action, *arguments):
        heapq.heappush(self.events, (time, next(self.order), action, arguments))

    def cross(self, leaves, action, frame, *more):
        self.log.append((leaves, frame))
        if self.drops(leaves, frame):
            return
        for _ in range(2 if self.random.random() < self.repeats else 1):
            if self.random.random() >= self.loss:
                self.at(leaves + self.delay + self.random.randint(0, self.jitter), action, frame, *more)

    def kick(self):
        if self.unposted and self.sender.wants_work():
            index, (work, length) = self.unposted[0]
            if not self.sender.on_work(work, length, index).refused:
                self.unposted.popleft()
        if not self.transmitting and self.sender.ready():
            self.transmit()
        if not self.polling and self.sender.flight():
            self.polling = True
            self.at(self.now + self.sender.port.poll * self.tick, self.poll)

    def transmit(self):
        packet = self.sender.on_grant(self.ticks)
        self.note(packet)
        self.transmitting = packet.kind != SendKind.NOTHING and not packet.failure
        if self.transmitting:
            self.sent[packet.kind] += 1
            payload = packet.piece.length if ROLES[packet.opcode] < Role.PROBE else 0
            leaves = self.now + (payload + OVERHEAD) * PS_A_BYTE
            self.at(leaves, setattr, self, "transmitting", False)
            self.cross(leaves, self.receive, packet)

    def poll(self):
        self.polling = False
        if progress := self.sender.on_timer(self.ticks):
            self.note(progress)

    def receive(self, packet):
        piece, is_read = packet.piece, ROLES[packet.opcode] == Role.READ
        span = max(-(-piece.length // MTU), 1) if is_read else 1
        waits = piece and self.messages[piece.cookie][0] in TAKES_RECEIVE
        admission = Admission.NOT_READY if waits and self.random.random() < self.not_ready else Admission.OK
        resent = packet.kind == SendKind.RESEND
        result = self.receiver.on_packet(
            self.ticks,
            packet.opcode,
            packet.psn,
            packet.ack_request,
            resent,
            span,
            admission,
            self.overlapping or (is_read and self.orders_reads),
        )
        if is_read and result.verdict in (Verdict.ACCEPTED, Verdict.DUPLICATE):
            sizes = [min(piece.length - index * MTU, MTU) for index in range(span)]
            self.respond(packet.psn, sizes, result.verdict == Verdict.DUPLICATE)
        elif result.verdict == Verdict.ACCEPTED:
            self.pieces[piece.cookie, piece.offset, piece.length] += 1
        for index in range(self.delivered, self.delivered + result.messages):
            assert self.messages[index][0] >= Work.READ or self.is_whole(index), f"{index} delivered early"
        self.delivered += result.messages
        self.receives += result.receives
        self.report(result.acks)

    def respond(self, psn, sizes, again):
        for index, size in enumerate(sizes):
            self.answer(Ack(AckKind.RESPONSE, psn_add(psn, index), self.receiver.msn), size)

    def report(self, acks):
        for ack in acks:
            self.answer(ack)
        self.arm(self.receiver, self.report)

    def arm(self, receiver, report):
        wait = receiver.ticks_to_timer(self.ticks)
        if wait >= 0 and (receiver, self.ticks + wait) not in self.hole_alarms:
            self.hole_alarms.add((receiver, self.ticks + wait))
            self.at(max((self.ticks + wait) * self.tick, self.now), self.hole_alarm, receiver, report)

    def hole_alarm(self, receiver, report):
        self.hole_alarms.discard((receiver, self.ticks))
        report(receiver.on_timers(self.ticks))

    def answer(self, ack, payload=0):
        self.reverse_free = max(self.reverse_free, self.now) + (payload + OVERHEAD) * PS_A_BYTE
        self.cross(self.reverse_free, self.acknowledge, ack)

    def acknowledge(self, ack):
        progress = self.sender.on_ack(self.ticks, ack)
        assert not progress.refused, "an honest receiver was taken for a liar"
        if progress.piece:
            self.pieces[progress.piece.cookie, progress.piece.offset, progress.piece.length] += 1
        self.note(progress)

    def note(self, progress):
        self.failure = self.failure or progress.failure
        for index in range(self.completed, self.completed + progress.completed):
            assert self.is_whole(index), f"message {index} completed early"
            self.finished = self.now
        self.completed += progress.completed

    def expected_pieces(self, index):
        length = self.messages[index][1]
        return [(index, offset, min(length - offset, MTU)) for offset in range(0, max(length, 1), MTU)]

    def is_whole(self, index):
        return all(self.pieces[piece] for piece in self.expected_pieces(index))

    def frames(self, kind, start=0, end=float("inf")):
        """Those of one ``SendKind`` or ``AckKind`` that left in that time, each with its time."""
        return [(time, it) for time, it in self.log if it.kind is kind and start <= time < end]

    def assert_delivered_once(self, *, placed_again=False):
        """A receiver that has given up has forgotten early packets, and places them again."""
        count = len(self.messages)
        assert (self.failure, self.delivered, self.completed) == (Failure.NONE, count, count)
        assert Counter(self.pieces.keys() if placed_again else self.pieces) == Counter(
            piece for index in range(count) for piece in self.expected_pieces(index)
        )
        assert self.receives == sum(work in TAKES_RECEIVE for work, _ in self.messages)
        assert self.receiver.port.pool.free == self.sender.port.pool.free == self.parameters.pages
