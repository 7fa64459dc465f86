"""Memory behind a core's AXI4 port, which can be slow, fail, and start out full of rubbish."""

import itertools
import random
from collections import deque
from collections.abc import Callable, Iterator

from cocotbext.axi import AxiBus, AxiSlave

from rocekit.verify.testbench.given import Dut

_MOST_UNANSWERED = 1024


class Memory:
    """``fails(kind, address)`` chooses the reads and writes that get an error. A failed write is lost.

    AXI orders a read behind a write only once that is answered. So an earlier read gets the old beat.
    """

    def __init__(self, dut: Dut) -> None:
        self.beats: dict[int, bytes] = {}
        self.rubbish = False
        self.fails: Callable[[str, int], bool] = lambda kind, address: False
        self.watch: Callable[[str, int, bool], object] = lambda kind, address, failed: None
        self.on_write: Callable[[int, bytes], object] = lambda address, data: None
        self._replaced: deque[tuple[int, bytes]] = deque(maxlen=_MOST_UNANSWERED)
        self._port = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, target=self)

    def slow_down(self, chance: float) -> None:
        """Each channel pauses in this share of the cycles, in runs."""
        reads, writes = self._port.read_if, self._port.write_if
        for channel in (
            reads.ar_channel,
            reads.r_channel,
            writes.aw_channel,
            writes.w_channel,
            writes.b_channel,
        ):
            channel.set_pause_generator(pauses(chance))

    def hold_read_answers(self, held: bool) -> None:
        self._port.read_if.r_channel.pause = held

    def hold_write_answers(self, held: bool) -> None:
        """Writes are still taken, however many."""
        answers = self._port.write_if.b_channel
        answers.queue_occupancy_limit, answers.pause = -1, held

    async def read(self, address: int, length: int) -> bytes:
        self._access("read", address)
        unanswered = dict(itertools.islice(self._replaced, self._port.write_if.b_channel.count()))
        return unanswered.get(address) or self._beat(address, length)

    async def write(self, address: int, data: bytes) -> None:
        self._replaced.appendleft((address, self._beat(address, len(data))))
        self._access("write", address)
        self.beats[address] = bytes(data)
        self.on_write(address, bytes(data))

    def _beat(self, address: int, length: int) -> bytes:
        return self.beats.setdefault(address, random.randbytes(length) if self.rubbish else bytes(length))

    def _access(self, kind: str, address: int) -> None:
        failed = self.fails(kind, address)
        self.watch(kind, address, failed)
        if failed:
            raise OSError


def pauses(chance: float) -> Iterator[bool]:
    while True:
        yield from itertools.repeat(random.random() < chance, random.choice([1, 1, 2, 5, 20]))
