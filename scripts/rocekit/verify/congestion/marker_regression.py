"""PACC and NetCC against their models, and their CNPs against scapy and tshark."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address
from itertools import pairwise
from typing import Any

from scapy.contrib.roce import BTH, CNPPadding
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1Q, Ether
from scapy.packet import Raw
from scapy.utils import wrpcap

from rocekit.congestion.scoreboard import check_marker
from rocekit.harness.beats import from_beats
from rocekit.harness.scoreboard import Word
from rocekit.verify.congestion.recording import Recorded, usual
from rocekit.verify.testbench.given import Dut, given, given_core
from rocekit.verify.testbench.limits import bench_test, long_test, reached, skip_unless
from rocekit.verify.testbench.registers import any_size, any_values, check_registers, count_far, far_off
from rocekit.verify.testbench.resets import check_resets
from rocekit_sim.model.congestion.flow_table import fold
from rocekit_sim.model.congestion.marker import Marker
from rocekit_sim.model.congestion.netcc import Netcc
from rocekit_sim.model.congestion.pacc import Pacc
from rocekit_spec.congestion.codes import UNCONFIRMED, WAYS
from rocekit_spec.congestion.hosts import host_pair
from rocekit_spec.congestion.markers import NetccSettings, PaccSettings
from rocekit_spec.congestion.parameters import MarkerParameters
from rocekit_spec.congestion.streams import CNP_ADDRESS

KINDS: dict[str, tuple[type[Marker], Any]] = {"pacc": (Pacc, PaccSettings), "netcc": (Netcc, NetccSettings)}
CNP_CYCLES = {64: 15, 128: 10, 256: 8, 512: 7}
"""From one CNP to the next, by their width."""
ROWS = 4
"""Of the flow table, which all flows share. So they crowd each other in a table of any size."""
QUICK = {
    "target": 50_000,
    "period": 1500,
    "span": 1024,
    "hold_off": 2000,
    "cut_period": 1024,
    "max_age": 12_000,
}
QUICK |= {"young_bytes": 9000, "answer_time": 4000, "untracked_time": 3000, "storm_time": 5000}
QUICK |= {"hold_from": 4000, "hold_late": 6000, "hold_until": 9000, "release_gap": 2000, "mark_lag": 3000}
EXTREME = {"drain_time": 520, "drain_limit": 25, "target": 0, "selectivity": 0.2}


class Bench(Recorded):
    def __init__(self, dut: Dut) -> None:
        self.parameters = given(MarkerParameters)
        self.model, self.settings = KINDS[given_core().name]
        super().__init__(dut)

    def needs_framer(self) -> None:
        skip_unless(self.parameters.framer, "it needs CNPs, and framer is 0")

    async def begin(self, tick_every: int, raw: Mapping[str, int] | None = None, **changes: float) -> Marker:
        values = self.settings(**QUICK | changes).registers(usual(self.parameters)) | dict(raw or {})
        self.cut_period = values["cut_period"]
        await self.start(values, tick_every)
        return self.model(self.parameters.entries, values, framer=bool(self.parameters.framer))

    async def frames(self) -> list[bytes]:
        """Once all have left."""
        self.tick_every, count = 1, -1
        while count != (count := len(self.seen["cnp"])):
            await self.cycles(self.cut_period + 40)
        return [frame.data for frame in from_beats(self.parameters.width, self.seen["cnp"])]


def new_flow(row: int | None = None, **changes: int) -> Word:
    """In that one of the ``ROWS``, or in any. They are spread over the table."""
    flow = {field.name: random.getrandbits(field.width) for field in CNP_ADDRESS.fields}
    rows, qp = given(MarkerParameters).entries // WAYS, random.getrandbits(24)
    place = (random.randrange(ROWS) if row is None else row) * (rows - 1) // (ROWS - 1)
    qp ^= fold(host_pair(flow["src_ip"], flow["dst_ip"]) ^ qp, rows) ^ place
    return flow | {"dst_qp": qp, "told": random.getrandbits(1)} | changes


def answer_to(packet: Word) -> Word:
    hosts = {"src_ip": packet["dst_ip"], "dst_ip": packet["src_ip"]}
    return hosts | {"dst_qp": packet["src_qp"], "psn": packet["psn"]}


def answer(ports: Bench, flow: Word, psn: int) -> None:
    ports.push("answer", **answer_to(flow | {"psn": psn}))


def set_up(ports: Bench, flow: Word, request: int, *, sender_asks: int = True) -> None:
    """RDMA CM's REQ and REP, either of which may be the sender's."""
    hosts = {"sender_ip": flow["src_ip"], "receiver_ip": flow["dst_ip"], "request": request}
    for is_reply, outgoing in enumerate([sender_asks, not sender_asks]):
        qp = flow["src_qp" if outgoing else "dst_qp"]
        ports.push("setup", **hosts, qp=qp, is_reply=is_reply, outgoing=outgoing)


def frame_ends(ports: Bench) -> list[int]:
    beats = zip(ports.traffic["cnp"].cycles, ports.fields("cnp"), strict=True)
    return [cycle for cycle, beat in beats if beat["last"]]


def scapy_cnp(packet: Word, dscp: int = 48, priority: int = 6) -> bytes:
    link = Ether(src=packet["dst_mac"].to_bytes(6).hex(":"), dst=packet["src_mac"].to_bytes(6).hex(":"))
    if packet["vlan_valid"]:
        link /= Dot1Q(prio=priority, vlan=packet["vlan"])
    ip = IP(
        src=str(IPv4Address(packet["dst_ip"])),
        dst=str(IPv4Address(packet["src_ip"])),
        tos=dscp << 2 | 2,
        id=0,
        flags="DF",
    )
    bth = BTH(opcode=0x81, becn=1, pkey=packet["pkey"], dqpn=packet["src_qp"])
    return bytes(link / ip / UDP(sport=packet["udp_port"], dport=4791, chksum=0) / bth / CNPPadding())


def cnps_of(notified: Iterable[tuple[Word, int]], *codes: int) -> Counter[bytes]:
    """Scapy is slow, so it builds each frame once."""
    counts = Counter[int]()
    for packet, count in notified:
        counts[CNP_ADDRESS.pack(**{it.name: packet[it.name] for it in CNP_ADDRESS.fields})] += count
    return Counter({scapy_cnp(CNP_ADDRESS.unpack(word), *codes): count for word, count in counts.items()})


@bench_test
async def random_traffic_with_resets(dut: Dut) -> None:
    ports = Bench(dut)
    for changes, disturbance in (({}, 0.3), (EXTREME, 0)):
        ports.push("packet", **new_flow())
        model = await ports.begin(2, None, **changes)
        ports.disturb(disturbance)
        flows = [new_flow() for _ in range(30)]
        flows[1] = flows[0] | {"dst_qp": 7, "src_qp": 8, "told": 0}
        flows[0]["told"], flows[2]["told"] = 1, 0
        queue, asked = 0, []
        for _ in range(24):
            active = [*flows[:3], *random.sample(flows, random.choice([0, 0, 2, 25]))]
            queue = random.choice([queue, queue, 0, 30_000, 120_000, 250_000, 600_000, (1 << 24) - 1])
            size = random.choice([90, 300, 1122, 16_383])
            for _ in range(random.choice([20, 50])):
                flow, psn = random.choice(active), random.getrandbits(5)
                queue = min(queue + random.randrange(size), (1 << 24) - 1)
                ports.push(
                    "packet", **flow, bytes=size, queue=queue, psn=psn, ack_request=random.getrandbits(1)
                )
                asked.append((flow, psn))
                if random.random() < 0.4:
                    answer(ports, *random.choice(asked[-12:]))
                if random.random() < 0.03:
                    set_up(ports, flow, random.getrandbits(2), sender_asks=random.getrandbits(1))
                await ports.cycles(random.choice([1, 1, 1, 5]))
            await ports.cycles(random.choice([1, 1, 120]))
        record = await ports.rest()
        notified, overflows = check_marker(record, model)
        assert await ports.read("overflows") == overflows
        assert await ports.read("untracked") == model.untracked
        marks = sum(word["mark"] for word in ports.fields("verdict"))
        assert await ports.read("marks") == marks
        reached(min(marks, model.untracked) > 10, "marks and untracked packets")
        if ports.parameters.framer:
            frames = await ports.frames()
            assert Counter(frames) == cnps_of(notified)
            assert (await ports.read("cnps"), await ports.read("learnt")) == (
                len(frames),
                model.senders.learnt,
            )
            reached({packet["told"] for packet, _ in notified} == {0, 1}, "CNPs to told and learnt QPs")
            reached(
                max(count for _, count in notified) > 1 and model.senders.learnt > 5, "trains and lessons"
            )
            wrpcap("cnps.pcap", [Raw(frame) for frame in frames], linktype=1)


def near(value: int, bits: int) -> int:
    """Often on either side of a threshold."""
    return min(
        max(value + random.choice([-1, 1]) * any_size(value.bit_length() + 1) // 2, 0), (1 << bits) - 1
    )


@bench_test
async def any_values_in_the_registers(dut: Dut) -> None:
    """Times are of one scale in each round, or nothing would be due. Queues keep near the thresholds."""
    ports = Bench(dut)
    slots = ports.settings.SLOTS
    times = [name for name, slot in slots.items() if slot.unit == "ticks"]
    for scale in [40, 60, 100, 200] * 4 + [1500]:
        raw = any_values(slots)
        raw |= {name: min(random.randint(16, scale), (1 << slots[name].width) - 1) for name in times}
        raw |= {"max_age": random.randint(scale, 6 * scale), "period": random.randint(scale // 2, 2 * scale)}
        raw |= {"selectivity": random.randrange(300), "byte_time": any_size(random.choice([3, 17]))}
        raw |= {"young_bytes": any_size(random.choice([16, 29]))}
        model = await ports.begin(1, raw)
        levels = [raw[name] for name in ("target", "young_queue", "alarm_queue", "storm_queue")]
        flows, asked, size = [new_flow() for _ in range(random.choice([2, 4, 24]))], [], any_size(14)
        for _ in range(16):
            ports.stalls["verdict"], level = random.choice([0, 0, 0.7]), random.choice(levels)
            for _ in range(random.choice([4, 16, 40])):
                flow, psn = random.choice(flows), random.getrandbits(24)
                fields = {"bytes": near(size, 14), "queue": near(level, 24), "psn": psn}
                ports.push("packet", **flow, **fields, ack_request=random.getrandbits(1))
                asked.append((flow, psn ^ (random.random() < 0.2) << random.randrange(24)))
                if random.random() < 0.3:
                    answer(ports, *random.choice(asked[-12:]))
            await ports.cycles(random.randint(1, min(scale, 1000)))
        notified, _ = check_marker(await ports.rest(), model)
        if ports.parameters.framer:
            frames, wanted = (
                Counter(await ports.frames()),
                cnps_of(notified, raw["cnp_dscp"], raw["cnp_priority"]),
            )
            cut_short = await ports.read("cut_trains")
            assert set(frames) == set(wanted) and frames <= wanted
            assert cut_short <= (wanted - frames).total() <= 7 * cut_short


@long_test
async def budgets_of_any_size(dut: Dut) -> None:
    """The gains suit the load of each round, so that the budget runs out among flows of like rates."""
    ports = Bench(dut)
    slots = ports.settings.SLOTS
    for round_ in range(30):
        size, count = (16_000 if round_ % 5 == 0 else any_size(14) | 1), random.choice([3, 8])
        period = random.randint(260, 600) if round_ % 5 == 0 else random.randint(20, 70)
        share, queue = any_size(16) | 64, any_size(22) | 64
        cost = max(size * 4096 // count * share >> 16, 1)
        raw = any_values(slots) | {"period": period, "cut_share": share, "target": random.randrange(queue)}
        raw |= {name: far_off(random.randint(16, 90), 12) | 16 for name in ("span", "hold_off", "cut_period")}
        raw |= {"byte_time": any_size(3), "selectivity": random.randrange(280), "max_age": 20 * period}
        raw |= {
            "queue_gain": (cost << 8) // queue * random.randint(0, 3),
            "drain_limit": random.randint(1, 8) * cost,
        }
        raw |= {
            "excess_gain": (cost << 8) // (size * period) * random.randint(0, 6),
            "young_queue": near(queue, 24),
        }
        raw |= {
            "capacity": random.randint(size * period // 3, size * period),
            "young_bytes": any_size(9) * size,
        }
        raw |= {
            "overload_bytes": random.randrange(size * period),
            "alarm_queue": 3 * queue,
            "storm_queue": 4 * queue,
        }
        raw = {name: min(max(raw[name], slot.least), (1 << slot.width) - 1) for name, slot in slots.items()}
        model, flows = await ports.begin(1, raw), [new_flow(told=0) for _ in range(count)]
        for _ in range(max(3 * period, 400)):
            fields = {"bytes": size + random.randint(0, size // 50), "queue": near(queue, 24)}
            ports.push("packet", **random.choice(flows), **fields)
        check_marker(await ports.rest(40), model)


@bench_test
async def like_flows_share_a_tight_budget(dut: Dut) -> None:
    """Every rate is near the mean and a period pays for a few CNPs, so the low bits decide."""
    ports = Bench(dut)
    slots, is_pacc = ports.settings.SLOTS, ports.settings is PaccSettings
    marks = []
    for size, cut_share in (1, 1500), (3, 900), (40, 9000), (1000, 9000), (15_000, 300), (200, 60_000):
        flows = [new_flow(told=0) for _ in range(8)]
        cost = size * 4096 // len(flows) * (cut_share if is_pacc else 1 << 15) >> 16
        raw = {"period": 40, "span": 60, "hold_off": 16, "byte_time": 0, "selectivity": 250}
        raw |= {"queue_gain": max(cost // 4, 1), "excess_gain": cost // 50 * is_pacc, "drain_limit": 4 * cost}
        raw |= {"young_bytes": 40 * size, "cut_share": cut_share, "target": 1000, "young_queue": 3000}
        raw |= {"capacity": 20 * size, "overload_bytes": 2 * size, "alarm_bytes": 0, "hold_bytes": 0}
        raw = {name: min(raw[name], (1 << slots[name].width) - 1) for name in raw.keys() & slots.keys()}
        model = await ports.begin(1, raw)
        for index in range(1200):
            fields = {"bytes": size + random.randint(0, size // 20), "queue": random.randint(1000, 5000)}
            ports.push("packet", **flows[index % len(flows)], **fields)
        check_marker(await ports.rest(), model)
        marks.append(await ports.read("marks"))
    reached(max(marks) < 600 and sum(map(bool, marks)) >= 4, "a few marks at most sizes")


@bench_test
async def flows_are_held_until_they_grow_old(dut: Dut) -> None:
    """The load wanders about each of its thresholds, and long calms leave time for holds and releases."""
    ports = Bench(dut)
    raw = {"period": 32, "span": 16, "hold_off": 20, "cut_period": 16, "max_age": 300, "young_bytes": 10**6}
    raw |= {"hold_from": 40, "hold_late": 60, "hold_until": 80, "release_gap": 16, "storm_queue": 10**7}
    raw |= {"capacity": 3000, "overload_bytes": 300, "hold_bytes": 2900, "alarm_bytes": 2000}
    raw |= {"fast_rate": 20 << 12, "queue_gain": 300, "drain_limit": 200 << 12, "byte_time": 8}
    raw |= {"fade": 70_000, "g": 900} if ports.settings is NetccSettings else {}
    model = await ports.begin(1, raw)
    flows, trains = [new_flow(told=number > 0) for number in range(4)], set()
    for _ in range(80):
        size, active = random.choice([50, 90, 100, 110, 140, 180]), flows[: random.choice([2, 4, 4])]
        queue = random.choice([0, 0, 0, 40_000, 70_000, 130_000, 400_000, 800_000])
        for _ in range(random.choice([40, 160])):
            ports.push(
                "packet", **random.choices(active, [4, 4, 2, 1][: len(active)])[0], bytes=size, queue=queue
            )
        await ports.until(lambda: not ports.waiting("packet"))
        trains |= {word["notified"] for word in ports.fields("verdict")[-160:]}
    check_marker(await ports.rest(), model)
    reached(max(entry.rounds for entry in model.table.entries) > 1, "a second round")
    reached(len(trains) > 2 or not ports.parameters.framer, "trains of several lengths")


@bench_test
async def lessons_that_cross_contradict_and_go_stale(dut: Dut) -> None:
    """Few QPs, PSNs and IDs, so that all can be mistaken for each other. Three QPs share a row of the map."""
    ports = Bench(dut)
    raw = {"cut_period": 16, "answer_time": 30, "byte_time": 0, "alarm_queue": 0, "alarm_bytes": 0}
    model = await ports.begin(1, raw | {"hold_bytes": 0, "selectivity": 0})
    base = new_flow(told=0)
    flows = [base | {"dst_qp": qp, "src_qp": sender} for qp in (1, 2, 32, 1024) for sender in (7, 7, 7, 8)]
    zones = [0] * 12 + [1, 2, 255]
    for _ in range(1500):
        flow, psn = random.choice(flows), random.choice(zones) << 16 | random.getrandbits(5)
        kind = random.random()
        if kind < 0.5:
            ports.push("packet", **flow, bytes=100, queue=9, psn=psn, ack_request=random.random() < 0.3)
        elif kind < 0.92:
            answer(ports, flow, psn)
        else:
            message = {"is_reply": random.random() < 0.8, "outgoing": random.getrandbits(1)}
            message |= {"qp": flow["src_qp" if message["outgoing"] else "dst_qp"]}
            request = random.choice([2, 1 << 25, 0x9000_0001])
            ports.push(
                "setup", sender_ip=base["src_ip"], receiver_ip=base["dst_ip"], request=request, **message
            )
        await ports.cycles(1)
    notified, _ = check_marker(await ports.rest(), model)
    assert await ports.read("learnt") == model.senders.learnt
    if ports.parameters.framer:
        assert Counter(await ports.frames()) == cnps_of(notified)
        reached(model.senders.learnt > 20, "20 lessons")


@bench_test
async def rdma_cm_teaches_for_as_long_as_it_can_be_trusted(dut: Dut) -> None:
    """No ACK ever confirms the lesson, so after so many notices the flow gets marks."""
    ports = Bench(dut)
    ports.needs_framer()
    model = await ports.begin(1, {"cut_period": 16, "byte_time": 0}, alarm_load=0, alarm_queue=0)
    flow = new_flow(told=0)
    set_up(ports, flow, random.getrandbits(32))
    await ports.cycles(300)
    for _ in range(UNCONFIRMED + 2):
        ports.push("packet", **flow | {"src_qp": 0}, bytes=100, queue=1, psn=0x345678)
        await ports.cycles(20)
    check_marker(await ports.rest(), model)
    assert [word["mark"] for word in ports.fields("verdict")] == [0] * UNCONFIRMED + [1, 1]
    assert await ports.frames() == [scapy_cnp(flow)] * UNCONFIRMED


@bench_test
async def a_train_is_spaced_by_the_cut_period(dut: Dut) -> None:
    ports = Bench(dut)
    ports.needs_framer()
    await ports.begin(1, {"cut_period": 50}, alarm_load=0)
    ports.push("packet", **new_flow(told=1), bytes=100, queue=3_000_000)
    await ports.cycles(600)
    ends = frame_ends(ports)
    assert len(ends) == 8 and all(50 <= later - earlier <= 65 for earlier, later in pairwise(ends))


@bench_test
async def counters_count_far(dut: Dut) -> None:
    """With its rows of the table full, every packet of a further flow is marked."""
    ports = Bench(dut)
    await ports.begin(1, max_age=2_000_000)
    flow = new_flow(told=0)
    for number in range(ROWS * WAYS):
        ports.push("packet", **new_flow(number % ROWS, told=0))
    await ports.quiet()
    await count_far(ports, ["marks", "untracked"], "packet", **flow, queue=60_000)


@bench_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    await check_registers(Bench(dut))


@bench_test
async def marks_give_way_to_cnps_once_an_ack_is_seen(dut: Dut) -> None:
    """Two of the flows ask for ACKs of the same PSN between the same hosts, so neither may learn."""
    ports = Bench(dut)
    ports.needs_framer()
    await ports.begin(1, alarm_load=0, alarm_queue=0)
    alone, twin = new_flow(told=0), new_flow(told=0)
    flows = [alone, twin, twin | {"dst_qp": 5, "src_qp": 6}]
    for step in range(2):
        for flow in flows:
            ports.push("packet", **flow | {"src_qp": 0}, bytes=100, queue=1, psn=9, ack_request=1)
        await ports.cycles(10)
        for flow in flows[: 3 * (1 - step)]:
            answer(ports, flow, 9)
        await ports.cycles(40)
    assert [word["mark"] for word in ports.fields("verdict")] == [1, 1, 1, 0, 1, 1]
    assert await ports.frames() == [scapy_cnp(alone)]


@bench_test
async def a_blocked_cnp_port_never_stalls_the_packets(dut: Dut) -> None:
    ports = Bench(dut)
    ports.needs_framer()
    model = await ports.begin(1, alarm_load=0)
    ports.stalls["cnp"] = 1
    flows = [new_flow(told=1) for _ in range(8)]
    for index in range(800):
        ports.push("packet", **flows[index % 8], bytes=100, queue=10**6)
    await ports.cycles(830)
    assert len(ports.seen["verdict"]) == 800
    ports.tick_every = 0
    record = await ports.rest(1)
    _, overflows = check_marker(record, model)
    assert await ports.read("overflows") == overflows > 50
    await ports.cycles(200)
    assert {later - earlier for earlier, later in pairwise(frame_ends(ports))} == {
        CNP_CYCLES[ports.parameters.width]
    }


@long_test
async def a_reset_leaves_nothing_behind(dut: Dut) -> None:
    ports = Bench(dut)

    async def stir() -> None:
        await ports.begin(1, {"cut_period": 16}, alarm_load=0)
        for _ in range(100):
            flow = new_flow()
            ports.push("packet", **flow, bytes=100, queue=10**6, ack_request=1)
            if random.random() < 0.2:
                answer(ports, flow, 0)
        await ports.cycles(20)

    await check_resets(ports, stir, times=4)
