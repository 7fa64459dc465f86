"""Verilated NICs under the Python driver."""

import mmap
from collections.abc import Callable

from rocekit.endpoint.simulation import Link, host_options
from rocekit.pcie.cards import Card, Cards, Slot
from rocekit_boards.pcie import Nic
from rocekit_spec.errors import InputError, MismatchError
from rocekit_spec.pcie.parameters import HostNicParameters
from rocekit_spec.pcie.registers import MSI_VECTORS
from rocekit_spec.sack.parameters import ControllerSettings

_WAIT_CYCLES = 250


class Host:
    """A card, and memory at the top of what it can address. It is that card's ``Bus``."""

    def __init__(self, card: Card, addresses: range, wait: Callable[[], object]) -> None:
        self.card, self.addresses, self._wait = card, addresses, wait
        self.read_register, self.write_register = card.read_register, card.write_register
        self._memory = mmap.mmap(-1, len(addresses))
        card.map(addresses.start, self._memory)
        card.set_master(True)
        card.set_msi(MSI_VECTORS)

    def read_memory(self, address: int, size: int) -> bytes:
        return self._memory[self._span(address, size)]

    def write_memory(self, address: int, data: bytes) -> None:
        self._memory[self._span(address, len(data))] = bytes(data)

    def wait(self) -> None:
        self._wait()

    def _span(self, address: int, size: int) -> slice:
        start = address - self.addresses.start
        if not 0 <= start <= start + size <= len(self.addresses):
            raise InputError(f"{size:,} bytes at {address:#x} lie outside the host's memory")
        return slice(start, start + size)


class NicSimulation(Cards):
    """Two NICs are joined back to back, as 10.0.0.1 and 10.0.0.2, or fd00::1 and fd00::2.

    Each has its driver in ``nics``, and its endpoint's in ``devices``. Time passes only in ``run`` and while
    a driver waits or reads a register.
    """

    def __init__(
        self,
        parameters: HostNicParameters | None = None,
        *,
        count: int = 2,
        slot: Slot | None = None,
        link: Link | None = None,
        memory_bytes: int = 64 << 20,
        settings: ControllerSettings | None = None,
        noise: bool = True,
        seed: int = 1,
    ) -> None:
        super().__init__(parameters, count=count, slot=slot, noise=noise, seed=seed)
        self.set_link(link or (Link() if count == 2 else None))
        top = 1 << self.parameters.address_bits
        addresses = range(top - memory_bytes, top)
        self.hosts = [Host(card, addresses, lambda: self.run(_WAIT_CYCLES)) for card in self.cards]
        self.nics = [
            Nic(
                host,
                memory=addresses,
                extended_tags=host.card.slot.extended_tags,
                settings=settings,
                **host_options(number, seed),
            )
            for number, host in enumerate(self.hosts, 1)
        ]
        self.devices = [nic.device for nic in self.nics]

    def check(self) -> None:
        """Raise ``MismatchError`` if a NIC has broken a rule of its ports, or reached outside its memory."""
        for card in self.cards:
            card.check()
            if count := card.pcie["unmapped_reads"] + card.pcie["unmapped_writes"]:
                raise MismatchError(f"the NIC made {count:,} requests outside its host's memory")
            if count := card.tx["gaps"]:
                raise MismatchError(f"the NIC left {count:,} gaps inside frames")
