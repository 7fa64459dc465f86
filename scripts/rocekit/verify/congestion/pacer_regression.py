"""The pacer against its model, and against a link that is too slow for what it is asked."""

import random
from collections import Counter
from collections.abc import Callable

from rocekit.congestion.scoreboard import check_pacer
from rocekit.harness.scoreboard import Record
from rocekit.verify.congestion.recording import Recorded, any_connections
from rocekit.verify.testbench.given import Dut, given
from rocekit.verify.testbench.limits import bench_test, long_test, reached
from rocekit.verify.testbench.registers import any_size, check_counters, check_registers, far_off
from rocekit.verify.testbench.resets import check_resets
from rocekit_sim.model.congestion.pacer import Bucket
from rocekit_spec.congestion.codes import RATE_FRACTION, UNLIMITED
from rocekit_spec.congestion.pacer import PacerSettings
from rocekit_spec.congestion.parameters import NicParameters


def answer_grants(ports: Recorded, size: Callable[[], int], more: Callable[[], int] = lambda: 1) -> None:
    def answer(stream: str, word: int) -> None:
        if stream == "grant":
            connection = ports.streams["grant"].layout.get(word, "connection")
            ports.push("sent", connection=connection, bytes=size())
            ports.push("progress", connection=connection, granted=1, ready=more())

    ports.watchers.append(answer)


@bench_test
async def random_limits_and_progress_with_resets(dut: Dut) -> None:
    ports, connections = Recorded(dut), any_connections(8)
    answer_grants(ports, lambda: random.choice([0, 90, 1122, 16_383]), lambda: random.random() < 0.9)
    for settings, disturbance in ((PacerSettings(), 0.4), (PacerSettings(burst=0, catch_up=524_287), 0)):
        registers = settings.registers(given(NicParameters))
        await ports.start(registers, tick_every=2)
        ports.disturb(disturbance)
        for _ in range(150 * (1 if len(set(connections)) > 4 else 3)):
            rate = random.choice([0, 300, UNLIMITED, *(random.getrandbits(bits) for bits in (19, 21, 23))])
            window = random.choice([0, 1, 1024, 1025, 9000, 100_000, UNLIMITED, UNLIMITED])
            ports.push("limit", connection=random.choice(connections), rate=rate, window=window)
            flags = {"ready": random.random() < 0.8, "repairing": random.random() < 0.2}
            in_flight = random.choice([0, 0, 1024, 8192, 1 << 24, (1 << 31) - 1])
            ports.push("progress", connection=random.choice(connections), in_flight=in_flight, **flags)
            await ports.cycles(random.choice([1, 5, 20]))
        for connection in connections:
            ports.push("limit", connection=connection)
        await ports.cycles(100)
        check_pacer(await ports.rest(), given(NicParameters), registers)
        await check_counters(
            ports, {"grants": len(ports.seen["grant"]), "grant_stalls": ports.stalled["grant"]}
        )
        reached(len(ports.seen["grant"]) > 100, "100 grants")


@long_test
async def credit_decides_at_every_scale(dut: Dut) -> None:
    """In each round a packet costs a few ticks, so the bits of the credit near that size move its grant."""
    ports, connections = Recorded(dut), any_connections(3)
    answer_grants(ports, lambda: min(random.randint(0, 2 * size), 16_383))
    for bits in [*range(6, 25, 2), 23, 24]:
        size = max(12 << bits >> RATE_FRACTION, 1)
        registers = {
            name: far_off(random.randrange(8 * size) % (1 << 19), 19) for name in PacerSettings.SLOTS
        }
        await ports.start(registers, tick_every=1)
        for _ in range(8):
            for connection in connections:
                if not ports.seen["limit"] or random.random() < 0.5:
                    ports.push(
                        "limit", connection=connection, rate=random.getrandbits(bits), window=UNLIMITED
                    )
            await ports.cycles(4)
            for connection in connections:
                ports.push("progress", connection=connection, ready=random.random() < 0.8)
            ports.stalls["grant"], ports.gaps["sent"] = random.choice([(0, 0), (0, 0), (0.97, 0), (0, 0.9)])
            await ports.cycles(random.choice([30, 100]))
        await finish(ports, connections, registers)


@long_test
async def a_debt_of_one_unit_holds_back_a_grant(dut: Dut) -> None:
    """Credit is earned at any rate, and spent down with time stopped. Two ticks then pay the debt exactly."""
    ports, parameters = Recorded(dut), given(NicParameters)
    pause = 24 + 4 * parameters.connections

    async def earn(rate: int, ticks: int) -> None:
        ports.push("limit", connection=connection, rate=rate, window=UNLIMITED)
        await ports.idle(pause)
        await ports.tick(ticks)
        await ports.idle(pause)

    async def bucket() -> Bucket:
        await ports.cycles(16)
        return check_pacer(Record(ports.streams, ports.traffic), parameters, registers)[connection]

    for _ in range(max(480 // pause, 1) * 8):
        (connection,), registers = any_connections(1), {name: any_size(19) for name in PacerSettings.SLOTS}
        await ports.start(registers, tick_every=0)
        await earn(0, 0)
        # With its grant unanswered it is backlogged, and may catch up.
        ports.push("progress", connection=connection, ready=random.getrandbits(1))
        for _ in range(2):
            await earn(any_size(24), random.randint(1, 60))
        ports.push("progress", connection=connection, ready=1)
        await ports.idle(pause)
        credit = (await bucket()).credit >> RATE_FRACTION
        for _ in range(64):
            size = min(credit + parameters.mtu + random.randint(1, 9), 16_383)
            grants, credit = len(ports.seen["grant"]), credit + parameters.mtu - size
            ports.push("sent", connection=connection, bytes=size)
            if credit < 0:
                break
            await ports.until_seen("grant", grants + 1, 2 * pause)
            credit -= parameters.mtu
        await ports.idle(pause)
        debt, grants = -(await bucket()).credit, len(ports.seen["grant"])
        for rate, more in (debt - 1, 0), (1, 1):
            await earn(rate, 1)
            await ports.until_seen("grant", grants + more, pause)
            assert len(ports.seen["grant"]) == grants + more
        await bucket()


@long_test
async def a_connection_that_is_behind_gets_every_other_turn(dut: Dut) -> None:
    """The others have credit too, so they take turns, but none of their grants is answered."""
    ports, connections = Recorded(dut), any_connections(8)

    def answer(stream: str, word: int) -> None:
        if stream == "grant" and ports.streams["grant"].layout.get(word, "connection") == busy:
            ports.push("sent", connection=busy, bytes=64)
            ports.push("progress", connection=busy, granted=1, ready=1)

    ports.watchers.append(answer)
    for busy in set(connections):
        await ports.start({}, tick_every=1)
        for connection in *(set(connections) - {busy}), busy:
            grants = len(ports.seen["grant"])
            await ports.cycles(random.randint(20, 30))
            ports.push("progress", connection=connection, ready=1)
            await ports.cycles(6)
            # The word itself brings a visit, without the scan.
            assert connection in [it["connection"] for it in ports.fields("pacer_trace")[-6:]]
            await ports.until_seen("grant", grants + 1, 64)
        await ports.cycles(100)
        grants = len(ports.seen["grant"])
        await ports.cycles(400)
        assert len(ports.seen["grant"]) - grants >= 400 * 3 // 8 - 2


@long_test
async def windows_of_any_size_fill_to_the_byte(dut: Dut) -> None:
    """The bytes in flight are within a few packets of the window, and grants are answered late."""
    ports, mtu, connections = Recorded(dut), given(NicParameters).mtu, any_connections(3)
    registers = {"burst": (1 << 19) - 1, "catch_up": (1 << 19) - 1}
    await ports.start(registers, tick_every=1)
    answered = 0
    for _ in range(80):
        connection, window = random.choice(connections), any_size(24)
        room = random.choice([0, 1, 2, random.randrange(18)]) * mtu + random.choice([-1, 0, 1, any_size(6)])
        in_flight = far_off(max(window - room, 0), 31)
        ports.push("limit", connection=connection, rate=UNLIMITED, window=window)
        flags = {"granted": random.random() < 0.8, "ready": 1, "repairing": random.random() < 0.2}
        ports.push("progress", connection=connection, in_flight=in_flight, **flags)
        await ports.cycles(40)
        for grant in ports.fields("grant")[answered:]:
            ports.push("sent", connection=grant["connection"])
        answered = len(ports.seen["grant"])
    await finish(ports, connections, registers)


async def finish(ports: Recorded, connections: list[int], registers: dict[str, int]) -> None:
    """No more grants are made, and all so far are the model's."""
    ports.disturb(0)
    for connection in connections:
        ports.push("limit", connection=connection)
    await ports.cycles(100)
    ports.watchers, answering = ports.watchers[:1], ports.watchers
    for connection in connections:
        ports.push("progress", connection=connection)
    check_pacer(await ports.rest(40), given(NicParameters), registers)
    ports.watchers = answering


@long_test
async def a_reset_leaves_nothing_behind(dut: Dut) -> None:
    ports = Recorded(dut)

    async def stir() -> None:
        await ports.start({}, tick_every=1)
        for connection in any_connections(8):
            ports.push("progress", connection=connection, ready=1, granted=random.getrandbits(1))

    answer_grants(ports, lambda: 90)
    await check_resets(ports, stir, restless=["pacer_trace"])


@bench_test
async def a_full_link_is_shared_evenly_and_slow_connections_keep_their_rates(dut: Dut) -> None:
    ports, parameters = Recorded(dut), given(NicParameters)
    slow, *others = dict.fromkeys(any_connections(8))
    answer_grants(ports, lambda: parameters.mtu)
    # Ticks come as they would at 125 MHz: the pacer's scan is made for no slower clock.
    pace = -(-parameters.tick_ns // 8)
    period = max(200 // pace, 3)
    await ports.start({"burst": 2 * parameters.mtu}, tick_every=pace)
    ports.stalls["grant"] = 0.85
    ports.push("limit", connection=slow, rate=(parameters.mtu << RATE_FRACTION) // period, window=UNLIMITED)
    await ports.cycles(30)
    for connection in slow, *others:
        ports.push("progress", connection=connection, ready=1)
    await ports.cycles(15 * period * pace)
    grants = Counter(word["connection"] for word in ports.fields("grant"))
    assert 15 <= grants.pop(slow) <= 18
    assert set(grants) == set(others) and min(grants.values()) > 0.85 * max(grants.values())


@bench_test
async def a_message_of_one_packet_draws_one_grant(dut: Dut) -> None:
    ports, (connection,) = Recorded(dut), any_connections(1)
    answer_grants(ports, lambda: 100, lambda: 0)
    await ports.start({}, tick_every=1)
    for _ in range(5):
        ports.push("progress", connection=connection, ready=1)
        await ports.cycles(50)
    assert ports.seen["grant"] == [connection] * 5


@bench_test
async def only_the_grant_that_fills_the_window_says_so(dut: Dut) -> None:
    ports, mtu = Recorded(dut), given(NicParameters).mtu
    # Each connection's window, its bytes in flight, and the flags of its grants, none of which is answered.
    cases = [
        (4 * mtu, 0, [0, 0, 0, 1]),
        (4 * mtu + 1, 2 * mtu, [0, 0, 1]),
        (1, 0, [1]),
        (mtu, 5 * mtu, [1]),
        (15 * mtu, 0, [0] * 14 + [1]),
        (16 * mtu, 0, [0] * 15),
        (UNLIMITED, UNLIMITED, [0] * 15),
    ]
    at_once = min(given(NicParameters).connections, len(cases))
    for first in range(0, len(cases), at_once):
        await ports.start({}, tick_every=1)
        some = dict(zip(any_connections(at_once), cases[first:], strict=False))
        for connection, (window, _, _) in some.items():
            ports.push("limit", connection=connection, rate=UNLIMITED, window=window)
        await ports.cycles(30)
        for connection, (_, in_flight, _) in some.items():
            ports.push(
                "progress", connection=connection, granted=1, ready=1, repairing=1, in_flight=in_flight
            )
        # Progress that follows a grant wakes nothing. The scan finds it, at a connection in four cycles.
        await ports.idle(400 + 4 * given(NicParameters).connections)
        for connection, (_, _, flags) in some.items():
            assert [it["fills"] for it in ports.fields("grant") if it["connection"] == connection] == flags


@long_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    await check_registers(Recorded(dut))
