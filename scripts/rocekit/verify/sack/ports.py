"""A controller under cocotb, with every word held against the model and the port rules."""

import random
from typing import Any, Self

from rocekit.controller.scoreboard import Scoreboard
from rocekit.verify.sack.contexts import Contexts
from rocekit.verify.sack.counters import NAMES, Counters
from rocekit.verify.sack.port_rules import PortRules
from rocekit.verify.sack.sender_rules import SenderRules
from rocekit.verify.testbench.given import Dut, given
from rocekit.verify.testbench.limits import allow, skip_unless
from rocekit.verify.testbench.memory import Memory
from rocekit.verify.testbench.ports import Ports
from rocekit.verify.testbench.registers import check_counters
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import Action, Half
from rocekit_spec.sack.parameters import ControllerParameters, ControllerSettings
from rocekit_spec.sack.registers import CLEAR_AND_START, START, controller_registers
from rocekit_spec.sack.streams import controller_streams
from rocekit_spec.wire import Opcode

_USUAL_TICK_NS = 256
_BASE = 0x12_3456_7000


class Bench(Ports):
    def __init__(self, dut: Dut) -> None:
        self.parameters = given(ControllerParameters)
        super().__init__(dut, controller_streams(self.parameters), controller_registers(self.parameters))
        self.memory = Memory(dut)
        self._tag = 0
        self._cached: set[int] = set()
        room = (1 << self.parameters.address_bits) - self.parameters.memory_bytes
        self._base = _BASE % (room + 1) // 4096 * 4096

    @classmethod
    async def started(cls, dut: Dut, tick_every: int = 0, **settings: int) -> Self:
        bench = cls(dut)
        await bench.restart(**settings)
        bench.tick_every = tick_every
        return bench

    async def restart(self, **settings: int) -> None:
        await self.start_afresh(**settings)
        began, clearing = self.cycle, 2000 + 2 * max(self.parameters.cache, self.parameters.send_cache)
        allow(clearing)
        while not await self.read("running"):
            assert self.cycle < began + clearing and not await self.read("halted")

    async def start_afresh(self, **settings: int) -> None:
        """Clearing a large memory would take a million cycles, so that one starts as zeros.

        Times are as with the usual tick. With another, they last as many ticks.
        """
        values = vars(ControllerSettings(**settings))
        ticks = {name: -(-time // _USUAL_TICK_NS) for name, time in values.items() if name.endswith("_ns")}
        values |= {name: count * self.parameters.tick_ns for name, count in ticks.items()}
        self.settings = ControllerSettings(**values)
        await self.reset(1)
        self.scoreboard, self.rules = Scoreboard(self.parameters, self.settings), PortRules(self.streams)
        self.sender_rules = SenderRules(self.streams)
        self.watchers[:] = [self.rules.see, self.sender_rules.see, self.scoreboard.see, self._count]
        self.counters, self.memory.watch, self._cached = Counters(), self._count_access, set()
        self.model = self.scoreboard.reference
        self.contexts = Contexts(self.parameters, self.model)
        self.memory.on_write = lambda address, beat: self.contexts.see(*self._locate(address), beat)
        self.memory.rubbish = self.parameters.connections <= 64
        if not self.memory.rubbish:
            self.memory.beats.clear()
        await self.write(base_low=self._base & 0xFFFF_FFFF, base_high=self._base >> 32)
        await self.write(**self.settings.registers(self.parameters))
        await self.write(control=CLEAR_AND_START if self.memory.rubbish else START)

    @property
    def cycles_a_packet(self) -> int:
        """At best. With no engine to spare, the front end takes a packet in every other cycle."""
        return 1 if self.parameters.engines > 1 else 2

    def needs(self, **least: int) -> None:
        """Skips the test unless each of those parameters is at least that."""
        for name, value in least.items():
            skip_unless(getattr(self.parameters, name) >= value, f"it needs {name} of {value} or more")

    def needs_none(self, name: str) -> None:
        skip_unless(not getattr(self.parameters, name), f"it needs {name} to be 0")

    def needs_pages(self, count: int) -> None:
        skip_unless(self.parameters.pages_per_connection >= count, f"it needs {count} pages for a connection")

    def needs_misses(self, half: Half = Half.RECEIVER) -> None:
        skip_unless(self.can_evict(half), "it needs 4 times as many connections as the cache holds")

    def needs_quick_misses(self, half: Half) -> None:
        """For a test that evicts again and again. Each time takes a few commands for every line."""
        self.needs_misses(half)
        skip_unless(self.cache(half) <= 64, "it needs a cache of 64 or fewer")

    def can_evict(self, half: Half) -> bool:
        return self.parameters.connections >= 4 * self.cache(half)

    def cache(self, half: Half) -> int:
        return self.parameters.cache if half == Half.RECEIVER else self.parameters.send_cache

    def pick(self, count: int) -> list[int]:
        total = self.parameters.connections
        return random.sample(range(total), min(count, total))

    async def evict(self, connection: int, half: Half = Half.RECEIVER) -> None:
        """Ask about strangers, from number 4 on, until that half has written this context back."""
        await self.settle()
        allow(300 * self.cache(half))
        while self.address(f"{half.name.lower()} contexts", connection) in self._cached:
            for _ in range(min(self.cache(half), 16)):
                self.command(random.randrange(4, self.parameters.connections), Action.QUERY, half)
            await self.settle()
        self.seen["reply"].clear()

    def address(self, region: str, beat: int) -> int:
        beat += self.parameters.memory_regions[region].start
        return self._base + beat * self.parameters.beat_bits // 8

    def command(
        self,
        connection: int,
        action: int,
        half: int = Half.RECEIVER,
        psn: int = 0,
        msn: int = 0,
        sack: int = True,
        **fields: int,
    ) -> None:
        fields |= {"psn": psn & PSN_MASK, "msn": msn & PSN_MASK, "sack": sack}
        self.push("command", connection=connection, half=half, action=action, **fields)

    async def open(self, *connections: int, half: int = Half.RECEIVER, **fields: int) -> None:
        if half == Half.SENDER:
            fields = {"mtu": 0, "timeout": 14, "retry_limit": 7, "rnr_limit": 7} | fields
        for connection in connections:
            self.command(connection, Action.OPEN, half, **fields)
        await self.settle()

    def packet(self, connection: int, *psns: int, opcode: int = Opcode.SEND_ONLY, **fields: int) -> None:
        for psn in psns:
            self._tag = (self._tag + 1) % (1 << self.parameters.tag_bits)
            self.push(
                "descriptor",
                connection=connection,
                psn=psn & PSN_MASK,
                opcode=opcode,
                tag=self._tag,
                **fields,
            )

    async def settle(self) -> None:
        """Wait for the answers to all that was pushed."""
        inputs = [name for name, port in self.streams.items() if port.is_input]
        limit = 2000 + 200 * self.parameters.pages + 40 * sum(map(self.waiting, inputs))
        # Only a flood earns more time, or a loop that waits on a faulty core would never end.
        allow(20 * max(sum(map(self.waiting, inputs)) - 16, 0))
        await self.until(lambda: self.scoreboard.is_settled and not any(map(self.waiting, inputs)), limit)

    async def take(self, stream: str, *names: str) -> list[Any]:
        """Those fields of each word since the last call, once all has been answered."""
        await self.settle()
        words = self.fields(stream)
        self.seen[stream].clear()
        return [word[names[0]] if len(names) == 1 else tuple(word[name] for name in names) for word in words]

    async def until_timers_fire(self) -> None:
        """With time stopped, all that are due must. A sender's may be late by the time between two polls."""
        polled = self.ticks - self.parameters.ticks(self.settings.poll_ns)

        def have_fired() -> bool:
            waits = [it.ticks_to_timer(self.ticks) for it in self.model.receivers.values()]
            return all(waits + [it.ticks_to_timer(polled) for it in self.model.senders.values()])

        for _ in range(40 + self.parameters.pages):
            if have_fired():
                break
            await self.cycles(16)
        assert have_fired(), "a timer is late"
        await self.settle()

    async def pass_ticks(self, count: int) -> None:
        """Then stop the clock again, and let every timer that is due fire."""
        end, self.tick_every = self.ticks + count, 1
        await self.until(lambda: self.ticks >= end - 2, count + 10)
        self.tick_every = 0
        await self.idle(self.parameters.scan_cycles + 100)
        await self.settle()

    async def finish(self) -> int:
        """Returns the number of free pages."""
        await self.settle()
        await self.pass_ticks(0)
        await self.until_timers_fire()
        free = await self.read("free_pages")
        self.scoreboard.finish(free)
        self.rules.finish()
        self.sender_rules.finish()
        counts = {name: self.counters[name] for name in NAMES}
        await check_counters(self, counts, unknown=["receiver_stalls", "sender_stalls"])
        return free

    def _count(self, stream: str, word: int) -> None:
        if stream in ("verdict", "ack", "send", "progress"):
            self.counters.see(stream, self.streams[stream].layout.unpack(word))

    def _locate(self, address: int) -> tuple[str, int]:
        """Its region, and its beat in that. An address outside every region fails the test."""
        beat = (address - self._base) // (self.parameters.beat_bits // 8)
        (region,) = (name for name, beats in self.parameters.memory_regions.items() if beat in beats)
        return region, beat - self.parameters.memory_regions[region].start

    def _count_access(self, kind: str, address: int, failed: bool) -> None:
        self.counters.access(kind, self._locate(address)[0], failed)
        (self._cached.add if kind == "read" else self._cached.discard)(address)
