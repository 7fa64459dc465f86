"""Verilated endpoints, each with a host memory and a driver, on a link that can be made to misbehave."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rocekit.cores import ENDPOINT
from rocekit.export import export
from rocekit.harness.build import build_model
from rocekit.harness.world import FASTEST_MBPS, Node, Part, World, byte_ps
from rocekit.toolflow.verilog import ZEROED_RAM
from rocekit_boards.verbs import Device, DeviceError
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import InputError, MismatchError
from rocekit_spec.sack.parameters import ControllerSettings

_WAIT_CYCLES = 160
_RESET_CYCLES = 4
_MAC_FIFO_BEATS = 4
_CHANCES = "loss", "duplication", "corruption", "reordering"


@dataclass(frozen=True, kw_only=True)
class FabricPath:
    """One of several ways through a fabric: a queue, a link of ``mbps``, and a delay beyond the ``Link``'s.

    A frame that finds over ``mark_bytes`` waiting gets ECN's mark, and one that does not fit is dropped.
    The defaults are where the network simulator starts to mark, and marks all, at 10 Gb/s.
    """

    mbps: int
    delay_ns: int = 0
    queue_bytes: int = 100_000
    mark_bytes: int = 25_000
    loss: float = 0

    def __post_init__(self) -> None:
        if not 1 <= self.mbps <= FASTEST_MBPS:
            raise InputError(f"mbps = {self.mbps} must be from 1 to {FASTEST_MBPS:,}")
        if not 0 <= self.loss <= 1:
            raise InputError(f"loss = {self.loss} must be a chance, from 0 to 1")
        if min(self.delay_ns, self.queue_bytes, self.mark_bytes) < 0:
            raise InputError("delay_ns, queue_bytes and mark_bytes must not be negative")


@dataclass(frozen=True, kw_only=True)
class Link:
    """One direction of the link. A frame that is reordered comes up to ``jitter_ns`` late.

    Where there are ``paths``, each frame takes the one that its IP addresses and UDP ports hash to.
    """

    delay_ns: int = 500
    loss: float = 0
    duplication: float = 0
    corruption: float = 0
    reordering: float = 0
    jitter_ns: int = 4000
    paths: Sequence[FabricPath] = ()

    def __post_init__(self) -> None:
        for name in _CHANCES:
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} = {getattr(self, name)} must be a chance, from 0 to 1")
        if min(self.delay_ns, self.jitter_ns) < 0:
            raise InputError("delay_ns and jitter_ns must not be negative")


def host_options(number: int, seed: int) -> dict[str, Any]:
    """For the ``Device`` of a simulation's host 1 or 2."""
    addresses = {"mac": f"02:00:00:00:00:{number:02x}", "ipv4": f"10.0.0.{number}", "ipv6": f"fd00::{number}"}
    return addresses | {"lossy": True, "seed": 2 * seed + number}


class Host:
    """One endpoint's side of a simulation. It is that endpoint's ``Bus``."""

    def __init__(self, simulation: "Simulation", node: Node, size: int, **memory: int) -> None:
        self._simulation, self._size, self.node = simulation, size, node
        parameters = simulation.parameters
        self.memory = node.add("memory", "m_axi_", size, **memory)
        self.state = node.add("memory", "m_axi_state_", parameters.controller.memory_bytes, **memory)
        self.rx, self.side_tx = node.add("receiver", "s_axis_rx_"), node.add("receiver", "s_axis_side_tx_")
        self.side_rx = node.add("transmitter", "m_axis_side_rx_", capture=True)
        byte_time = byte_ps(parameters.link_mbps)
        slack = _MAC_FIFO_BEATS * parameters.width // 8 * byte_time
        self.tx = node.add("transmitter", "m_axis_tx_", byte_time=byte_time, slack=slack)
        self.registers = node.add("registers", "s_axil_")
        self.events = node.add_stream("m_axis_event", False, [("m_axis_event_tdata", 0, 16)])
        self.paths: list[Part] = []
        """Those that it sends into. Each counts its ``frames``, ``marks``, ``drops`` and ``wire_bytes``."""
        node.call("pin_set", "s_axis_doorbell_tvalid", 0)

    def set_paths(self, paths: Sequence[FabricPath]) -> None:
        """A path that was there before keeps its queue and its counts."""
        self.paths = self.paths[: len(paths)] + [self.node.add("path") for _ in paths[len(self.paths) :]]
        self.tx.call("transmitter_clear_paths")
        for part, path in zip(self.paths, paths, strict=True):
            part.set(byte_time=byte_ps(path.mbps), delay=1000 * path.delay_ns)
            part.set(queue_bytes=path.queue_bytes, mark_bytes=path.mark_bytes, loss=round(1e6 * path.loss))
            self.tx.call("transmitter_add_path", part)

    def read_register(self, address: int) -> int:
        value = self.registers.call("registers_read", self.registers.world, address)
        if value < 0:
            raise DeviceError(f"the register port did not answer a read of {address:#x}")
        return value

    def write_register(self, address: int, value: int) -> None:
        self.registers.call("registers_post", address, value)

    def read_memory(self, address: int, size: int) -> bytes:
        return ctypes.string_at(self._pointer(address, size), size)

    def write_memory(self, address: int, data: bytes) -> None:
        ctypes.memmove(self._pointer(address, len(data)), bytes(data), len(data))

    def wait(self) -> None:
        self._simulation.run(_WAIT_CYCLES)
        if self._simulation.on_wait:
            self._simulation.on_wait()

    def allow(self, address: int, size: int, allowed: bool = True) -> None:
        """Say which bytes the endpoint may write. From the first call on, ``strays`` counts all others."""
        self.memory.set(guarded=True)
        ctypes.memset(self._pointer(address, size, "allowed_at"), allowed, size)

    def break_memory(self, *, reads: range = range(0), writes: range = range(0)) -> None:
        """These addresses answer with an error from now on."""
        self.memory.set(unreadable_from=reads.start, unreadable_to=reads.stop)
        self.memory.set(unwritable_from=writes.start, unwritable_to=writes.stop)

    @property
    def strays(self) -> int:
        return self.memory["strays"]

    @property
    def wire_bytes(self) -> int:
        """Sent so far, with pad, FCS, preamble and gap."""
        return self.tx["wire_bytes"]

    @property
    def arriving(self) -> int:
        """Frames on their way in."""
        return self.rx["arriving"]

    def _pointer(self, address: int, size: int, base: str = "bytes_at") -> int:
        if not 0 <= address <= address + size <= self._size:
            raise InputError(f"{size:,} bytes at {address:#x} lie outside the {self._size:,} bytes of memory")
        return self.memory[base] + address


class Simulation:
    """Two endpoints are joined back to back, at ``parameters.link_mbps``. One alone has an open port.

    Time passes only in ``run`` and while a driver waits or reads a register. The endpoints are 10.0.0.1 or
    fd00::1, and 10.0.0.2 or fd00::2. ``memory_stalls`` is the chance that an AXI channel pauses in a cycle.
    With ``noise``, the endpoints' RAMs start out random, which shows that nothing relies on their contents.
    """

    def __init__(
        self,
        parameters: EndpointParameters | None = None,
        *,
        endpoints: int = 2,
        link: Link | None = None,
        clock_mhz: float = 156.25,
        memory_bytes: int = 64 << 20,
        memory_latency: int = 100,
        memory_stalls: float = 0,
        settings: ControllerSettings | None = None,
        noise: bool = True,
        seed: int = 1,
    ) -> None:
        if endpoints not in (1, 2):
            raise InputError(f"endpoints = {endpoints} must be 1 or 2")
        self.parameters = parameters = parameters or EndpointParameters()
        self.cycle_ps = round(1e6 / clock_mhz)
        if self.cycle_ps > 1000 * parameters.tick_ns:
            raise InputError(f"a clock of {clock_mhz} MHz is too slow for tick_ns = {parameters.tick_ns}")
        memory_bytes = min(memory_bytes, 1 << parameters.address_bits)
        self.on_wait: Callable[[], None] | None = None
        verilog = ZEROED_RAM.sub("", export(ENDPOINT, parameters).verilog)
        model, tick_ps = (
            build_model(ENDPOINT.top, verilog, ["--x-initial", "unique"]),
            1000 * parameters.tick_ns,
        )
        self._world = World({"clk": self.cycle_ps}, seed).set(tick_period=tick_ps, next_tick=tick_ps)
        nodes = [self._world.add_node(model, noise_seed=noise * (2 * seed + n + 1)) for n in range(endpoints)]
        memory = {"latency": memory_latency, "stalls": round(1e6 * memory_stalls)}
        self.hosts = [Host(self, node, memory_bytes, **memory) for node in nodes]
        self._world.reset(_RESET_CYCLES)
        self.set_link(link or (Link() if endpoints == 2 else None))
        self.devices = [
            Device(host, memory=range(4096, memory_bytes), settings=settings, **host_options(number, seed))
            for number, host in enumerate(self.hosts, 1)
        ]

    def set_link(self, link: Link | None, sender: int | None = None) -> None:
        """For one sender or all. With no link, frames are kept for ``take_sent``. One endpoint loops back."""
        indexes = range(len(self.hosts))
        for index in indexes if sender is None else [indexes[sender]]:
            tx = self.hosts[index].tx.set(capture=link is None)
            tx.call("transmitter_join", self.hosts[index - 1].rx if link else 0)
            if link:
                tx.set(**{name: round(1e6 * getattr(link, name)) for name in _CHANCES})
                tx.set(delay=1000 * link.delay_ns, jitter=1000 * link.jitter_ns)
                self.hosts[index].set_paths(link.paths)

    def capture(self, index: int, on: bool = True) -> None:
        """Keep what an endpoint sends for ``take_sent``, though it has a link."""
        self.hosts[index].tx.set(capture=on)

    def pause(self, index: int, on: bool = True) -> None:
        """Stop an endpoint's MAC from taking frames."""
        self.hosts[index].tx.set(paused=on)

    def run(self, cycles: int) -> int:
        """Returns the cycles since the reset."""
        self._world.run(cycles)
        return self.cycle

    @property
    def cycle(self) -> int:
        return self._world["cycle"]

    def inject(self, index: int, frame: bytes) -> None:
        """A frame without its FCS arrives from the wire."""
        self.hosts[index].rx.put(frame)

    def send_side(self, index: int, frame: bytes) -> None:
        self.hosts[index].side_tx.put(frame)

    def take_sent(self, index: int) -> list[bytes]:
        return list(self.hosts[index].tx.take_frames())

    def take_side(self, index: int) -> list[bytes]:
        return list(self.hosts[index].side_rx.take_frames())

    def take_events(self, index: int) -> list[int]:
        """The completion queue of each event since this was last asked."""
        return self.hosts[index].events.take_words(2).words

    def check(self) -> None:
        """Raise ``MismatchError`` if an endpoint has broken a rule of its buses."""
        for index, host in enumerate(self.hosts):
            for count, meaning in (
                (host.tx["gaps"], "gaps inside frames"),
                (host.memory["violations"], "illegal bursts on m_axi"),
                (host.state["violations"], "illegal bursts on m_axi_state"),
                (host.strays, "bytes written where they were not allowed"),
                (host.registers["errors"], "error responses from registers"),
            ):
                if count:
                    raise MismatchError(f"endpoint {index}: {count:,} {meaning}")

    def close(self) -> None:
        self._world.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
