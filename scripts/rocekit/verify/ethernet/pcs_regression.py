"""The PCS's Verilog against the model."""

import random
from collections import Counter, deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge

from rocekit.verify.ethernet import line, vectors
from rocekit.verify.ethernet.peer import delayed, random_frames
from rocekit.verify.testbench.given import Dut, given, seeded
from rocekit.verify.testbench.limits import allow, bench_test, long_test, skip_unless
from rocekit.verify.testbench.ports import Ports
from rocekit.verify.testbench.registers import check_counters, check_registers, far_off
from rocekit_sim.model.ethernet import blocks
from rocekit_sim.model.ethernet.blocks import (
    ERROR_COLUMN,
    IDLE_COLUMN,
    Encoder,
    column,
    fault_column,
)
from rocekit_sim.model.ethernet.mac import MacTransmitter
from rocekit_sim.model.ethernet.pcs import Reception, transmit
from rocekit_spec.ethernet.coding import MAX_SKEW_BITS, START, Fault
from rocekit_spec.ethernet.parameters import PcsParameters

SHORTEST = 128
"""The least spacing of markers. At a longer one, idles put the traffic as near to a marker."""
LOCAL_FAULT = fault_column(Fault.LOCAL)
BLOCK_LOCK_CYCLES = 640
BLOCK = (1 << 66) - 1


def _is_inside(given: int) -> bool:
    """Whether a frame goes on after that column."""
    return given >> 64 == 0 or (given >> 64 == 1 and given & 0xFF == START)


class Bench:
    def __init__(self, dut: Dut, rx_ps: int = 6400) -> None:
        self.dut = dut
        self.ports, self.spacing = Ports(dut), given(PcsParameters).marker_spacing
        # Block lock, and then two markers.
        self.lock_markers = -(-BLOCK_LOCK_CYCLES // self.spacing) + 2
        allow(20 * self.spacing)
        self.to_play: deque[Sequence[int]] = deque()
        self.lanes: list[list[int]] = [[] for _ in range(4)]
        self.received: list[int] = []
        dut.rx_lanes.value = 0
        self.line = line.ColumnDriver(dut, "xlgmii_tx", dut.clk)
        self.rx_clock = Clock(dut.rx_clk, rx_ps, "ps", impl="gpi")
        self.rx_clock.start()

    async def start(self) -> Self:
        await self.ports.reset(10)
        line.ColumnMonitor(self.dut, "xlgmii_rx", self.dut.clk, self._see)
        cocotb.start_soon(self._serve_lanes())
        return self

    def _see(self, columns: list[int]) -> None:
        for before, after in pairwise(self.received[-1:] + columns):
            assert after != IDLE_COLUMN or not _is_inside(before), "an idle has been put inside a frame"
        self.received += columns
        word = int(self.dut.tx_lanes.value)
        for number, lane in enumerate(self.lanes):
            lane.append(word >> 66 * number & BLOCK)

    async def _serve_lanes(self) -> None:
        while True:
            await RisingEdge(self.dut.rx_clk)
            words = self.to_play.popleft() if self.to_play else []
            self.dut.rx_lanes.value = sum(word << 66 * number for number, word in enumerate(words))

    def sent_blocks(self) -> list[int]:
        """Descrambled, from the first marker on, without the markers."""
        first, scrambler = Reception(self.lanes, self.spacing).cycles[0] - 1, blocks.Scrambler()
        cycles = [at for at in range(first + 1, len(self.lanes[0])) if (at - first) % self.spacing]
        return [scrambler.descramble(lane[at]) for at in cycles for lane in self.lanes][1:]

    def check_received(self, model: Reception) -> None:
        """Idles and local faults aside, which the core adds by itself."""
        assert [it for it in line.busy(self.received) if it != LOCAL_FAULT] == line.busy(model.columns[1:])

    async def play(self, lanes: Sequence[Sequence[int]], left: int = 0) -> None:
        self.to_play += zip(*lanes, strict=True)
        await self.until_left(left)

    async def until_left(self, left: int) -> None:
        await self.ports.until(lambda: len(self.to_play) <= left, 2 * len(self.to_play) + 1)


def _traffic(frames: int, spoil: int) -> list[int]:
    mac, columns = MacTransmitter(), []
    for frame in random_frames(random.choices(range(64, 130), k=frames), seeded()):
        columns += mac.send(frame)
    strays = [ERROR_COLUMN, columns[0], column(b"\x5c\1\2\3", 1), column(b"ab\xfd\7\xfe\7\7\7", 0xFC), 5]
    strays += [column(b"\7\7\7\7\xfb\x55\x55\x55", 0x1F), column(b"\xfd\7\7\7\7\7\7\6", 0xFF)]
    # One wrong bit in a column that opens, ends or lies between frames.
    for at in random.sample([at for at, it in enumerate(columns) if it >> 64], 6 * spoil):
        columns[at] = far_off(columns[at], 72, 1)
    for stray in strays * spoil:
        at = random.randrange(len(columns))
        columns[at : at + 1] = [stray, IDLE_COLUMN][: random.randint(1, 2)]
    return columns


@bench_test
async def sends_what_the_model_encodes(dut: Dut) -> None:
    bench = await Bench(dut).start()
    await bench.ports.cycles(8 + bench.spacing - SHORTEST)
    columns = vectors.SAMPLE_COLUMNS + _traffic(80, spoil=4) + [IDLE_COLUMN] * 4
    await bench.line.send(columns)
    await bench.ports.cycles(12 + bench.spacing - SHORTEST)
    heard = Reception(bench.lanes, bench.spacing)
    assert heard.markers >= 12 and heard.bad_markers == heard.bip_errors == 0

    sent, encoder = bench.sent_blocks(), Encoder()
    wanted = [encoder.encode(it) for it in columns]
    idle = vectors.SAMPLE_BLOCKS[0]
    assert [it for it in sent if it != idle] == [it for it in wanted if it != idle]
    assert [it for it in sent if it != idle][:10] == vectors.SAMPLE_BLOCKS[1:]
    assert await bench.ports.read("tx_bad_blocks") == wanted.count(blocks.ERROR_BLOCK) > 0
    assert await bench.ports.read("tx_overruns") == 0


@bench_test
async def makes_room_among_fault_sequences_but_not_inside_a_frame(dut: Dut) -> None:
    bench = await Bench(dut).start()
    await bench.line.send([fault_column(Fault.REMOTE)] * 4 * 2 * bench.spacing)
    assert await bench.ports.read("tx_overruns") == 0
    await bench.line.send(MacTransmitter().send(bytes(32 * 2 * bench.spacing)))
    assert await bench.ports.read("tx_overruns") == 1
    assert Reception(bench.lanes, bench.spacing).columns.count(ERROR_COLUMN) == 1


@cocotb.parametrize(rx_ps=[6300, 6500])
@bench_test
async def receives_what_the_model_decodes(dut: Dut, rx_ps: int) -> None:
    """The clocks are 1.6% apart, so that a short run both deletes and inserts."""
    bench = await Bench(dut, rx_ps).start()
    lead, tail = (bench.lock_markers + 1) * bench.spacing - SHORTEST, bench.spacing + 132
    columns = [IDLE_COLUMN] * 4 * lead + _traffic(90, spoil=1) + [IDLE_COLUMN] * 4 * tail
    lanes = transmit(columns, bench.spacing)
    for lane in lanes:
        for bit in 0, 5, 40:
            lane[lead + random.randrange(3) * SHORTEST + random.randrange(1, 40)] ^= 1 << bit
    model, order = Reception(lanes, bench.spacing), random.sample(range(4), 4)
    delays = random.sample([30, 30 + MAX_SKEW_BITS, *random.sample(range(30, MAX_SKEW_BITS), 2)], 4)
    await bench.play([delayed(lanes[n], delay) for n, delay in zip(order, delays, strict=True)], left=80)
    assert bench.received[8] == LOCAL_FAULT
    bench.check_received(model)
    read = bench.ports.read
    assert await read("lane_map") == sum(lane << 2 * n for n, lane in enumerate(order))
    assert sum([await read(f"bip_errors_{lane}") for lane in range(4)]) == model.bip_errors > 0
    assert await read("bad_headers") == 4
    assert await read("bad_blocks") == model.columns[1:].count(ERROR_COLUMN)
    assert await read("words_deleted" if rx_ps < 6400 else "words_inserted") > 0
    assert (await read("link"), await read("link_losses"), await read("overruns")) == (1, 0, 0)


@bench_test
async def three_bad_markers_are_borne_and_four_are_not(dut: Dut) -> None:
    bench = await Bench(dut).start()
    locked, spacing = bench.lock_markers, bench.spacing
    lanes = transmit([IDLE_COLUMN] * 4 * ((locked + 11) * spacing + 256), spacing)
    for number in 1, 2, 3, 5, 6, 7, 8:
        lanes[1][(locked + number) * spacing] ^= 4
    bench.to_play += zip(*lanes, strict=True)
    for end, state in (8, (1, 0b1111)), (9, (0, 0b1101)), (11, (1, 0b1111)):
        await bench.until_left(len(lanes[0]) - (locked + end) * spacing + 30)
        assert (await bench.ports.read("link"), await bench.ports.read("marker_lock")) == state
    bench.rx_clock.stop()
    await bench.ports.cycles(20)
    assert bench.received[-1] == LOCAL_FAULT and await bench.ports.read("link_losses") == 2


@bench_test
async def two_copies_of_one_lane_never_align(dut: Dut) -> None:
    bench = await Bench(dut).start()
    lanes = transmit([IDLE_COLUMN] * 4 * (bench.lock_markers + 1) * bench.spacing, bench.spacing)
    await bench.play([*lanes[:3], lanes[0]], left=30)
    assert (await bench.ports.read("marker_lock"), await bench.ports.read("aligned")) == (0b1111, 0)


@long_test
async def what_it_sends_it_receives_again(dut: Dut) -> None:
    """Without the model: the lanes come back in any order, each late by any number of bits."""
    bench = await Bench(dut).start()
    for _ in range(2):
        order, delays = random.sample(range(4), 4), [random.randrange(MAX_SKEW_BITS) for _ in range(4)]
        cable = cocotb.start_soon(_loop_back(bench, order, delays))
        await bench.ports.until(lambda: dut.link.value, (bench.lock_markers + 4) * bench.spacing)
        await bench.ports.cycles(40)
        bench.received.clear()
        bench.ports.preset_counters()
        columns = []
        for length in random.choices(range(57, 200), k=60):
            frame = b"\xfb" + random.randbytes(length) + b"\xfd".ljust(-(length + 1) % 8 or 8, b"\7")
            control = 1 | -1 << length + 1
            columns += [column(frame[at : at + 8], control >> at & 0xFF) for at in range(0, len(frame), 8)]
            columns += [IDLE_COLUMN] * random.randint(2, 4)
        await bench.line.send(columns)
        await bench.ports.cycles(120)
        assert line.busy(bench.received) == line.busy(columns)
        assert (await bench.ports.read("block_lock"), await bench.ports.read("high_ber")) == (0b1111, 0)
        await check_counters(bench.ports, {}, unknown=["words_inserted", "words_deleted"])
        cable.cancel()
        await bench.ports.until(lambda: not dut.link.value)
        await bench.ports.cycles(100)


async def _loop_back(bench: Bench, order: Sequence[int], delays: Sequence[int]) -> None:
    flying = [0] * 4
    while True:
        await RisingEdge(bench.dut.clk)
        word = int(bench.dut.tx_lanes.value)
        for at, (lane, delay) in enumerate(zip(order, delays, strict=True)):
            flying[at] = flying[at] >> 66 | (word >> 66 * lane & BLOCK) << delay
        bench.to_play.append([it & BLOCK for it in flying])


@long_test
async def bad_headers_end_the_link_and_then_the_lock(dut: Dut) -> None:
    """96 are borne, and the 97th is a high error rate. A lane loses its lock at its own 65th."""
    bench = await Bench(dut).start()
    skip_unless(
        given(PcsParameters).ber_window_cycles > 8 * bench.spacing + 2000, "it needs a longer ber_window_ns"
    )
    start = (bench.lock_markers + 1) * bench.spacing + 1
    lanes = transmit([IDLE_COLUMN] * 4 * (start + 400), bench.spacing)
    worst, *others = random.sample(range(4), 4)
    steps = [[worst] * 63 + others * 11, [worst], [worst]]
    for step, spoilt in enumerate(steps):
        for number, count in Counter(spoilt).items():
            for at in range(count):
                lanes[number][start + SHORTEST * step + at] ^= random.choice([1, 2])
    bench.to_play += zip(*lanes, strict=True)
    for step, state in enumerate([[1, 1, 0], [0, 1, 1], [0, 0, 0]]):
        await bench.until_left(len(lanes[0]) - start - SHORTEST * step - 100)
        assert [await bench.ports.read(it) for it in ("link", "aligned", "high_ber")] == state


@long_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    bench = await Bench(dut).start()
    await check_registers(bench.ports)
