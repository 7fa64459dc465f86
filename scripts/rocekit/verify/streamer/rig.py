"""The streamer under cocotb, with a server on a link that can be made to misbehave."""

import heapq
import random
from collections.abc import Callable, Iterable

from rocekit.harness.beats import from_beats
from rocekit.streamer.server import Server
from rocekit.verify.streamer.stimulus import Beat
from rocekit.verify.testbench.frames import push_frame
from rocekit.verify.testbench.given import Dut, given
from rocekit.verify.testbench.limits import allow
from rocekit.verify.testbench.memory import Memory
from rocekit.verify.testbench.ports import Ports
from rocekit_spec.streamer.parameters import StreamerParameters

TICK_CYCLES = 4
_STEP_CYCLES = 16
_TIMEOUT_TICKS = 2048
_FULL_RATE = 1 << 22


class Rig:
    """``sent`` has every frame that the streamer has sent, and ``sent_at`` its tick.

    ``passes`` may lose one, from either side.
    """

    def __init__(self, dut: Dut) -> None:
        self.parameters, self.ports = given(StreamerParameters), Ports(dut, tick_every=TICK_CYCLES)
        self.memory = Memory(dut) if self.parameters.external else None
        self.ports.watchers.append(self._see)
        self._beats: list[int] = []
        self._last_cycle = 0

    async def reset(self, server: Server | None = None) -> None:
        """Waits become short, nothing is flushed or asked unbidden, and the pacer holds nothing back."""
        await self.ports.reset()
        self._beats.clear()
        self.server, self.sent, self.spoilt = server, list[bytes](), 0
        self.sent_at: list[int] = []
        self.loss, self.jitter = 0.0, 0
        self.passes: Callable[[bytes, bool], bool] = lambda frame, is_outbound: True
        self._flying: list[tuple[int, float, bool, bytes]] = []
        code = (_TIMEOUT_TICKS * self.parameters.tick_ns // 4096).bit_length() - 1
        await self.ports.write(flush=0, keep_alive=0, timeout=code, link_rate=_FULL_RATE)

    def feed(self, beats: Iterable[Beat]) -> None:
        """The lanes that are not kept carry noise."""
        for kept, last, user in beats:
            data = int.from_bytes(kept + random.randbytes(self.parameters.beat_bytes - len(kept)), "little")
            self.ports.push("data", data=data, keep=(1 << len(kept)) - 1, last=last, user=user)

    def inject(self, frame: bytes) -> None:
        push_frame(self.ports, "rx", frame)

    async def connect(self) -> None:
        assert self.server
        self.server.connect()
        await self.until(lambda: self.server and self.server.state == "open")

    async def run(self, cycles: int) -> None:
        allow(cycles)
        for _ in range(-(-cycles // _STEP_CYCLES)):
            await self._step()

    async def until(self, condition: Callable[[], object], limit: int = 20_000) -> None:
        end = self.ports.cycle + limit
        while not condition():
            assert self.ports.cycle < end, f"still waiting after {limit:,} cycles"
            await self.run(_STEP_CYCLES)

    async def _step(self) -> None:
        await self.ports.cycles(_STEP_CYCLES)
        while self._flying and self._flying[0][0] <= self.ports.cycle:
            *_, is_outbound, frame = heapq.heappop(self._flying)
            if not is_outbound:
                self.inject(frame)
            elif self.server:
                self.server.hear(frame)
        for frame in self.server.poll(self.ports.ticks * self.parameters.tick_ns) if self.server else ():
            self._carry(frame, False)

    def _carry(self, frame: bytes, is_outbound: bool) -> None:
        if self.passes(frame, is_outbound) and random.random() >= self.loss:
            due = self.ports.cycle + random.randint(0, self.jitter)
            heapq.heappush(
                self._flying, (due, self.ports.cycle + len(self._flying) / 1e6, is_outbound, frame)
            )

    def _see(self, stream: str, beat: int) -> None:
        if stream != "tx":
            return
        ports = self.ports
        assert not self._beats or ports.stalls["tx"] or ports.cycle == self._last_cycle + 1, (
            "a frame has a gap"
        )
        self._beats.append(beat)
        self._last_cycle = ports.cycle
        if ports.streams["tx"].layout.get(beat, "last"):
            (frame,) = from_beats(self.parameters.width, self._beats)
            self._beats.clear()
            self.sent.append(frame.data)
            self.sent_at.append(ports.ticks)
            self.spoilt += frame.is_bad
            self._carry(frame.data, True)
