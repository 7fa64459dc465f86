"""The traffic generator's Verilog against its model."""

import random
from collections.abc import Sequence

import cocotb

from rocekit.infiniband.driver import traffic_setup
from rocekit.verify.infiniband import port_rules, reference, stimulus
from rocekit.verify.testbench.given import Dut, given, seeded
from rocekit.verify.testbench.limits import bench_test, far_bits, long_test, reached
from rocekit.verify.testbench.ports import Ports
from rocekit.verify.testbench.registers import any_size, check_counters, check_registers, far_off
from rocekit.verify.testbench.resets import check_resets
from rocekit_spec.infiniband.parameters import FRACTION_BITS, LAP_BITS, TIME_BITS, TrafficParameters
from rocekit_spec.infiniband.schedule import Schedule


def schedule_of(streams: Sequence[tuple[int, int, int, int]], period: int, laps: int) -> Schedule:
    """Of as many of the streams as the core has entries. Each is its payload, start, stop and interval."""
    rng, room = seeded(), given(TrafficParameters).entries
    source = random.getrandbits(16)
    entries = [stimulus.any_entry(rng, source, it[0], it[1:]) for it in streams[:room]]
    return Schedule(entries, period, laps, given(TrafficParameters).tick_ns)


async def load(ports: Ports, schedule: Schedule, tick_every: int) -> Ports:
    ports.tick_every = tick_every
    await ports.reset()
    setup = traffic_setup(schedule, schedule.entries[0].source, given(TrafficParameters))
    for word in setup.words:
        ports.push("load", word)
    await ports.write(**setup.registers)
    await ports.until(lambda: not ports.waiting("load"))
    return ports


async def play(ports: Ports, schedule: Schedule, cycles: int) -> list[tuple[int, int, int]]:
    """Returns each packet's entry, lap and tick."""
    for name in ("trace", "packets"):
        ports.seen[name].clear()
    before = await ports.read("packets")
    await ports.until(lambda: ports.cycle % ports.tick_every == 0)
    ports.push("command", run=1)
    await ports.cycles(cycles)
    ports.push("command", run=0)
    ports.disturb(0)
    beats = -1
    while beats != (beats := len(ports.seen["packets"])):
        await ports.cycles(30)
    packets = reference.packets_of(given(TrafficParameters).data_bits, ports.seen["packets"])
    reference.check_traffic(schedule.entries, ports.fields("trace"), packets)
    port_rules.check_generated(packets)
    await check_counters(ports, {"packets": before + len(packets), "stalls": ports.stalled["packets"]})
    return [(look["entry"], look["lap"], look["now"]) for look in ports.fields("trace")]


@bench_test
async def every_packet_leaves_in_its_tick_and_a_second_run_is_the_same(dut: Dut) -> None:
    schedule = schedule_of([(0, 0, 10, 300), (8, 2, 7, 200), (12, 5, 10, 700)], period=10, laps=2)
    ports = await load(Ports(dut), schedule, tick_every=32)
    first = await play(ports, schedule, 32 * 23)
    assert sorted(first) == reference.on_time(schedule)
    packets = list(ports.seen["packets"])
    assert await play(ports, schedule, 32 * 23) == first
    assert ports.seen["packets"] == packets


@bench_test
async def follows_the_model_under_back_pressure_and_a_throttle(dut: Dut) -> None:
    streams = [
        (4 * random.randrange(24), random.randrange(20), 90, interval) for interval in (0, 900, 3000, 77)
    ]
    schedule = schedule_of(streams, period=100, laps=0)
    ports = await load(Ports(dut), schedule, tick_every=3)
    entries = range(len(schedule.entries))
    ports.disturb(0.3)
    ports.gaps["pace"] = 0.98
    for _ in range(12):
        ports.push("pace", entry=random.choice(entries), spacing=random.choice([0, 5000, 9000]))
    looks = await play(ports, schedule, 1200)
    assert {look[0] for look in looks} == set(entries) and looks[-1][1] == 3
    assert {(look["entry"], look["spacing"]) for look in ports.fields("trace") if look["spacing"]} <= {
        (pace["entry"], pace["spacing"]) for pace in ports.fields("pace")
    }
    reached(any(look["spacing"] for look in ports.fields("trace")), "a throttled packet")


@bench_test
async def one_entry_fills_the_link_until_a_reset(dut: Dut) -> None:
    schedule = schedule_of([(0, 0, 1000, 0)], period=1000, laps=1)
    ports = await load(Ports(dut), schedule, tick_every=2)
    await play(ports, schedule, 400)
    assert len(ports.seen["packets"]) > 390
    ports.push("command", run=1)
    await ports.cycles(30)
    await ports.reset()
    await ports.cycles(30)
    assert not ports.seen["packets"] and await ports.read("running") == 0


@bench_test
async def every_entry_has_its_turn(dut: Dut) -> None:
    count = given(TrafficParameters).entries
    schedule = schedule_of([(0, 0, 10_000, 10_000 << FRACTION_BITS)] * count, period=10_000, laps=1)
    ports = await load(Ports(dut), schedule, tick_every=32)
    looks = await play(ports, schedule, 10 * count)
    assert sorted(entry for entry, _, _ in looks) == list(range(count))


@long_test
async def any_values_in_the_schedule(dut: Dut) -> None:
    """Each time comes within the run, or else is such a time with one high bit, and must not."""
    ports = Ports(dut)
    for _ in range(14):
        times = [(random.randrange(4), random.randint(4, 9), random.randint(300, 700)) for _ in range(2)]
        streams = [(4 * random.randrange(8), *(far_off(it, TIME_BITS, 0.3) for it in one)) for one in times]
        period, laps = far_off(8, TIME_BITS) or 8, far_off(1, LAP_BITS, 0.4) or 1
        schedule = schedule_of(
            [(size, start, stop, gap | 256) for size, start, stop, gap in streams], period, laps
        )
        await load(ports, schedule, tick_every=32)
        looks = await play(ports, schedule, 32 * 12 + 20)
        # The run is stopped within its thirteenth tick.
        cut = [it._replace(stop=min(it.stop, period, 12)) for it in schedule.entries]
        wanted = reference.on_time(schedule._replace(entries=cut, laps=min(laps, 12)))
        assert sorted(it for it in looks if it[1] * period + it[2] < 12) == [
            it for it in wanted if it[1] * period + it[2] < 12
        ]


@long_test
async def packets_of_any_length_through_many_laps(dut: Dut) -> None:
    """In the last round the PSNs and the laps count far."""
    ports = Ports(dut)
    for longest, period, cycles in *[(10, 1000, 150)] * 3, *[(5, 300, 100)] * 6, (0, 12, 4000):
        streams = [
            (4 * any_size(longest) if longest else 0, 0, period, 0) for _ in range(4 if longest else 1)
        ]
        schedule = schedule_of(streams, period, laps=0)
        await load(ports, schedule, tick_every=1)
        ports.disturb(0.3 * bool(longest))
        looks = await play(ports, schedule, cycles)
    assert sorted({lap for _, lap, _ in looks}) == list(range(looks[-1][1] + 1)) and looks[-1][1] > 300


@long_test
async def fractions_of_a_tick_add_up(dut: Dut) -> None:
    ports = Ports(dut)
    for _ in range(2):
        schedule = schedule_of([(0, 0, 120, random.randint(256, 500)) for _ in range(4)], period=120, laps=1)
        await load(ports, schedule, tick_every=32)
        assert sorted(await play(ports, schedule, 32 * 122)) == reference.on_time(schedule)


@long_test
async def any_spacing_holds_back_its_entry(dut: Dut) -> None:
    """A spacing ends within the run, or else has one high bit too."""
    ports = Ports(dut)
    for bit in range(TIME_BITS):
        spacing = random.randint(256, 700) ^ 1 << bit | 256
        schedule = schedule_of([(0, 0, 8, 0)] * 2, period=8, laps=1)
        await load(ports, schedule, tick_every=32)
        for entry in range(len(schedule.entries)):
            ports.push("pace", entry=entry, spacing=spacing)
        await ports.until_taken()
        paced = schedule._replace(entries=[it._replace(interval=spacing) for it in schedule.entries])
        assert sorted(await play(ports, schedule, 32 * 9)) == reference.on_time(paced)
        assert {it["spacing"] for it in ports.fields("trace")} == {spacing}


@cocotb.parametrize(period=[20, 1 << 30])
@long_test
async def psns_laps_and_time_count_far(dut: Dut, period: int) -> None:
    """It runs unwatched, and is looked at now and then."""
    ports, width = Ports(dut), given(TrafficParameters).data_bits
    schedule = schedule_of([(0, 0, period, 0)] * 2, period, laps=0)
    await load(ports, schedule, tick_every=0)
    ports.push("command", run=1)
    await ports.cycles(10)
    for _ in range(18):
        await ports.sleep(random.randrange(1 << far_bits() - (5 if period == 20 else 3)) + 1)
        ports.disturb(0.3)
        for name in "trace", "packets":
            ports.seen[name].clear()
        await ports.until_seen("packets", 40)
        ports.disturb(0)
        last = ports.fields("trace")[-1]
        assert (last["lap"], last["now"]) == divmod(ports.ticks, period)
        # The first and the last may be cut.
        beats = ports.seen["packets"]
        ends = [at + 1 for at, it in enumerate(ports.fields("packets")) if it["last"]]
        psns: dict[int, int] = {}
        for packet in reference.packets_of(width, beats[ends[0] : ends[-1]]):
            psn = int.from_bytes(packet[17:20])
            (entry,) = (at for at, it in enumerate(schedule.entries) if it.packet(psn) == packet)
            assert psns.get(entry, psn - 1) == psn - 1
            psns[entry] = psn
        assert 0 <= await ports.read("packets") - sum(psns.values()) <= 16


@long_test
async def a_reset_leaves_nothing_behind(dut: Dut) -> None:
    ports = Ports(dut)

    async def stir() -> None:
        await load(ports, schedule_of([(0, 0, 1000, 0), (40, 0, 1000, 0)], period=1000, laps=0), tick_every=2)
        ports.push("command", run=1)
        await ports.cycles(15)

    await check_resets(ports, stir)


@long_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    await check_registers(Ports(dut))
