"""The throttle's Verilog against its model."""

import random

from rocekit.harness.scoreboard import Word
from rocekit.infiniband.driver import throttle_setup
from rocekit.verify.infiniband import reference, stimulus
from rocekit.verify.testbench.given import Dut, given, seeded
from rocekit.verify.testbench.limits import bench_test, far_bits, long_test, reached
from rocekit.verify.testbench.ports import Ports
from rocekit.verify.testbench.registers import any_size, check_registers, far_off
from rocekit.verify.testbench.resets import check_resets
from rocekit_spec.infiniband.congestion import CongestionSettings, Level
from rocekit_spec.infiniband.parameters import ThrottleParameters
from rocekit_spec.infiniband.streams import ThrottleLoad


async def start(ports: Ports, settings: CongestionSettings) -> list[int]:
    """Returns a list that gains the ticks so far, as each event is taken."""
    await ports.reset()
    ports.tick_every = 0
    await ports.idle(given(ThrottleParameters).flows)  # It clears a flow in each cycle.
    setup = throttle_setup(settings, given(ThrottleParameters))
    for word in setup.words:
        ports.push("load", word)
    await ports.until(lambda: not ports.waiting("load"))
    await ports.write(**setup.registers)
    ports.tick_every = 18
    ticks: list[int] = []
    ports.watchers = [lambda name, word: ticks.append(ports.ticks) if name == "event" else None]
    return ticks


def check_from_ports(settings: CongestionSettings, events: list[Word], answers: list[Word]) -> None:
    """Without the model: an index keeps its bounds, only a BECN raises it, and the gap is the table's."""
    indexes, limit = dict[int, int](), len(settings.table) - 1
    for event, answer in zip(events, answers, strict=True):
        level, key = settings.levels[event["level"]], event["level" if settings.by_level else "flow"]
        rise, least = level.increase * event["becn"], level.minimum
        assert (
            min(least + rise, limit) <= answer["index"] <= min(max(indexes.get(key, 0), least) + rise, limit)
        )
        indexes[key], (shift, multiplier) = answer["index"], divmod(settings.table[answer["index"]], 1 << 14)
        assert answer["gap"] == (event["packet_time"] >> shift) * multiplier


async def check(ports: Ports, settings: CongestionSettings, ticks: list[int]) -> list[int]:
    await ports.until(lambda: not ports.waiting("event") and len(ports.seen["answer"]) == len(ticks))
    answers = ports.fields("answer")
    counters = reference.check_throttle(settings, ports.fields("event"), answers)
    assert {name: await ports.read(name) for name in counters} == counters
    check_from_ports(settings, ports.fields("event"), answers)
    assert all(0 <= given - answer["now"] <= 2 for given, answer in zip(ticks, answers, strict=True))
    return [answer["index"] for answer in answers]


@bench_test
async def answers_as_the_model_does(dut: Dut) -> None:
    ports, rng, total = Ports(dut), seeded(), given(ThrottleParameters).flows
    for flows, by_level, chance in [(3, False, 0), (32, False, 0.3), (32, True, 0), (4, False, 0.2)]:
        settings = stimulus.any_settings(rng, 4, by_level=by_level)
        if flows == 3:
            settings = settings.with_levels(timer=1, increase=1, minimum=0)
        ports.disturb(chance)
        ticks = await start(ports, settings)
        numbers = random.sample(range(total), min(flows, total))
        for _ in range(500):
            event = stimulus.throttle_event(rng, len(numbers))
            ports.push("event", **event | {"flow": numbers[event["flow"]]})
        reached(len(set(await check(ports, settings, ticks))) > 3, "several indexes")


@bench_test
async def an_idle_flow_recovers_fully(dut: Dut) -> None:
    ports = Ports(dut)
    settings = CongestionSettings().with_levels(timer=1, increase=255)
    ticks = await start(ports, settings)
    ports.push("event", flow=5, level=9, becn=1)
    await ports.cycles(18 * 135)
    ports.push("event", flow=5, level=9)
    assert await check(ports, settings, ticks) == [127, 0]


@long_test
async def any_values_in_the_levels(dut: Dut) -> None:
    """A flow moves between levels, whose timers have expired unequally often. So the counts wrap."""
    ports, total = Ports(dut), given(ThrottleParameters).flows
    for round_ in range(6):
        levels = [Level(far_off(random.randint(1, 9), 16), any_size(8), any_size(8) // 2) for _ in range(16)]
        table = [random.getrandbits(16) for _ in range(random.choice([128, random.randint(1, 128)]))]
        settings = CongestionSettings(by_level=round_ == 2, levels=tuple(levels), table=tuple(table))
        ports.disturb(0.4 * (round_ % 2))
        ticks = await start(ports, settings)
        first = random.randrange(total)
        flows = {first ^ 1 << bit: random.getrandbits(4) for bit in range(total.bit_length() - 1)}
        for _ in range(25):
            some = random.sample(sorted(flows), 2)
            if random.random() < 0.3:
                flows[some[0]] = random.getrandbits(4)
            for flow in random.choices(some, k=10):
                fields = {"becn": random.random() < 0.3, "packet_time": any_size(16)}
                ports.push("event", flow=flow, level=flows[flow], **fields)
            await ports.cycles(random.choice([1, 10, 60]))
        await check(ports, settings, ticks)


@long_test
async def a_table_may_be_loaded_again_under_traffic(dut: Dut) -> None:
    """An entry is then read in the cycle in which it is written."""
    ports = Ports(dut)
    for _ in range(6):
        levels = tuple(Level(0, 0, level % 2) for level in range(16))
        settings = CongestionSettings(levels=levels, table=(random.getrandbits(16), random.getrandbits(16)))
        ticks, layout = await start(ports, settings), ports.streams["load"].layout
        entries = [it for it in ports.seen["load"] if layout.get(it, "kind") == ThrottleLoad.ENTRY]
        for _ in range(60):
            ports.push("load", random.choice(entries))
            ports.push("event", level=0, flow=0, packet_time=random.getrandbits(16))
            ports.push("event", level=1, flow=1, packet_time=random.getrandbits(16))
        await check(ports, settings, ticks)


@long_test
async def long_timers_expire_on_time(dut: Dut) -> None:
    ports = Ports(dut)
    levels = [Level(random.randint(1 << bits // 2, 2 << bits // 2), 127) for bits in range(2, 18)]
    settings = CongestionSettings(by_level=True, levels=tuple(levels))
    ticks = await start(ports, settings)
    for becn in 1, 0, 0, 0:
        for level in range(16):
            ports.push("event", level=level, becn=becn)
        await ports.cycles(18 * 130)
    await check(ports, settings, ticks)


@long_test
async def indexes_fall_rightly_after_long_sleeps(dut: Dut) -> None:
    """Before each tick that carries into a high bit, every flow's index is raised, so that its fall shows."""
    ports, most = Ports(dut), far_bits() - 4
    timers = [
        1,
        1,
        2,
        3,
        *(random.randint(1 << bits, 2 << bits) for bits in range(most - 12, most) if bits > 0),
    ]
    levels = [Level(timers[level % len(timers)], random.randint(30, 110)) for level in range(16)]
    table = tuple(random.getrandbits(16) for _ in range(128))
    settings = CongestionSettings(levels=tuple(levels), table=table)
    ticks = await start(ports, settings)
    total = given(ThrottleParameters).flows
    flows = random.sample(range(total), min(total, 32))
    ports.tick_every = 0
    for moment in sorted(
        {(1 << bits) * step for bits in range(6, most) for step in (1, 2, 3)} - {3 << most - 1}
    ):
        for sleep, becn in (moment - 9 - ports.ticks, 1), (4, 0), (12, 0):
            await ports.sleep(sleep, apart=18)
            for flow in flows:
                ports.push("event", flow=flow, level=flow % 16, becn=becn, packet_time=any_size(16))
            ports.disturb(random.choice([0, 0.5]))
            await ports.until(lambda: not ports.waiting("event") and len(ports.seen["answer"]) == len(ticks))
    await check(ports, settings, ticks)


@long_test
async def a_reset_leaves_nothing_behind(dut: Dut) -> None:
    ports, rng = Ports(dut), seeded()

    async def stir() -> None:
        await start(ports, stimulus.any_settings(rng, 4, by_level=False))
        for _ in range(60):
            ports.push("event", **stimulus.throttle_event(rng, 16))

    await check_resets(ports, stir, times=4)


@long_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    await check_registers(Ports(dut))
