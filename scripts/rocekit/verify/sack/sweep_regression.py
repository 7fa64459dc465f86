"""Long sweeps of what random traffic seldom reaches: far times, vast messages and full queues."""

import itertools
import random
from collections import Counter
from functools import partial

import cocotb

from rocekit.verify.sack.ports import Bench
from rocekit.verify.sack.sender_regression import OneSender
from rocekit.verify.testbench.given import Dut
from rocekit.verify.testbench.limits import allow, long_test, reached, skip_unless
from rocekit.verify.testbench.registers import any_size
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import MAX_MESSAGE_BYTES, PROBE_OPCODE, AckKind, Action, Half, State, Work
from rocekit_spec.sack.parameters import HOLE_TIME_BITS, MAX_REORDER_TICKS, RTT_BITS


async def pass_a_deadline(bench: Bench, connection: int) -> None:
    """Time stops on each side of it, so that a timer which is one tick out is found."""
    if (ticks := bench.model.receiver(connection).ticks_to_timer(bench.ticks)) > 0:
        await bench.tick(ticks - 1)
        await bench.idle(bench.parameters.scan_cycles + 16)
        await bench.tick(1)
    await bench.until_timers_fire()


async def make_and_fill_holes(bench: Bench, connection: int, lateness: float) -> None:
    """With that chance, an original fills a hole, at a moment near one that decides the reorder window."""
    receiver = bench.model.receiver(connection)
    first, window = receiver.expected_psn, bench.model.port.reorder_min << receiver.timer.level
    holes = [first + it for it in range(0, 2 * random.randint(1, 3), 2)]
    for hole in holes:
        bench.packet(connection, hole + 1)
        await bench.settle()
        await bench.tick(random.choice([0, 0, 1]))
    if is_late := random.random() < lateness:
        await bench.tick(max(window // random.choice([1, 2, 2, 2, 4]) + random.randint(-2, 2), 0))
    for _ in range(random.choice([0, 0, 1]) if is_late else random.choice([1, 1, 2])):
        await pass_a_deadline(bench, connection)
    await bench.until_timers_fire()
    for hole in random.sample(holes, len(holes)):
        bench.packet(connection, hole, resent=not is_late)
    if is_late and random.random() < 0.1:
        bench.packet(connection, first)
    await bench.settle()


@long_test
async def reorder_windows_widen_and_narrow(dut: Dut) -> None:
    bench, levels = Bench(dut), list[int]()
    bench.needs_pages(3)
    for least, steps, lateness, rounds in [
        (2, 2, 0, 90),
        (1, 7, 0.7, 30),
        *((random.randint(3, 7), 3, 0.9, 8) for _ in range(8)),
        *((random.randint(1 << bits - 1, 1 << bits), 10 - bits, 0.8, 4) for bits in (5, 6, 7, 8, 9) * 3),
    ]:
        allow(8 * rounds * (least << steps) + 400 * rounds)
        times = {"reorder_min_ns": least, "reorder_max_ns": min(least << steps, MAX_REORDER_TICKS)}
        await bench.restart(**{name: 256 * ticks for name, ticks in times.items()}, repeat_ns=256 * 9)
        await bench.open(1, psn=-random.randrange(40))
        if not lateness:
            bench.packet(1, *[bench.model.receiver(1).expected_psn] * (steps + 1))
        for _ in range(rounds):
            await make_and_fill_holes(bench, 1, lateness)
            levels.append(bench.model.port.reorder_level)
            assert await bench.read("reorder_level") == levels[-1]
            if bench.can_evict(Half.RECEIVER) and random.random() < 0.5:
                await bench.evict(1)
        await bench.finish()
    reached(len(set(levels)) > 4 and min(levels[:90]) < 2, "wide windows, and one that narrows")


@long_test
async def a_probe_restarts_the_timer_of_each_page(dut: Dut) -> None:
    """Its steps carry the time from one page to the next."""
    bench = await Bench.started(dut, repeat_ns=256 * 9)
    bench.needs_pages(3)
    size = bench.parameters.page_size
    for bits in [*range(4, HOLE_TIME_BITS)] * 2:
        allow(1000)
        await bench.open(1)
        await bench.sleep(random.randint(1 << bits - 1, 1 << bits))
        bench.packet(1, *(page * size + random.randrange(1, size) for page in range(3)))
        bench.packet(1, 3 * size - 1, opcode=PROBE_OPCODE)
        await bench.settle()
        await pass_a_deadline(bench, 1)
    await bench.finish()


@long_test
async def reports_of_several_pages_wait_together(dut: Dut) -> None:
    """Grants are scarce, so every place for a report fills, empties and is merged into."""
    bench, most = await OneSender.opened(dut), 0
    size, places = bench.parameters.page_size, bench.parameters.pending_reports
    pages = min(bench.parameters.window // size, places + 2)
    for _ in range(12):
        allow(300 * pages * size)
        first = random.getrandbits(24) // size * size
        await bench.open(1, half=Half.SENDER, psn=first)
        await bench.post(Work.WRITE, 256 * size * pages)
        bench.grant(size * pages)
        for _ in range(24):
            base = first + size * random.randrange(pages) & PSN_MASK
            lost = random.choice([1 << random.randrange(size), random.getrandbits(min(size, 4))])
            await bench.settle()
            await bench.hear(AckKind.SACK, first, base=base, lost=lost)
            most = max(most, sum(map(bool, bench.model.sender(1).pending.masks)))
            bench.grant(random.choice([0, 0, 1, 2, 4]))
        await bench.take("send", "psn")
        await bench.drain("psn")
    reached(most == min(places, pages), "a report in every place")


@cocotb.parametrize(half=list(Half))
@long_test
async def a_fetch_waits_for_the_write_back_of_its_context(dut: Dut, half: Half) -> None:
    """While no write is answered, connections are changed, evicted and wanted again."""
    bench = await Bench.started(dut)
    bench.needs_quick_misses(half)
    cache = bench.cache(half)
    connections = bench.pick(4 * cache)
    for _ in range(max(200 // cache, 8)):
        allow(200 * cache)
        bench.memory.hold_write_answers(True)
        for connection in random.choices(connections, k=2 * cache + 4):
            bench.command(connection, Action.QUERY, half)
            bench.command(connection, Action.OPEN, half, psn=random.getrandbits(24))
        await bench.cycles(random.randint(40, 150))
        bench.memory.hold_write_answers(False)
        await bench.settle()


@long_test
async def a_write_that_fails_while_memory_is_cleared_halts_it(dut: Dut) -> None:
    bench = await Bench.started(dut)
    skip_unless(bench.memory.rubbish, "it needs few enough connections to clear")
    for half in Half:
        broken = bench.address(f"{half.name.lower()} contexts", *bench.pick(1))
        bench.memory.fails = partial(lambda broken, *access: access == ("write", broken), broken)
        await bench.start_afresh()
        await bench.idle(2000)
        assert (await bench.read("halted"), await bench.read("running")) == (1, 0)


@long_test
async def every_timer_code_sets_its_deadline(dut: Dut) -> None:
    """Most are too long to wait for, so they are read from the context that is written back."""
    bench = await OneSender.opened(dut)
    bench.needs_quick_misses(Half.SENDER)
    allow(64 * 600)
    for code, sack in itertools.product(range(32), [False, True]):
        if sack:
            # On either side of the RTT from which a probe costs a retry.
            rtt = min(bench.parameters.timeout_ticks()[code], 1 << RTT_BITS) // 2 + random.randint(-1, 1)
            bench.model.port.initial_rtt = max(rtt, 1)
            await bench.write(initial_rtt=max(rtt, 1))
        await bench.tick(any_size(7))
        await bench.open(1, half=Half.SENDER, sack=sack, timeout=code)
        await bench.post(Work.SEND, 1)
        await bench.drain("psn")
        await bench.evict(1, Half.SENDER)
        # Whatever comes during the wait must leave its end alone.
        for kind in AckKind.NAK_RNR, random.choice([AckKind.NAK_RNR, AckKind.NAK_SEQUENCE, AckKind.ACK]):
            await bench.hear(kind, 0, rnr_timer=code)
            await bench.evict(1, Half.SENDER)
            await bench.tick(1)
        await bench.open(1, half=Half.SENDER)
    assert bench.contexts.checked >= 128


@long_test
async def reads_of_any_length(dut: Dut) -> None:
    """A tracker's ACK leaps into the middle of a READ, and so reaches offsets that no run could count to."""
    bench = await OneSender.opened(dut)
    bench.needs_none("read_records")
    allow(100 * 600)
    for _ in range(100):
        mtu, first = random.randrange(5), random.getrandbits(24)
        length = max(any_size(MAX_MESSAGE_BYTES.bit_length() - 1), 1)
        packets = -(-length // (256 << mtu))
        await bench.open(1, half=Half.SENDER, psn=first, mtu=mtu, selective=1)
        await bench.post(Work.READ, length)
        assert await bench.drain("length") == [length]
        index = random.randrange(packets)
        offset = index * (256 << mtu)
        await bench.hear(AckKind.RESPONSE, first + index)
        assert await bench.take("placement", "offset") == [offset]
        await bench.hear(AckKind.ACK, first + index, tracked=1)
        await bench.hear(AckKind.NAK_SEQUENCE, first + index)
        assert await bench.drain("psn", "offset", "length") == [
            (first + index & PSN_MASK, offset, length - offset)
        ]
        assert await bench.hear(AckKind.ACK, first + packets, msn=1, tracked=1) == (1, 0, 0)


@cocotb.parametrize(half=list(Half))
@long_test
async def no_place_in_a_queue_is_lost(dut: Dut, half: Half) -> None:
    """Events wait behind a miss until the core is full. It must take as many each time."""
    bench = await Bench.started(dut)
    bench.needs_misses(half)
    bench.needs_none("allocate_in_turn")
    stream, taken = "descriptor" if half == Half.RECEIVER else "grant", set()
    for _ in range(3):
        await bench.evict(1, half)
        bench.memory.hold_read_answers(True)
        for _ in range(100):
            bench.push(stream, connection=1)
        await bench.cycles(300)
        taken.add(100 - bench.waiting(stream))
        bench.memory.hold_read_answers(False)
        await bench.settle()
    assert len(taken) == 1 and 16 <= min(taken) < 100


@cocotb.parametrize(half=list(Half))
@long_test
async def four_lost_contexts_are_each_remembered(dut: Dut, half: Half) -> None:
    """The quarantine has that many places. Their write-backs always fail, so they stay in it."""
    bench, broken = Bench(dut), set[tuple[str, int]]()
    bench.needs_quick_misses(half)
    bench.memory.fails = lambda *access: access in broken
    for _ in range(4):
        broken.clear()
        await bench.restart()
        bench.rules.follows_psns = False
        victims = bench.pick(4)
        broken |= {("write", bench.address(f"{half.name.lower()} contexts", it)) for it in victims}
        await bench.open(*victims, half=half)
        for connection in victims:
            await bench.evict(connection, half)
        for connection in victims:
            bench.command(connection, Action.QUERY, half)
        assert await bench.take("reply", "state") == [State.FAILED] * 4
        assert bench.scoreboard.faulted == set(victims) and not await bench.read("halted")


@long_test
async def the_senders_inputs_take_turns(dut: Dut) -> None:
    bench, streams = await OneSender.opened(dut), ["work", "grant", "peer_ack"]
    taken = Counter[str]()

    def watch(stream: str, word: int) -> None:
        taken[stream] += 1
        assert max(taken[it] for it in busy) - min(taken[it] for it in busy) <= 1, f"{taken} is not fair"

    bench.watchers.append(watch)
    for busy in streams, *map(list, itertools.combinations(streams, 2)):
        taken.clear()
        for stream in busy * 40:
            bench.push(stream, connection=1)
        for _ in range(random.randrange(20)):
            bench.command(1, Action.QUERY, Half.SENDER)
        await bench.settle()
        assert {taken[it] for it in busy} == {40}
