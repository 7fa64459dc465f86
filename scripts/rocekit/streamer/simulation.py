"""The streamer's Verilog under Verilator, with a source, a MAC, and a cable to servers."""

import heapq
from collections.abc import Callable
from random import Random
from typing import Self

from rocekit.cores import STREAMER
from rocekit.export import export
from rocekit.harness.build import build_model
from rocekit.harness.world import World, byte_ps
from rocekit.streamer.design import TOP, UserDesign
from rocekit.streamer.server import Server
from rocekit.toolflow.verilog import ZEROED_RAM
from rocekit_spec.errors import InputError, MismatchError
from rocekit_spec.registers import Access
from rocekit_spec.streamer.parameters import StreamerParameters

_MAC_FIFO_BEATS = 4
_STEP_CYCLES = 32


class Simulation:
    """The core alone, or a user's design around it. Its RAMs start out random.

    Time passes in ``run``, and while a register is read. A design has its own source, and no registers.
    """

    def __init__(
        self,
        core: StreamerParameters | UserDesign | None = None,
        *,
        clock_mhz: float = 156.25,
        memory_latency: int = 100,
        memory_stalls: float = 0,
        seed: int = 1,
    ) -> None:
        self.parameters = parameters = (
            core.parameters if isinstance(core, UserDesign) else core or StreamerParameters()
        )
        self.cycle_ps, tick_ps = round(1e6 / clock_mhz), 1000 * parameters.tick_ns
        if self.cycle_ps > tick_ps:
            raise InputError(f"a clock of {clock_mhz} MHz is too slow for tick_ns = {parameters.tick_ns}")
        if isinstance(core, UserDesign):
            model = build_model(TOP, core.verilog, ["-Wno-fatal", "-Wno-lint", "-Wno-style"])
        else:
            verilog = ZEROED_RAM.sub("", export(STREAMER, parameters).verilog)
            model = build_model(STREAMER.top, verilog, ["--x-initial", "unique"])
        self._world = World({"clk": self.cycle_ps}, seed).set(tick_period=tick_ps, next_tick=tick_ps)
        node = self._world.add_node(model, noise_seed=seed)
        self.source, self.rx = node.add("receiver", "s_axis_data_"), node.add("receiver", "s_axis_rx_")
        byte_time = byte_ps(parameters.link_mbps)
        slack = _MAC_FIFO_BEATS * parameters.beat_bytes * byte_time
        self.tx = node.add("transmitter", "m_axis_tx_", byte_time=byte_time, slack=slack, capture=True)
        self._registers, self._map = node.add("registers", "s_axil_"), STREAMER.registers(parameters)
        size, knobs = parameters.base + parameters.buffer_bytes, {"stalls": round(1e6 * memory_stalls)}
        self.memory = (
            node.add("memory", "m_axi_", size, latency=memory_latency, **knobs)
            if parameters.external
            else None
        )
        self.reset()

    def reset(self) -> None:
        self._world.reset(2)

    @property
    def cycle(self) -> int:
        return self._world["cycle"]

    @property
    def now_ns(self) -> int:
        return self.cycle * self.cycle_ps // 1000

    def run(self, cycles: int) -> None:
        self._world.run(cycles)

    def feed(self, frame: bytes) -> None:
        """The source offers this frame, behind all earlier ones."""
        self.source.put(frame)

    def inject(self, frame: bytes) -> None:
        """A frame without its FCS arrives from the wire."""
        self.rx.put(frame)

    def take_sent(self) -> list[bytes]:
        return list(self.tx.take_frames())

    def read(self, name: str) -> int:
        return self._registers.call("registers_read", self._world, self._map[name].address)

    def write(self, **values: int) -> None:
        for name, value in values.items():
            self._registers.call("registers_post", self._map[name].address, value)

    def counters(self) -> dict[str, int]:
        return {register.name: self.read(register.name) for register in self._map.with_access(Access.COUNTER)}

    def check(self) -> None:
        """Raise ``MismatchError`` if the core has broken a rule of its buses."""
        if self.tx["gaps"] or (self.memory and self.memory["violations"]):
            raise MismatchError("the streamer left a gap inside a frame, or made an illegal burst")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._world.close()


class Cable:
    """Joins the streamer to ``servers``. Each way it delays frames, and may lose, repeat and reorder them.

    ``passes`` is asked about each frame, and whether it is from the streamer.
    """

    def __init__(
        self,
        simulation: Simulation,
        *servers: Server,
        delay_ns: int = 1000,
        loss: float = 0,
        duplication: float = 0,
        jitter_ns: int = 0,
        seed: int = 1,
    ) -> None:
        self.simulation, self.servers = simulation, list(servers)
        self.delay_ns, self.loss, self.duplication, self.jitter_ns = delay_ns, loss, duplication, jitter_ns
        self.passes: Callable[[bytes, bool], bool] = lambda frame, is_outbound: True
        self._random, self._flying, self._carried = Random(seed), list[tuple[int, int, bool, bytes]](), 0

    def step(self) -> None:
        self.simulation.run(_STEP_CYCLES)
        now = self.simulation.now_ns
        for frame in self.simulation.take_sent():
            self._carry(now, frame, True)
        while self._flying and self._flying[0][0] <= now:
            *_, is_outbound, frame = heapq.heappop(self._flying)
            if is_outbound:
                for server in self.servers:
                    server.hear(frame)
            else:
                self.simulation.inject(frame)
        for server in self.servers:
            for frame in server.poll(now):
                self._carry(now, frame, False)

    def run(self, cycles: int) -> None:
        for _ in range(-(-cycles // _STEP_CYCLES)):
            self.step()

    def until(self, condition: Callable[[], object], limit: int = 1_000_000) -> None:
        """Raises ``MismatchError`` after ``limit`` cycles."""
        end = self.simulation.cycle + limit
        while not condition():
            if self.simulation.cycle > end:
                raise MismatchError(f"still waiting after {limit:,} cycles: {self.simulation.counters()}")
            self.step()

    def connect(self, server: Server) -> None:
        """Repeats the REQ until it is answered, as RDMA CM does."""
        request = server.connect()
        for _ in range(100):
            due = (
                self.simulation.cycle
                + 4000
                + 2000 * (self.delay_ns + self.jitter_ns) // self.simulation.cycle_ps
            )
            while server.state == "connecting" and self.simulation.cycle < due:
                self.step()
            if server.state != "connecting":
                return
            self.simulation.inject(request)
        raise MismatchError("the streamer does not answer a REQ")

    def _carry(self, now: int, frame: bytes, is_outbound: bool) -> None:
        random = self._random
        if self.passes(frame, is_outbound) and random.random() >= self.loss:
            for _ in range(1 + (random.random() < self.duplication)):
                self._carried += 1
                due = now + self.delay_ns + random.randint(0, self.jitter_ns)
                heapq.heappush(self._flying, (due, self._carried, is_outbound, frame))
