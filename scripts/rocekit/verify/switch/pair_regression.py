"""Each mechanism between every two ports, with any addresses, priorities and thresholds."""

import random
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial
from itertools import accumulate, cycle, permutations, product

from rocekit.verify.switch.rig import NEIGHBOUR, Rig
from rocekit.verify.testbench.given import Dut
from rocekit.verify.testbench.limits import allow, long_test, skip_unless
from rocekit.verify.testbench.registers import check_counters, far_off
from rocekit_spec.ethernet.pause import MAX_QUANTA, pfc_frame
from rocekit_spec.flow import feedback
from rocekit_spec.flow.parameters import WIRE_OVERHEAD
from rocekit_spec.switch.registers import DECOUPLE, RATE, SPILL, VALID_PORT, route_settings


def any_address() -> int:
    return random.getrandbits(48) & ~(1 << 40)


class Pair(Rig):
    """Frames go in at ``src`` and, unless a route says otherwise, out at ``dst``."""

    async def each(self, cures: int, times: int = 1) -> AsyncIterator[None]:
        """Resets the switch for each pair of ports, with new ``priorities`` for its queues.

        ``queue`` is 0 in one ``round`` of the pairs, and 1 in the next. At each ``dst`` it takes the eight
        priorities in turn.
        """
        sizes = self.parameters
        skip_unless(not sizes.marked_ports and sizes.queues > 1, "it needs two queues, and ECN at every port")
        turns = [cycle(random.sample(range(8), 8)) for _ in range(sizes.ports)]
        for round_, (src, dst) in product(range(times), permutations(range(sizes.ports), 2)):
            self.src, self.dst, self.round = src, dst, round_
            self.queue, own = round_ % 2, next(turns[dst])
            allow(20_000)
            self.priorities = random.sample([it for it in range(8) if it != own], sizes.queues - 1)
            self.priorities.insert(self.queue, own)
            self.address = any_address().to_bytes(6)
            settings = {f"priority{queue}": it for queue, it in enumerate(self.priorities)}
            settings |= {f"port{self.src}_default": VALID_PORT | self.dst, "cures": cures}
            await self.reset(
                address_high=int.from_bytes(self.address[:2]),
                address_low=int.from_bytes(self.address[2:]),
                **settings,
            )
            self.hold(None)
            self.ports.disturb(0)
            yield

    def frame(self, queue: int, to: int | None = None, size: int = 0) -> bytes:
        """It is tagged, and not IP."""
        size = size or random.randint(60, min(self.parameters.max_frame, 256))
        ends = (any_address() if to is None else to).to_bytes(6) + any_address().to_bytes(6)
        return (
            ends
            + b"\x81\x00"
            + bytes([self.priorities[queue] << 5, 1, 0x88, 0xB6])
            + random.randbytes(size - 18)
        )

    def held_bytes(self, frame: bytes) -> int:
        return self.beats(len(frame)) * self.parameters.beat_bytes

    async def offer(self, *frames: bytes) -> None:
        for frame in frames:
            self.send(self.src, frame)
        await self.settle(20 + 4 * min(len(frames), 20))

    def advice(self) -> list[bytes]:
        return [it for it in self.control[self.src] if it.startswith(feedback.ADDRESS)]

    async def next_advice(self) -> bytes:
        count, limit = len(self.advice()), 3 * self.cycles_in(self.parameters.interval_ns)
        await self.ports.until(lambda: len(self.advice()) > count, limit)
        return self.advice()[count]


@long_test
async def routes_by_every_bit_of_the_address_and_counts_every_frame(dut: Dut) -> None:
    rig = Pair(dut)
    ports = range(rig.parameters.ports)
    async for _ in rig.each(cures=0):
        table = {any_address(): random.choice(ports) for _ in range(rig.parameters.routes)}
        for entry, route in enumerate(table.items()):
            await rig.ports.write(**route_settings(entry, *route))
        rig.ports.disturb(0.2)
        wanted, counts = {port: list[bytes]() for port in ports}, Counter[str]()
        for number in range(60):
            to = far_off(random.choice(list(table)), 40, 0.5)
            frame, egress = rig.frame(1, to), table.get(to, rig.dst)
            fate = random.choice(
                ["bad_drops", "local_drops", *["route_drops" if egress == rig.src else ""] * 8]
            )
            if fate == "local_drops":
                frame = bytes.fromhex("0180c20000") + bytes([random.randrange(16)]) + frame[6:]
            rig.send(rig.src, frame, bad=fate == "bad_drops")
            counts.update(
                [f"port{rig.src}_{fate}"] if fate else [f"port{rig.src}_received", f"port{egress}_sent"]
            )
            wanted[egress] += [frame] * (not fate)
            if number % 6 == 5:
                await rig.settle(10)
        await rig.settle()
        assert rig.data == list(wanted.values())
        await check_counters(rig.ports, counts, unknown=[f"port{rig.src}_pauses_sent"])


@long_test
async def pauses_and_resumes_at_the_byte(dut: Dut) -> None:
    rig = Pair(dut)
    async for _ in rig.each(cures=0, times=2):
        queue = rig.queue
        frames = [rig.frame(queue) for _ in range(random.randint(2, 7))]
        total, is_host = sum(map(rig.held_bytes, frames)), random.getrandbits(1)
        names, limit = ["pause_at", "host_pause_at"], total - random.choice([1, rig.held_bytes(frames[-1])])
        settings = {names[is_host]: limit, names[not is_host]: 0, "hysteresis": random.randrange(limit)}
        await rig.ports.write(host_ports=is_host << rig.src, **settings)
        rig.hold(rig.dst)
        await rig.offer(*frames[:-1])
        assert not rig.control[rig.src]
        await rig.offer(frames[-1])
        assert await rig.counts(rig.src, "backlog", "pausing", "pauses_sent") == [total, 1 << queue, 1]
        rig.hold(None)
        await rig.expect(rig.dst, len(frames))
        await rig.settle(30)
        paused = [it for it in range(8) if it == rig.priorities[queue] or not (queue or it in rig.priorities)]
        assert rig.control[rig.src] == [
            pfc_frame(rig.address, {it: MAX_QUANTA * (it in some) for it in range(8)})
            for some in (paused, [])
        ]
        assert rig.data[rig.dst] == frames


@long_test
async def every_memory_fills_and_keeps_its_order(dut: Dut) -> None:
    """Twice, so that each row is used again."""
    rig = Pair(dut)
    skip_unless(rig.parameters.pair_bytes < 1 << 15, "it needs memories that fill in a short time")
    async for _ in rig.each(cures=SPILL):
        for size in 0, 60:
            rig.hold(rig.dst)
            flows = [[rig.frame(queue, size=size)] for queue in (0, 1)]
            for queue, flow in enumerate(flows):
                while sum(map(rig.held_bytes, flow)) < rig.parameters.capacity - 256:
                    flow.append(rig.frame(queue, size=size))
            turns = [iter(flow) for flow in flows]
            order = random.sample([0, 1], counts=[len(it) for it in flows], k=sum(map(len, flows)))
            await rig.offer(*(next(turns[queue]) for queue in order))
            assert await rig.counts(rig.src, "backlog") == [
                sum(rig.held_bytes(it) for flow in flows for it in flow)
            ]
            rig.data[rig.dst].clear()
            rig.hold(None)
            rig.ports.stalls[f"tx{rig.dst}"] = random.choice([0, 0.5])
            await rig.expect(rig.dst, len(order))
            assert [[it for it in rig.data[rig.dst] if it in flow] for flow in flows] == flows
            await rig.settle(20)
            assert await rig.counts(rig.src, "backlog", "pausing", "full_drops") == [0, 0, 0]


@long_test
async def obeys_a_pause_of_any_priority_for_its_time(dut: Dut) -> None:
    """A time with a high bit outlasts the test. A frame with a wrong bit in its head pauses nothing."""
    rig = Pair(dut)
    async for _ in rig.each(cures=0, times=4):
        queue, time = rig.queue, random.randint(40, 100)
        quanta = {it: random.getrandbits(16) for it in range(8) if it not in rig.priorities}
        quanta[rig.priorities[queue]] = asked = far_off(time, 16, 0.4)
        pause, at = pfc_frame(NEIGHBOUR, quanta), random.choice([5, 12, 13, 14, 15])
        rig.send(rig.dst, pause[:at] + bytes([pause[at] ^ 1 << random.randrange(4)]) + pause[at + 1 :])
        await rig.settle(10)
        assert await rig.counts(rig.dst, "paused") == [0]
        rig.send(rig.dst, pause)
        await rig.ports.until_taken()
        began = rig.ports.cycle
        rig.send(rig.src, frame := rig.frame(queue, size=64))
        while not rig.data[rig.dst] and rig.ports.cycle <= began + 1000:
            await rig.ports.cycles(1)
        # A quantum is 12.8 ns.
        due, slack = rig.cycles_in(asked * 64 // 5), rig.ports.tick_every
        if rig.data[rig.dst]:
            assert rig.data[rig.dst] == [frame] and -slack <= rig.ports.cycle - began - due <= slack + 45
        else:
            assert due > 1000 - slack - 45
            assert due < 1100 or await rig.counts(rig.dst, "paused") == [1 << queue]


@long_test
async def names_each_congested_destination_and_gives_a_rate(dut: Dut) -> None:
    rig = Pair(dut)
    sizes = rig.parameters
    skip_unless(sizes.rate_feedback and sizes.decoupling, "it needs rate_feedback and decoupling")
    async for _ in rig.each(cures=RATE | DECOUPLE, times=2):
        queue, hosts = rig.queue, [any_address() for _ in range(random.choice([9, 9, 10, 4]))]
        frames = [rig.frame(queue, to, size=random.randint(60, 128)) for to in hosts]
        total, is_host = sum(map(rig.held_bytes, frames)), random.getrandbits(1)
        targets, target = ["transit_target", "host_target"], random.randrange(total * 3 // 4, 2 * total)
        settings = {targets[is_host]: target, targets[not is_host]: 0, "spare_queue": 1 - queue}
        await rig.ports.write(
            host_ports=is_host << rig.src, congested_at=rig.held_bytes(frames[0]) - 1, **settings
        )
        rig.hold(rig.dst)
        await rig.offer(*frames)
        await rig.next_advice()
        rates, spare = [feedback.UNLIMITED] * 8, target - total
        floor = spare + target - target // 4 >> feedback.FLOOR_SHIFT
        rate = max(spare >> feedback.SETTLING_SHIFT, floor) >> sizes.interval_shift
        rates[rig.priorities[queue]] = max(
            rate, feedback.rate_code(40 * 10**9) >> feedback.LEAST_RATE_SHIFT | 1
        )
        # The first frame found nothing ahead of it.
        names = [feedback.name_of(it) for it in hosts[1:9]]
        pair = rig.priorities[queue], rig.priorities[1 - queue]
        assert await rig.next_advice() == feedback.feedback_frame(rig.address, rates, *pair, names)
        rig.hold(None)
        await rig.expect(rig.dst, len(frames))
        for to in hosts:
            await rig.offer(rig.frame(queue, to))
        await rig.ports.idle(2 * rig.cycles_in(sizes.interval_ns))
        # A frame that finds its queue calm ends its name.
        assert rig.control[rig.src][-1][18:] == b"\xff" * 24 + bytes(18)
        await rig.ports.write(cures=0)
        await rig.ports.idle(2 * rig.cycles_in(sizes.interval_ns))
        assert await rig.counts(rig.src, "feedback_sent") == [len(rig.advice())]


@long_test
async def only_frames_for_no_name_borrow_the_spare(dut: Dut) -> None:
    rig = Pair(dut)
    skip_unless(rig.parameters.decoupling, "it needs decoupling")
    async for _ in rig.each(cures=0):
        home = random.getrandbits(1)
        pair, borrowed = (rig.priorities[home], rig.priorities[1 - home]), 0
        for _ in range(4):
            named = [any_address() for _ in range(feedback.NAMES)]
            names = [feedback.name_of(it) for it in named]
            rig.send(rig.dst, feedback.feedback_frame(NEIGHBOUR, [feedback.UNLIMITED] * 8, *pair, names))
            await rig.settle(20)
            hosts = random.sample(named + [far_off(it, 40, 1) for it in named], 16)
            frames = [rig.frame(home, to, size=64) for to in hosts]
            rig.data[rig.dst].clear()
            await rig.offer(*frames)
            await rig.expect(rig.dst, len(frames))
            borrows = [feedback.name_of(to) not in names for to in hosts]
            wanted = [it[:6] + bytes([it[6] | bit]) + it[7:] for it, bit in zip(frames, borrows, strict=True)]
            assert sorted(rig.data[rig.dst]) == sorted(wanted)
            borrowed += sum(borrows)
        assert await rig.counts(rig.dst, "borrowed") == [borrowed]


@long_test
async def keeps_to_any_rate(dut: Dut) -> None:
    """The other queue has no limit."""
    rig = Pair(dut)
    sizes = rig.parameters
    skip_unless(sizes.rate_feedback, "it needs rate_feedback")
    async for _ in rig.each(cures=0, times=2):
        queue, rates = rig.queue, [random.getrandbits(24) for _ in range(8)]
        rate = random.randint(100, 330) >> sizes.interval_shift
        rates[rig.priorities[queue]], rates[rig.priorities[1 - queue]] = rate, feedback.UNLIMITED
        frames, others = (
            [rig.frame(it, size=random.randint(60, 128)) for _ in range(10)] for it in (queue, 1 - queue)
        )
        rig.send(rig.dst, feedback.feedback_frame(NEIGHBOUR, rates, 0, 0, []))
        await rig.ports.until_taken()
        began = rig.ports.cycle
        for frame in frames + others:
            rig.send(rig.src, frame)
        for frame, paid in zip(
            frames[1:], accumulate(len(it) + WIRE_OVERHEAD for it in frames), strict=False
        ):
            if (due := (paid << feedback.RATE_SHIFT) // rate) < 6 * sizes.interval_ns:
                await rig.ports.until(partial(rig.data[rig.dst].count, frame))
                late = rig.ports.cycle - began - rig.cycles_in(due)
                assert -rig.ports.tick_every <= late <= rig.ports.tick_every + 30 + 20 * rig.beats(128)
        await rig.expect(rig.dst, 20)
        assert [it for it in rig.data[rig.dst] if it in others] == others and rig.data[rig.dst][-1] == frames[
            -1
        ]


@long_test
async def marks_by_the_bytes_in_the_queue(dut: Dut) -> None:
    """Over ``ecn_min`` and a random share of ``ecn_span``, or else over ``ecn_max``."""
    rig = Pair(dut)
    async for _ in rig.each(cures=0, times=2):
        queue = rig.queue
        frames = [it[:16] + b"\x86\xdd\x60\x10" + it[20:] for it in (rig.frame(queue) for _ in range(7))]
        waiting = list(accumulate(map(rig.held_bytes, reversed(frames))))[::-1]
        edge, by_most = random.choice(waiting) - random.getrandbits(1), random.getrandbits(1)
        largest = (1 << rig.parameters.size_bits) - 1
        await rig.ports.write(
            ecn_min=edge, ecn_max=edge if by_most else largest, ecn_span=largest if by_most else 0
        )
        rig.hold(rig.dst)
        await rig.offer(*frames)
        rig.hold(None)
        await rig.expect(rig.dst, len(frames))
        marks = [it > edge for it in waiting]
        assert rig.data[rig.dst] == [
            it[:19] + bytes([0x30 if mark else 0x10]) + it[20:]
            for it, mark in zip(frames, marks, strict=True)
        ]
        assert await rig.counts(rig.dst, "marked") == [sum(marks)]
