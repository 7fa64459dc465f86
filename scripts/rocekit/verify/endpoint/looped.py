"""One endpoint under cocotb, whose frames come back to it, in the place of a ``Simulation`` of two."""

import random
from collections.abc import Callable
from typing import Any, cast

from cocotb.task import resume

from rocekit.endpoint.simulation import Link, Simulation
from rocekit.harness.beats import Frame, from_beats, to_beats
from rocekit.harness.scoreboard import Word
from rocekit.verify.testbench.limits import allow
from rocekit.verify.testbench.ports import Ports
from rocekit_boards.verbs import CompletionQueue, Device
from rocekit_boards.verbs.bus import Bus
from rocekit_boards.verbs.path import parse_ip, parse_mac
from rocekit_sim.model.wire.framer import build_frame
from rocekit_sim.model.wire.parser import parse_frame
from rocekit_spec.endpoint.entries import COMPLETION_BYTES
from rocekit_spec.flow.parameters import WIRE_OVERHEAD
from rocekit_spec.headers import udp_offset

HURRIED_TICK = 4
"""Cycles. Timeouts are then short enough to wait for."""


class Loopback:
    """It loses the frames whose numbers are in ``lost``, and others by the chances of its ``link``.

    Once it has the ``local`` addresses, each RoCE frame must be the model's, and ``packets`` gets its header,
    with its ``tick`` and ``wire_bytes``. ``alter`` then gives the fields that are to change on the way.
    """

    def __init__(self, ports: Ports) -> None:
        self._ports, self._width = ports, ports.streams["tx"].layout.fields[0].width
        self.frames, self.lost, self.link = 0, set[int](), Link()
        self.local: Word = {}
        self.packets: list[Word] = []
        self.alter: Callable[[Word], Word] | None = None
        self.forget()
        ports.watchers.append(self._see)

    def forget(self) -> None:
        """At a reset."""
        self._beats: list[int] = []
        self._held: list[Frame] = []

    def inject(self, frame: Frame) -> None:
        for beat in to_beats(self._width, frame, random.randbytes(self._width // 8)):
            self._ports.push("rx", beat)

    def release(self) -> None:
        """The frames that are being held for others to overtake."""
        while self._held:
            self.inject(self._held.pop())

    def _see(self, stream: str, beat: int) -> None:
        if stream != "tx":
            return
        self._beats.append(beat)
        if self._ports.streams["tx"].layout.get(beat, "last"):
            (frame,), self._beats = from_beats(self._width, self._beats), []
            if self.local and not frame.is_bad:
                frame = Frame(self._pass(frame.data))
            if self.frames not in self.lost and random.random() >= self.link.loss:
                self._carry(frame)
            self.frames += 1

    def _carry(self, frame: Frame) -> None:
        if random.random() < self.link.corruption:
            frame = Frame(frame.data[:-1] + bytes([frame.data[-1] ^ 1 << random.randrange(8)]))
        self._held += [frame] * (1 + (random.random() < self.link.duplication))
        if random.random() >= self.link.reordering:
            self.release()

    def _pass(self, frame: bytes) -> bytes:
        outcome, header, payload = parse_frame(self.local, frame)
        assert outcome == "rx_packets", f"it sent a frame that counts as {outcome}"
        at = udp_offset(bool(header["has_vlan"]), bool(header["ipv6"]))
        header |= {"peer_mac": self.local["mac"], "source_port": int.from_bytes(frame[at : at + 2])}
        assert frame == build_frame(self.local, header, payload)
        self.packets.append(header | {"tick": self._ports.ticks, "wire_bytes": len(frame) + WIRE_OVERHEAD})
        return build_frame(self.local, header | self.alter(header), payload) if self.alter else frame


class Looped:
    """The driver's ``Bus``, and both hosts of a ``simulation``. Use it under ``cocotb.task.bridge``.

    Tell ``wrote`` of each write to memory. Once anything is allowed, a write elsewhere fails the test.
    """

    arriving = 0
    on_wait = None

    def __init__(self, ports: Ports, loop: Loopback, bus: Bus, memory: range) -> None:
        self.ports, self.loop, self.memory = ports, loop, memory
        self.read_register, self.write_register, self.wait = bus.read_register, bus.write_register, bus.wait
        self.read_memory, self.write_memory = bus.read_memory, bus.write_memory
        self._allowed = bytearray()
        self.hosts = [self, self]

    def adopt(self, device: Device) -> None:
        self.device, self.devices = device, [device, device]
        addresses = {"ipv4": device.ipv4 or "0.0.0.0", "ipv6": device.ipv6 or "::"}
        self.loop.local = {name: int(parse_ip(it)) for name, it in addresses.items()}
        self.loop.local["mac"] = parse_mac(device.mac)

    def simulation(self, *sizes: object, link: Link, **timing: Any) -> Simulation:
        """It has all that random traffic asks of one."""
        self.loop.link = link
        return cast(Simulation, self)

    @property
    def cycle(self) -> int:
        return self.ports.cycle

    def run(self, cycles: int) -> None:
        resume(self._run)(cycles)

    def allow(self, address: int, size: int, allowed: bool = True) -> None:
        self._allowed = self._allowed or bytearray(len(self.memory))
        self._allowed[address - self.memory.start : address - self.memory.start + size] = [allowed] * size

    def create_cq(self, size: int) -> CompletionQueue:
        """One whose ring the endpoint is allowed to write."""
        cq = self.device.create_cq(size)
        self.allow(cq.base, cq.size * COMPLETION_BYTES)
        return cq

    def wrote(self, address: int, size: int) -> None:
        at = address - self.memory.start
        inside = self._allowed[at : at + size] if at >= 0 else b""
        assert not self._allowed or sum(inside) == size, f"it wrote {size} bytes at {address:#x} unasked"

    def check(self) -> None:
        """Every packet is counted once as it leaves, and each that comes back has one fate."""
        counts = self.device.counters()
        fates = sum(counts[it] for it in ("unknown_qp", "wrong_peer", "wrong_pkey", "delivered"))
        assert (counts["tx_packets"], counts["rx_packets"]) == (len(self.loop.packets), fates)

    async def _run(self, cycles: int) -> None:
        allow(cycles)
        await self.ports.cycles(cycles)
        self.loop.release()


def any_addresses() -> dict[str, Any]:
    """For a ``Device``."""
    mac, ipv6 = bytes([random.getrandbits(6) << 2 | 2]) + random.randbytes(5), random.randbytes(14)
    ipv4 = ".".join(str(random.randint(1, 223)) for _ in range(4))
    return {"mac": mac.hex(":"), "ipv4": ipv4, "ipv6": f"fd00:{ipv6.hex(':', 2)}"}
