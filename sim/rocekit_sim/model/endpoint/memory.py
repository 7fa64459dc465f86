"""A host's memory, and the regions of it that peers may reach."""

from typing import NamedTuple


class Region(NamedTuple):
    """Peers know the bus address ``base`` as ``start``."""

    start: int
    length: int
    base: int
    rights: int
    domain: int


class Memory:
    """Addressed as on the bus, from ``base`` up. ``regions`` holds each region under its key."""

    def __init__(self, size: int, base: int = 0) -> None:
        self._bytes, self._base = bytearray(size), base
        self.regions: dict[int, Region] = {}

    def read(self, address: int, length: int) -> bytes:
        return bytes(self._bytes[address - self._base : address - self._base + length])

    def write(self, address: int, data: bytes) -> None:
        self._bytes[address - self._base : address - self._base + len(data)] = data

    def translate(self, key: int, address: int, length: int, right: int, domain: int) -> int | None:
        """The bus address of what a peer names, or None if it may not do that there."""
        region = self.regions.get(key)
        if region is None or region.domain != domain or not region.rights & right:
            return None
        offset = address - region.start
        return region.base + offset if 0 <= offset <= region.length - length else None


class Landing:
    """The bytes that a message has left at ``address``, as a program may find them once it has completed.

    Later work need not wait for that program. So each byte is the message's own, or that of a later version.
    """

    def __init__(self, memory: Memory, address: int, data: bytes) -> None:
        self.memory, self.address, self.length = memory, address, len(data)
        self._versions = [data]
        self._followed: int | None = None
        self._covers: list[Landing] = []

    def follow(self, address: int | None) -> None:
        """Later work shows through if it changes the responder's bytes from ``address`` on."""
        self._followed = address

    def note_write(self, responder: Memory, address: int, length: int) -> None:
        start = self._followed
        if start is not None and start < address + length and address < start + self.length:
            self._versions.append(responder.read(start, self.length))

    def note_result(self, later: "Landing") -> None:
        """A later READ or atomic may fill some of the same buffer."""
        overlaps = later.address < self.address + self.length and self.address < later.address + later.length
        if overlaps and later.memory is self.memory:
            self._covers.append(later)

    def allows(self, found: bytes) -> bool:
        if found in self._versions:
            return True
        wrong = set(enumerate(found, self.address))
        for landing in self, *self._covers:
            for version in landing._versions:
                wrong.difference_update(enumerate(version, landing.address))
        return not wrong
