"""The driver on the exported NIC, looped back, in cocotbext-pcie's host."""

import random
from typing import NamedTuple

import cocotb
from cocotb.task import bridge

from rocekit.harness.beats import from_beats
from rocekit.verify.endpoint.looped import HURRIED_TICK, Loopback, Looped, any_addresses
from rocekit.verify.endpoint.scenarios import SCENARIOS, needs
from rocekit.verify.pcie.host import Fault, Host, silence
from rocekit.verify.testbench.given import Dut, given, subject
from rocekit.verify.testbench.limits import (
    PERIOD_PS,
    allow,
    bench_test,
    long_test,
    reached,
    skip_unless,
)
from rocekit.verify.testbench.ports import Ports
from rocekit_boards.pcie import Nic
from rocekit_boards.verbs import CompletionQueue, QueuePair, Region, Rights, Status
from rocekit_spec.pcie import registers
from rocekit_spec.pcie.parameters import WIDTH, HostNicParameters
from rocekit_spec.pcie.streams import nic_streams
from rocekit_spec.registers import Access
from rocekit_spec.sack.parameters import ControllerSettings

_SETTINGS = ControllerSettings(repeat_ns=10_000, initial_rtt_ns=8000)
_READ_TIMEOUT_NS = 20_000
_REGION_BYTES = 20_000
_ETHERNET_HEADER = bytes.fromhex("ffffffffffff02000000000988b5")


class Bench:
    def __init__(self, dut: Dut) -> None:
        self.dut, self.parameters = dut, given(HostNicParameters)
        streams = {name: nic_streams(self.parameters)[name] for name in ("rx", "tx")}
        self.ports = Ports(dut, streams, tick_every=round(self.parameters.tick_ns * 1000 / PERIOD_PS))
        self.loop = Loopback(self.ports)
        dut.link_up.value = 1

    async def plug_in(self, disturbance: float = 0.1) -> Host:
        """With the limits on TLPs and their splitting drawn at random."""
        parameters = self.parameters
        silence(self.dut)
        await self.ports.reset()
        self.loop.forget()
        self.host = host = Host(
            self.dut, parameters, (2 << 20) + (parameters.controller.memory_bytes + 4095 & -4096)
        )
        self.bus = Looped(self.ports, self.loop, host, host.addresses)
        host.on_write = self.bus.wrote
        self.vectors = random.choice([1, 4, registers.MSI_VECTORS])
        await host.enumerate(
            max_payload=random.choice([128, 256, 1024]),
            max_read_request=random.choice([128, 512, 4096]),
            vectors=self.vectors,
        )
        host.root.split_on_all_rcb = random.random() < 0.5
        host.disturb(disturbance)
        self.ports.disturb(disturbance)
        return host

    def start(self) -> Nic:
        """Under ``bridge``."""
        sizes = self.parameters
        clearing = sizes.connections * (sizes.saved_atomics + 48) + sizes.regions + sizes.parking_slots
        clearing += sizes.completion_queues + sizes.translations
        cocotb.task.resume(_allow)(clearing)
        nic = Nic(
            self.bus,
            memory=self.host.addresses,
            extended_tags=random.random() < 0.5,
            side_slots=4,
            side_slot_bytes=1600,
            patience=500 + clearing // 50,
            settings=_SETTINGS,
            seed=random.getrandbits(32),
            **any_addresses(),
        )
        nic.bar["read_timeout"] = _READ_TIMEOUT_NS // sizes.tick_ns
        return nic


async def _allow(cycles: int) -> None:
    allow(cycles)


class _Loop(NamedTuple):
    cq: CompletionQueue
    qp: QueuePair
    region: Region


def _looped(nic: Nic, mode: str = "standard") -> _Loop:
    device = nic.device
    paged = bool(device.parameters.translations)
    region = device.register(_REGION_BYTES, Rights.ALL, address=8 * random.randrange(1 << 30), paged=paged)
    region.write(random.randbytes(region.size))
    cq = device.create_cq()
    qp = device.create_qp(cq, mtu=random.choice([256, 1024]))
    qp.connect(qp.address, mode=mode, timeout=4)
    return _Loop(cq, qp, region)


def _transfer(loop: _Loop, count: int = 3) -> None:
    """Messages of every kind, from the region's first half to its second. No other byte may change."""
    cq, qp, region = loop
    expected, half = bytearray(region.read()), region.size // 2
    for kind in random.sample(["write", "read", "send"] * count, count):
        size = random.choice([random.randint(1, 40), random.randint(41, 3000)])
        source, target = random.randrange(half - size), half + random.randrange(half - size)
        expected[target : target + size] = expected[source : source + size]
        if kind == "write":
            qp.write(region[source : source + size], region.address + target, region.key)
        elif kind == "read":
            qp.read(region[target : target + size], region.address + source, region.key)
        else:
            qp.receive(region[target : target + size])
            qp.send(region[source : source + size])
        assert all(it.ok for it in cq.wait(1 + (kind == "send")))
        assert region.read() == expected


@bench_test
async def settings_start_as_they_were_generated(dut: Dut) -> None:
    bench = Bench(dut)
    host = await bench.plug_in(0)
    settings = registers.nic_registers(bench.parameters).suited(subject().network).with_access(Access.SETTING)
    assert {it.name: await host.read(it.name) for it in settings} == {it.name: it.reset for it in settings}
    assert await host.read("state_bytes") == bench.parameters.controller.memory_bytes
    assert await host.read("link") == 1
    dut.link_up.value = 0
    assert await host.read("link") == await host.read("bad_accesses") == 0


@cocotb.parametrize(mode=["standard", "sack"])
@bench_test
async def messages_of_every_kind_arrive_through_loss(dut: Dut, mode: str) -> None:
    bench = Bench(dut)
    host = await bench.plug_in()
    bench.loop.lost = {random.randrange(2, 8)}

    def run() -> dict[str, int]:
        nic = bench.start()
        cq, qp, region = loop = _looped(nic, mode)
        _transfer(loop, 8)
        before = region.read(0, 16)
        qp.fetch_add(region[:8], region.address + 8, region.key, 1)
        assert cq.wait(1)[0].ok and region.read(0, 8) == before[8:]
        nic.bar.reset()
        return nic.bar.counters()

    counts = await bridge(run)()
    assert (counts["dma_reads"], counts["dma_writes"]) == (len(host.seen.reads), len(host.seen.writes))
    assert not any(
        counts[name] for name in ("read_errors", "read_timeouts", "stray_completions", "bad_accesses")
    )
    reached(host.seen.overtaken, "completions out of order")


@cocotb.parametrize(fault=list(Fault))
@bench_test
async def a_failed_or_missing_completion_fails_one_connection(dut: Dut, fault: Fault) -> None:
    bench = Bench(dut)
    host = await bench.plug_in()

    def run() -> None:
        nic = bench.start()
        (cq, victim, doomed), healthy = _looped(nic), _looped(nic)
        source, before = doomed[100:200], doomed.read()
        host.faults.append((range(source.bus_address, source.bus_address + 1), fault))
        victim.write(source, doomed.address + 1000, doomed.key)
        _transfer(healthy, 1)
        assert cq.wait(1)[0].status == Status.MEMORY_ERROR and doomed.read() == before
        missing = fault in (Fault.HOLED, Fault.LATE)
        counts = [nic.bar[name] for name in ("read_errors", "read_timeouts", "lost_tags")]
        assert counts == [not missing, missing, missing] and nic.device.registers["failures"] == 1
        cocotb.task.resume(_release)(host)
        _transfer(healthy, 2)
        assert nic.bar["lost_tags"] == (fault is Fault.HOLED)

    await bridge(run)()


async def _release(host: Host) -> None:
    host.release.set()


@bench_test
async def an_msi_follows_its_completion_entry(dut: Dut) -> None:
    bench = Bench(dut)
    skip_unless(bench.parameters.completion_events, "it needs completion_events")
    host = await bench.plug_in()

    def run() -> None:
        nic = bench.start()
        nic.device.create_cq()
        cq, qp, region = _looped(nic)
        host.block_delay_ns = 1500
        for _ in range(3):
            cq.arm()
            qp.write(region[:64], region.address + 64, region.key)
            nic.device.registers.wait_until(lambda: host.seen.interrupts, "an MSI")
            assert len(cq.poll()) == 1 and host.seen.interrupts == [cq.number % bench.vectors]
            host.seen.interrupts.clear()

    await bridge(run)()


@bench_test
async def side_frames_cross_and_a_full_ring_holds_up_no_connection(dut: Dut) -> None:
    bench = Bench(dut)
    host = await bench.plug_in()

    def run() -> None:
        nic = bench.start()
        side, wait_until = nic.side, nic.device.registers.wait_until
        frames = [_ETHERNET_HEADER + random.randbytes(random.randint(46, 700)) for _ in range(6)]
        side.arm()
        for frame in frames:
            wait_until(side.has_room, "a slot")
            side.send(frame)
        wait_until(lambda: bench.loop.frames == len(frames), "the frames")
        _transfer(_looped(nic))
        assert host.seen.interrupts == [0] and side.receive() == frames[:4]
        wait_until(lambda: nic.bar["side_rx_done"] == len(frames), "the frames that found the ring full")
        assert side.receive() == frames[4:]

    await bridge(run)()


@cocotb.parametrize(by=["register", "link"])
@bench_test
async def it_works_again_after_a_reset_in_mid_transfer(dut: Dut, by: str) -> None:
    bench = Bench(dut)
    host, ports = await bench.plug_in(), bench.ports

    def begin() -> None:
        _, qp, region = _looped(bench.start())
        qp.write(region[:9000], region.address + 10_000, region.key)

    await bridge(begin)()
    await ports.until(lambda: bench.loop.frames == 2)
    await ports.until_seen("tx", len(ports.seen["tx"]) + 2)
    if by == "link":
        host.unplug()
        await bench.plug_in()
    else:
        ports.stalls["tx"] = 1
        await host.write(reset=1)
        await host.read("resetting")
        ports.stalls["tx"] = 0.1
        await ports.cycles(100)
        assert [it.is_bad for it in from_beats(WIDTH, ports.seen["tx"])] == [False, False, True]
    await bridge(lambda: _transfer(_looped(bench.start())))()


@cocotb.parametrize(scenario=[cocotb.Param(it, it) for it in SCENARIOS])
@long_test
async def the_driver_runs(dut: Dut, scenario: str) -> None:
    bench = Bench(dut)
    needs(bench.parameters, scenario)
    bench.ports.tick_every = HURRIED_TICK
    host = await bench.plug_in(random.choice([0, 0.1]))

    def run() -> None:
        nic = bench.start()
        nic.bar["read_timeout"] = 4 * nic.bar["read_timeout"]
        bench.bus.adopt(nic.device)
        bench.bus.allow(host.addresses.start, nic.side.slot("tx", 0) - host.addresses.start)
        SCENARIOS[scenario](bench.bus)

    await bridge(run)()
