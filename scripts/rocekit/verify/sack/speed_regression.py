"""The controller's exact speed, on each path that exists only to be fast.

The model knows no cycles, so a broken guess or chain gives the right words, late.
"""

import itertools
import random
from typing import Self

import cocotb

from rocekit.verify.sack.receiver_regression import FIXED
from rocekit.verify.sack.sender_regression import OneSender
from rocekit.verify.testbench.given import Dut
from rocekit.verify.testbench.limits import allow, long_test
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import AckKind, Half, Work

_HIT, _STEP, _MISS = 12, 8, 24
"""Cycles: from an input to its answer, between two steps of one connection, and with this bench's memory."""


class Timed(OneSender):
    @classmethod
    async def ready(cls, dut: Dut) -> Self:
        bench = await cls.opened(dut, FIXED)
        bench.needs_none("allocate_in_turn")
        bench.needs(engines=2, send_engines=2)
        return bench

    async def time(self, answers: str) -> list[int]:
        """The cycle of each answer to what has just been pushed, from when the first word was taken."""
        words: list[tuple[str, int]] = []
        self.watchers.append(lambda stream, _: words.append((stream, self.cycle)))
        await self.settle()
        self.watchers.pop()
        await self.cycles(2 * _MISS)
        return [cycle - words[0][1] for stream, cycle in words if stream == answers]

    async def expect_chain(self, answers: str, what: str) -> None:
        """The first event leaves before the second has reached its engine, which then starts the chain."""
        times = await self.time(answers)
        chain = range(_HIT + _STEP, _HIT + _STEP + len(times) - 1)
        assert times == [_HIT, *chain], f"{what} took the cycles {times}"


@long_test
async def packets_of_each_kind_form_a_chain(dut: Dut) -> None:
    bench = await Timed.ready(dut)
    bench.needs_pages(3)
    size = bench.parameters.page_size
    for _ in range(8):
        first = random.getrandbits(24) // size * size
        early, holes = (range(first + it, first + 3 * size, 2) for it in (1, 2))
        await bench.open(1, psn=first)
        for what, psns in (
            ("early packets", early),
            ("duplicates behind a hole", random.sample(early, len(early))),
            ("packets in holes", random.sample(holes, len(holes))),
            ("old duplicates", range(first - 8, first)),
        ):
            bench.packet(1, *psns, resent=1)
            await bench.expect_chain("verdict", what)
        await bench.open(1, psn=first, sack=False)
        bench.packet(1, *early)
        await bench.expect_chain("verdict", "discarded packets")


@long_test
async def the_senders_events_form_a_chain(dut: Dut) -> None:
    bench = await Timed.ready(dut)
    bench.needs(work_requests=4, window=16)
    for _ in range(8):
        first = random.getrandbits(24) // bench.parameters.window * bench.parameters.window
        await bench.open(1, half=Half.SENDER, psn=first)
        await bench.post(Work.WRITE, 256 * 2 * bench.parameters.window)
        bench.grant(8)
        await bench.expect_chain("send", "a long message")
        for psn in range(first + 1, first + 8):
            bench.push("peer_ack", connection=1, kind=AckKind.ACK, psn=psn & PSN_MASK)
        await bench.expect_chain("progress", "ACKs")
        await bench.open(1, half=Half.SENDER, psn=first)
        await bench.post(Work.WRITE, 1)
        bench.grant(1)
        await bench.time("send")
        for _ in range(3):
            bench.push("work", connection=1, opcode=Work.WRITE, length=1)
        bench.grant(5)
        await bench.expect_chain("progress", "messages of one packet")


@long_test
async def grants_that_find_the_window_shut_form_a_chain(dut: Dut) -> None:
    bench = await Timed.ready(dut)
    allow(20 * bench.parameters.window)
    await bench.post(Work.WRITE, 256 * 2 * bench.parameters.window)
    bench.grant(bench.parameters.window + 1)
    await bench.time("send")
    bench.grant(8)
    await bench.expect_chain("send", "grants")


@long_test
async def two_connections_do_not_delay_each_other(dut: Dut) -> None:
    bench = await Timed.ready(dut)
    await bench.open(0, 1)
    await bench.open(0, 1, half=Half.SENDER)
    for connection in 0, 1:
        bench.push("work", connection=connection, opcode=Work.READ, length=256 * 8)
        await bench.settle()
        bench.grant(1, connection)
        await bench.time("send")
    for psn in range(7):
        pair = random.sample([0, 1], 2)
        for connection in pair:
            bench.packet(connection, psn, ack_request=1)
        assert await bench.time(random.choice(["verdict", "ack"])) == [_HIT, _HIT + 1]
        for connection in pair:
            bench.push("peer_ack", connection=connection, kind=AckKind.RESPONSE, psn=psn)
        assert await bench.time("placement") == [_HIT, _HIT + 1]


@cocotb.parametrize(half=list(Half))
@long_test
async def a_miss_costs_one_fetch_and_spares_a_busy_connection(dut: Dut, half: Half) -> None:
    bench = await Timed.ready(dut)
    bench.needs_misses(half)
    stream, answers = ("descriptor", "verdict") if half == Half.RECEIVER else ("grant", "send")
    busy, *strangers = bench.pick(200)
    # A cache of two lines has one way, and so no choice of victim.
    has_choice = bench.cache(half) > 2
    await bench.restart()
    bench.push(stream, connection=busy)
    await bench.time(answers)
    for stranger in itertools.islice(itertools.cycle(strangers), 200):
        bench.push(stream, connection=busy)
        assert await bench.time(answers) in ([_HIT], [_HIT if has_choice else _MISS])
        bench.push(stream, connection=stranger)
        assert await bench.time(answers) in ([_HIT], [_MISS])
