"""The streamer's answers to ARP, ping and RDMA CM, byte for byte against its model."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise

import cocotb

from rocekit.streamer.server import Server
from rocekit.verify.streamer import stimulus
from rocekit.verify.streamer.rig import TICK_CYCLES, Rig
from rocekit.verify.testbench.given import Dut, seeded
from rocekit.verify.testbench.limits import bench_test, long_test, reached
from rocekit.verify.testbench.registers import check_registers
from rocekit_sim.model.streamer.datagrams import seal, split_tag, with_tag
from rocekit_sim.model.streamer.manager import Manager
from rocekit_sim.model.wire.parser import parse_frame
from rocekit_spec.sack.codes import Failure
from rocekit_spec.streamer.protocol import FIRST_DREQ_TICKS
from rocekit_spec.streamer.registers import IDENTITY, MANAGEMENT_COUNTS
from rocekit_spec.wire import CmMessage, Opcode

_COUNTED = [*MANAGEMENT_COUNTS, "rx_malformed", "rx_bad_icrc", "rx_overflows", "rx_foreign"]
_LAG_CYCLES = 100
"""By less than this the core falls behind with each frame that draws no answer."""


async def _compare(rig: Rig, model: Manager, frames: Iterable[bytes]) -> Counter[str]:
    """Each frame follows the last at once, unless that one draws an answer, or several are waiting."""
    local, counts, expected = (
        {"mac": rig.parameters.mac, "ipv4": rig.parameters.ipv4},
        Counter[str](),
        list(rig.sent),
    )
    unanswered = 0
    for frame in frames:
        outcome, reply = parse_frame(local, frame, lambda qp: False).outcome, b""
        if outcome == "rx_side_frames":
            outcome, reply = model.on_frame(frame)
        counts["rx_foreign" if outcome == "rx_packets" else outcome] += 1
        expected.extend([reply] if reply else [])
        rig.inject(frame)
        await rig.until(lambda: len(rig.sent) >= len(expected), 30_000)
        assert rig.sent == expected, f"the answer to {frame.hex()} is wrong"
        await rig.run(0 if reply else min(len(frame), 300))
        unanswered = 0 if reply else unanswered + 1
    await rig.run(3000 + _LAG_CYCLES * unanswered)
    assert rig.sent == expected
    came = {name: await rig.ports.read(name) for name in _COUNTED}
    wrong = [f"{name} is {it}, not {counts[name]}" for name, it in came.items() if it != counts[name]]
    assert not wrong, "; ".join(wrong)
    assert await rig.ports.read("connected") == rig.ports.dut.connected.value == model.is_open
    return counts


@bench_test
async def has_its_registers(dut: Dut) -> None:
    rig = Rig(dut)
    await check_registers(rig.ports)
    assert await rig.ports.read("identity") == IDENTITY


@bench_test
async def answers_arp_and_ping_as_the_model_does(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    await rig.reset()
    rig.inject(stimulus.ping(random, rig.parameters, 200))
    await rig.run(random.randint(1, 1000))
    await rig.reset()
    rig.ports.disturb(0.3)
    frames = islice(stimulus.neighbour_frames(random, rig.parameters), 80)
    counts = await _compare(rig, Manager(rig.parameters), frames)
    reached(counts["arp_replies"] and counts["pings"] and counts["other_frames"], "each kind of frame")


@bench_test
async def answers_rdma_cm_as_the_model_does(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    await rig.reset()
    rig.ports.disturb(0.2)
    model, seed = Manager(rig.parameters), random.getrandbits(32)
    servers = [
        Server(rig.parameters, host=host, vlan=vlan, slots=2, seed=seed)
        for host, vlan in [(100, None), (101, None), (100, 0x6005)]
    ]
    counts = await _compare(
        rig, model, islice(stimulus.cm_frames(random, servers, lambda: model.own_qp), 110)
    )
    reached(counts["connections"] and counts["cm_ignored"] and counts["cm_malformed"], "each kind of message")


@long_test
async def one_wrong_bit_is_enough_to_refuse_a_frame(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    await rig.reset()
    model, server = Manager(rig.parameters), Server(rig.parameters, slots=2, seed=random.getrandbits(32))
    share = 1 if cocotb.SIM_NAME == "Verilator" else 0.1  # Icarus is far slower.
    await _compare(rig, model, stimulus.near_misses(random, server, model, share))


@long_test
async def a_flood_loses_whole_frames_and_counts_each(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    await rig.reset()
    model, sizes = Manager(rig.parameters), (42, random.randint(43, 300), random.randint(300, 2000))
    pings = [stimulus.ping(random, rig.parameters, random.choice(sizes)) for _ in range(120)]
    for frame in pings:
        rig.inject(frame)
    await rig.until(lambda: not rig.ports.waiting("rx"))
    await rig.run(200)
    dropped = await rig.ports.read("rx_overflows")
    await rig.until(lambda: len(rig.sent) + dropped == len(pings), 100_000)
    answers = iter(model.on_frame(frame)[1] for frame in pings)
    assert all(frame in answers for frame in rig.sent), "an answer is wrong, or out of order"
    assert dropped and await rig.ports.read("pings") == len(rig.sent)


@bench_test
async def gives_up_on_a_silent_server_and_tells_it_so(dut: Dut) -> None:
    rig = Rig(dut)
    server, model = Server(rig.parameters, slots=2, vlan=7), Manager(rig.parameters)
    await rig.reset(server)
    await rig.ports.write(keep_alive=600, timeout=1)
    request = server.connect()
    await rig.until(lambda: server.counts[Opcode.WRITE_ONLY.name] > 2)
    assert rig.sent[0] == model.on_frame(request)[1] and dut.connected.value and not server.messages

    rig.passes = lambda frame, is_outbound: False
    dreq, times = model.on_failure(), list[int]()
    for _ in range(3):
        await rig.until(lambda: rig.sent.count(dreq) > len(times))
        times.append(rig.ports.cycle)
    first, second = (later - earlier for earlier, later in pairwise(times))
    assert abs(second - first - FIRST_DREQ_TICKS * TICK_CYCLES) < 64 and not dut.connected.value
    assert [await rig.ports.read(name) for name in ("failures", "failure")] == [1, Failure.RETRIES_SPENT]
    assert await rig.ports.read("timeouts") == 8

    rig.inject(with_tag(seal(server.cm(CmMessage.DREP)), split_tag(request)[1]))
    await rig.run(5 * FIRST_DREQ_TICKS * TICK_CYCLES)
    assert rig.sent.count(dreq) == 3
