"""The DCQCN core against its models."""

import random

from rocekit.congestion.scoreboard import check_dcqcn
from rocekit.verify.congestion.recording import Recorded, any_connections
from rocekit.verify.testbench.given import Dut, given
from rocekit.verify.testbench.limits import allow, bench_test, long_test, reached
from rocekit.verify.testbench.registers import any_size, any_values, check_counters, check_registers, far_off
from rocekit.verify.testbench.resets import check_resets
from rocekit_spec.congestion.codes import Control
from rocekit_spec.congestion.dcqcn import PERIOD_BITS, DcqcnSettings
from rocekit_spec.congestion.parameters import NicParameters

LINK = NicParameters()
QUICK = {"alpha_period": 200, "cut_period": 1000, "increase_period": 3000, "cnp_interval": 1000}
SETTINGS = {
    "timers": DcqcnSettings(**QUICK, g=1 / 16, additive=10**9, hyper=5 * 10**9),
    "bytes": DcqcnSettings(**QUICK | {"cut_period": 0}, increase_bytes=20_000, fast_steps=2, g=0.5),
    "extreme": DcqcnSettings(**QUICK, g=0, additive=10**12, hyper=10**12, min_rate=10**10, fast_steps=0),
}


def scan_cycles() -> int:
    """From one look at a connection's timer to the next."""
    return given(NicParameters).connections


async def finish(ports: Recorded, registers: dict[str, int]) -> None:
    record, acted = await ports.rest(), -1
    allow(100 * scan_cycles())
    while acted != (acted := len(ports.seen["reaction_trace"])):  # Late timers catch up, a step a scan.
        await ports.cycles(scan_cycles() + 40)
    check_dcqcn(record, registers)
    counts = {"marks": len(ports.seen["marked"]), "notifications": len(ports.seen["notify"])}
    await check_counters(ports, counts, unknown=["cnps", "cuts", "increases"])
    opens = sum(it["control"] != Control.LCC for it in ports.fields("open"))
    assert await ports.read("cuts") + await ports.read("increases") == len(ports.seen["limit"]) - opens
    assert await ports.read("cuts") <= await ports.read("cnps") <= len(ports.seen["cnp"])


@bench_test
async def random_events_with_resets(dut: Dut) -> None:
    ports = Recorded(dut)
    busy, *others = any_connections(4)
    for settings, disturbance in zip(SETTINGS.values(), (0.3, 0, 0.7), strict=True):
        ports.push("cnp", connection=1)
        registers = settings.registers(LINK)
        await ports.start(registers, tick_every=2)
        ports.disturb(disturbance)
        for connection in busy, *others[:2]:
            ports.push("open", connection=connection, control=Control.DCQCN)
        for burst in range(200):
            if burst >= 30 and min(await ports.read("cuts"), await ports.read("increases")) > 10:
                break
            for _ in range(random.choice([1, 3, 30])):
                connection = random.choice([busy, busy, *others])
                ports.push("marked", connection=connection)
                ports.push("sent", connection=connection, bytes=random.choice([0, 1100, 16_383]))
                if random.random() < 0.3:
                    ports.push("cnp", connection=connection)
                if random.random() < 0.02:
                    ports.push("open", connection=connection, control=random.choice([0, 1, 1, 1, 2, 3]))
            await ports.idle(random.choice([5, 30, 120 + scan_cycles()]))
        await finish(ports, registers)
        reached(min(await ports.read("cuts"), await ports.read("increases")) > 10, "cuts and increases")
        reached(10 < len(ports.seen["notify"]) < len(ports.seen["marked"]), "marks with and without a CNP")


@long_test
async def any_values_in_the_registers(dut: Dut) -> None:
    """Times and sizes are of one scale in each round, so that each comes due between the other events."""
    ports, connections = Recorded(dut), any_connections(2)
    for round_ in range(72):
        registers, size = any_values(DcqcnSettings.SLOTS), 1 + any_size(14) // 2
        for name in "cut_period", "increase_period", "cnp_interval":
            registers[name] = far_off(random.randint(12, 60) + scan_cycles(), PERIOD_BITS) | 16
        registers |= {
            "alpha_period": far_off(random.randint(1, 12), 16, 0.1) or 1,
            "fade": any_size(17) | random.getrandbits(10),
            "increase_bytes": far_off(random.randint(1, 3) * size, 28) * (round_ % 4 > 0),
            "fast_steps": random.choice([0, 1, 2, 3, random.getrandbits(4)]),
            "link_rate": random.getrandbits(random.choice([24, 24, 22, 12])) | 1,
        }
        for name in "min_rate", "additive", "hyper":
            registers[name] = max(
                registers["link_rate"] * random.getrandbits(16) >> random.randint(18, 26), 1
            )
        allow(1000)
        await ports.start(registers, tick_every=1)
        for connection in connections:
            ports.push("open", connection=connection, control=Control.DCQCN)
        for _ in range(8):
            ports.stalls["limit"] = ports.stalls["notify"] = random.choice([0, 0, 0.95])
            chance = random.choice([0, 0.1, 0.7])
            for _ in range(random.choice([4, 20])):
                connection = random.choice(connections)
                ports.push("marked", connection=connection)
                ports.push("sent", connection=connection, bytes=max(size + random.randint(-2, 2), 0))
                if random.random() < chance:
                    ports.push("cnp", connection=connection)
                await ports.cycles(random.choice([1, 1, 8]))
            if round_ % 3 == 0:  # Time for the later stages of recovery, and for alpha to fade.
                await ports.idle(random.choice([0, 0, 400]))
        await finish(ports, registers)


@long_test
async def a_reset_leaves_nothing_behind(dut: Dut) -> None:
    ports = Recorded(dut)

    async def stir() -> None:
        await ports.start({"cnp_interval": 0, "cut_period": 0}, tick_every=1)
        for connection in any_connections(60):
            ports.push("open", connection=connection, control=Control.DCQCN)
            ports.push("marked", connection=connection)
            ports.push("cnp", connection=connection)

    await check_resets(ports, stir, times=16)


@bench_test
async def an_idle_connection_recovers_by_itself(dut: Dut) -> None:
    ports = Recorded(dut)
    (connection,) = any_connections(1)
    await ports.start(SETTINGS["timers"].registers(LINK), tick_every=1)
    ports.push("open", connection=connection, control=Control.DCQCN)
    await ports.cycles(30)
    ports.push("cnp", connection=connection)
    await ports.idle(1100 + 25 * scan_cycles())
    rates = [word["rate"] / LINK.link_rate for word in ports.fields("limit")]
    assert [round(rate, 3) for rate in rates[:4]] == [1, 0.5, 0.75, 0.875]
    assert rates[-1] == 1


@long_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    await check_registers(Recorded(dut))
