"""A core's clock, reset, tick, streams and registers, for a cocotb bench."""

import logging
import os
import random
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Coroutine
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Event, FallingEdge, RisingEdge, SimTimeoutError, Timer, with_timeout
from cocotbext.axi import AxiLiteBus, AxiLiteMaster

from rocekit.harness.scoreboard import Word
from rocekit.verify.testbench.axi_rules import Handshake, check_keep
from rocekit.verify.testbench.checkers import known, known_lanes
from rocekit.verify.testbench.given import Dut, given, given_core, subject
from rocekit.verify.testbench.limits import PERIOD_PS, allow
from rocekit_spec.layout import StreamPort, Streams
from rocekit_spec.registers import Access, RegisterMap

_FUNCTIONAL = os.environ.get("ROCEKIT_FUNCTIONAL", "")
_covered: set[str] = set()


def _cover(point: str) -> None:
    """For ``rocekit coverage``."""
    if point not in _covered:
        _covered.add(point)
        with Path(_FUNCTIONAL).open("a") as file:
            print(point, file=file)


class Ports:
    """One task serves every stream, so that the words of a cycle are seen in a known order.

    That order is inputs, monitors, outputs. An idle input carries noise. It fails the test if an output is X,
    or breaks a rule of AXI4-Stream. cocotbext-axi's stream models run a task each, and do none of this.

    No test is long enough to count to 2^32. So ``reset`` puts a random number into each counter's register,
    and ``read`` takes it off again. A bench that reads counters in another way clears ``presets_counters``.

    ``gaps`` and ``stalls`` give, by stream, the chance in each cycle that an input holds back a word and that
    an output is not ready. ``seen`` has the words that have crossed each stream, and each of ``watchers`` is
    called with the stream's name and the word. ``stalled`` counts the cycles in which an output waited.

    Without ``streams``, it has the streams and the registers of the core that is given.
    """

    def __init__(
        self,
        dut: Dut,
        streams: Streams | None = None,
        registers: RegisterMap | None = None,
        *,
        tick_every: int = 0,
    ) -> None:
        if streams is None:
            streams, registers = given_core().streams(given()), given_core().registers(given())
        self.dut, self.streams, self._registers = dut, streams, registers
        self.defaults = registers
        self.tick_every = tick_every
        self.cycle = self.ticks = 0
        self.presets_counters, self._disturbances = True, 0
        self._presets: dict[str, int] = {}
        self.gaps: dict[str, float] = defaultdict(float)
        self.stalls: dict[str, float] = defaultdict(float)
        self.seen: dict[str, list[int]] = {name: [] for name in streams}
        self.stalled: Counter[str] = Counter()
        self.watchers: list[Callable[[str, int], object]] = []
        order = sorted(streams.values(), key=lambda port: (not port.is_input, not port.is_monitor))
        self._streams = {port.name: _Stream(dut, port) for port in order}
        self._tick: Dut = getattr(dut, "tick", None)
        self._resetting = True
        self._sleep, self._apart, self._flood, self._woken = 0, 1, ("", 0), Event()
        dut.rst.value = 1
        Clock(dut.clk, PERIOD_PS, "ps", impl="gpi").start(start_high=False)
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        if registers:
            self.bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk, dut.rst)
        cocotb.start_soon(self._serve())

    @cached_property
    def registers(self) -> RegisterMap:
        """With the reset values that the Verilog was generated with."""
        assert self._registers
        return self._registers.suited(subject().network)

    def disturb(self, chance: float) -> None:
        """Gaps on every input and back-pressure on every output. In turn, half wait for ``tvalid``."""
        self._disturbances += chance > 0
        for number, (name, stream) in enumerate(self._streams.items(), self._disturbances):
            self.gaps[name] = self.stalls[name] = chance
            stream.awaits_valid = chance > 0 and number % 2 == 1

    async def reset(self, cycles: int = 2, *, as_generated: bool = False) -> None:
        """Forgets what was queued and seen.

        A bench's stimulus suits the default settings. So any that were generated for another network are
        given their ``defaults``, unless the bench wants them ``as_generated``.
        """
        self._resetting = True
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, cycles)
        self.dut.rst.value = 0
        self._presets.clear()
        if not as_generated:
            self.preset_counters()
        for name, stream in self._streams.items():
            stream.queue.clear()
            self.seen[name].clear()
        self.stalled.clear()
        self.ticks = 0
        self._resetting = False
        await RisingEdge(self.dut.clk)
        if self.defaults and not as_generated:
            for default, generated in zip(self.defaults, self.registers, strict=True):
                if default.reset != generated.reset:
                    await self.write(**{default.name: default.reset})

    def preset_counters(self) -> None:
        """For ``read``, each counter starts again from 0. None may be counting."""
        for register in self._registers.with_access(Access.COUNTER) if self._registers else ():
            self.preset(register.name)

    def preset(self, counter: str, low_bits: int = 0) -> None:
        """It must be a multiple of 2 to ``low_bits``, and those are left at 0."""
        if self.presets_counters and (path := subject().counters.get(counter)):
            # Often just short of a carry into a high bit, or of the wrap.
            ones = (1 << random.choice([0, random.randint(8, 32), 32])) - 1
            value = (random.getrandbits(32) | ones) ^ random.getrandbits(random.choice([0, 0, 3]))
            self._presets[counter] = value >> low_bits << low_bits
            reduce(getattr, path.split("."), self.dut).value = self._presets[counter]

    def push(self, stream: str, word: int = 0, **fields: int) -> None:
        self._streams[stream].queue.append(word | self.streams[stream].layout.pack(**fields))

    def waiting(self, stream: str) -> int:
        """Words that have been pushed, and not yet taken."""
        return len(self._streams[stream].queue)

    def fields(self, stream: str) -> list[Word]:
        return [self.streams[stream].layout.unpack(word) for word in self.seen[stream]]

    async def cycles(self, count: int) -> None:
        await ClockCycles(self.dut.clk, count)

    async def idle(self, cycles: int) -> None:
        """As ``cycles``, for a wait that grows with the core's size, and so is added to the test's limit."""
        allow(cycles)
        await self.cycles(cycles)

    async def tick(self, count: int) -> None:
        """Exactly that many, one a cycle. Then time stands still."""
        allow(count)
        self.tick_every = 1
        await self.cycles(count)
        self.tick_every = 0
        await self.cycles(3)

    async def sleep(self, ticks: int, apart: int = 1) -> None:
        """Let many ticks pass quickly, that many cycles ``apart``. No stream is served meanwhile."""
        allow(ticks * apart)
        self._sleep, self._apart = ticks, apart
        self._woken.clear()
        await self._woken.wait()
        await RisingEdge(self.dut.clk)

    async def flood(self, stream: str, cycles: int, **fields: int) -> None:
        """Offer one word for that many cycles, as quickly as ``sleep``. Nothing of it is ``seen``."""
        self._flood = stream, self.streams[stream].layout.pack(**fields)
        await self.sleep(cycles)

    async def until(self, condition: Callable[[], object], limit: int = 20_000) -> None:
        for _ in range(limit):
            if condition():
                return
            await RisingEdge(self.dut.clk)
        raise AssertionError(f"still waiting after {limit} cycles")

    async def until_seen(self, stream: str, count: int, limit: int = 20_000) -> None:
        await self.until(lambda: len(self.seen[stream]) >= count, limit)

    async def until_taken(self, *streams: str) -> None:
        """Until nothing waits at those inputs, or at any. It fails if no word is taken for a long time."""
        names = streams or self.streams

        def waiting() -> int:
            return sum(map(self.waiting, names))

        allow(4 * waiting())
        while before := waiting():
            await self.until(lambda: waiting() < before)

    async def write(self, **values: int) -> None:
        for name, value in values.items():
            await self.answered(self.bus.write_dword(self.registers[name].address, value))

    async def read(self, name: str) -> int:
        value = int(await self.answered(self.bus.read_dword(self.registers[name].address)))
        return (value - self._presets.get(name, 0)) % (1 << 32)

    async def answered(self, access: Coroutine[Any, Any, Any]) -> Any:
        """The result of an access on ``bus``."""
        try:
            return await with_timeout(access, 20, "us")
        except SimTimeoutError:
            raise AssertionError("s_axil does not answer") from None

    async def _doze(self) -> None:
        """The simulator runs by itself, with no Python in each cycle."""
        cycles, (flooded, offered), pulses = self._sleep * self._apart, self._flood, None
        if self._apart > 1:
            # Its edges lie between the clock's, so that they cannot race.
            await FallingEdge(self.dut.clk)
            pulses = Clock(self._tick, PERIOD_PS * self._apart, "ps", impl="gpi", period_high=PERIOD_PS)
            pulses.start()
        else:
            self._tick.value = 1
        for name, stream in self._streams.items():
            stream.queue += [offered] * (name == flooded)
            stream.drive(False, 0, self.stalls[name] >= 1)
        await Timer(PERIOD_PS * cycles - PERIOD_PS * 3 // 4, "ps")
        await RisingEdge(self.dut.clk)
        if pulses:
            pulses.stop()
        self.cycle, self.ticks, self._sleep = self.cycle + cycles, self.ticks + self._sleep, 0
        for stream in self._streams.values():
            stream.forget()
        self._flood = "", 0
        self._woken.set()

    async def _serve(self) -> None:
        edge, ticking, was_reset = RisingEdge(self.dut.clk), None, True
        while True:
            if self._sleep:
                await self._doze()
                ticking = None
            if self._tick is not None:
                due = self.tick_every > 0 and self.cycle % self.tick_every == 0 and not self._resetting
                if due != ticking:
                    self._tick.value = ticking = due
            for name, stream in self._streams.items():
                stream.drive(self._resetting or was_reset, self.gaps[name], self.stalls[name])
            await edge
            self.cycle += 1
            follows_reset, was_reset = was_reset, self.dut.rst.value != 0
            if was_reset:
                continue
            self.ticks += bool(ticking)
            for name, stream in self._streams.items():
                if (word := stream.sample(follows_reset)) is not None:
                    self.seen[name].append(word)
                    for watcher in self.watchers:
                        watcher(name, word)
                elif stream.was_valid:
                    self.stalled[name] += 1
                if _FUNCTIONAL:
                    stream.cover(word)


class _Stream:
    def __init__(self, dut: Dut, port: StreamPort) -> None:
        self.queue: deque[int] = deque()
        self._port = port
        self._signals = [(getattr(dut, name), low, (1 << width) - 1) for name, low, width in port.signals]
        self._valid = getattr(dut, f"{port.prefix}_tvalid")
        self._ready = None if port.is_monitor else getattr(dut, f"{port.prefix}_tready")
        self._driven: bool | None = None
        self._held: int | None = None
        self._handshake = Handshake(f"{port.prefix}_t")
        self.was_valid = self.awaits_valid = False

    def drive(self, resetting: bool, gap: float, stall: float) -> None:
        if resetting:
            self._held = self._handshake.waiting = None
        if self._port.is_input:
            if self._held is not None:
                return
            active = not resetting and bool(self.queue) and (not gap or random.random() >= gap)
            if active or self._driven is not False:
                self._held = self.queue[0] if active else None
                word = self.queue[0] if active else random.getrandbits(self._port.layout.padded_width)
                for signal, low, mask in self._signals:
                    signal.value = word >> low & mask
            if active != self._driven:
                self._valid.value = self._driven = active
        elif self._ready is not None:
            # A sink may wait for tvalid, so a core that waits for tready would never send.
            ready = not stall or (random.random() >= stall and (self.was_valid or not self.awaits_valid))
            if ready != self._driven:
                self._ready.value = self._driven = ready

    def forget(self) -> None:
        self.queue.clear()
        self._held = self._handshake.waiting = None

    def cover(self, word: int | None) -> None:
        port = self._port
        if self._held is not None or self._handshake.waiting is not None:
            _cover(f"{port.name} stalls")
        for field in port.layout.fields:
            if word is not None and (field.codes or field.width == 1):
                _cover(f"{port.name}.{field.name}={port.layout.get(word, field.name)}")

    def sample(self, follows_reset: bool) -> int | None:
        """The word that crossed at this edge, if one did."""
        if self._port.is_input:
            if self._held is None or (self._ready is not None and not known(self._ready)):
                return None
            self._held = None
            return self.queue.popleft()
        self.was_valid = bool(known(self._valid))
        word = self._read() if self.was_valid else None
        assert word is None or not follows_reset, f"{self._port.prefix}_tvalid is high after a reset"
        is_taken = self._ready is None or bool(self._driven)
        self._handshake.see(word, is_taken)
        return word if is_taken else None

    def _read(self) -> int:
        (data, _, _), *sideband = self._signals
        if not sideband:
            return known(data)
        word, layout = sum(known(signal) << low for signal, low, _ in sideband), self._port.layout
        keep, lanes = layout.get(word, "keep"), layout.places["keep"][1].bit_length()
        check_keep(self._port.prefix, keep, lanes, bool(layout.get(word, "last")))
        return word | known_lanes(data, keep, len(data) // lanes)
