"""The self-test: the link, the memory, traffic under loss, and congestion control."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rocekit_boards.description.parameters import marker_parameters
from rocekit_boards.description.registers import RECORDED_FLOWS
from rocekit_boards.host.board import IP_ADDRESS, MAC_ADDRESS, BoardHost
from rocekit_boards.host.runs import Generator, Run, Sample
from rocekit_boards.verbs import Address, Device, DeviceError, Rights, Status
from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.markers import PaccSettings
from rocekit_spec.errors import InputError
from rocekit_spec.ethernet.coding import LINE_BPS
from rocekit_spec.sack.parameters import ControllerSettings

PARTS = ("verbs", "sack", "standard", "dcqcn", "lcc")
PEER_QP, PEER_PSN = 0x001000, 0
"""The board's own QP number and first PSN, for a peer to connect to."""
MESSAGE_BYTES = 16_384
_LEAST_SHARE = {0.0: 0.90, 0.01: 0.88}
"""Of 40 Gb/s, that sack mode must reach at these loss rates."""
_ENOUGH_MESSAGES = 256
"""In a shorter run, chance decides the goodput."""
_LEAST_FAIRNESS, _LEAST_UTILISATION = 0.9, 0.85
_REORDERING = 0.05
_PAYLOAD_SHARE = 1024 / 1122


@dataclass(frozen=True)
class Peer:
    """A queue pair of another RoCE NIC, and a region of at least ``MESSAGE_BYTES`` that it lets us write."""

    address: Address
    region: int
    key: int
    mode: str = "standard"

    def __post_init__(self) -> None:
        if self.mode not in ("standard", "sack"):
            raise InputError("mode must be standard or sack")


@dataclass(frozen=True, kw_only=True)
class Plan:
    route: str
    parts: Sequence[str] = PARTS
    losses: Sequence[float] = (0.0, 0.01, 0.05)
    messages: int = 512
    """In each run at a loss rate."""
    link_cycles: int = 200_000
    seed: int = 1
    mac: str = MAC_ADDRESS
    ipv4: str = IP_ADDRESS
    peer: Peer | None = None

    def __post_init__(self) -> None:
        Address(mac=self.mac, ip=self.ipv4, qp=PEER_QP, psn=PEER_PSN)


@dataclass
class Report:
    link: dict[str, Any] | None = None
    connections: int = 0
    link_gbps: float = 0
    verbs: bool | None = None
    traffic: list[dict[str, Any]] = field(default_factory=list)
    congestion: list[dict[str, Any]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """``goodput_gbps`` is that of the first run, which has the least loss."""
        return {
            "passed": not self.problems,
            "goodput_gbps": self.traffic[0]["goodput_gbps"] if self.traffic else None,
            "corrupt_bytes": sum(row["corrupt_bytes"] for row in self.traffic + self.congestion),
        } | dataclasses.asdict(self)


def selftest(host: BoardHost, plan: Plan, tell: Callable[[str], None] = lambda step: None) -> Report:
    """Each part starts from a reset of the endpoint. ``tell`` hears of each step as it begins."""
    test = _Test(host, plan, tell)
    test.open()
    if plan.route != "chip":
        tell("waiting for the link")
        if not host.await_link(plan.link_cycles):
            test.report.problems.append("the link did not come up: see `rocekit board status`")
    test.report.link = host.link_state()
    if test.report.problems:
        return test.report
    if plan.peer:
        test.peer(plan.peer)
        return test.report
    steps = {"verbs": test.verbs, "sack": test.traffic, "standard": test.traffic}
    for part in plan.parts:
        try:
            steps.get(part, test.congestion)(part)
        except DeviceError as error:
            test.report.problems.append(f"{part}: {error}")
    test.report.link = host.link_state()
    return test.report


class _Test:
    def __init__(self, host: BoardHost, plan: Plan, tell: Callable[[str], None]) -> None:
        self._host, self._plan, self._tell = host, plan, tell
        self.report = Report()
        # A slower link stretches every time.
        self._slowness = 1 if host.has_port else 8

    def open(self, round_trip_us: int = 8) -> Device:
        plan, round_trip = self._plan, round_trip_us * 1000
        round_trip = min(round_trip * self._slowness, 60_000 * (1 if self._host.has_port else 2))
        # ACKs share the one wire with the data, so they are asked for seldom.
        settings = ControllerSettings(repeat_ns=round_trip, initial_rtt_ns=round_trip, ack_interval=32)
        device = self._host.open_device(
            plan.route, mac=plan.mac, ipv4=plan.ipv4, settings=settings, seed=plan.seed
        )
        self.report.link_gbps = device.parameters.link_mbps / 1000
        return device

    def verbs(self, _: str) -> None:
        """Real bytes in the RAM, through the driver alone."""
        self._tell("SEND, WRITE, READ and an atomic, in the RAM")
        device = self.open()
        cq = device.create_cq(16)
        first, second = (device.create_qp(cq, send_depth=4, receive_depth=1) for _ in range(2))
        first.connect(second.address)
        second.connect(first.address)
        data = device.dice.randbytes(1100)
        source, sent, written, read, counter = (device.register(len(data), Rights.ALL) for _ in range(5))
        source.write(data)
        counter.write((40).to_bytes(8, "little"))
        second.receive(sent)
        first.send(source)
        first.write(source, written.address, written.key)
        first.read(read, written.address, written.key)
        first.fetch_add(counter[8:16], counter.address, counter.key, 2)
        succeeded = all(it.status is Status.SUCCESS for it in cq.wait(5))
        sums = counter.read(0, 16) == (42).to_bytes(8, "little") + (40).to_bytes(8, "little")
        self.report.verbs = (
            succeeded and sums and all(it.read(0, len(data)) == data for it in (sent, written, read))
        )
        if not self.report.verbs:
            self.report.problems.append("verbs: an operation failed, or left the wrong bytes in the RAM")

    def traffic(self, mode: str) -> None:
        plan, device = self._plan, self.open()
        connections = self.report.connections = device.parameters.connections
        self._tell(f"opening {connections} connections in {mode} mode")
        generator = Generator(self._host, device)
        generator.connect_to_self(connections, mode=mode, timeout=4 if self._host.has_port else 7)
        line, beat_bytes = self._rate(device.parameters.link_mbps), device.parameters.beat_bytes
        # Without the MAC, the loop has to stand in for the wire.
        self._host.set(rate=line if plan.route == "chip" else 0, queue_limit=4096 // beat_bytes)
        for loss in plan.losses:
            self._tell(f"{mode} mode, {loss:.1%} loss")
            run = generator.run(
                flows=connections, messages=plan.messages, size=MESSAGE_BYTES, depth=32, loss=loss
            )
            row = self._add_row(
                run, mode=mode, loss=loss, reordering=0.0, connections=min(connections, plan.messages)
            )
            wanted = _LEAST_SHARE.get(loss, 0) * LINE_BPS / 1e9
            is_judged = mode == "sack" and self._host.has_port and plan.messages >= _ENOUGH_MESSAGES
            if is_judged and row["goodput_gbps"] < wanted:
                self.report.problems.append(
                    f"sack mode at {loss:.0%} loss: the goodput is under {wanted:g} Gb/s"
                )
            if run.problem:
                return

        # A frame can overtake only if others of its connection are queued, so this run has a slower link.
        self._tell(f"{mode} mode, {_REORDERING:.0%} reordering")
        self._host.set(rate=line * 3 // 4, queue_limit=8192 // beat_bytes)
        messages = max(plan.messages // 8, 32)
        run = generator.run(flows=2, messages=messages, size=MESSAGE_BYTES, depth=4, overtaking=_REORDERING)
        row = self._add_row(run, mode=mode, loss=0.0, reordering=_REORDERING, connections=2)
        if not row["reordered"] and not row["resent"]:
            self.report.problems.append(
                f"{mode} mode: the endpoint saw no reordering, so that run shows nothing"
            )

    def peer(self, peer: Peer) -> None:
        """Only the peer's ACKs vouch for these bytes."""
        self._tell(f"writing to {peer.address.ip} from QP {PEER_QP:#x} at {self._plan.ipv4}")
        generator = Generator(self._host, self.open(14))
        qp = generator.create_qp(peer.address.mtu)
        qp.number, qp.psn = PEER_QP, PEER_PSN
        generator.connect_to_peer(qp, peer.address, peer.region, peer.key, mode=peer.mode)
        run = generator.run(flows=1, messages=self._plan.messages, size=MESSAGE_BYTES, depth=16)
        self.report.connections = 1
        row = self._add_row(run, mode=peer.mode, loss=0.0, reordering=0.0, connections=1)
        row["goodput_gbps"] = row["whole_run_gbps"]

    def congestion(self, control: str) -> None:
        """Four flows start together at the link's rate, into a queue that drains at half of it."""
        name = "DCQCN with PACC" if control == "dcqcn" else "LCC"
        self._tell(f"{name}, through the queue")
        host, device = self._host, self.open(60)
        generator = Generator(host, device)
        generator.connect_to_self(RECORDED_FLOWS, mode="sack", congestion=control, timeout=10)
        marker = marker_parameters(device.parameters)
        drain_mbps = marker.link_mbps
        limit = host.queue_bytes - 8192
        host.set(rate=self._rate(drain_mbps), queue_limit=limit // device.parameters.beat_bytes)
        # PACC's defaults are for a switch with megabytes of buffer.
        levels = {"target": limit // 6, "young_queue": limit // 4, "alarm_queue": limit // 2}
        levels |= {"young_bytes": limit, "storm_queue": limit * 3 // 4}
        # Nor can so small a queue wait for the longer times that a slow link is given.
        times = {"hold_off": PaccSettings.hold_off, "drain_time": PaccSettings.drain_time}
        # A full queue holds the endpoint back, so PACC never sees more arrive than the queue drains.
        host.set_pacc(marker, PaccSettings.suited(marker, **levels, **times, hold_load=0.95))
        # On a slow link, LCC would cut deeply for the wait behind one packet, and the shares would wander.
        lcc = LccSettings(fabric_drain=LccSettings.fabric_drain * self._slowness)
        device.registers["rate_fabric_gain"] = lcc.registers(device.parameters.rate_control)["fabric_gain"]
        host.set(use_pacc=control == "dcqcn")
        period = 3125
        depth = RECORDED_FLOWS * min(device.parameters.work_requests, 12)
        run, samples = generator.record(size=MESSAGE_BYTES, depth=depth, period=period)
        row: dict[str, Any] = {"control": name, "drain_gbps": drain_mbps / 1000} | _convergence(
            run, samples, period, drain_mbps
        )
        self.report.congestion.append(
            row | {key: run.counts[key] for key in ("notified", "marked", "corrupt_bytes")}
        )
        failures = {
            run.problem: run.problem,
            "the flows did not settle on fair shares": row["fairness"] < _LEAST_FAIRNESS,
            "the queue's link was left idle": row["utilisation"] < _LEAST_UTILISATION,
            "the queue stayed full": row["mean_queue_bytes"] > limit / 2,
        }
        self.report.problems += [f"{name}: {failure}" for failure, found in failures.items() if found]

    def _rate(self, mbps: int) -> int:
        return round(256 * mbps * 1e6 / 8 / self._host.clock_hz)

    def _add_row(self, run: Run, **setting: Any) -> dict[str, Any]:
        counts = run.counts
        whole = run.gbps(counts["completed"] * MESSAGE_BYTES, counts["cycles"])
        steady = run.gbps(counts["steady_bytes"], counts["steady_cycles"]) or whole
        kept = ("completed", "dropped", "resent", "reordered", "timeouts", "corrupt_bytes")
        row = (
            setting
            | {"goodput_gbps": steady, "whole_run_gbps": whole}
            | {name: counts[name] for name in kept}
        )
        self.report.traffic.append(row)
        if run.problem:
            self.report.problems.append(
                f"{setting['mode']} mode at {setting['loss']:.1%} loss: {run.problem}"
            )
        return row


def _convergence(run: Run, samples: list[Sample], period: int, drain_mbps: int) -> dict[str, Any]:
    """The figures are over the last third of the recording."""
    steady = samples[-len(samples) // 3 :]
    rates = [
        run.gbps(sum(it.flow_bytes[flow] for it in steady), period * len(steady))
        for flow in range(RECORDED_FLOWS)
    ]
    return {
        "flow_gbps": rates,
        "utilisation": sum(rates) / _PAYLOAD_SHARE / (drain_mbps / 1000),
        "fairness": sum(rates) ** 2 / (len(rates) * sum(rate**2 for rate in rates) or 1),
        "mean_queue_bytes": sum(it.queue_bytes for it in steady) / len(steady),
        "peak_queue_bytes": max(it.queue_bytes for it in samples),
        "sample_us": period * run.seconds_a_cycle * 1e6,
        "samples_gbps": [[round(run.gbps(size, period), 3) for size in it.flow_bytes] for it in samples],
        "samples_queue_bytes": [it.queue_bytes for it in samples],
    }
