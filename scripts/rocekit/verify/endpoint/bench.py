"""How busy two endpoints keep their link, with every message's bytes checked where they land."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rocekit.console import note
from rocekit.endpoint.simulation import FabricPath, Host, Link, Simulation
from rocekit.toolflow.core import BenchResults
from rocekit_boards.verbs import Device, Rights, Span
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import MismatchError, check_name
from rocekit_spec.sack.parameters import ControllerSettings

_MTU = 1024
_CONNECTIONS = 512
_ALIGNMENT = 64
_POOL_BYTES = 1 << 17
_POLL_CYCLES = 64
_WARM_CYCLES, _MEASURED_CYCLES = 15_000, 100_000
_STREAM_MESSAGES, _STREAM_DEPTH = 1000, 64
_STALLED_CYCLES = 1_000_000
_SHORT_DELAY_NS, _LONG_DELAY_NS = 500, 6000
_BULK_MESSAGE_BYTES = 64 << 10
_BULK_MESSAGES = {"sack": 512, "standard": 64}
_TIMEOUT = 7
"""524 us, as in the network simulator."""
_MOST_FROM_SIMULATOR = 0.02
_RELAXED_TARGET = 0.8975
_FABRIC_DELAY_NS = 3000
_STAMPED_WRITE_BYTES = _MTU + 102
"""On the wire: Ethernet with its gap, IPv4, UDP, BTH, RETH, StampETH and ICRC."""


@dataclass(frozen=True)
class _Spread:
    """WRITEs in both directions, each on a connection picked at random. The target is of ``wire_busy``."""

    size: int
    target: float


@dataclass(frozen=True)
class _Bulk:
    """WRITEs of 64 KB on one connection. The target is of goodput, as a share of the link."""

    loss: float
    target: float
    mtu: int = _MTU


@dataclass(frozen=True)
class _Stream:
    """Short WRITEs on one connection, over a link with no delay. The target is of ``cycles_per_message``."""

    size: int
    target: int


@dataclass(frozen=True)
class _Lone:
    """One WRITE of 8 bytes, over a link with no delay. The target adds three memory latencies to this."""

    pipeline_cycles: int


@dataclass(frozen=True)
class _Ordered:
    """WRITEs on one connection at 1% loss, for which order costs most. The target is standard mode."""

    size: int
    messages: int
    overlapping: bool = False


@dataclass(frozen=True)
class _Multipath:
    """WRITEs of 64 KB on one connection, over hashed paths that each have a share of the link's rate.

    The target is of goodput, as a share of what all the paths can carry.
    """

    shares: tuple[float, ...]
    target: float
    messages: int = 256


CASES: dict[str, _Spread | _Bulk | _Ordered | _Stream | _Lone | _Multipath] = {
    "4096B": _Spread(4096, 0.98),
    "1024B": _Spread(1024, 0.98),
    "256B": _Spread(256, 0.90),
    "bulk": _Bulk(0, 0.90),
    "lossy": _Bulk(0.01, 0.89),
    "lossy_short": _Ordered(_MTU, 2000),
    "lossy_overlapping": _Ordered(_BULK_MESSAGE_BYTES, 64, overlapping=True),
    "bulk_mtu4096": _Bulk(0, 0.95, mtu=4096),
    "one_qp_64B": _Stream(64, 28),
    "one_qp_1024B": _Stream(1024, 40),
    "one_qp_4096B": _Stream(4096, 146),
    "latency": _Lone(180),
    "multipath": _Multipath((1 / 4, 1 / 4, 1 / 4, 1 / 16), 0.90),
}


def bench(parameters: EndpointParameters, cases: Sequence[str] = (), seed: int = 1) -> BenchResults:
    """The clock is 156.25 MHz, or 250 MHz for a link that is too fast for that.

    Both memories answer in ``host_latency_ns``.
    """
    results = {}
    usual = [
        name for name, it in CASES.items() if parameters.path_selection or not isinstance(it, _Multipath)
    ]
    for name in [check_name(name, CASES, "case") for name in cases] or usual:
        note(f"running {name}")
        case = CASES[name]
        if isinstance(case, _Spread):
            results[name] = _spread(parameters, case, seed)
        elif isinstance(case, _Bulk):
            results[name] = _bulk(parameters, case, seed)
        elif isinstance(case, _Stream):
            results[name] = _stream(parameters, case, seed)
        elif isinstance(case, _Lone):
            results[name] = _lone(parameters, case, seed)
        elif isinstance(case, _Multipath):
            results[name] = _multipath(parameters, case, seed)
        else:
            results[name] = _ordered(parameters, case, seed)
    return results


class Writer:
    """Keeps ``depth`` WRITEs posted, each with its own place at the peer, and checks each that completes.

    If they are ``overlapping``, all go to one place, which is checked whenever none is unfinished.
    """

    def __init__(self, near: Device, far: Device, size: int, depth: int, dice: random.Random) -> None:
        self.size, self.dice = size, dice
        self.bytes = dice.randbytes(_POOL_BYTES + size)
        self.pool, self.landing = near.register(len(self.bytes)), far.register(size * depth, Rights.WRITE)
        self.pool.write(self.bytes)
        self.free = list(range(depth))
        self.cq = near.create_cq(depth + 2 * _CONNECTIONS + 1)
        self.qps: list[Any] = []
        self.posted = self.completed = 0
        self.relaxed = self.overlapping = False

    def serve(self, most: float = float("inf")) -> None:
        for completion in self.cq.poll():
            place, start = completion.id
            if not completion.ok:
                raise MismatchError(str(completion))
            self.free.append(place)
            self.completed += 1
            if self.overlapping and self.completed < self.posted:
                continue
            landed = self._place(place)
            if landed.read() != self.bytes[start : start + self.size]:
                raise MismatchError(f"{completion}, but the peer's memory holds other bytes")
            landed.write(bytes(self.size))
        while self.free and self.posted < most and (qp := self.dice.choice(self.qps)).send_queue.room:
            place, start = self.free.pop(), self.dice.randrange(0, _POOL_BYTES, _ALIGNMENT)
            source, target = self.pool[start : start + self.size], self._place(place).address
            qp.write(source, target, self.landing.key, id=(place, start), relaxed=self.relaxed)
            self.posted += 1

    def _place(self, place: int) -> Span:
        return Span(self.landing, 0 if self.overlapping else place * self.size, self.size)


def _simulation(
    parameters: EndpointParameters, link: Link, seed: int, settings: ControllerSettings | None = None
) -> Simulation:
    clock_mhz = 156.25 if parameters.link_mbps <= 156.25 * parameters.width else 250
    latency = round(parameters.host_latency_ns * clock_mhz / 1000)
    return Simulation(
        parameters, link=link, clock_mhz=clock_mhz, memory_latency=latency, settings=settings, seed=seed
    )


def _connect(
    simulation: Simulation, writers: Sequence[Writer], count: int, mode: str, mtu: int = _MTU, **options: Any
) -> None:
    for _ in range(count):
        qps = [
            device.create_qp(writer.cq, send_depth=min(len(writer.free), 64), receive_depth=1, mtu=mtu)
            for device, writer in zip(simulation.devices, writers, strict=True)
        ]
        for writer, qp, peer in zip(writers, qps, reversed(qps), strict=True):
            qp.connect(peer.address, mode=mode, timeout=_TIMEOUT, **options)
            writer.qps.append(qp)


def _writers(simulation: Simulation, size: int, depth: int, seed: int) -> list[Writer]:
    dice, devices = random.Random(seed), simulation.devices
    return [
        Writer(near, far, size, depth, dice) for near, far in zip(devices, reversed(devices), strict=True)
    ]


def _sent(host: Host) -> tuple[int, int]:
    return host.wire_bytes, host.tx["frames"]


def _rates(
    simulation: Simulation, cycles: int, wire_bytes: int, frames: int, payload: int
) -> dict[str, float]:
    nanoseconds = cycles * simulation.cycle_ps / 1000
    return {
        "packets_per_cycle": frames / cycles,
        "wire_busy": 8000 * wire_bytes / nanoseconds / simulation.parameters.link_mbps,
        "goodput_gbps": 8 * payload / nanoseconds,
    }


def _spread(parameters: EndpointParameters, case: _Spread, seed: int) -> dict[str, Any]:
    """Of the two directions, the slower one counts. Frames include the ACKs."""
    with _simulation(parameters, Link(delay_ns=_SHORT_DELAY_NS), seed) as simulation:
        waiting = max(64 << 10, 3 * parameters.lookahead * 256 // parameters.width)
        writers = _writers(
            simulation, case.size, max(64, waiting // case.size * parameters.width // 128), seed
        )
        _connect(simulation, writers, min(_CONNECTIONS, parameters.connections), "sack")
        marks = []
        for cycles in _WARM_CYCLES, _MEASURED_CYCLES:
            for _ in range(cycles // _POLL_CYCLES):
                simulation.run(_POLL_CYCLES)
                for writer in writers:
                    writer.serve()
            sides = zip(simulation.hosts, writers, strict=True)
            marks.append([(simulation.cycle, *_sent(host), it.completed * case.size) for host, it in sides])
        directions = [
            _rates(simulation, *(end - start for start, end in zip(*pair, strict=True)))
            for pair in zip(*marks, strict=True)
        ]
        resends = sum(device.registers["controller_resent"] for device in simulation.devices)
        simulation.check()
    result = min(directions, key=lambda rates: rates["wire_busy"])
    return result | {
        "resends": resends,
        "target": case.target,
        "met": result["wire_busy"] >= case.target and not resends,
    }


def transfer(
    parameters: EndpointParameters,
    mode: str,
    loss: float,
    messages: int,
    seed: int,
    *,
    size: int = _BULK_MESSAGE_BYTES,
    relaxed: bool = False,
    overlapping: bool = False,
    mtu: int = _MTU,
    delay_ns: int = _LONG_DELAY_NS,
    depth: int = 32,
    paths: Sequence[FabricPath] = (),
    settings: ControllerSettings | None = None,
    **options: str,
) -> dict[str, float]:
    """From the first post to the last completion. The ``options`` are for ``connect``."""
    with _simulation(
        parameters, Link(delay_ns=delay_ns, loss=loss, paths=paths), seed, settings
    ) as simulation:
        writer, _ = writers = _writers(simulation, size, depth, seed)
        writer.relaxed, writer.overlapping = relaxed, overlapping
        _connect(simulation, writers, 1, mode, mtu, **options)
        start = progress = simulation.cycle
        while (before := writer.completed) < messages:
            writer.serve(messages)
            progress = simulation.cycle if writer.completed > before else progress
            if simulation.run(_POLL_CYCLES) > progress + _STALLED_CYCLES:
                raise MismatchError(f"the transfer has stopped after {before} messages")
        cycles = simulation.cycle - start
        rates = _rates(simulation, cycles, *_sent(simulation.hosts[0]), messages * size)
        simulation.check()
        return rates | {"cycles": cycles, "resends": simulation.devices[0].registers["controller_resent"]}


def _bulk(parameters: EndpointParameters, case: _Bulk, seed: int) -> dict[str, Any]:
    sack, standard = (
        transfer(parameters, mode, case.loss, count, seed, mtu=case.mtu)
        for mode, count in _BULK_MESSAGES.items()
    )
    simulated = _simulated_gbps(parameters, case, seed)
    met = 1000 * sack["goodput_gbps"] >= case.target * parameters.link_mbps
    met = met and abs(sack["goodput_gbps"] / simulated - 1) <= _MOST_FROM_SIMULATOR
    others = {"simulator_goodput_gbps": simulated, "standard_goodput_gbps": standard["goodput_gbps"]}
    if case.loss:
        relaxed = transfer(parameters, "sack", case.loss, _BULK_MESSAGES["sack"], seed, relaxed=True)
        others["relaxed_goodput_gbps"] = relaxed["goodput_gbps"]
        met = met and 1000 * relaxed["goodput_gbps"] >= _RELAXED_TARGET * parameters.link_mbps
    return sack | others | {"target": case.target, "met": met}


def _ordered(parameters: EndpointParameters, case: _Ordered, seed: int) -> dict[str, Any]:
    sack, standard = (
        transfer(parameters, mode, 0.01, case.messages, seed, size=case.size, overlapping=case.overlapping)
        for mode in ("sack", "standard")
    )
    target = round(1000 * standard["goodput_gbps"] / parameters.link_mbps, 4)
    met = sack["goodput_gbps"] >= standard["goodput_gbps"]
    return sack | {"standard_goodput_gbps": standard["goodput_gbps"], "target": target, "met": met}


def over_paths(
    parameters: EndpointParameters, shares: Sequence[float], messages: int, seed: int, **options: Any
) -> dict[str, float]:
    """A ``transfer`` with those ``options``, and its goodput as a share ``of_paths``."""
    paths = [FabricPath(mbps=round(share * parameters.link_mbps)) for share in shares]
    result = transfer(
        parameters, "sack", 0, messages, seed, delay_ns=_FABRIC_DELAY_NS, paths=paths, **options
    )
    most_gbps = sum(path.mbps for path in paths) / 1000 * _MTU / _STAMPED_WRITE_BYTES
    return result | {"of_paths": result["goodput_gbps"] / most_gbps}


def _multipath(parameters: EndpointParameters, case: _Multipath, seed: int) -> dict[str, Any]:
    chosen, hashed = (
        over_paths(parameters, case.shares, messages, seed, congestion="lcc", routing=routing)
        for routing, messages in (("sender", case.messages), ("ecmp", case.messages // 8))
    )
    met = chosen["of_paths"] >= case.target
    return chosen | {"ecmp_goodput_gbps": hashed["goodput_gbps"], "target": case.target, "met": met}


def _stream(parameters: EndpointParameters, case: _Stream, seed: int) -> dict[str, Any]:
    result = transfer(
        parameters, "sack", 0, _STREAM_MESSAGES, seed, size=case.size, delay_ns=0, depth=_STREAM_DEPTH
    )
    cycles = result["cycles"] / _STREAM_MESSAGES
    return result | {"cycles_per_message": cycles, "target": case.target, "met": cycles <= case.target}


def _lone(parameters: EndpointParameters, case: _Lone, seed: int) -> dict[str, Any]:
    """From the doorbell until the last byte is in the peer's memory."""
    with _simulation(parameters, Link(delay_ns=0), seed) as simulation:
        writer, _ = writers = _writers(simulation, 8, 1, seed)
        _connect(simulation, writers, 1, "sack")
        start = simulation.cycle
        writer.serve()
        while not any(writer.landing.read()):
            if simulation.run(1) > start + _STALLED_CYCLES:
                raise MismatchError("the WRITE has not landed")
        cycles, target = (
            simulation.cycle - start,
            case.pipeline_cycles + 3 * simulation.hosts[0].memory["latency"],
        )
        while not writer.completed and simulation.run(_POLL_CYCLES) < start + _STALLED_CYCLES:
            writer.serve(1)
        simulation.check()
    met = cycles <= target and writer.completed == 1
    return {"packets_per_cycle": 1 / cycles, "latency_cycles": cycles, "target": target, "met": met}


def _simulated_gbps(parameters: EndpointParameters, case: _Bulk, seed: int) -> float:
    """The network simulator's scenario ``line``, which has the same round trip."""
    from rocekit_sim.scenario.loading import BUNDLED, load_scenario
    from rocekit_sim.scenario.simulation import simulate

    changes = {"loss": case.loss, "seed": seed, "topology.rate": f"{parameters.link_mbps}Mbps"}
    changes |= {"transport.mtu": case.mtu, "transport.host_latency": f"{parameters.host_latency_ns}ns"}
    return float(simulate(load_scenario(BUNDLED / "line.toml", changes)).summary["goodput_gbps"])
