"""Constrained-random traffic on every port at once, from peers that need not be honest."""

import itertools
import random
from collections.abc import Sequence

import cocotb

from rocekit.verify.sack.bursts import burst
from rocekit.verify.sack.ports import Bench
from rocekit.verify.sack.stimulus import Stimulus, hasty_settings
from rocekit.verify.testbench.given import Dut, given, seeded
from rocekit.verify.testbench.limits import allow, bench_test, long_test, reached, skip_unless
from rocekit_spec.sack.codes import Action, Half, SendKind, State, Verdict, Work
from rocekit_spec.sack.parameters import ControllerParameters


async def stir(
    bench: Bench, connections: Sequence[int], cycles: int, *, racing: bool = True, crowded: bool = False
) -> None:
    """Unless ``racing``, no packet races a command, so that the port rules can follow every PSN.

    If ``crowded``, strangers keep pushing contexts out of the caches.
    """
    stimulus = Stimulus(bench.model, bench.parameters, connections, seeded())
    for stream, word in stimulus.opening():
        bench.push(stream, word)
    await bench.settle()
    for _ in range(cycles // 8):
        for _ in range(4):
            stream, word = stimulus.next()
            if stream == "command" and not racing:
                await bench.settle()
                bench.push(stream, word)
                await bench.settle()
            elif bench.waiting(stream) < 2:
                bench.push(stream, word)
        if crowded and not bench.waiting("command"):
            bench.command(
                random.randrange(bench.parameters.connections), Action.QUERY, random.choice(list(Half))
            )
        await bench.cycles(8)


async def close_all(bench: Bench, connections: Sequence[int]) -> None:
    await bench.settle()
    for connection in connections:
        for half in Half:
            bench.command(connection, Action.CLOSE, half)
    assert await bench.finish() == bench.parameters.pages


@cocotb.parametrize(path_window=[0, 8])
@bench_test
async def mixed(dut: Dut, path_window: int) -> None:
    bench = await Bench.started(dut, 4, **hasty_settings(path_window))
    connections = bench.pick(3)
    await stir(bench, connections, 5000, racing=False)
    await close_all(bench, connections)
    reached(bench.rules.checked > 100, "100 verdicts")
    reached(bench.sender_rules.checked > 20, "20 packets sent")
    reached({word["kind"] for word in bench.fields("send")} >= {SendKind.NEW, SendKind.RESEND}, "a resend")
    for name in "accepted", "duplicates", "refused", "sacks", "naks":
        reached(bench.counters[name], f"the counter {name}")


@long_test
async def any_settings(dut: Dut) -> None:
    """Each time is short enough to end in the run, or else is that and one high bit."""
    bench, window = Bench(dut), given(ControllerParameters).window
    allow(60 * 2500)
    for _ in range(60):
        ticks = {name: random.randint(1, 40) for name in hasty_settings() if name.endswith("_ns")}
        name = random.choice(sorted(ticks.keys() - {"poll_ns"}))
        ticks[name] |= 1 << random.randint(5, 7 if name == "repeat_ns" else 9)
        peer_window = random.choice([window, random.randint(4, window)])
        await bench.restart(
            **{name: 256 * count for name, count in ticks.items()},
            ack_interval=1 << random.randrange(5),
            peer_window=peer_window,
            path_window=random.choice([0, random.randint(4, peer_window)]),
            max_reads=random.randint(1, 15),
            rnr_timer=random.getrandbits(5),
        )
        bench.tick_every, connections = random.choice([2, 4]), bench.pick(random.choice([1, 1, 3, 8]))
        bench.disturb(random.choice([0, 0, 0.3, 0.7]))
        bench.memory.slow_down(random.choice([0, 0, 0.4]))
        await stir(bench, connections, 1200, racing=random.random() < 0.5, crowded=random.random() < 0.6)
        # A rush fills the engines' queues, which steady traffic leaves short.
        stimulus = Stimulus(bench.model, bench.parameters, connections, seeded())
        for _ in range(3):
            for _ in range(60):
                bench.push(*stimulus.next())
            await bench.settle()
        await close_all(bench, connections)


@long_test
async def every_context_starts_closed_in_a_memory_of_rubbish(dut: Dut) -> None:
    bench = await Bench.started(dut)
    skip_unless(bench.memory.rubbish, "it needs few enough connections to clear")
    for pauses in 0, 0.3, 0.5:
        bench.memory.beats.clear()
        bench.memory.slow_down(pauses)
        await bench.restart()
        for connection, half in itertools.product(range(bench.parameters.connections), Half):
            bench.command(connection, Action.QUERY, half)
        assert set(await bench.take("reply", "state")) == {State.CLOSED}
        await bench.finish()


@cocotb.parametrize(pauses=[0, 0.3])
@bench_test
async def bursts(dut: Dut, pauses: float) -> None:
    bench = await Bench.started(dut, 2, **hasty_settings())
    bench.needs_pages(1)
    bench.disturb(pauses)
    connections, rng = bench.pick(2), seeded()
    began = bench.cycle
    while bench.cycle < began + (6000 if bench.counters["reordered"] else 30_000):
        connection = rng.choice(connections)
        if bench.model.receiver(connection).state != State.OPEN or rng.random() < 0.1:
            await bench.open(connection, psn=-rng.randrange(100))
        for word in burst(bench.model, connection, rng):
            bench.push("descriptor", word)
        await bench.settle()
    await close_all(bench, connections)
    reached(bench.rules.checked > 300 and bench.counters["reordered"], "300 verdicts, with reordering")


@bench_test
async def back_pressure_and_slow_memory(dut: Dut) -> None:
    bench = await Bench.started(dut, 4, **hasty_settings(min(12, given(ControllerParameters).window)))
    bench.disturb(0.5)
    bench.memory.slow_down(0.5)
    connections = bench.pick(40)
    await stir(bench, connections, 6000, crowded=True)
    await close_all(bench, connections)


@bench_test
async def failing_memory(dut: Dut) -> None:
    bench = await Bench.started(dut, 4, **hasty_settings())
    bench.rules.follows_psns = False
    connections = bench.pick(40)
    victims = connections[:2]
    broken = {bench.address(f"{half} contexts", it) for half in ("receiver", "sender") for it in victims}
    records = bench.parameters.work_requests
    broken |= {bench.address("work requests", it * records + n) for it in victims for n in range(records)}
    bench.memory.fails = lambda kind, address: address in broken and random.random() < 0.3
    await stir(bench, connections, 5000, crowded=True)
    await close_all(bench, connections)
    assert bench.scoreboard.faulted <= set(victims)
    reached(bench.scoreboard.faulted, "a memory error")
    assert await bench.read("memory_errors")


@bench_test
async def reset_in_mid_traffic(dut: Dut) -> None:
    bench = await Bench.started(dut, 4, **hasty_settings())
    bench.disturb(0.2)
    connections = bench.pick(6)
    for _ in range(3):
        await stir(bench, connections, random.randrange(300, 800))
        await bench.restart(**hasty_settings())
        assert await bench.read("free_pages") == bench.parameters.pages
        bench.packet(connections[0], 0)
        assert await bench.take("verdict", "verdict") == [Verdict.NOT_OPEN]
    await stir(bench, connections, 500)
    await close_all(bench, connections)


@bench_test
async def random_reads(dut: Dut) -> None:
    bench = await Bench.started(dut, 4, **hasty_settings() | {"max_reads": 5})
    bench.needs(read_records=2)
    rng, layout = seeded(), bench.streams["work"].layout
    stimulus = Stimulus(bench.model, bench.parameters, bench.pick(2), rng, [Half.SENDER])
    for stream, word in stimulus.opening():
        bench.push(stream, word)
    await bench.settle()
    for _ in range(600):
        for _ in range(4):
            stream, word = stimulus.next()
            if stream == "work":
                work = {
                    "opcode": rng.choice([Work.READ, Work.READ, Work.WRITE]),
                    "length": rng.randrange(700),
                }
                word = layout.pack(**layout.unpack(word) | work)
            if stream == "command":
                # An ack that was made before an OPEN would be no honest tracker's after it.
                await bench.settle()
                bench.push(stream, word)
                await bench.settle()
            elif bench.waiting(stream) < 2:
                bench.push(stream, word)
        await bench.cycles(12)
    await bench.finish()
    placed = [word for word in bench.fields("placement") if word["accepted"]]
    kinds = {(word["tracked"], word["oldest"]) for word in placed}
    assert (0, 1) not in kinds
    reached(len(kinds) == 3 and any(word["opens"] for word in placed), "every kind of placement")
