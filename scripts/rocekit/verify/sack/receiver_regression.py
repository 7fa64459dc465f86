"""The receiver's directed cases. Each states its outcome, apart from agreeing with the model."""

import random
from functools import partial

import cocotb

from rocekit.controller.reference import lost_psns
from rocekit.verify.sack.ports import Bench
from rocekit.verify.testbench.given import Dut
from rocekit.verify.testbench.limits import allow, bench_test
from rocekit.verify.testbench.registers import check_registers
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import PROBE_OPCODE, AckKind, Action, Admission, State, Verdict
from rocekit_spec.sack.registers import IDENTITY
from rocekit_spec.wire import Opcode

FIXED = {"reorder_min_ns": 20 * 256, "reorder_max_ns": 0}


@bench_test
async def psn_and_msn_wrap(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_pages(2)
    await bench.open(1, psn=-3, msn=-2)
    bench.packet(1, -3, 1, 0, -1, -2)
    after = await bench.take("verdict", "expected_psn", "msn")
    assert after == [(PSN_MASK - 1, PSN_MASK)] * 4 + [(2, 3)]
    assert await bench.take("completion", "receives") == [1, 4]
    assert await bench.finish() == bench.parameters.pages


@bench_test
async def duplicates_are_acknowledged_and_counted(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_pages(1)
    await bench.open(1)
    bench.packet(1, 0, 0, 2, 2, -(1 << 23) + 1)
    good, again = Verdict.ACCEPTED, Verdict.DUPLICATE
    assert await bench.take("verdict", "verdict") == [good, again, good, again, again]
    fronts = [(AckKind.SACK, 1, 3, 0)] * 2
    assert await bench.take("ack", "kind", "psn", "base", "lost") == [(AckKind.ACK, 1, 0, 0), *fronts]
    assert [await bench.read(name) for name in ("identity", "accepted", "duplicates")] == [IDENTITY, 2, 3]


@bench_test
async def a_hole_in_every_position_of_a_page(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_pages(2)
    size = bench.parameters.page_size
    for hole in range(size):
        await bench.open(1, psn=size - 1)
        ends = [psn for psn in range(size - 1, 2 * size + 2) if psn != size + hole]
        bench.packet(1, *ends)
        bench.packet(1, size + hole, opcode=Opcode.WRITE_ONLY)
        assert (await bench.take("verdict", "expected_psn"))[-2:] == [size + hole, 2 * size + 2]
        assert sum(await bench.take("completion", "receives")) == len(ends)
    assert await bench.finish() == bench.parameters.pages


@bench_test
async def a_full_window(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_pages(bench.parameters.window // bench.parameters.page_size + 1)
    window = bench.parameters.window
    await bench.open(1, psn=3)
    bench.packet(1, *range(4, 4 + window), 3)
    verdicts = await bench.take("verdict", "verdict", "expected_psn")
    assert verdicts[-3:] == [(Verdict.ACCEPTED, 3), (Verdict.REFUSED, 3), (Verdict.ACCEPTED, 3 + window)]
    assert await bench.take("ack", "kind", "base") == [(AckKind.SACK_REST, 3 + window), (AckKind.ACK, 0)]
    assert await bench.finish() == bench.parameters.pages


@bench_test
async def an_empty_pool_refuses_and_closing_refills_it(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_pages(1)
    parameters = bench.parameters
    depth = min(parameters.window // parameters.page_size, parameters.pages_per_connection)
    hogs = range(1, 2 + parameters.pages // depth)
    bench.needs(connections=len(hogs) + 1)
    await bench.open(0, *hogs)
    for connection in hogs:
        bench.packet(connection, depth * parameters.page_size - 1)
    await bench.take("ack", "kind")
    assert await bench.read("free_pages") == 0
    bench.packet(0, 2, 1, 0)
    assert (await bench.take("verdict", "verdict"))[-3:] == [Verdict.REFUSED] * 2 + [Verdict.ACCEPTED]
    assert await bench.take("ack", "kind", "base") == [(AckKind.SACK_REST, 0)]
    for connection in hogs:
        bench.command(connection, random.choice([Action.OPEN, Action.CLOSE]))
    assert await bench.finish() == parameters.pages


@bench_test
async def only_admitted_packets_are_marked(dut: Dut) -> None:
    bench = await Bench.started(dut, rnr_timer=9)
    bench.needs_pages(1)
    await bench.open(1)
    bench.packet(1, 1, 0, admission=Admission.NOT_READY)
    assert await bench.take("ack", "kind", "psn", "rnr_timer") == [(AckKind.NAK_RNR, 0, 9)]
    bench.packet(1, 0, 1, 3)
    bench.packet(1, 2, admission=Admission.ACCESS_ERROR)
    bench.packet(1, 2)
    assert await bench.take("verdict", "verdict") == [
        *[Verdict.NOT_ADMITTED] * 2,
        *[Verdict.ACCEPTED] * 3,
        Verdict.NOT_ADMITTED,
        Verdict.NOT_OPEN,
    ]
    assert (await bench.take("ack", "kind", "psn"))[-1] == (AckKind.NAK_ACCESS, 2)
    assert (await bench.take("completion", "failed"))[-1]
    assert await bench.finish() == bench.parameters.pages


@bench_test
async def reads_run_only_in_order(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_pages(2)
    await bench.open(1)
    bench.packet(1, 1, opcode=Opcode.READ_REQUEST, span=5)
    bench.packet(1, 6, 0)
    bench.packet(1, 1, 1, opcode=Opcode.READ_REQUEST, span=5)
    assert await bench.take("verdict", "verdict", "expected_psn") == [
        (Verdict.OUT_OF_ORDER, 0),
        (Verdict.ACCEPTED, 0),
        (Verdict.ACCEPTED, 1),
        (Verdict.ACCEPTED, 7),
        (Verdict.DUPLICATE, 7),
    ]


@bench_test
async def standard_mode_naks_once_a_gap(dut: Dut) -> None:
    bench = await Bench.started(dut, 1)
    await bench.open(1, sack=False)
    bench.packet(1, 1, 2, 0, 2, 3)
    bench.packet(1, 5, opcode=PROBE_OPCODE)
    assert await bench.take("ack", "kind", "psn") == [(AckKind.NAK_SEQUENCE, 0), (AckKind.NAK_SEQUENCE, 1)]
    assert await bench.read("free_pages") == bench.parameters.pages


@bench_test
async def one_hot_connection_takes_a_packet_a_cycle(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_none("allocate_in_turn")
    await bench.open(1)
    began = bench.cycle
    bench.packet(1, *range(300), ack_request=1)
    assert (await bench.take("verdict", "expected_psn"))[-1] == 300
    assert bench.cycle - began <= 300 * bench.cycles_a_packet + 30


@bench_test
async def a_hole_does_not_slow_the_packets_behind_it(dut: Dut) -> None:
    bench = await Bench.started(dut, **FIXED)
    bench.needs_none("allocate_in_turn")
    bench.needs_pages(1)
    window, size = bench.parameters.window, bench.parameters.page_size
    await bench.open(1)
    began, count = bench.cycle, min(window, bench.parameters.pages_per_connection * size, 300)
    bench.packet(1, *range(1, count), 0)
    assert (await bench.take("verdict", "expected_psn"))[-1] == count
    assert bench.cycle - began <= count * bench.cycles_a_packet + count // size + 34


@bench_test
async def a_page_that_the_directory_has_lost_is_found_by_its_list(dut: Dut) -> None:
    """More pages are written than the directory has entries."""
    bench = await Bench.started(dut, **FIXED)
    bench.needs_pages(1)
    parameters, size = bench.parameters, bench.parameters.page_size
    depth = min(parameters.window // size, parameters.pages // 2)
    connections = range(min(parameters.pages // depth, parameters.connections))
    await bench.open(*connections)
    for connection in connections:
        bench.packet(connection, depth * size - 1)
    await bench.take("verdict", "verdict")
    for expected in Verdict.ACCEPTED, Verdict.DUPLICATE:
        for connection in connections:
            bench.packet(connection, *range(1, depth * size, size), resent=1)
        assert await bench.take("verdict", "verdict") == [expected] * len(connections) * depth


@bench_test
async def a_miss_does_not_hold_up_hits(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_misses()
    bench.needs(engines=2)
    await bench.open(1, 2)
    await bench.evict(2)
    bench.packet(1, 0)
    await bench.take("verdict", "verdict")
    bench.memory.hold_read_answers(True)
    bench.packet(2, 0)
    bench.packet(1, *range(1, 50))
    await bench.cycles(200)
    bench.memory.hold_read_answers(False)
    assert await bench.take("verdict", "connection") == [1] * 49 + [2]


@cocotb.parametrize(heard=[False, True])
@bench_test
async def reports_back_off_and_end_when_the_peer_is_silent(dut: Dut, heard: bool) -> None:
    bench = await Bench.started(dut, reorder_min_ns=256, reorder_max_ns=0, repeat_ns=256)
    bench.needs_pages(1)
    await bench.open(1)
    bench.packet(1, 1)
    ages = []
    for _ in range(20):
        if heard:
            bench.packet(1, 1, resent=1)
        await bench.settle()
        await bench.pass_ticks(34)
        ages += [age for lost, age in await bench.take("ack", "lost", "age") if lost]
    assert ages == sorted(ages) and set(ages) == set(range(7))
    assert (await bench.read("free_pages") < bench.parameters.pages) == heard == (len(ages) > 15)
    bench.seen["verdict"].clear()
    bench.packet(1, 1, 0)
    again = Verdict.DUPLICATE if heard else Verdict.ACCEPTED
    assert await bench.take("verdict", "verdict", "expected_psn") == [(again, 0), (Verdict.ACCEPTED, 2)]
    assert await bench.take("completion", "receives") == [2]


@bench_test
async def timers_fire_for_an_evicted_connection_and_repeat(dut: Dut) -> None:
    bench = await Bench.started(dut, **FIXED)
    bench.needs_misses()
    bench.needs_pages(1)
    await bench.open(1)
    bench.packet(1, 0, 2)
    for ticks, expected in (12, []), (12, [(1, 0b10, 0)]), (40, []), (40, [(1, 0b10, 1)]):
        await bench.evict(1)
        misses = await bench.read("receiver_misses")
        await bench.pass_ticks(ticks)
        assert await bench.take("ack", "connection", "lost", "repeat") == expected
        assert await bench.read("receiver_misses") == misses + len(expected)
    bench.packet(1, 1, resent=1)
    assert (await bench.take("verdict", "expected_psn", "reordered"))[-1] == (3, 0)


@bench_test
async def a_timer_races_the_packet_that_fills_its_hole(dut: Dut) -> None:
    """Whichever wins, the hole is either reported or called reordered, and never both."""
    bench = await Bench.started(dut, reorder_min_ns=256, reorder_max_ns=0)
    bench.needs_pages(1)
    allow(60 * bench.parameters.scan_cycles)
    await bench.open(1)
    outcomes = set()
    for delay in range(60):
        bench.tick_every = 0
        bench.packet(1, 2 * delay + 1)
        await bench.settle()
        bench.tick_every = 8
        await bench.cycles(1 + delay * bench.parameters.scan_cycles // 40)
        bench.packet(1, 2 * delay)
        reordered = (await bench.take("verdict", "reordered"))[-1]
        assert any(await bench.take("ack", "lost")) != reordered
        outcomes.add(reordered)
    assert outcomes == {0, 1}


@bench_test
async def timers_are_neither_early_nor_late(dut: Dut) -> None:
    """The bound is two reorder windows, each with a tick of rounding, a scan and a context's fetch."""
    bench = await Bench.started(dut, 8, **FIXED)
    bench.needs(pages=6)
    connections, opened = bench.pick(2), dict[tuple[int, int], int]()
    delays: list[int] = []
    await bench.open(*connections)

    def watch(stream: str, word: int) -> None:
        fields = bench.streams[stream].layout.unpack(word)
        if stream == "descriptor":
            opened.setdefault((fields["connection"], fields["psn"] - 1), bench.cycle)
        elif stream == "ack" and not fields["repeat"]:
            for psn in lost_psns(fields):
                delays.append(bench.cycle - opened[fields["connection"], psn])
                bench.packet(fields["connection"], psn, resent=1)

    def has_reported(holes: int) -> bool:
        return len(delays) >= holes

    bench.watchers.append(watch)
    for psn in range(1, 41, 2):
        for connection in connections:
            await bench.until(partial(has_reported, psn - 4))
            bench.packet(connection, psn)
            await bench.cycles(random.randrange(1, 60))
    await bench.until(lambda: len(delays) == 40)
    assert min(delays) >= 20 * 8
    assert max(delays) <= 2 * (21 * 8 + bench.parameters.scan_cycles + 60)


@bench_test
async def a_probe_reports_a_lost_tail(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_pages(2)
    size = bench.parameters.page_size
    await bench.open(1)
    bench.packet(1, 0, 2)
    bench.packet(1, size + 1, opcode=PROBE_OPCODE)
    await bench.settle()
    assert [psn for ack in bench.fields("ack") for psn in lost_psns(ack)] == [1, *range(3, size + 2)]


@cocotb.parametrize(beyond=[0, 1])
@bench_test
async def a_probe_asks_for_the_rest_if_the_tail_is_longer_than_a_page(dut: Dut, beyond: int) -> None:
    bench = await Bench.started(dut)
    bench.needs_pages(2)
    size = bench.parameters.page_size
    await bench.open(1)
    bench.packet(1, 0)
    bench.packet(1, size + beyond, opcode=PROBE_OPCODE)
    await bench.settle()
    acks = bench.fields("ack")
    assert [psn for ack in acks for psn in lost_psns(ack)] == [*range(1, size + 1)] * (not beyond)
    assert [it["base"] for it in acks if it["kind"] == AckKind.SACK_REST] == [1] * beyond


@cocotb.parametrize(kind=["read", "write"])
@bench_test
async def a_memory_error_fails_its_connection_alone(dut: Dut, kind: str) -> None:
    bench = await Bench.started(dut)
    bench.needs_misses()
    victim, other = 1, 2
    bench.rules.follows_psns = False
    await bench.open(other, victim)
    bench.packet(victim, 1)
    bench.memory.fails = lambda *access: access == (kind, bench.address("receiver contexts", victim))
    bench.packet(other, 0)
    await bench.evict(victim)
    bench.packet(victim, 0)
    bench.packet(other, 1)
    verdicts = dict(await bench.take("verdict", "connection", "verdict"))
    assert verdicts == {victim: Verdict.NOT_OPEN, other: Verdict.ACCEPTED}
    assert [
        number for number, failed in await bench.take("completion", "connection", "failed") if failed
    ] == [1]
    assert await bench.read("memory_errors") and await bench.read("free_pages") == bench.parameters.pages

    bench.memory.fails = lambda *access: False
    bench.command(victim, Action.QUERY)
    assert (await bench.take("reply", "state"))[-1] == State.FAILED
    await bench.open(victim)
    await bench.evict(victim)
    bench.packet(other, 2)
    bench.packet(victim, 0)
    assert await bench.take("verdict", "verdict") == [Verdict.ACCEPTED] * 2


@bench_test
async def too_many_lost_contexts_halt_it(dut: Dut) -> None:
    bench = await Bench.started(dut)
    bench.needs_misses()
    bench.memory.fails = lambda kind, address: kind == "write"
    for connection in range(bench.parameters.cache + 6):
        bench.command(connection, Action.OPEN)
    await bench.idle(600 + 20 * bench.parameters.cache)
    assert (await bench.read("halted"), await bench.read("running")) == (1, 0)


@bench_test
async def settings_read_back_by_byte_and_the_rest_refuse_writes(dut: Dut) -> None:
    await check_registers(Bench(dut), leave=["control"])


@bench_test
async def an_ordered_packet_is_taken_only_in_its_turn(dut: Dut) -> None:
    bench = await Bench.started(dut, reorder_min_ns=1000 * 256, reorder_max_ns=0)
    bench.needs_pages(2)
    size = bench.parameters.page_size
    # A young hole is part of the rewind, and an older one is left to its SACK.
    for top, base in (size - 1, 0), (size, size + 1):
        await bench.open(1)
        bench.packet(1, top)
        bench.packet(1, top, 1, top + 1, top + 2, ordered=1)
        assert await bench.take("verdict", "verdict") == [
            Verdict.ACCEPTED,
            Verdict.DUPLICATE,
            Verdict.OUT_OF_ORDER,
            *[Verdict.REFUSED] * 2,
        ]
        assert await bench.take("ack", "kind", "base") == [(AckKind.SACK, top + 1), (AckKind.SACK_REST, base)]
        bench.packet(1, 0, 1, ordered=1)
        assert await bench.take("verdict", "verdict") == [Verdict.ACCEPTED] * 2
        await bench.take("ack", "kind")
    bench.command(1, Action.CLOSE)
    assert await bench.finish() == bench.parameters.pages
