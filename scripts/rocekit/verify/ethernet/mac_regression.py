"""The MAC's Verilog against the model, and against cocotbext-eth as an independent peer."""

import random
from collections import Counter
from functools import partial
from typing import Self

from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.eth import XgmiiFrame, XgmiiSink, XgmiiSource

from rocekit.verify.ethernet import line
from rocekit.verify.ethernet.peer import random_frames
from rocekit.verify.testbench.frames import FrameMonitor, push_frame
from rocekit.verify.testbench.given import Dut, given, seeded
from rocekit.verify.testbench.limits import allow, bench_test, long_test, reached
from rocekit.verify.testbench.ports import Ports
from rocekit.verify.testbench.registers import any_size, check_counters, check_registers, far_off
from rocekit_sim.model.ethernet.blocks import ERROR_COLUMN, IDLE_COLUMN, fault_column
from rocekit_sim.model.ethernet.mac import FaultMonitor, MacTransmitter, padded, receive, with_fcs
from rocekit_spec.ethernet.coding import FCS_BYTES, Fault
from rocekit_spec.ethernet.parameters import MacParameters
from rocekit_spec.ethernet.pause import CONTROL_ADDRESS, pfc_frame
from rocekit_spec.ethernet.registers import RX_OUTCOMES

BEAT_BYTES = 32
QUANTUM_PS = 12_800  # 512 bits at 40 Gb/s.
OUR_ADDRESS = bytes.fromhex("020000000001")


class Bench:
    def __init__(self, dut: Dut, line_ps: int = 6400) -> None:
        self.dut, self.parameters = dut, given(MacParameters)
        self.ports = Ports(dut)
        self.received = FrameMonitor(self.ports, "rx")
        self.line = line.ColumnDriver(dut, "xlgmii_rx", dut.xlgmii_clk)
        self.peer = MacTransmitter()
        self.heard: list[int] = []
        self.frames: list[XgmiiFrame] = []
        dut.pause.value = 0
        Clock(dut.xlgmii_clk, line_ps, "ps", impl="gpi").start()

    async def start(self) -> Self:
        dut = self.dut
        await self.ports.reset(10)
        line.ColumnMonitor(dut, "xlgmii_tx", dut.xlgmii_clk, self.heard.extend)
        self._sink = XgmiiSink(dut.xlgmii_txd, dut.xlgmii_txc, dut.xlgmii_clk)
        await self.ports.cycles(30)
        return self

    def send(self, frame: bytes, bad: bool = False) -> None:
        push_frame(self.ports, "tx", frame, bad)

    async def play(self, columns: list[int], settle: int = 40) -> None:
        allow(len(columns) // 4)
        await self.line.send(columns)
        await self.ports.cycles(settle)

    async def drain(self) -> None:
        """Until all has been taken, and the line has long been idle."""
        await self.ports.until_taken("tx")
        await self.ports.cycles(40)
        await self.ports.until(lambda: not line.busy(self.heard[-160:]))

    def sent(self) -> list[bytes]:
        """Each frame on the line so far, without its FCS. All must be sound, and start on a column."""
        self.frames += [self._sink.recv_nowait() for _ in range(self._sink.count())]
        for frame in self.frames:
            assert frame == XgmiiFrame.from_payload(frame.get_payload())
            assert frame.ctrl is None and frame.start_lane % 8 == 0
        return [bytes(frame.get_payload()) for frame in self.frames]


@bench_test
async def sends_the_models_columns_back_to_back(dut: Dut) -> None:
    bench = await Bench(dut, line_ps=7000).start()
    frames = random_frames([300, *random.sample(range(64, 128), 64)], seeded())
    for frame in frames:
        bench.send(frame)
    await bench.drain()
    model = MacTransmitter()
    wanted = [column for frame in frames for column in model.send(frame)]
    assert bench.sent() == frames and bench.heard[bench.heard.index(wanted[0]) :][: len(wanted)] == wanted
    assert await bench.ports.read("tx_bytes") == sum(len(frame) + 4 for frame in frames)
    await check_counters(bench.ports, {"tx_frames": len(frames)})


@bench_test
async def pads_short_frames_and_drops_bad_ones_whatever_the_gaps(dut: Dut) -> None:
    bench = await Bench(dut).start()
    bench.ports.gaps["tx"] = 0.3
    wanted, longest = [], bench.parameters.max_frame - FCS_BYTES
    large = [longest, longest + 1, bench.parameters.tx_buffer + 52]
    for length in [1, 14, 31, 32, 33, 59, 60, 61, *large, *random.choices(range(1, 140), k=25)]:
        frame, bad = random.randbytes(length), length < 140 and length % 7 == 3
        bench.send(frame, bad)
        wanted += [] if bad or length > longest else [padded(frame)]
    await bench.drain()
    assert bench.sent() == wanted
    counts = [await bench.ports.read(name) for name in ("tx_frames", "tx_dropped", "tx_underruns")]
    assert counts == [len(wanted), 36 - len(wanted), 0]


def _spoiled(peer: MacTransmitter) -> list[int]:
    """The columns of one frame, most often with something wrong."""
    (frame,) = random_frames([random.randint(64, 160)], seeded())
    match random.randrange(9):
        case 0:
            return peer.send_raw(with_fcs(frame[: random.choice([28, 40, 59])]))
        case 1:
            return peer.send_raw(frame + bytes(4))
        case 2:
            return peer.send(frame[:12] + b"\x88\x08" + frame[14:])
        case 3:
            columns = peer.send(frame)
            columns[random.randrange(4, 9)] = random.choice([ERROR_COLUMN, IDLE_COLUMN, columns[0]])
            return [*columns, *[IDLE_COLUMN] * 4]
        case 4:
            columns = peer.send(frame)
            return [columns[0] ^ 1 << 63, *columns[1:]]
        case 5:
            return line.busy(peer.send(frame))  # A PCS may have deleted every idle column.
    return peer.send(frame)


@bench_test
async def judges_each_frame_as_the_model_does(dut: Dut) -> None:
    bench = await Bench(dut).start()
    bench.ports.stalls["rx"] = 0.3
    columns = [column for _ in range(120) for column in _spoiled(bench.peer)]
    longest = bench.parameters.max_frame
    columns += [
        column
        for frame in random_frames([longest, longest + 1], seeded())
        for column in bench.peer.send(frame)
    ]
    found = receive([*columns, IDLE_COLUMN], longest)
    good = [it.frame for it in found if it.outcome == "rx_frames"]
    scoreboard = bench.received.expect(good)
    await bench.play(columns, 100 + 2 * longest // BEAT_BYTES)
    counts = Counter({name: await bench.ports.read(name) for name in RX_OUTCOMES})
    # A frame that starts and ends in one word is counted apart.
    counts["rx_runts"] += await bench.ports.read("rx_fragments")
    assert counts == Counter(it.outcome for it in found)
    reached(len(+counts) == len(RX_OUTCOMES) - 1, "every kind of bad frame")
    assert await bench.ports.read("rx_bytes") == sum(len(frame) + 4 for frame in good)
    raise scoreboard.result


@bench_test
async def receives_from_an_independent_transmitter(dut: Dut) -> None:
    bench = await Bench(dut).start()
    source = XgmiiSource(dut.xlgmii_rxd, dut.xlgmii_rxc, dut.xlgmii_clk)
    source.ifg = 0  # With a gap it would start frames in lane 4, which XLGMII does not allow.
    frames = random_frames(range(64, 96), seeded())
    scoreboard = bench.received.expect(frames)
    for frame in frames:
        source.send_nowait(XgmiiFrame.from_payload(frame))
    await source.wait()
    await bench.ports.cycles(40)
    await check_counters(bench.ports, {"rx_frames": len(frames)})
    raise scoreboard.result


@bench_test
async def a_full_buffer_pauses_the_peer_and_drops_whole_frames(dut: Dut) -> None:
    bench = await Bench(dut).start()
    await bench.ports.write(lossless=0b1000, quanta=60_000)
    bench.ports.stalls["rx"] = 1
    room = bench.parameters.rx_buffer
    frames = random_frames(random.choices(range(64, 400), k=room // 180 + 8), seeded())
    await bench.play([column for frame in frames for column in bench.peer.send(frame)])
    bench.ports.stalls["rx"] = 0
    await bench.ports.idle(room // BEAT_BYTES + 42)
    await bench.play(bench.peer.send(frames[0]))
    *kept, after = bench.received
    among = set(kept)
    assert kept == [frame for frame in frames if frame in among] and after == frames[0]
    assert sum(map(len, kept)) > 0.73 * room
    assert await bench.ports.read("rx_overflows") == len(frames) - len(kept) > 0
    assert bench.sent() == [pfc_frame(OUR_ADDRESS, {3: it}) for it in (60_000, 0)]


@bench_test
async def a_pause_is_repeated_before_it_runs_out(dut: Dut) -> None:
    bench = await Bench(dut).start()
    await bench.ports.write(quanta=40)
    dut.pause.value = 0x81
    await bench.ports.cycles(100)
    dut.pause.value = 0x01
    await bench.ports.cycles(50)
    wanted = [{0: 40, 7: 40}] * 3 + [{0: 40, 7: 0}]
    assert bench.sent() == [pfc_frame(OUR_ADDRESS, it) for it in wanted]
    assert bench.frames[1].sim_time_start - bench.frames[0].sim_time_start < 40 * QUANTUM_PS


@bench_test
async def obeys_a_pause_for_its_priority_and_its_time(dut: Dut) -> None:
    bench = await Bench(dut).start()
    plain, tagged = bytes(60), bytes(12) + bytes.fromhex("8100a000") + bytes(44)
    for offset in range(4):
        priorities = {offset: 60, 7 - offset: 60}
        await bench.play([IDLE_COLUMN] * offset + bench.peer.send(pfc_frame(bytes(6), priorities)), 16)
        assert dut.paused.value == sum(1 << it for it in priorities)
        await bench.play(bench.peer.send(pfc_frame(bytes(6), dict.fromkeys(priorities, 0))), 16)
        assert dut.paused.value == 0

    await bench.play(bench.peer.send(pfc_frame(bytes(6), {3: 50})), 0)
    await bench.ports.until(lambda: dut.paused.value != 0)
    began = bench.ports.cycle
    bench.send(tagged)
    bench.send(plain)
    await bench.ports.until(lambda: dut.paused.value == 0)
    assert bench.ports.cycle - began == 100
    assert bench.sent() == [tagged]
    await bench.ports.cycles(50)
    assert bench.sent() == [tagged, plain]

    pause = CONTROL_ADDRESS + bytes(6) + bytes.fromhex("880800010100")
    await bench.play(bench.peer.send(pause) + bench.peer.send(b"\2" + pfc_frame(bytes(6), {1: 99})[1:]), 16)
    assert dut.paused.value == 0
    await bench.ports.write(obey_pause=1)
    assert await bench.ports.read("paused") == 0xFF
    assert not bench.received


@bench_test
async def signals_faults_as_the_model_does(dut: Dut) -> None:
    bench, model, seen = await Bench(dut).start(), FaultMonitor(), set()
    answers = {Fault.LOCAL: fault_column(Fault.REMOTE), Fault.REMOTE: IDLE_COLUMN, Fault.NONE: IDLE_COLUMN}
    bursts = [[1] * 3, [1] * 4, [2] * 4, [1, 2] * 4, [2] * 4]
    for kinds, gap in zip(bursts, (0, 127, 1, 0, 128), strict=True):
        columns = [it for kind in kinds for it in [*[IDLE_COLUMN] * gap, fault_column(kind)]]
        for column in columns:
            model.see(column)
        await bench.play(columns, 10)
        assert bench.heard[-1] == answers[Fault(model.fault)]
        assert await bench.ports.read("fault") == model.fault
        seen.add(model.fault)
        await bench.play([IDLE_COLUMN] * 128, 0)
        model = FaultMonitor()
    assert len(seen) == 3


@long_test
async def signals_faults_in_any_column(dut: Dut) -> None:
    """Runs of either kind, at gaps around the 128 columns that end one, among columns that nearly are one."""
    bench, model = await Bench(dut).start(), FaultMonitor()
    for _ in range(40):
        columns, kind = [], random.choice([Fault.LOCAL, Fault.REMOTE])
        for _ in range(random.randint(2, 6)):
            kind = kind if random.random() < 0.85 else Fault(3 - kind)
            columns += [IDLE_COLUMN] * random.choice([0, 0, 0, 1, 2, 5, random.randint(124, 130)])
            columns.append(far_off(fault_column(kind), 32, 0.15))
        for column in columns:
            model.see(column)
        await bench.play(columns, 10)
        assert (await bench.ports.read("fault"), dut.link.value) == (model.fault, not model.fault)
        await bench.play([IDLE_COLUMN] * 128, 0)
        model = FaultMonitor()


@bench_test
async def a_frame_waits_for_the_link_and_a_reset_forgets_it(dut: Dut) -> None:
    bench = await Bench(dut).start()
    first, second, third = random_frames([100, 100, 100], seeded())
    for frame, reset in (first, False), (second, True):
        await bench.play([fault_column(Fault.REMOTE)] * 8, 12)
        before = len(bench.sent())
        bench.send(frame)
        await bench.play([fault_column(Fault.REMOTE)] * 200, 0)
        assert len(bench.sent()) == before
        if reset:
            await bench.ports.reset(10)
        await ClockCycles(dut.clk, 90)
    bench.send(third)
    await bench.play(bench.peer.send(third), 60)
    assert bench.sent() == [first, third] and list(bench.received) == [third]


@long_test
async def each_priority_is_paused_for_its_own_time(dut: Dut) -> None:
    """A time is short, or is that and one high bit. A frame with one wrong bit in its head pauses nothing."""
    bench, rounds = await Bench(dut).start(), 50
    await bench.ports.write(obey_pause=1)
    for round_ in range(rounds):
        times = {it: far_off(random.randint(1, 30), 16, 0.3) for it in range(8) if random.random() < 0.7}
        frame = pfc_frame(random.randbytes(6), times)
        if is_plain := round_ % 8 == 1:
            times = dict.fromkeys(range(8), far_off(random.randint(1, 30), 16, 0.3))
            frame = frame[:14] + b"\0\1" + times[0].to_bytes(2) + random.randbytes(42)
        elif round_ % 8 > 5:
            at = random.choice([*range(6), 14, 15])
            frame, times = frame[:at] + bytes([frame[at] ^ 2 << random.randrange(7)]) + frame[at + 1 :], {}
        await bench.play([IDLE_COLUMN] * random.randrange(4) + bench.peer.send(frame), 0)
        lasted = Counter[int]()
        for _ in range(90):
            await bench.ports.cycles(1)
            paused = int(dut.paused.value)
            lasted.update(it for it in range(8) if paused >> it & 1)
        # A quantum is two cycles.
        assert {it: min(count, 64) for it, count in lasted.items()} == {
            it: min(2 * time, 64) for it, time in times.items() if time
        }
        resume = frame[:16] + bytes(44) if is_plain else pfc_frame(bytes(6), dict.fromkeys(range(8), 0))
        await bench.play(bench.peer.send(resume), 20)
    await check_counters(bench.ports, {"rx_control": 2 * rounds})


@long_test
async def long_pauses_end_on_time(dut: Dut) -> None:
    bench = await Bench(dut).start()
    for bits in 6, 8, 8, 10, 12:
        times = {it: random.randint(1 << bits - 1, 1 << bits) for it in range(8)}
        await bench.play(bench.peer.send(pfc_frame(bytes(6), times)), 0)
        await bench.ports.until(lambda: dut.paused.value != 0)
        began = bench.ports.cycle
        for time in sorted(set(times.values())):
            await dut.paused.value_change
            await bench.ports.cycles(1)
            assert bench.ports.cycle - began == 2 * time
            assert dut.paused.value == sum(1 << it for it in times if times[it] > time)


@long_test
async def frames_of_any_length_both_ways(dut: Dut) -> None:
    bench = await Bench(dut).start()
    longest = bench.parameters.max_frame

    def has_received(count: int) -> bool:
        return len(bench.received) == count

    for chance in 0, 0.5, 0.1, 0.8:
        bench.ports.disturb(chance)
        for _ in range(10):
            lengths = [random.randint(64, longest), *(random.randint(64, 200) for _ in range(4))]
            frames = random_frames(random.sample(lengths, len(lengths)), seeded())
            sent, received = len(bench.sent()), len(bench.received)
            allow(longest)
            for frame in frames:
                bench.send(frame)
            await bench.play([column for frame in frames for column in bench.peer.send(frame)], 0)
            await bench.drain()
            await bench.ports.until(partial(has_received, received + len(frames)))
            assert bench.sent()[sent:] == list(bench.received)[received:] == frames


@long_test
async def only_a_frame_of_a_paused_priority_waits(dut: Dut) -> None:
    bench, frames = await Bench(dut).start(), list[bytes]()
    for _ in range(24):
        untagged, obeyed, asked = (
            random.randrange(8),
            random.getrandbits(8) | any_size(8),
            random.getrandbits(8),
        )
        await bench.ports.write(priority=untagged, obey_pfc=obeyed)
        await bench.play(
            bench.peer.send(pfc_frame(bytes(6), {it: 999 * (asked >> it & 1) for it in range(8)})), 20
        )
        ethertype = far_off(0x8100, 16, 0.4)
        frames.append(
            random.randbytes(12) + ethertype.to_bytes(2) + random.randbytes(random.randint(46, 150))
        )
        is_held = (asked & obeyed) >> (frames[-1][14] >> 5 if ethertype == 0x8100 else untagged) & 1
        before = await bench.ports.read("tx_held")
        bench.send(frames[-1])
        await bench.ports.cycles(50)
        assert bench.sent() == frames[: len(frames) - is_held]
        assert (30 < await bench.ports.read("tx_held") - before < 60) == is_held
        await bench.play(bench.peer.send(pfc_frame(bytes(6), dict.fromkeys(range(8), 0))), 60)
    assert bench.sent() == frames


@long_test
async def asks_for_any_pause_between_its_frames(dut: Dut) -> None:
    bench, told, asked = await Bench(dut).start(), 0, list[bytes]()
    frames = random_frames(random.choices(range(64, 300), k=60), seeded())
    for at in range(0, len(frames), 3):
        address, quanta, wanted = random.randbytes(6), random.getrandbits(16) | 1024, random.getrandbits(8)
        settings = {"address_high": int.from_bytes(address[:2]), "address_low": int.from_bytes(address[2:])}
        await bench.ports.write(quanta=quanta, **settings)
        for frame in frames[at : at + 3]:
            bench.send(frame)
        await bench.ports.cycles(random.randint(1, 25))
        dut.pause.value = wanted = wanted ^ (wanted == told)
        times = {it: quanta * (wanted >> it & 1) for it in range(8) if (wanted | told) >> it & 1}
        asked.append(pfc_frame(address, times))
        told = wanted
        await bench.drain()
    assert [it for it in bench.sent() if it not in frames] == asked
    assert [it for it in bench.sent() if it not in asked] == frames
    await check_counters(bench.ports, {"tx_frames": len(frames) + len(asked), "tx_control": len(asked)})


@long_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    bench = await Bench(dut).start()
    await check_registers(bench.ports)
