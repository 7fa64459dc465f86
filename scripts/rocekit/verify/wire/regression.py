"""The parser and the framer against their models, with gaps, back-pressure, overflow and reset."""

import random

import cocotb

from rocekit.harness.beats import Frame, from_beats
from rocekit.harness.scoreboard import compare
from rocekit.verify.testbench.frames import push_frame
from rocekit.verify.testbench.given import Dut, given, seeded
from rocekit.verify.testbench.limits import allow, bench_test, long_test
from rocekit.verify.testbench.ports import Ports
from rocekit.verify.testbench.registers import any_size, check_counters, check_registers
from rocekit.verify.testbench.resets import check_resets
from rocekit.verify.wire.bench import address_registers
from rocekit.verify.wire.scoreboard import Expected
from rocekit.verify.wire.stimulus import LOCAL, STAMP, Packet, random_arrival, random_packet
from rocekit_spec.frames import PARSER_COUNTS, RECEIVED, TO_SEND, WireParameters
from rocekit_spec.wire import Opcode


class Bench(Ports):
    def __init__(self, dut: Dut) -> None:
        self.parameters = given(WireParameters)
        self.width = self.parameters.width
        super().__init__(dut)

    async def start(self, local: dict[str, int] = LOCAL, /, **settings: int) -> None:
        await self.reset()
        await self.write(stamp=STAMP, **address_registers(local), **settings)

    def offer(self, stream: str, *frames: Frame) -> None:
        for frame in frames:
            allow(3 * len(frame.data) * 8 // self.width + 20)
            push_frame(self, stream, *frame)

    def send(self, packet: Packet, is_bad: bool = False) -> None:
        self.push("tx_header", TO_SEND.pack(**packet.header))
        self.offer("tx_payload", Frame(packet.payload, is_bad))

    def frames(self, stream: str) -> list[Frame]:
        return from_beats(self.width, self.seen[stream])

    async def settle(self) -> None:
        """Until nothing has crossed any stream for a while."""
        before = None
        while before != (now := sum(map(len, self.seen.values()))):
            before = now
            await self.cycles(30)

    async def check_parser(self, expected: Expected) -> None:
        expected.check(self.width, self.seen["rx_header"], self.seen["rx_payload"], self.seen["side_rx"])
        assert {name: await self.read(name) for name in PARSER_COUNTS} == expected.counts


def write(length: int, **fixed: int) -> Packet:
    return random_packet(seeded(), length, opcode=Opcode.WRITE_ONLY, **fixed)


@cocotb.parametrize(chance=[0, 0.3])
@bench_test
async def random_traffic(dut: Dut, chance: float) -> None:
    """The reset falls in the middle of other traffic."""
    bench = Bench(dut)
    await bench.start()
    for _ in range(3):
        bench.offer("rx", Frame(write(300).frame), Frame(bytes(70)))
        bench.offer("side_tx", Frame(bytes(200)))
        bench.send(write(300))
    await bench.cycles(random.randint(10, 20))
    await bench.start()
    bench.disturb(chance)

    longest = bench.width // 2
    arrivals = [Frame(random_arrival(seeded(), longest), random.random() < 0.05) for _ in range(60)]
    packets = [random_packet(seeded(), random.randint(0, longest)) for _ in range(40)]
    others = [Frame(b"\xff" + random.randbytes(random.randrange(longest)), n == 2) for n in range(6)]
    bench.offer("rx", *arrivals)
    bench.offer("side_tx", *others)
    for packet in packets:
        bench.send(packet)
    await bench.settle()

    await bench.check_parser(Expected(LOCAL, arrivals))
    sent = bench.frames("tx")
    compare("frame", [it for it in sent if it.data[0] != 0xFF], [Frame(it.frame) for it in packets])
    compare("side frame", [it for it in sent if it.data[0] == 0xFF], others[:2] + others[3:])
    counts = [await bench.read(name) for name in ("tx_packets", "tx_side_frames", "tx_side_drops")]
    assert counts == [len(packets), 5, 1]


@bench_test
async def frames_follow_without_an_idle_cycle(dut: Dut) -> None:
    bench = Bench(dut)
    await bench.start()
    cycles: dict[str, list[int]] = {"tx": [], "rx": []}
    bench.watchers.append(lambda name, word: cycles.get(name, []).append(bench.cycle))
    packets = [random_packet(seeded(), random.randrange(9), ipv6=0, has_vlan=0) for _ in range(20)]
    for packet in packets:
        bench.send(packet)
        bench.offer("rx", Frame(packet.frame))
    await bench.settle()
    assert len(bench.frames("tx")) == len(bench.seen["rx_header"]) == len(packets)
    assert all(at[-1] - at[0] + 1 == len(at) for at in cycles.values())


@bench_test
async def a_failed_read_spoils_only_its_own_frame(dut: Dut) -> None:
    bench = Bench(dut)
    await bench.start()
    packets = [write(length) for length in (5, 1, 0, 100, 7)]
    for packet in packets:
        bench.send(packet, is_bad=len(packet.payload) in (1, 100))
    await bench.settle()
    sent = bench.frames("tx")
    assert [frame.is_bad for frame in sent] == [False, True, False, True, False]
    assert [frame.data[:-4] for frame in sent] == [packet.frame[:-4] for packet in packets]
    assert Expected(LOCAL, [Frame(frame.data) for frame in sent]).counts["rx_bad_icrc"] == 2


@cocotb.parametrize(lossy=[0, 1], length=[0, 4096])
@bench_test
async def a_full_buffer_stalls_or_drops_whole_packets(dut: Dut, lossy: int, length: int) -> None:
    bench = Bench(dut)
    await bench.start(lossy=lossy)
    bench.stalls["rx_header"] = bench.stalls["rx_payload"] = 1
    sizes = bench.parameters
    count = sizes.buffer_bytes // length + 2 if length else sizes.buffer_packets + 6
    frames = [Frame(write(length, psn=psn, ipv6=0).frame) for psn in range(count)]
    bench.offer("rx", *frames[:-1])
    await bench.settle()
    assert bool(bench.waiting("rx")) != lossy
    bench.stalls.clear()
    await bench.settle()
    bench.offer("rx", frames[-1])
    await bench.settle()

    kept = [frames[RECEIVED.get(word, "psn")] for word in bench.seen["rx_header"]]
    assert kept == [*frames[: len(kept) - 1], frames[-1]]
    assert (len(kept) < len(frames)) == lossy
    expected = Expected(LOCAL, kept)
    expected.counts["rx_overflows"] = len(frames) - len(kept)
    await bench.check_parser(expected)


@bench_test
async def the_side_ports_drop_what_they_cannot_hold(dut: Dut) -> None:
    bench = Bench(dut)
    await bench.start()
    bench.stalls["side_rx"] = 1
    room = bench.parameters.side_bytes
    large, giant, small = (Frame(random.randbytes(size)) for size in (room * 3 // 4, room + 1, 1))
    packet = Frame(write(10).frame)
    bench.offer("rx", large, large, small, packet)
    bench.offer("side_tx", small, giant, small)
    await bench.settle()
    assert len(bench.seen["rx_header"]) == 1
    bench.stalls.clear()
    await bench.settle()
    expected = Expected(LOCAL, [large, small, packet])
    expected.counts["rx_side_overflows"] = 1
    await bench.check_parser(expected)
    assert bench.frames("tx") == [small, small]
    assert await bench.read("tx_side_drops") == 1


def any_address() -> dict[str, int]:
    return {"mac": random.getrandbits(48), "ipv4": random.getrandbits(32), "ipv6": random.getrandbits(128)}


@long_test
async def any_address_and_any_damage(dut: Dut) -> None:
    bench = Bench(dut)
    for chance in 0, 0.3, 0, 0.6:
        local = any_address()
        await bench.start(local)
        bench.disturb(chance)
        arrivals = [Frame(random_arrival(seeded(), 40, local)) for _ in range(100)]
        bench.offer("rx", *arrivals)
        await bench.settle()
        await bench.check_parser(Expected(local, arrivals))


@long_test
async def it_sends_to_any_peer(dut: Dut) -> None:
    """In the other tests the peer is the core itself, so a swap of the two addresses would not show."""
    bench = Bench(dut)
    for chance in 0, 0.3, 0, 0.6:
        local, packets = any_address(), []
        await bench.start(local)
        bench.disturb(chance)
        for _ in range(40):
            peer, ipv6 = any_address(), random.getrandbits(1)
            to = {"ipv6": ipv6, "peer_mac": peer["mac"], "peer_ip": peer["ipv6" if ipv6 else "ipv4"]}
            packets.append(random_packet(seeded(), any_size(7), local, **to))
            bench.send(packets[-1])
        await bench.settle()
        compare("frame", bench.frames("tx"), [Frame(it.frame) for it in packets])


@long_test
async def what_it_sends_it_receives_again(dut: Dut) -> None:
    """tx is joined to rx. Before any model is asked, each payload must have come back as it went in."""
    bench = Bench(dut)
    bench.watchers.append(lambda name, word: bench.push("rx", word) if name == "tx" else None)
    for chance in 0, 0.4, 0.2:
        local = any_address()
        await bench.start(local)
        bench.disturb(chance)
        lengths = [any_size(12), *(any_size(7) for _ in range(40))]
        packets = [random_packet(seeded(), length, local) for length in lengths]
        for packet in packets:
            bench.send(packet)
        await bench.until_seen("rx_header", len(packets))
        await bench.settle()
        assert bench.frames("rx_payload") == [Frame(it.payload) for it in packets if it.payload]
        for header, packet in zip(bench.fields("rx_header"), packets, strict=True):
            assert all(
                header[name] == packet.header[name] for name in ("opcode", "qp", "psn", "pkey", "length")
            )
        await check_counters(bench, dict.fromkeys(["tx_packets", "rx_packets"], len(packets)))
        compare("frame", bench.frames("tx"), [Frame(it.frame) for it in packets])
        await bench.check_parser(Expected(local, bench.frames("tx")))


@long_test
async def a_reset_leaves_nothing_behind(dut: Dut) -> None:
    bench = Bench(dut)

    async def stir() -> None:
        await bench.start()
        for _ in range(12):
            bench.offer("rx", Frame(write(40).frame), Frame(bytes(70)))
            bench.offer("side_tx", Frame(bytes(70)))
            bench.send(write(40))

    await check_resets(bench, stir, times=6)


@long_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    await check_registers(Bench(dut))
