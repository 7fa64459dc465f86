"""PACC and NetCC on both sides of the edges of their decisions."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from rocekit.congestion.scoreboard import MarkerEvent, check_marker, marker_events, marker_verdicts
from rocekit.harness.scoreboard import Word
from rocekit.verify.congestion.marker_regression import Bench, answer, answer_to, cnps_of, near, new_flow
from rocekit.verify.testbench.edges import find_edge
from rocekit.verify.testbench.given import Dut
from rocekit.verify.testbench.limits import allow, far_bits, long_test, reached, skip_unless
from rocekit.verify.testbench.registers import any_size, any_values
from rocekit_spec.congestion.codes import SENDERS_AN_ENTRY, WAYS, ZONE_SHIFT, Event
from rocekit_spec.congestion.hosts import host_pair

_PACKETS, _PIPELINE, _SIFTED = 160, 30, 80
_FIELDS = {"queue": 24, "bytes": 14}
_LIFTED = "hold_bytes", "hold_until", "young_bytes", "storm_queue", "max_age"


@dataclass(frozen=True)
class Scene:
    """The registers, each event with its time once that is known, and the cycles that follow each."""

    registers: Word
    events: list[MarkerEvent]
    gaps: list[int]

    @property
    def packets(self) -> list[int]:
        return [at for at, (kind, _, _) in enumerate(self.events) if kind == Event.PACKET]

    def changed(self, name: str, at: int, value: int) -> Self:
        """A register, or a field of the packet ``at``."""
        if name in self.registers:
            return replace(self, registers=self.registers | {name: value})
        events, (kind, now, word) = list(self.events), self.events[at]
        events[at] = kind, now, word | {name: value}
        return replace(self, events=events)


def draw_scene(ports: Bench, silence: int) -> Scene:
    """Sizes and queues are of any scale, and the thresholds and gains suit them. One gap is long."""
    slots, uniform = ports.settings.SLOTS, random.uniform
    size, queue, pace = any_size(14) | 8, any_size(23) | 64, random.choice([1, 1, 2, 3])
    flows = [new_flow(told=random.random() < 0.5) for _ in range(random.choice([2, 3, 5, 8, 20]))]
    period, share = random.randint(16, 40) * pace, any_size(16) | 256
    load, cost = size * period / pace, size * 4096 / pace / len(flows) * share / 65_536
    times = [name for name, slot in slots.items() if slot.unit == "ticks"]
    values: dict[str, float] = {name: uniform(16, 50 * pace) for name in times}
    values |= {name: uniform(16, 20 * pace) for name in ("span", "hold_off", "cut_period")}
    values |= {"period": period, "max_age": uniform(40, 200) * pace, "hold_until": uniform(30, 90) * pace}
    values |= {"target": uniform(0.2, 1) * queue, "young_queue": uniform(0.4, 1.2) * queue}
    values |= {"alarm_queue": uniform(0.7, 2.5) * queue, "storm_queue": uniform(1.8, 3) * queue}
    values |= {"capacity": uniform(0.4, 1) * load, "overload_bytes": uniform(0, 0.3) * load}
    values |= {"alarm_bytes": uniform(0, 0.9) * load, "hold_bytes": uniform(0.5, 1.1) * load}
    values |= {"fast_rate": uniform(0.5, 2) * size * 4096 / pace / len(flows), "cut_share": share}
    values |= {"young_bytes": uniform(0, 2) * size * _PACKETS / len(flows), "selectivity": uniform(100, 300)}
    values |= {"queue_gain": uniform(0, 2000) * cost / queue, "drain_limit": uniform(0, 4) * cost}
    values |= {"excess_gain": uniform(0, 500) * cost / max(load, queue), "g": share / 4}
    values |= {"byte_time": uniform(0, 40) * pace * 65_536 / queue, "fade": uniform(0, 200_000) / pace}
    registers = any_values(slots)
    for name in values.keys() & slots.keys():
        registers[name] = min(max(round(values[name]), slots[name].least), (1 << slots[name].width) - 1)

    events: list[MarkerEvent] = []
    asked: list[Word] = []
    for _ in range(_PACKETS):
        flow, psn = random.choice(flows), random.getrandbits(24)
        fields = {"bytes": near(size, 14), "queue": near(queue, 24), "ack_request": random.getrandbits(1)}
        events.append((Event.PACKET, 0, flow | fields | {"psn": psn}))
        asked.append(answer_to(events[-1][2]))
        if random.random() < 0.05:
            events.append((Event.ANSWER, 0, random.choice(asked[-40:])))
    gaps = [random.randint(1, 2 * pace - 1) for _ in events]
    gaps[random.randrange(len(gaps) // 4, len(gaps) * 3 // 4)] += silence
    return Scene(registers, events, gaps)


def vary(ports: Bench, scene: Scene) -> Scene:
    """The queue comes and goes, many packets are answered, and some thresholds are out of reach."""
    slots, phase = ports.settings.SLOTS, random.randint(10, 40)
    lifted = {name: (1 << slots[name].width) - 1 for name in _LIFTED if random.random() < 0.6}
    events, gaps = list[MarkerEvent](), list[int]()
    for at in scene.packets:
        # A PSN far from its flow's last would undo what the answers teach.
        packet = scene.events[at][2] | {"psn": random.getrandbits(ZONE_SHIFT)}
        packet["queue"] *= at // phase % 2 == 0
        events.append((Event.PACKET, 0, packet))
        gaps.append(scene.gaps[at])
        if random.random() < 0.4:
            recent = [word for kind, _, word in events[-30:] if kind == Event.PACKET]
            events.append((Event.ANSWER, 0, answer_to(random.choice(recent))))
            gaps.append(1)
    return Scene(scene.registers | lifted, events, gaps)


async def play(ports: Bench, scene: Scene, count: int) -> list[MarkerEvent]:
    """The first ``count`` events, held against the model. Returns them with their times."""
    allow(1000 + 8 * count)
    model = await ports.begin(1, scene.registers)
    for (kind, _, word), gap in itertools.islice(zip(scene.events, scene.gaps, strict=True), count):
        ports.push("packet" if kind == Event.PACKET else "answer", **word)
        await ports.cycles(min(gap, _PIPELINE))
        if gap > _PIPELINE:
            await ports.until(lambda: len(ports.seen["verdict"]) == len(ports.seen["packet"]))
            ports.stalls["cnp"] = 1
            await ports.sleep(gap)
            ports.stalls["cnp"] = 0
    record = await ports.rest(_PIPELINE + 10)
    check_marker(record, model)
    return list(marker_events(record))


def predict(ports: Bench, scene: Scene, name: str, at: int, value: int) -> list[int]:
    scene = scene.changed(name, at, value)
    model = ports.model(ports.parameters.entries, scene.registers, framer=bool(ports.parameters.framer))
    return [verdict for _, verdict in marker_verdicts(scene.events, model)]


def edge_of(ports: Bench, scene: Scene, name: str, at: int = 0, *, is_least: bool = False) -> int | None:
    """With ``is_least``, only among a setting's lowest values, which the logic treats apart."""
    outcome, slot = partial(predict, ports, scene, name, at), ports.settings.SLOTS.get(name)
    if not slot:
        return find_edge(outcome, scene.events[at][2][name], 0, _FIELDS[name])
    if is_least:
        return find_edge(outcome, slot.least, slot.least, 2)
    return find_edge(outcome, scene.registers[name], slot.least, slot.width)


async def cross(ports: Bench, scene: Scene, name: str, at: int = 0, *, is_least: bool = False) -> bool:
    """Play both sides of an edge, up to the packet that it turns. Returns whether there was one."""
    if (edge := edge_of(ports, scene, name, at, is_least=is_least)) is None:
        return False
    sides = (predict(ports, scene, name, at, value) for value in (edge, edge + 1))
    turn = next(at for at, one, other in zip(scene.packets, *sides, strict=True) if one != other)
    for value in edge, edge + 1:
        await play(ports, scene.changed(name, at, value), turn + 1)
    return True


def deciding(ports: Bench) -> tuple[list[str], list[str]]:
    """The settings on which a verdict depends, and those of them that are times."""
    skip_unless(ports.parameters.entries <= 1024, "it needs 1,024 entries or fewer, since it resets so often")
    slots = ports.settings.SLOTS
    unused = ("cnp_",) if ports.parameters.framer else ("cnp_", "answer_time")
    settings = [name for name in slots if not name.startswith(unused)]
    return settings, [name for name in settings if slots[name].unit == "ticks"]


@long_test
async def each_setting_and_field_on_both_sides_of_an_edge(dut: Dut) -> None:
    ports, edges = Bench(dut), Counter[str]()
    settings, times = deciding(ports)
    for bits in [0] * 30 + [6, 7, 8, 9, 10, 11] * 2 + [12, 13, 14, far_bits() - 2]:
        scene = draw_scene(ports, random.randint(1 << bits, 2 << bits) if bits else 0)
        scene = replace(scene, events=await play(ports, scene, len(scene.events)))
        # Those that have had the fewest edges go first.
        names = sorted(random.sample(times if bits else settings, 10), key=edges.__getitem__)
        for name in names[: 3 if bits > 11 else 6] + [*_FIELDS, "drain_limit"] * (not bits):
            if await cross(ports, scene, name, random.choice(scene.packets)):
                edges[name] += 1
    reached(len(edges) >= len(settings) - 2, "an edge of nearly every setting")


@long_test
async def each_time_in_scenes_that_depend_on_it(dut: Dut) -> None:
    """Some matter in few scenes. The model alone sifts many, with the times that their gaps foretell."""
    ports, edges = Bench(dut), Counter[tuple[str, bool]]()
    times = deciding(ports)[1]
    wanted = [(name, False) for name in times]
    wanted += [(name, True) for name in times if not ports.settings.SLOTS[name].least]
    for _ in range(_SIFTED):
        scene = vary(ports, draw_scene(ports, 0))
        foretold = zip(scene.events, itertools.accumulate(scene.gaps, initial=0), strict=False)
        sketch = replace(scene, events=[(kind, now, word) for (kind, _, word), now in foretold])
        allow(0)  # Simulated time stands still while the model sifts, which is no stall.
        for name, is_least in wanted:
            if edges[name, is_least] < 4 and edge_of(ports, sketch, name, is_least=is_least) is not None:
                played = replace(scene, events=await play(ports, scene, len(scene.events)))
                edges[name, is_least] += await cross(ports, played, name, is_least=is_least)
    reached(all(edges[name, False] for name in times), "an edge of every time")


def twin_of(flow: Word, change: int) -> Word:
    """A flow from another address, whose hosts' hash differs in just those bits. The hash is linear."""
    zero, basis = host_pair(0, 0), list[tuple[int, int]]()

    def reduced(hashed: int, address: int) -> tuple[int, int]:
        for other, its_address in basis:
            if hashed ^ other < hashed:
                hashed, address = hashed ^ other, address ^ its_address
        return hashed, address

    for bit in range(32):
        basis.append(reduced(host_pair(1 << bit, 0) ^ zero, 1 << bit))
    return flow | {"src_ip": flow["src_ip"] ^ reduced(change, 0)[1]}


@long_test
async def twins_in_one_row_are_told_apart(dut: Dut) -> None:
    """Their signatures differ in one bit, and in the low bit that cancels it in the row of some table."""
    ports = Bench(dut)
    entries, raw = (
        ports.parameters.entries,
        {"cut_period": 16, "byte_time": 0, "alarm_queue": 0, "max_age": 90},
    )
    for rows in entries // WAYS, entries, entries * SENDERS_AN_ENTRY // 2:
        model = await ports.begin(1, raw | {"alarm_bytes": 0, "answer_time": 80}, selectivity=0)
        for bit in range(32):
            flow, psn = new_flow(told=0), random.getrandbits(24)
            twin = twin_of(flow, 1 << bit | (bit < 24) << bit % (rows.bit_length() - 1))
            for answered in twin, flow, twin:
                for each in random.sample([flow, twin], 2):
                    ports.push("packet", **each, bytes=100, queue=9, psn=psn, ack_request=each is flow)
                await ports.cycles(4)
                answer(ports, answered, psn)
                await ports.cycles(24)
        notified, _ = check_marker(await ports.rest(), model)
        assert await ports.read("learnt") == model.senders.learnt
        if ports.parameters.framer:
            assert Counter(await ports.frames()) == cnps_of(notified)


@long_test
async def cnps_carry_any_codes(dut: Dut) -> None:
    ports = Bench(dut)
    ports.needs_framer()
    for _ in range(8):
        dscp, priority = random.getrandbits(6), random.getrandbits(3)
        raw = {"cnp_dscp": dscp, "cnp_priority": priority, "cut_period": 16}
        model = await ports.begin(1, raw, alarm_load=0)
        for _ in range(12):
            ports.push("packet", **new_flow(told=1), bytes=100, queue=3_000_000)
        ports.disturb(0.3)
        notified, _ = check_marker(await ports.rest(), model)
        assert notified and Counter(await ports.frames()) == cnps_of(notified, dscp, priority)
