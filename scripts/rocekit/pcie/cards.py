"""Verilated NICs, each in a PCIe slot of a host of its own, with no driver."""

import ctypes
import mmap
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from rocekit.cores import NIC
from rocekit.endpoint.simulation import Link
from rocekit.export import export
from rocekit.harness.build import build_model
from rocekit.harness.world import Node, World, byte_ps
from rocekit.toolflow.verilog import ZEROED_RAM
from rocekit_boards.verbs import DeviceError
from rocekit_spec.errors import InputError, MismatchError
from rocekit_spec.pcie.parameters import BEAT_BYTES, HostNicParameters
from rocekit_spec.pcie.registers import MSI_VECTORS

CYCLE_PS = 4000
"""The PCIe block's user clock is 250 MHz."""
_LANE_BYTE_PS = 1000 * 130 / 128 / 0.95
"""PCIe 3.0: 8 GT/s in 128b/130b, of which 5% is left to the link layer's own packets."""
_SIZES = tuple(128 << code for code in range(6))
_FOR_EVER = (1 << 64) - 1
_RULES = {
    "malformed": "malformed requests",
    "gaps": "gaps inside TLPs",
    "bad_tags": "tags that were in use, or not allowed",
    "overruns": "requests that could overrun the completion buffer",
    "bad_msis": "MSIs out of range or out of turn",
}


@dataclass(frozen=True, kw_only=True)
class Slot:
    """A PCIe 3.0 link, and the host behind it.

    ``latency_ns`` is a read's round trip, without its time on the wire. The host holds each read up by as
    much as ``jitter_ns`` more, which reorders them. It cuts completions at every ``completion_bytes``, or
    with 0 at random. ``stalls`` is the chance that one of the block's streams pauses in a cycle.
    """

    lanes: int = 8
    latency_ns: int = 1000
    jitter_ns: int = 200
    max_payload: int = 256
    max_read_request: int = 512
    completion_bytes: int = 128
    extended_tags: bool = True
    stalls: float = 0

    def __post_init__(self) -> None:
        allowed = {"lanes": (1, 2, 4, 8), "max_payload": _SIZES[:4], "max_read_request": _SIZES}
        for name, values in (allowed | {"completion_bytes": (0, 64, *_SIZES[:4])}).items():
            if getattr(self, name) not in values:
                raise InputError(
                    f"{name} = {getattr(self, name)!r} must be one of {', '.join(map(str, values))}"
                )
        if min(self.latency_ns, self.jitter_ns) < 0 or not 0 <= self.stalls < 1:
            raise InputError(
                "latency_ns and jitter_ns must not be negative, and stalls must be a chance below 1"
            )


class Fault(IntEnum):
    """What may become of a read."""

    REFUSE = 1
    POISON = 2
    DAMAGE = 3
    """The block finds an error in its own buffer, and discontinues the completion."""
    DROP = 4
    DELAY = 5


class Card:
    """One NIC, as its host's processor sees it. Bus mastering and MSIs start off, as after a boot.

    ``pcie`` has the counts of pcie.h. ``rx`` and ``tx`` are the two ends of its cable.
    """

    def __init__(self, node: Node, parameters: HostNicParameters, slot: Slot) -> None:
        self.node, self.pcie, self.rx = node, node.add("pcie"), node.add("receiver", "s_axis_rx_")
        byte_time = byte_ps(parameters.link_mbps)
        self.tx = node.add("transmitter", "m_axis_tx_", byte_time=byte_time, slack=4 * BEAT_BYTES * byte_time)
        self._mapped: dict[int, tuple[int, object]] = {}
        self.set_slot(slot)
        self.set_link_up(True)

    def set_slot(self, slot: Slot) -> None:
        self.slot = slot
        sizes = "max_payload", "max_read_request", "completion_bytes", "extended_tags"
        self.pcie.set(**{name: getattr(slot, name) for name in sizes}, stalls=round(1e6 * slot.stalls))
        self.pcie.set(latency=1000 * slot.latency_ns, jitter=1000 * slot.jitter_ns)
        self.pcie.set(byte_time=round(_LANE_BYTE_PS / slot.lanes))

    def set_link_up(self, up: bool) -> None:
        self.node.call("pin_set", "link_up", up)

    def set_master(self, on: bool) -> None:
        self.pcie.set(master=on)

    def set_msi(self, vectors: int) -> None:
        """0 turns MSIs off."""
        if vectors & vectors - 1 or not 0 <= vectors <= MSI_VECTORS:
            raise InputError(f"vectors = {vectors} must be 0, or a power of two up to {MSI_VECTORS}")
        self.pcie.set(msi_vectors=vectors)

    def map(self, address: int, memory: mmap.mmap | bytearray | memoryview) -> None:
        """Put writable memory at a bus address. A request must lie within one such range."""
        size = memoryview(memory).nbytes
        if address % BEAT_BYTES or any(
            at < address + size and address < at + n for at, (n, _) in self._mapped.items()
        ):
            raise InputError(
                f"memory at {address:#x} must be aligned to {BEAT_BYTES} bytes, and overlap no other"
            )
        pinned = (ctypes.c_char * size).from_buffer(memory)
        self._mapped[address] = size, pinned
        self.pcie.call("pcie_map", address, ctypes.addressof(pinned), size)

    def unmap(self, address: int | None = None) -> None:
        """The range that starts there, or all."""
        for start in list(self._mapped) if address is None else [address]:
            self.pcie.call("pcie_unmap", start)
            del self._mapped[start]

    def read_register(self, address: int) -> int:
        """The simulation runs until the answer is back."""
        value = self.pcie.call("pcie_read", self.pcie.world, address)
        if value < 0:
            raise DeviceError(f"the NIC did not answer a read of {address:#x}")
        return value

    def write_register(self, address: int, value: int) -> None:
        """The write is posted, and no time passes."""
        self.pcie.call("pcie_post", address, value)

    def take_interrupts(self) -> list[int]:
        """The vectors of the MSIs that have reached the host since this was last asked."""
        return list(memoryview(self.pcie.take()).cast("Q"))

    def harm_reads(
        self, addresses: range, fault: Fault, *, count: int = _FOR_EVER, delay_ns: int = 0
    ) -> None:
        """The next ``count`` read requests that touch those addresses."""
        self.pcie.set(fault=fault, fault_from=addresses.start, fault_to=addresses.stop, faults_left=count)
        self.pcie.set(fault_delay=1000 * delay_ns)

    @property
    def activity(self) -> int:
        """It grows with every TLP and every frame sent."""
        return self.pcie["tlps"] + self.tx["frames"]

    @property
    def is_busy(self) -> bool:
        """A TLP is under way, or a frame is arriving."""
        return bool(self.pcie["in_flight"] or self.rx["arriving"])

    def check(self) -> None:
        """Raise ``MismatchError`` if the NIC has broken a rule of the PCIe block."""
        for name, meaning in _RULES.items():
            if count := self.pcie[name]:
                raise MismatchError(f"the NIC made {count:,} {meaning}")


class Cards:
    """One or two NICs. Until ``set_link`` joins them, what each sends is kept for ``card.tx.take_frames``.

    With ``noise``, their RAMs start out random.
    """

    def __init__(
        self,
        parameters: HostNicParameters | None = None,
        *,
        count: int = 1,
        slot: Slot | None = None,
        noise: bool = True,
        seed: int = 1,
    ) -> None:
        if count not in (1, 2):
            raise InputError(f"count = {count} must be 1 or 2")
        self.parameters = parameters = parameters or HostNicParameters()
        verilog = ZEROED_RAM.sub("", export(NIC, parameters).verilog)
        model, tick_ps = build_model(NIC.top, verilog, ["--x-initial", "unique"]), 1000 * parameters.tick_ns
        self.world = World({"clk": CYCLE_PS}, seed).set(tick_period=tick_ps, next_tick=tick_ps)
        nodes = [self.world.add_node(model, noise_seed=noise * (2 * seed + n + 1)) for n in range(count)]
        self.cards = [Card(node, parameters, slot or Slot()) for node in nodes]
        self.world.reset(4)
        self.set_link(None)

    def set_link(self, link: Link | None) -> None:
        """One card alone loops back."""
        if link and link.paths:
            raise InputError("a link between NICs has one path: leave out paths")
        for card, peer in zip(self.cards, reversed(self.cards), strict=True):
            card.tx.set(capture=link is None).call("transmitter_join", peer.rx if link else 0)
            if link:
                chances = "loss", "duplication", "corruption", "reordering"
                card.tx.set(**{name: round(1e6 * getattr(link, name)) for name in chances})
                card.tx.set(delay=1000 * link.delay_ns, jitter=1000 * link.jitter_ns)

    def run(self, cycles: int) -> int:
        """Returns the cycles so far."""
        self.world.run(cycles)
        return self.cycle

    @property
    def cycle(self) -> int:
        return self.world["cycle"]

    def close(self) -> None:
        self.world.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
