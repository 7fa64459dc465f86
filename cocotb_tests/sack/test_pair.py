"""Two controllers, joined by a channel that drops, repeats and reorders, deliver every message once."""

import functools
import heapq
import itertools
import random
from collections import Counter, deque

import cocotb
import pytest

from cocotb_tests.runner import run_verilog
from cocotb_tests.sack.sizes import DEFAULT, NO_POOL, TINY_CONTROLLER
from rocekit.cores import CONTROLLER
from rocekit.export import export
from rocekit.verify.sack.ports import Bench
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import (
    ROLES,
    AckKind,
    Action,
    Admission,
    Cause,
    Half,
    Role,
    SendKind,
    Verdict,
    Work,
)
from rocekit_spec.wire import Opcode

MTU = 256
SETTINGS = {"repeat_ns": 12_000, "initial_rtt_ns": 8000, "poll_ns": 2000}


@pytest.mark.parametrize(
    ("simulator", "parameters"),
    [
        pytest.param("icarus", TINY_CONTROLLER, id="tiny"),
        pytest.param("icarus", NO_POOL, id="no-pool", marks=pytest.mark.full),
        pytest.param("verilator", DEFAULT, id="default", marks=pytest.mark.full),
    ],
)
def test_pair(simulator, parameters):
    design = export(CONTROLLER, parameters)
    signals = "".join(
        f"{'reg' if it.is_input else 'wire'} [{it.width - 1}:0] {it.name};\n" for it in design.ports
    )
    pins = ", ".join(f".{it.name}({it.name})" for it in design.ports)
    sides = f"module side;\n{signals.replace('[0:0]', '')}{CONTROLLER.top} core({pins});\nendmodule\n"
    top = "module pair;\nside a();\nside b();\nendmodule\n"
    run_verilog(design.verilog + sides + top, "pair", __name__, simulator=simulator, given=parameters)


class Flow:
    """One connection in one direction: the endpoints' work, and the channel between them."""

    trusts_every_ack = True

    def __init__(self, connection, requester, responder, channel, messages):
        self.connection, self.requester, self.responder = connection, requester, responder
        self.channel, self.messages = channel, messages
        self.posted = self.completed = self.delivered = self.receives = 0
        self.asked, self.arrived, self.placed = set(), deque(), Counter()
        for bench, streams in (requester, "progress send placement"), (responder, "verdict completion ack"):
            bench.watchers.append(functools.partial(self.dispatch, streams.split()))
        self.ask(Cause.WORK)

    def dispatch(self, names, stream, word):
        if stream in names:
            fields = self.requester.streams[stream].layout.unpack(word)
            if fields.pop("connection") == self.connection:
                getattr(self, f"on_{stream}")(**fields)

    def ask(self, cause):
        if cause not in self.asked and (cause == Cause.GRANT or self.posted < len(self.messages)):
            self.asked.add(cause)
            if cause == Cause.GRANT:
                self.requester.push("grant", connection=self.connection, fills=random.random() < 0.1)
            else:
                work, length = self.messages[self.posted]
                fields = {"opcode": work, "length": length, "cookie": self.posted}
                fields |= {"numbered": 1, "sequence": self.posted % 8}
                self.requester.push("work", connection=self.connection, **fields)

    def on_progress(self, cause, refused, completed, failure, ready, wants_work, **_):
        assert not failure and not (refused and cause == Cause.ACK and self.trusts_every_ack)
        self.asked.discard(cause)
        self.posted += cause == Cause.WORK and not refused
        for index in range(self.completed, self.completed + completed):
            assert self.may_complete(index), f"{index} completed early"
        self.completed += completed
        if wants_work and not refused:
            self.ask(Cause.WORK)
        if ready:
            self.ask(Cause.GRANT)

    def on_send(self, **packet):
        if packet["kind"] != SendKind.NOTHING:
            self.channel.carry(lambda: self.receive(packet))

    def receive(self, packet):
        span = max(-(-packet["length"] // MTU), 1)
        waits = packet["kind"] != SendKind.PROBE and self.messages[packet["cookie"]][0] == Work.SEND
        self.arrived.append(packet | {"span": span})
        self.responder.packet(
            self.connection,
            packet["psn"],
            opcode=packet["opcode"],
            ack_request=packet["ack_request"],
            resent=packet["kind"] == SendKind.RESEND,
            span=span,
            admission=Admission.NOT_READY if waits and random.random() < 0.1 else Admission.OK,
        )

    def on_verdict(self, verdict, msn, **_):
        packet = self.arrived.popleft()
        if ROLES[packet["opcode"]] == Role.READ and verdict in (Verdict.ACCEPTED, Verdict.DUPLICATE):
            for index in range(packet["span"]):
                self.on_ack(0, kind=AckKind.RESPONSE, psn=(packet["psn"] + index) & PSN_MASK, msn=msn)
        elif verdict == Verdict.ACCEPTED:
            self.on_placement(True, **packet)

    def on_placement(self, accepted, cookie, offset, length, **_):
        self.placed[cookie, offset, length] += accepted

    def on_completion(self, msn, receives, failed):
        assert not failed and msn > self.delivered
        for index in range(self.delivered, msn):
            assert self.messages[index][0] >= Work.READ or self.is_whole(index), f"{index} delivered early"
        self.delivered = msn
        self.receives += receives

    def on_ack(self, repeat, **fields):
        self.channel.carry(lambda: self.requester.push("peer_ack", connection=self.connection, **fields))

    def may_complete(self, index):
        """A response's placement and its progress word may leave in either order."""
        return self.messages[index][0] >= Work.READ or self.is_whole(index)

    def pieces(self, index):
        length = self.messages[index][1]
        return [(index, offset, min(length - offset, MTU)) for offset in range(0, max(length, 1), MTU)]

    def is_whole(self, index):
        return all(self.placed[piece] for piece in self.pieces(index))

    def check(self):
        count = len(self.messages)
        assert (self.delivered, self.completed) == (count, count)
        assert +self.placed == Counter(piece for index in range(count) for piece in self.pieces(index))
        assert self.receives == sum(work < Work.READ and work != Work.WRITE for work, _ in self.messages)


class SelectiveFlow(Flow):
    """Its responses are marked by a tracker: a receiver connection of the requester's own controller."""

    trusts_every_ack = False  # A tracker's may come after its READs have ended.

    def __init__(self, connection, tracker, *others):
        self.tracker, self.is_opening = tracker, False
        self.sends, self.responses, self.unmarked, self.marking = deque(), deque(), deque(), deque()
        self.requests = Counter()
        super().__init__(connection, *others)
        self.requester.watchers.append(self.watch)

    def watch(self, stream, word):
        fields = self.requester.streams[stream].layout.unpack(word)
        if (stream, fields["connection"]) == ("peer_ack", self.connection):
            if fields["kind"] == AckKind.RESPONSE:
                self.responses.append(fields["psn"])
        elif fields["connection"] != self.tracker:
            pass
        elif stream == "reply":
            self.is_opening = False
            self.mark()
        elif stream == "verdict":
            piece = self.marking.popleft()
            self.placed[piece] += fields["verdict"] == Verdict.ACCEPTED
        elif stream == "ack":
            del fields["repeat"]
            self.requester.push("peer_ack", **fields | {"connection": self.connection, "tracked": 1})

    def on_send(self, **packet):
        self.sends.append(packet)
        if packet["opcode"] == Opcode.READ_REQUEST:
            self.requests[packet["kind"], packet["length"] <= MTU] += 1
        super().on_send(**packet)

    def on_progress(self, cause, starts_reads, **fields):
        send = self.sends.popleft() if cause == Cause.GRANT else None
        if starts_reads:
            self.is_opening = True
            self.requester.command(self.tracker, Action.OPEN, psn=send["psn"], msn=send["work"])
        super().on_progress(cause, **fields)

    def on_placement(self, accepted, cookie, offset, length, last=None, **_):
        if last is None:
            return super().on_placement(accepted, cookie, offset, length)
        psn = self.responses.popleft()
        if accepted:
            self.unmarked.append((psn, last, (cookie, offset, length)))
        return self.mark()

    def mark(self):
        while self.unmarked and not self.is_opening:
            psn, last, piece = self.unmarked.popleft()
            self.marking.append(piece)
            opcode = Opcode.WRITE_LAST if last else Opcode.WRITE_MIDDLE
            self.requester.packet(self.tracker, psn, opcode=opcode, ack_request=last or psn % 4 == 3)

    def may_complete(self, index):
        return self.is_whole(index)


class Channel:
    def __init__(self, bench):
        self._bench, self._frames, self._order = bench, [], itertools.count()

    def carry(self, arrive):
        for _ in range(random.choices([0, 1, 2], [10, 85, 5])[0]):
            due = self._bench.cycle + 30 + random.choice([0, 0, random.randrange(80)])
            heapq.heappush(self._frames, (due, next(self._order), arrive))

    def deliver(self):
        """Returns whether it is empty."""
        while self._frames and self._frames[0][0] <= self._bench.cycle:
            heapq.heappop(self._frames)[2]()
        return not self._frames


@cocotb.test
async def every_message_arrives_once_and_in_order(dut):
    a, b = await _start(dut)
    connections = a.pick(2)
    for bench, half, connection in itertools.product((a, b), Half, connections):
        await bench.open(connection, half=half, psn=-20, sack=connection != connections[0], **_timeout(half))
    channel = Channel(a)
    flows = [
        Flow(connection, *ends, channel, [_message() for _ in range(14)])
        for connection in connections
        for ends in ((a, b), (b, a))
    ]
    await _run(a, b, channel, flows)
    assert await a.read("resent") and await b.read("resent")


@cocotb.test
async def selective_reads_ask_again_for_single_responses(dut):
    a, b = await _start(dut)
    connection, tracker = a.pick(2)
    await a.open(connection, half=Half.SENDER, psn=-20, selective=1, timeout=2)
    await b.open(connection, psn=-20)
    channel = Channel(a)
    messages = [(Work.READ, 10 * MTU - 1) if index % 3 else _message() for index in range(24)]
    flow = SelectiveFlow(connection, tracker, a, b, channel, messages)
    await _run(a, b, channel, [flow])
    assert flow.requests[SendKind.RESEND, True] or not a.parameters.pages


async def _start(dut):
    starting = [cocotb.start_soon(Bench.started(side, 6, **SETTINGS)) for side in (dut.a, dut.b)]
    return [await task for task in starting]


async def _run(a, b, channel, flows):
    await a.until(
        lambda: channel.deliver() and all(it.completed == len(it.messages) for it in flows), 100_000
    )
    for bench in a, b:
        assert await bench.finish() == bench.parameters.pages
    for flow in flows:
        flow.check()


def _timeout(half):
    return {"timeout": 2} if half == Half.SENDER else {}


def _message():
    work = random.choice(list(Work))
    return work, 8 if work > Work.READ else random.choice([0, 1, MTU, random.randrange(12 * MTU)])
