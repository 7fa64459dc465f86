"""A host in cocotb: cocotbext-pcie's root complex, and its model of the UltraScale+ PCIe block."""

import logging
import random
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any
from unittest import mock

import cocotb
from amaranth.lib.wiring import In
from cocotb.task import resume
from cocotb.triggers import Event, RisingEdge, Timer
from cocotbext.axi import AxiStreamBus, MemoryRegion
from cocotbext.pcie.core import RootComplex
from cocotbext.pcie.core.caps import PciCapId
from cocotbext.pcie.core.tlp import Tlp, TlpType
from cocotbext.pcie.xilinx.us import UltraScalePlusPcieDevice, usp_model

from rocekit.verify.testbench.given import Dut
from rocekit_hw.pcie.bridge import BLOCK_SIGNALS
from rocekit_spec.pcie import registers
from rocekit_spec.pcie.parameters import COMPLETION_BOUNDARY, HostNicParameters

_BUSES = {"cq_bus": "s_axis_cq", "cc_bus": "m_axis_cc", "rq_bus": "m_axis_rq", "rc_bus": "s_axis_rc"}
_ANSWER_US = 100


class Fault(Enum):
    """What may become of a read request."""

    REFUSED = auto()
    ABORTED = auto()
    POISONED = auto()
    DAMAGED = auto()
    """The block discontinues a completion."""
    HOLED = auto()
    """Its first completion is lost. Of one that comes in a single piece, that is all."""
    LATE = auto()
    """It is answered, with wrong data, only once ``release`` is set."""


@dataclass
class Seen:
    """What the host has been asked."""

    writes: list[tuple[int, int]] = field(default_factory=list)
    reads: list[tuple[int, int]] = field(default_factory=list)
    interrupts: list[int] = field(default_factory=list)
    most_reads: int = 0
    most_headers: int = 0
    overtaken: int = 0


class Host:
    """It is the driver's ``Bus`` too, under ``cocotb.task.bridge``. ``clk`` must be running.

    Its memory is ``addresses``, at the top of what the NIC can address or of 2 GB. It answers a read after
    up to ``read_delay_ns``, so in any order. The block holds each request for up to ``block_delay_ns``,
    during which completions and MSIs pass it.
    """

    def __init__(self, dut: Dut, parameters: HostNicParameters, size: int = 1 << 20) -> None:
        self.dut, self._map, self._tasks = dut, registers.nic_registers(parameters), list[Any]()
        self.seen, self.release = Seen(), Event()
        self.read_delay_ns, self.block_delay_ns = 300, 0
        self.faults: list[tuple[range, Fault]] = []
        """Each strikes the next request that touches its addresses."""
        self.on_write: Callable[[int, int], None] = lambda address, size: None
        self._harmed: dict[int, Fault] = {}
        self._open: list[Tlp] = []
        self._max_read = 512
        logging.getLogger("cocotb.pcie").setLevel(logging.ERROR)
        start_soon = cocotb.start_soon

        def recorded(coroutine: Coroutine[Any, Any, Any]) -> Any:
            self._tasks.append(start_soon(coroutine))
            return self._tasks[-1]

        # The model would start a clock of its own, and has no way to be reset.
        with mock.patch.object(usp_model, "Clock"), mock.patch.object(cocotb, "start_soon") as starting:
            starting.side_effect = lambda it: None if isinstance(it, mock.Mock) else recorded(it)
            self.root, self.block = RootComplex(), self._make_block()
            self.root.make_port().connect(self.block)
        recorded(self._watch_requests())
        _bear_unknown_data(self.block.rq_sink.bus)
        self._start_soon: Callable[[Coroutine[Any, Any, Any]], Any] = recorded

        top = 1 << parameters.address_bits if parameters.address_bits in range(33, 64) else 1 << 31
        self.addresses, self.memory = range(top - size, top), MemoryRegion(size)
        space = self.root.mem_pool if top == 1 << 31 else self.root.mem_address_space
        space.register_region(self.memory, self.addresses.start)
        self.write_memory(self.addresses.start, random.randbytes(size))
        self._intercept()
        self.read_register, self.write_register = resume(self._read_dword), resume(self._write_dword)
        self.wait = resume(self._wait)

    async def enumerate(
        self, *, max_payload: int = 256, max_read_request: int = 512, vectors: int = 32
    ) -> None:
        self.root.max_payload_size, self._max_read = (max_payload // 256).bit_length(), max_read_request
        await self.root.enumerate(timeout=_ANSWER_US, timeout_unit="us")
        self.function = function = self.root.find_device(self.block.functions[0].pcie_id)
        self.bar = function.bar_window[0]
        await function.enable_device()
        await function.set_readrq((max_read_request // 256).bit_length())
        await function.set_master()
        await function.alloc_irq_vectors(1, registers.MSI_VECTORS)
        control = await function.capability_read_dword(PciCapId.MSI, 0)
        await function.capability_write_dword(
            PciCapId.MSI, 0, control & ~(7 << 20) | vectors.bit_length() - 1 << 20
        )
        for vector in range(registers.MSI_VECTORS):
            function.request_irq(vector, lambda vector=vector: self._interrupt(vector))

    def unplug(self) -> None:
        """As when the link goes down: the block forgets everything."""
        for task in self._tasks:
            task.cancel()
        silence(self.dut)

    def disturb(self, chance: float) -> None:
        """Gaps and back-pressure on the block's four streams."""
        block = self.block
        for stream in block.cq_source, block.cc_sink, block.rq_sink, block.rc_source:
            stream.set_pause_generator(iter(lambda: random.random() < chance, None))
            self._tasks.append(stream._pause_cr)

    async def read(self, name: str) -> int:
        return await self._read_dword(self._map[name].address)

    async def write(self, **values: int) -> None:
        for name, value in values.items():
            await self._write_dword(self._map[name].address, value)

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes(self.memory[address - self.addresses.start : address - self.addresses.start + size])

    def write_memory(self, address: int, data: bytes) -> None:
        self.memory[address - self.addresses.start : address - self.addresses.start + len(data)] = data

    async def _read_dword(self, address: int) -> int:
        return int(await self.bar.read_dword(address, timeout=_ANSWER_US, timeout_unit="us"))

    async def _write_dword(self, address: int, value: int) -> None:
        await self.bar.write_dword(address, value)

    async def _wait(self) -> None:
        await Timer(400, "ns")

    async def _interrupt(self, vector: int) -> None:
        self.seen.interrupts.append(vector)

    def _make_block(self) -> Any:
        dut = self.dut
        block = UltraScalePlusPcieDevice(
            pcie_generation=3,
            pcie_link_width=8,
            max_payload_size=1024,
            enable_extended_tag=True,
            pf0_msi_enable=True,
            pf0_msi_count=registers.MSI_VECTORS,
            user_clk=dut.clk,
            **{name: AxiStreamBus.from_prefix(dut, prefix) for name, prefix in _BUSES.items()},
            **{name: getattr(dut, name) for name in BLOCK_SIGNALS},
        )
        block.functions[0].configure_bar(0, 1 << registers.BAR_BITS, ext=True)
        return block

    def _intercept(self) -> None:
        root, block = self.root, self.block
        send, deliver, take = root.send, block.rc_source.send, block.rq_sink.recv

        async def read(tlp: Tlp) -> None:
            self._start_soon(self._answer(tlp))

        async def write(tlp: Tlp) -> None:
            self._check(tlp, 128 << root.max_payload_size)
            self.seen.writes.append((tlp.address + tlp.get_first_be_offset(), tlp.get_be_byte_count()))
            self.on_write(*self.seen.writes[-1])
            await root.handle_mem_write_tlp(tlp)

        async def send_harmed(tlp: Tlp) -> None:
            if tlp.fmt_type == TlpType.CPL_DATA:
                await _pause(self.read_delay_ns // 8)
                fault = self._harmed.get(tlp.tag)
                if fault in (Fault.POISONED, Fault.DAMAGED, Fault.LATE):
                    tlp.data = bytearray(byte ^ 0xFF for byte in tlp.data)
                if fault in (Fault.POISONED, Fault.HOLED):
                    tlp.ep = self._harmed.pop(tlp.tag) is Fault.POISONED
                if fault is Fault.HOLED:
                    return
            await send(tlp)

        async def deliver_harmed(frame: Any) -> None:
            frame.discontinue = self._harmed.get(frame.data[2] & 0xFF) is Fault.DAMAGED
            await deliver(frame)

        async def take_slowly() -> Any:
            frame = await take()
            await _pause(self.block_delay_ns)
            return frame

        root.send, block.rc_source.send, block.rq_sink.recv = send_harmed, deliver_harmed, take_slowly
        for kind in TlpType.MEM_READ, TlpType.MEM_READ_64:
            root.register_rx_tlp_handler(kind, read)
        for kind in TlpType.MEM_WRITE, TlpType.MEM_WRITE_64:
            root.register_rx_tlp_handler(kind, write)

    async def _answer(self, tlp: Tlp) -> None:
        self._check(tlp, self._max_read)
        start, size, seen = tlp.address, 4 * tlp.length, self.seen
        seen.reads.append((start, size))
        struck = next((it for it in self.faults if it[0].start < start + size and start < it[0].stop), None)
        self._harmed.pop(tlp.tag, None)
        if struck:
            self.faults.remove(struck)
            self._harmed[tlp.tag] = struck[1]
        fault = self._harmed.get(tlp.tag)
        if fault is Fault.LATE:
            await self.release.wait()
        self._open.append(tlp)
        blocks = (
            -(-(it.address % COMPLETION_BOUNDARY + 4 * it.length) // COMPLETION_BOUNDARY) for it in self._open
        )
        seen.most_reads, seen.most_headers = (
            max(seen.most_reads, len(self._open)),
            max(seen.most_headers, sum(blocks)),
        )
        await _pause(self.read_delay_ns)
        if fault in (Fault.REFUSED, Fault.ABORTED):
            refuse = (
                Tlp.create_ur_completion_for_tlp
                if fault is Fault.REFUSED
                else Tlp.create_ca_completion_for_tlp
            )
            await self.root.send(refuse(tlp, self.root.upstream_bridge.pcie_id))
        else:
            await self.root.handle_mem_read_tlp(tlp)
        seen.overtaken += self._open[0] is not tlp
        self._open = [it for it in self._open if it is not tlp]

    def _check(self, tlp: Tlp, most: int) -> None:
        assert 4 * tlp.length <= most, f"a request of {4 * tlp.length} bytes is over the limit of {most}"
        assert tlp.address % 4096 + 4 * tlp.length <= 4096, "a request crosses 4 KB"
        assert not tlp.attr and not tlp.tc, "a request may be reordered"

    async def _watch_requests(self) -> None:
        """The real block would nullify a TLP with a gap in it."""
        dut = self.dut
        while True:
            await RisingEdge(dut.m_axis_rq_tvalid)
            inside = False
            while True:
                await RisingEdge(dut.clk)
                if not dut.m_axis_rq_tvalid.value:
                    assert not inside, "m_axis_rq has a gap inside a TLP"
                    break
                inside = not (dut.m_axis_rq_tready.value and dut.m_axis_rq_tlast.value)


def silence(dut: Dut) -> None:
    """Hold what the block drives at 0, as it does during a reset."""
    handshakes = [f"{it}_{'tvalid' if it.startswith('s_') else 'tready'}" for it in _BUSES.values()]
    for name in *handshakes, *(name for name, it in BLOCK_SIGNALS.items() if it.flow is In):
        getattr(dut, name).value = 0


def _bear_unknown_data(bus: AxiStreamBus) -> None:
    """Bytes that a request leaves out may be X, which the model refuses. As noise, any that matter show."""
    sample = bus.sample

    def resolved(beat: Any) -> None:
        sample(beat)
        if not beat.tdata.is_resolvable:
            beat.tdata = beat.tdata.resolve("random")

    bus.sample = resolved


async def _pause(most_ns: int) -> None:
    if time := random.randint(0, most_ns):
        await Timer(time, "ns")
