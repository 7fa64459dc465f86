"""The adapter's Verilog against its model, facing a model of the MAC that enforces the MAC's rules."""

import random
from collections import Counter, deque
from collections.abc import Iterable, Sequence

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge

from rocekit.harness.beats import Frame
from rocekit.verify.ethernet.cmac_interface import PauseTimers, Transmitter, received_beats
from rocekit.verify.ethernet.peer import expect_frames, random_frames
from rocekit.verify.testbench.frames import FrameMonitor, push_frame
from rocekit.verify.testbench.given import Dut, given, seeded, subject
from rocekit.verify.testbench.limits import PERIOD_PS, allow, bench_test, long_test
from rocekit.verify.testbench.ports import Ports
from rocekit.verify.testbench.registers import check_registers
from rocekit_sim.model.ethernet.cmac import outcome, priority_of, to_send
from rocekit_spec.ethernet.cmac import BEAT_BYTES, RX_OUTCOMES, CmacParameters, cmac_registers, cmac_streams
from rocekit_spec.ethernet.coding import FCS_BYTES
from rocekit_spec.ethernet.pause import PRIORITIES, pfc_frame

_RESET_CYCLES = 4
_SETTLE_CYCLES = 60
_PERIODS_PS = [(3104, 3102), (9000, 9400)]
"""Of ``tx_clk`` and ``rx_clk``: twice as fast as ``clk``, and slower than it."""


class _Bench:
    """``stalls`` is the chance in a cycle that the MAC is not ready, though it has room."""

    def __init__(self, dut: Dut, periods: Sequence[int] = _PERIODS_PS[0]) -> None:
        self.dut, self.parameters = dut, given(CmacParameters)
        self._streams = cmac_streams(self.parameters)
        ours = {name: self._streams[name] for name in ("tx", "rx")}
        self.ports = Ports(dut, ours, cmac_registers(self.parameters))
        self.received: list[bytes] = []
        FrameMonitor(self.ports, "rx", self.received.append)
        self.mac, self.timers, self.stalls = Transmitter(), PauseTimers(), 0.0
        self.arriving: deque[int | None] = deque()
        self.longest = self.parameters.max_frame - FCS_BYTES
        for name in (
            "pause",
            "tx_unfout",
            "stat_rx_pause_req",
            "s_axis_cmac_rx_tvalid",
            "m_axis_cmac_tx_tready",
        ):
            getattr(dut, name).value = 0
        dut.usr_tx_reset.value = dut.usr_rx_reset.value = dut.stat_rx_aligned.value = 1
        self.clocks = [
            Clock(pin, it, "ps", impl="gpi")
            for pin, it in zip((dut.tx_clk, dut.rx_clk), periods, strict=True)
        ]
        for clock in self.clocks:
            clock.start(start_high=False)

    async def start(self) -> "_Bench":
        await self.ports.reset(10)
        self.dut.usr_tx_reset.value = self.dut.usr_rx_reset.value = 0
        await self.ports.cycles(30)
        cocotb.start_soon(self._transmit())
        cocotb.start_soon(self._receive())
        return self

    async def _transmit(self) -> None:
        dut, ready = self.dut, False
        signals = [(getattr(dut, name), low) for name, low, _ in self._streams["cmac_tx"].signals]
        while True:
            await RisingEdge(dut.tx_clk)
            beat = (
                sum(int(it.value) << low for it, low in signals) if dut.m_axis_cmac_tx_tvalid.value else None
            )
            if dut.usr_tx_reset.value:
                self.mac.reset()
            else:
                self.mac.step(beat, ready, int(dut.ctl_tx_pause_req.value))
            # It finishes a frame when it is disabled.
            is_on = not dut.usr_tx_reset.value and bool(dut.ctl_tx_enable.value or self.mac.inside)
            dut.m_axis_cmac_tx_tready.value = ready = (
                is_on and self.mac.has_room and random.random() >= self.stalls
            )

    async def _receive(self) -> None:
        dut, port, was_idle = self.dut, self._streams["cmac_rx"], False
        while True:
            await RisingEdge(dut.rx_clk)
            beat = self.arriving.popleft() if self.arriving else None
            if beat is not None or not was_idle:
                word = random.getrandbits(port.layout.padded_width) if beat is None else beat
                for name, low, width in port.signals:
                    getattr(dut, name).value = word >> low & (1 << width) - 1
            was_idle = beat is None
            dut.s_axis_cmac_rx_tvalid.value = not was_idle
            dut.stat_rx_pause_req.value = self.timers.step(int(dut.ctl_rx_pause_ack.value))

    def send(self, frames: Iterable[bytes]) -> None:
        for frame in frames:
            push_frame(self.ports, "tx", frame)

    def play(self, frames: Iterable[bytes | Frame]) -> None:
        whole = (Frame(it) if isinstance(it, bytes) else it for it in frames)
        self.arriving += received_beats(whole, random.randbytes(BEAT_BYTES))

    @property
    def sent(self) -> list[bytes]:
        return [it.data for it in self.mac.frames if not it.is_bad]

    async def settle(self) -> None:
        """Until no stream has moved for a while."""
        before = None
        while before != (now := (len(self.arriving), self.mac.beats, *map(len, self.ports.seen.values()))):
            before = now
            await self.ports.cycles(_SETTLE_CYCLES)

    async def counts(self, *names: str) -> list[int]:
        return [await self.ports.read(name) for name in names]


def _frames(lengths: Iterable[int]) -> list[bytes]:
    """These lengths are without the FCS."""
    return [
        frame[:length]
        for length in lengths
        for frame in random_frames([max(length, 14) + FCS_BYTES], seeded())
    ]


def _mixture(longest: int) -> list[Frame]:
    edges = [
        1,
        14,
        59,
        60,
        61,
        63,
        64,
        65,
        128,
        129,
        longest - 1,
        longest,
        longest + 1,
        longest + 3 * BEAT_BYTES,
    ]
    frames = [Frame(it) for it in _frames(edges)]
    frames += [Frame(it, random.random() < 0.2) for it in _frames(random.choices(range(1, 260), k=70))]
    frames += [Frame(pfc_frame(bytes(6), {3: 9}) + bytes(more)) for more in (0, 100)]
    # The EtherType of MAC control, where a later beat has it.
    frames += [Frame(_frames([BEAT_BYTES])[0] + frames[-1].data), Frame(_frames([longest])[0], True)]
    random.shuffle(frames)
    return frames


@bench_test
async def its_registers_answer(dut: Dut) -> None:
    bench = await _Bench(dut).start()
    await check_registers(bench.ports)
    assert await bench.counts("identity", "link") == [int.from_bytes(b"CMAC"), 1]


@cocotb.parametrize(periods=_PERIODS_PS)
@bench_test
async def pads_drops_and_leaves_no_gap(dut: Dut, periods: Sequence[int]) -> None:
    bench = await _Bench(dut, periods).start()
    wanted: list[bytes | None] = []
    for gaps, bench.stalls in (0.5, 0), (0, 0.6):
        bench.ports.gaps["tx"] = gaps
        for frame in _mixture(bench.longest):
            push_frame(bench.ports, "tx", *frame)
            wanted.append(to_send(frame.data, frame.is_bad, bench.parameters.max_frame))
        await bench.settle()
    good = [it for it in wanted if it]
    expect_frames([it.data for it in bench.mac.frames], good, "at the MAC")
    assert await bench.counts("tx_frames", "tx_dropped", "tx_cut") == [len(good), len(wanted) - len(good), 0]
    assert bench.sent == good


@cocotb.parametrize(periods=_PERIODS_PS)
@bench_test
async def passes_on_good_frames_and_counts_the_rest(dut: Dut, periods: Sequence[int]) -> None:
    bench = await _Bench(dut, periods).start()
    bench.ports.stalls["rx"] = 0.4
    frames, waiting = _mixture(bench.longest), 0
    for frame in frames:
        if (waiting := waiting + len(frame.data) + BEAT_BYTES) > bench.parameters.rx_buffer // 2:
            await bench.settle()
            waiting = len(frame.data)
        bench.play([frame])
    await bench.settle()
    outcomes = [outcome(it.data, it.is_bad, bench.parameters.max_frame) for it in frames]
    good = [it.data for it, name in zip(frames, outcomes, strict=True) if name == "rx_frames"]
    expect_frames(bench.received, good, "at rx")
    assert await bench.counts(*RX_OUTCOMES) == [Counter(outcomes)[name] for name in RX_OUTCOMES]


@long_test
async def every_count_crosses_and_carries(dut: Dut) -> None:
    """Only a count's low six bits cross the clocks, so each event comes 64 times in a round."""
    bench = await _Bench(dut).start()
    good, runt, control = *_frames([64, 20]), pfc_frame(bytes(6), {})
    kinds = {"rx_frames": Frame(good), "rx_bad": Frame(good, True), "rx_runts": Frame(runt)}
    kinds |= {"rx_control": Frame(control), "rx_oversize": Frame(bytes(bench.longest + 1))}
    for round_ in range(5):
        allow(4000 + bench.longest)
        events = ["tx_frames", "tx_underflows", *list(kinds)[: 5 if round_ < 2 else 4]]
        for name in *events, "tx_cut", "tx_held", "rx_overflows":
            bench.ports.preset(name, low_bits=6)
        bench.ports.preset_counters()
        done = 0
        for count in (first := random.randrange(64)), 64 - first:
            done += count
            bench.send([good] * count)
            for frame in [kinds[it] for it in events[2:]] * count:
                bench.play([frame])
                bench.arriving += [None] * 2
            for _ in range(count):
                push_frame(bench.ports, "tx", good, bad=True)
            await RisingEdge(dut.tx_clk)
            dut.tx_unfout.value = count > 0
            await ClockCycles(dut.tx_clk, count)
            dut.tx_unfout.value = 0
            await bench.settle()
            assert await bench.counts(*events, "tx_dropped") == [done] * (len(events) + 1)
            assert await bench.counts("tx_cut", "tx_held", "rx_overflows") == [0] * 3
        if not subject().counters:
            break


@long_test
async def a_held_frame_counts_every_cycle(dut: Dut) -> None:
    bench = await _Bench(dut, (PERIOD_PS, PERIOD_PS)).start()
    bench.ports.preset("tx_held", low_bits=6)
    bench.timers.hear(await bench.ports.read("priority"), 10_000)
    await bench.ports.cycles(20)
    bench.send(_frames([64]))
    await bench.ports.cycles(40)
    starts = set()
    for _ in range(60):
        await bench.ports.cycles(random.randrange(20))
        starts.add(await bench.ports.read("tx_held") - bench.ports.cycle)
    assert len(starts) == 1


@bench_test
async def a_full_transmit_buffer_holds_the_source_back(dut: Dut) -> None:
    bench = await _Bench(dut).start()
    size, bench.stalls = bench.parameters.tx_buffer, 1
    allow(size // 8)
    frames = _frames([bench.longest] * (size // bench.longest + 2))
    bench.send(frames)
    await bench.settle()
    assert bench.ports.waiting("tx") and len(bench.ports.seen["tx"]) >= size // BEAT_BYTES - 8
    bench.stalls = 0
    await bench.settle()
    expect_frames(bench.sent, frames, "at the MAC")


@bench_test
async def a_full_receive_buffer_asks_for_a_pause_and_drops_whole_frames(dut: Dut) -> None:
    bench = await _Bench(dut).start()
    size, bench.ports.stalls["rx"] = bench.parameters.rx_buffer, 1
    allow(size // 8)
    await bench.ports.write(lossless=0x28)
    frames = _frames([4 * BEAT_BYTES] * (size // BEAT_BYTES // 8 - 1))
    bench.play(frames)
    await bench.settle()
    assert bench.mac.pause_request == 0
    more = _frames(random.choices(range(60, 500), k=size // 400 + 40))
    bench.play(more)
    await bench.settle()
    assert bench.mac.pause_request == 0x28
    # Room comes and goes in the middle of frames.
    bench.ports.stalls["rx"] = 0.5
    frames += more + (more := _frames(random.choices(range(60, 1200), k=40)))
    bench.play(more)
    await bench.settle()
    passed, dropped = await bench.counts("rx_frames", "rx_overflows")
    assert bench.received == [it for it in frames if it in set(bench.received)]
    assert passed == len(bench.received) == len(frames) - dropped and dropped and bench.mac.pause_request == 0
    assert sum(-(-len(it) // BEAT_BYTES) for it in bench.received) >= size // BEAT_BYTES - 8


@bench_test
async def asks_for_pauses_as_the_mac_allows(dut: Dut) -> None:
    bench = await _Bench(dut).start()
    for plain in 0, 1, 0:
        await bench.ports.write(send_pause=plain)
        for wanted in 0, random.randint(1, 255):
            for _ in range(40):
                dut.pause.value = random.getrandbits(PRIORITIES) * random.getrandbits(1)
                await bench.ports.cycles(random.randint(1, 3))
            dut.pause.value = wanted
            await bench.ports.cycles(25)
            assert bench.mac.pause_request == (bool(wanted) << PRIORITIES if plain else wanted)


@bench_test
async def obeys_pauses_between_frames(dut: Dut) -> None:
    bench = await _Bench(dut).start()
    untagged = random.randrange(PRIORITIES)
    await bench.ports.write(priority=untagged)
    plain = _frames([150])[0]
    for bit, obey_pfc, obey_pause in (
        (untagged, 0xFF, 0),
        (untagged ^ 5, 0xFF, 1),
        (2, 0xFB, 1),
        (8, 0, 1),
        (8, 0xFF, 0),
    ):
        await bench.ports.write(obey_pfc=obey_pfc, obey_pause=obey_pause)
        paused = 0xFF * obey_pause if bit == PRIORITIES else obey_pfc & 1 << bit
        frames = [plain[:12] + b"\x81\x00" + bytes([it << 5]) + plain[15:] for it in (bit % 8 ^ 1, bit % 8)]
        frames.insert(1, plain)
        free = [not paused >> priority_of(it, untagged) & 1 for it in frames]
        before, (held,) = len(bench.sent), await bench.counts("tx_held")
        bench.timers.hear(bit, 200)
        await bench.ports.cycles(10)
        bench.send(frames)
        await bench.ports.cycles(60)
        assert bench.sent[before:] == frames[: [*free, False].index(False)]
        assert int(dut.paused.value) == await bench.ports.read("paused") == paused
        await bench.ports.cycles(150)
        assert bench.sent[before:] == frames and not int(dut.paused.value)
        assert (await bench.ports.read("tx_held") > held) == (not all(free))
    before = len(bench.sent)
    bench.send(frames := _frames([1500, 1500]))
    await bench.ports.until(lambda: bench.mac.inside)
    bench.timers.hear(untagged, 200)
    await bench.ports.cycles(100)
    assert bench.sent[before:] == frames[:1]


@bench_test
async def brings_the_link_up_and_waits_for_it(dut: Dut) -> None:
    bench = await _Bench(dut).start()
    cut, *frames = _frames([1500, 100, 200])
    bench.play([cut])
    await bench.ports.cycles(8)
    dut.stat_rx_aligned.value = 0
    await bench.ports.cycles(10)
    bench.send(frames)
    await bench.settle()
    assert [int(it.value) for it in (dut.link, dut.ctl_tx_enable, dut.ctl_tx_send_rfi)] == [0, 0, 1]
    assert not dut.m_axis_cmac_tx_tvalid.value
    dut.stat_rx_aligned.value = 1
    await RisingEdge(dut.tx_clk)
    dut.tx_unfout.value = 1
    await RisingEdge(dut.tx_clk)
    dut.tx_unfout.value = 0
    bench.play(frames)
    await bench.settle()
    assert [int(it.value) for it in (dut.link, dut.ctl_tx_enable, dut.ctl_tx_send_rfi)] == [1, 1, 0]
    assert bench.sent == bench.received == frames
    assert await bench.counts("link_losses", "rx_bad", "tx_underflows") == [1, 1, 1]


@bench_test
async def the_macs_reset_costs_only_the_frames_that_it_cuts(dut: Dut) -> None:
    bench = await _Bench(dut).start()
    cut, *frames = _frames([1500, 100, 200])
    bench.send([cut, *frames])
    await bench.ports.until(lambda: bench.mac.inside)
    bench.play([cut])
    await bench.ports.cycles(random.randint(4, 10))
    bench.arriving.clear()
    dut.usr_tx_reset.value = dut.usr_rx_reset.value = 1
    await bench.ports.cycles(random.randint(4, 20))
    dut.usr_tx_reset.value = dut.usr_rx_reset.value = 0
    await bench.ports.cycles(4)
    bench.play(frames)
    await bench.settle()
    assert [it.data for it in bench.mac.frames] == bench.received == frames
    assert await bench.counts("tx_cut", "tx_frames", "rx_bad", "rx_frames") == [1, 2, 1, 2]


@cocotb.parametrize(periods=_PERIODS_PS)
@bench_test
async def our_reset_leaves_no_part_of_a_frame(dut: Dut, periods: Sequence[int]) -> None:
    bench = await _Bench(dut, periods).start()
    bench.stalls = 0.3
    for _ in range(6):
        old, new = _frames([1500, 700, 60, 300]), _frames([100, 200])
        bench.send(old)
        await bench.ports.until(lambda: bench.mac.inside)
        bench.play(old)
        await bench.ports.cycles(random.randint(1, 12))
        await bench.ports.reset(_RESET_CYCLES)
        await bench.settle()
        assert dut.ctl_tx_enable.value and set(bench.sent) | set(bench.received) <= set(old)
        bench.received.clear()
        aborted, sent = [it for it in bench.mac.frames if it.is_bad], len(bench.sent)
        bench.send(new)
        bench.play(new)
        await bench.settle()
        assert bench.sent[sent:] == bench.received == new and aborted
        bench.received.clear()
        bench.mac.frames.clear()


@bench_test
async def our_reset_works_while_the_macs_clocks_are_stopped(dut: Dut) -> None:
    bench = await _Bench(dut).start()
    old, new = _frames([300, 60, 500]), _frames([100, 200])
    bench.send(old)
    bench.play(old)
    await bench.settle()
    for clock in bench.clocks:
        clock.stop()
    await bench.ports.reset(_RESET_CYCLES)
    bench.send(new)
    await bench.settle()
    assert await bench.counts("tx_frames", "rx_frames") == [0, 0]
    for clock in bench.clocks:
        clock.start(start_high=False)
    await bench.ports.cycles(10)
    bench.play(new)
    await bench.settle()
    assert bench.sent == bench.received == old + new and await bench.counts("tx_frames", "rx_frames") == [
        2,
        2,
    ]
