"""The whole switch against the models of its mechanisms.

Time stands still but for counted ticks, and an egress is opened one queue at a time. So the models say just
which frames must leave, whatever the latency of the pipelines.
"""

import random
from collections import Counter
from collections.abc import Sequence

from librt.vecs import vec
from mypy_extensions import i64
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether

from rocekit.verify.switch.pair_regression import Pair, any_address
from rocekit.verify.switch.regression import with_group_bit
from rocekit.verify.switch.rig import NEIGHBOUR, make_frame
from rocekit.verify.testbench.given import Dut
from rocekit.verify.testbench.limits import allow, long_test, reached, skip_unless
from rocekit.verify.testbench.registers import any_size, far_off
from rocekit_sim.model.flow.decoupling import Decoupler
from rocekit_sim.model.flow.naming import CongestionNamer
from rocekit_sim.model.flow.rate import RateAdvisor, Shaper
from rocekit_sim.model.flow.spill import SpillMemory, SpillQueue
from rocekit_spec.ethernet.pause import QUANTUM_BITS, pfc_frame
from rocekit_spec.flow import feedback
from rocekit_spec.flow.feedback import NAME_BITS, NAMES, UNLIMITED, name_of
from rocekit_spec.flow.parameters import WIRE_OVERHEAD
from rocekit_spec.switch.registers import DECOUPLE, RATE, SPILL, route_settings


class Stepped(Pair):
    def __init__(self, dut: Dut) -> None:
        super().__init__(dut)
        self.ports.tick_every = 0
        self.interval_ticks = self.parameters.interval_ns // self.parameters.tick_ns

    async def rest(self) -> None:
        """Until the outputs have been silent for longer than a frame takes to cross."""
        await self.ports.until_taken()
        beats = -1
        while beats != (beats := sum(map(len, self.ports.seen.values()))):
            await self.ports.idle(28 + self.beats(256))

    async def tell(
        self, rates: Sequence[int], pair: Sequence[int] = (0, 0), names: Sequence[int] = ()
    ) -> None:
        """``pair`` is the queues home and spare."""
        home, spare = (self.priorities[it] for it in pair)
        self.send(self.dst, feedback.feedback_frame(NEIGHBOUR, list(rates), home, spare, list(names)))
        await self.settle(12)

    def taken(self) -> list[bytes]:
        frames, self.data[self.dst] = self.data[self.dst], []
        return frames


def with_any_name() -> int:
    """An address. Half of the names have one bit, since a name of 0 stands for none."""
    address = any_address()
    return address ^ (name_of(address) ^ 1 << random.randrange(NAME_BITS)) * random.getrandbits(1)


@long_test
async def each_interval_gives_the_models_rates_and_names(dut: Dut) -> None:
    """In an interval the queues may drain, and then grow. The last intervals are idle, so that names age."""
    rig, seen = Stepped(dut), set[int]()
    sizes = rig.parameters
    skip_unless(sizes.rate_feedback and sizes.decoupling, "it needs rate_feedback and decoupling")
    async for _ in rig.each(cures=RATE | DECOUPLE, times=2):
        hosts = {any_address(): rig.dst for _ in range(10)}
        egress = random.choice([it for it in range(sizes.ports) if it != rig.src])
        await rig.ports.write(**route_settings(0, routed := any_address(), egress))
        hosts[routed] = egress
        line_rate, target = random.randint(200, 5000) >> sizes.interval_shift, random.randint(200, 3000)
        threshold, spare, never = random.randint(64, 800), random.getrandbits(1), (1 << sizes.size_bits) - 1
        settings = {"congested_at": threshold, "transit_target": target, "spare_queue": spare}
        await rig.ports.write(line_rate=line_rate, pause_at=never, **settings)
        advisors = [RateAdvisor(line_rate, target, sizes.interval_shift) for _ in range(2)]
        namer, was_asking, waiting = CongestionNamer(threshold), False, list[tuple[int, int, bytes]]()
        for interval in range(30):
            if random.random() < 0.4:
                rig.hold(None)
                await rig.rest()
                while waiting:
                    queue, _, frame = waiting.pop()
                    advisors[queue].on_drain(len(frame) + WIRE_OVERHEAD)
            dut.mac_paused.value = (1 << 8 * sizes.ports) - 1
            held = Counter[tuple[int, int]]()
            for queue, port, frame in waiting:
                held[queue, port] += rig.held_bytes(frame)
            for _ in range(random.choice([0, 2, 6, 14]) * (interval < 12)):
                queue, to = rig.queue ^ (random.random() < 0.2), random.choice([routed] * 4 + list(hosts))
                frame, port = rig.frame(queue, to), hosts[to]
                if held.total() + rig.held_bytes(frame) <= sizes.capacity:
                    ahead = held[queue, port]
                    held[queue, port] += rig.held_bytes(frame)
                    namer.on_frame(queue, name_of(to), ahead, held[0, port] + held[1, port], held.total())
                    waiting.append((queue, port, frame))
                    rig.send(rig.src, frame)
                    # The namer reads the backlog late, so no other frame may be close behind.
                    await rig.settle(0)
            await rig.ports.cycles(20)
            await rig.ports.tick(rig.interval_ticks)
            await rig.ports.cycles(16 + rig.beats(60))
            namer.age()
            rates = [UNLIMITED] * 8
            for queue, advisor in enumerate(advisors):
                queued = sum(size for (it, _), size in held.items() if it == queue)
                rates[rig.priorities[queue]] = advisor.sample(queued)
            pair, asks = (
                (rig.priorities[namer.home], rig.priorities[spare]),
                namer.count or min(rates) < UNLIMITED,
            )
            wanted = feedback.feedback_frame(rig.address, rates, *pair, list(namer.names))
            assert rig.control[rig.src] == [wanted] * bool(asks or was_asking)
            rig.control[rig.src].clear()
            was_asking = bool(asks)
            seen |= {*rates, *namer.names}
    reached(len(seen) > 40, "many rates and names")


@long_test
async def a_shaped_frame_leaves_at_the_models_tick(dut: Dut) -> None:
    rig = Stepped(dut)
    sizes = rig.parameters
    skip_unless(sizes.rate_feedback, "it needs rate_feedback")
    async for _ in rig.each(cures=0, times=4):
        shaper, now, waiting = Shaper(), 0, list[bytes]()
        for _ in range(5):
            rates = [random.getrandbits(24) for _ in range(8)]
            least = max(200 >> sizes.interval_shift, 1)
            rates[rig.priorities[rig.queue]] = rate = far_off(random.randint(least, 4 * least), 24, 0.4) or 1
            await rig.tell(rates)
            shaper.set_rate(rate)
            waiting += (new := [rig.frame(rig.queue) for _ in range(12 - len(waiting))])
            await rig.offer(*new)
            for step in range(4):
                await rig.rest()
                leaving = []
                while waiting and shaper.debt <= 0:
                    leaving.append(waiting.pop(0))
                    shaper.on_send(len(leaving[-1]) + WIRE_OVERHEAD)
                assert rig.taken() == leaving
                if step < 3:
                    # To the tick before a debt is paid, and then one more. The rate must not expire.
                    ticks = min(
                        max((shaper.clear_at() - now - 1) // sizes.tick_ns, 1), 2 * rig.interval_ticks
                    )
                    # Credit may pile up only while nothing can spend it.
                    rig.hold(rig.dst)
                    await rig.ports.tick(ticks)
                    rig.hold(None)
                    shaper.advance(now := now + ticks * sizes.tick_ns)


@long_test
async def each_frame_spills_pauses_and_resumes_at_the_byte(dut: Dut) -> None:
    """Frames wait at up to two egresses, which drain one at a time. Thresholds lie beside whole beats."""
    rig = Stepped(dut)
    sizes = rig.parameters
    async for _ in rig.each(cures=0, times=5):
        routed, egress = any_address(), random.choice([it for it in range(sizes.ports) if it != rig.src])
        # In the last round the neighbour is a host that rate feedback paces, whose frames never spill.
        cures, is_host = (
            [0, 0, SPILL, SPILL, SPILL | RATE][rig.round],
            rig.round == 4 or random.getrandbits(1),
        )
        unit, may_spill = sizes.beat_bytes, cures == SPILL or bool(cures and not sizes.rate_feedback)
        resume_at, pause_at = (
            unit * it - random.getrandbits(1) for it in sorted(random.sample(range(2, 12), 2))
        )
        await rig.ports.write(**route_settings(0, routed, egress), cures=cures, host_ports=is_host << rig.src)
        await rig.ports.write(pause_at=pause_at, host_pause_at=pause_at, hysteresis=pause_at - resume_at)
        spills = {it: SpillQueue(SpillMemory(sizes.spill_bytes * may_spill)) for it in (rig.dst, egress)}
        held, pausing, spilled, everyone = Counter[int](), False, 0, (1 << 8 * sizes.ports) - 1
        for _ in range(48):
            dut.mac_paused.value = everyone
            frame = rig.frame(rig.queue, routed if random.getrandbits(1) else None, random.randint(60, 100))
            port, size = egress if frame[:6] == routed.to_bytes(6) else rig.dst, rig.held_bytes(frame)
            if random.random() < (0.5 if pausing else 0.03) or held.total() + size > sizes.capacity:
                dut.mac_paused.value = everyone ^ 0xFF << 8 * port
                await rig.rest()
                spills[port].release(spills[port].held)
                del held[port]
                pausing &= held.total() > resume_at
            else:
                if spills[port].take(size, held[port] > 0 and held.total() > pause_at // 2):
                    spilled += 1
                else:
                    held[port] += size
                    pausing |= held.total() > pause_at
                rig.send(rig.src, frame)
                await rig.settle(16)
            assert await rig.counts(rig.src, "pausing", "spilled") == [pausing << rig.queue, spilled]


@long_test
async def a_pause_ends_at_its_tick(dut: Dut) -> None:
    rig = Stepped(dut)
    async for _ in rig.each(cures=0, times=2):
        for _ in range(8):
            quanta = any_size(16) | 1
            asked = (quanta * QUANTUM_BITS // 8 << feedback.RATE_SHIFT) // rig.parameters.tick_ns
            line_rate = min(max(asked // random.randint(2, 60) + random.randint(-1, 1), 1), UNLIMITED)
            await rig.ports.write(line_rate=line_rate)
            rig.send(rig.dst, pfc_frame(NEIGHBOUR, {rig.priorities[rig.queue]: quanta}))
            await rig.settle(6)
            for ticks, paused in (asked // line_rate, 1 << rig.queue), (1, 0):
                await rig.ports.tick(ticks)
                assert await rig.counts(rig.dst, "paused") == [paused]


@long_test
async def each_change_of_names_holds_the_models_queue(dut: Dut) -> None:
    """Every place in the list gains, loses and changes its name, with frames waiting in both queues."""
    rig = Stepped(dut)
    skip_unless(rig.parameters.decoupling, "it needs decoupling")
    async for _ in rig.each(cures=0):
        model, queues, borrowed = Decoupler(2), [list[bytes](), list[bytes]()], 0
        for place, change in [(it, kind) for it in range(NAMES) for kind in ("gains", "loses", "any")]:
            allow(1000)
            hosts, pair = [with_any_name() for _ in range(NAMES)], random.sample([0, 1], 2)
            full = [name_of(it) * (random.random() < 0.6 or at == place) for at, it in enumerate(hosts)]
            fewer = [it * (at != place) for at, it in enumerate(full)]
            other = [*full[:place], far_off(full[place], 16, 0.5), *full[place + 1 :]]
            steps = {"gains": [fewer, full], "loses": [full, fewer], "any": [full, other]}[change]
            for names in steps:
                await rig.tell([UNLIMITED] * 8, pair, names)
                for _ in range(3):
                    model.follow(pair[0], pair[1], vec[i64](names))
                rig.hold(rig.dst)
                frames = []
                # Behind the last place's changes the counts of waiting frames reach their high bits.
                room = min(rig.parameters.capacity // rig.held_bytes(bytes(64)) - 6, 200)
                crowd = [hosts[place]] * room * (place == NAMES - 1 and names is steps[0])
                for to in crowd + random.sample([hosts[place], random.choice(hosts), any_address()], 3):
                    frames.append(frame := rig.frame(pair[0], to, size=64))
                    model.on_enqueue(chosen := model.queue_for(pair[0], name_of(to)))
                    queues[chosen].append(with_group_bit(frame, chosen != pair[0]))
                    borrowed += chosen != pair[0]
                await rig.offer(*frames)
            queue = random.getrandbits(1)
            while any(queues):
                queue, leaving = 1 - queue, []
                dut.mac_paused.value = 1 << rig.priorities[1 - queue] << 8 * rig.dst
                while queues[queue] and not model.held() >> queue & 1:
                    model.on_dequeue(queue)
                    leaving.append(queues[queue].pop(0))
                await rig.rest()
                assert rig.taken() == leaving
                rig.hold(rig.dst)
                await rig.ports.cycles(4)
            model.follow(pair[0], pair[1], vec[i64](steps[-1]))
        assert await rig.counts(rig.dst, "borrowed") == [borrowed]


@long_test
async def a_mark_mends_any_checksum(dut: Dut) -> None:
    rig = Stepped(dut)
    async for _ in rig.each(cures=0):
        await rig.ports.write(ecn_min=0, ecn_max=0)
        frames, wanted = [], []
        for number in range(24):
            packet = Ether(make_frame(99, 70, ecn=1 + number % 2, tagged=number // 2 % 2))
            # Some end in a run of zeros, through which the update must borrow.
            checksum = random.getrandbits(16) & -1 << random.choice([0, random.randrange(17)])
            packet[IP].id, packet[IP].chksum = 0, None
            packet[IP].id = (Ether(bytes(packet))[IP].chksum - checksum) % 0xFFFF
            frames.append(bytes(packet))
            packet[IP].tos |= 3
            wanted.append(bytes(packet))
        await rig.offer(*frames)
        await rig.expect(rig.dst, len(frames))
        assert sorted(rig.taken()) == sorted(wanted)
        assert await rig.counts(rig.dst, "marked") == [len(frames)]
