"""The driver on the exported endpoint, looped back, with cocotbext-axi's memories and four-state checks."""

import random
from functools import partial
from itertools import cycle, pairwise

import cocotb
from cocotb.task import bridge
from cocotbext.axi import AxiBus, AxiRam

from rocekit.verify.endpoint.cocotb_bus import CocotbBus
from rocekit.verify.endpoint.looped import HURRIED_TICK, Loopback, Looped, any_addresses
from rocekit.verify.endpoint.scenarios import SCENARIOS, needs, stalled_mix
from rocekit.verify.testbench.frames import FrameMonitor, push_frame
from rocekit.verify.testbench.given import Dut, given
from rocekit.verify.testbench.limits import PERIOD_PS, allow, bench_test, long_test, skip_unless
from rocekit.verify.testbench.ports import Ports
from rocekit.verify.testbench.registers import check_registers
from rocekit_boards.verbs import CompletionQueue, Device, QueuePair, Region, Rights, Span
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.endpoint.registers import STROBES
from rocekit_spec.sack.parameters import ControllerSettings

SETTINGS = ControllerSettings(repeat_ns=2000, initial_rtt_ns=1500, poll_ns=500, response_gap_ns=500)
_MEMORY_BYTES = 2 << 20
_STALL_CYCLES = 600


class Bench:
    """Host memory lies anywhere that the core can address."""

    def __init__(self, dut: Dut) -> None:
        self.parameters = given(EndpointParameters)
        self.ports = Ports(dut, tick_every=round(self.parameters.tick_ns * 1000 / PERIOD_PS))
        self.ports.presets_counters = False
        self.ports.disturb(0.1)
        self.loop, size = Loopback(self.ports), 1 << min(self.parameters.address_bits, 62)
        host, state = (
            AxiRam(AxiBus.from_prefix(dut, name), dut.clk, dut.rst, size=size)
            for name in ("m_axi", "m_axi_state")
        )
        state.write(0, random.randbytes(min(self.parameters.controller.memory_bytes, 1 << 22)))
        self.channels = [
            getattr(side, f"{name}_channel")
            for ram in (host, state)
            for side, names in ((ram.read_if, ("ar", "r")), (ram.write_if, ("aw", "w", "b")))
            for name in names
        ]
        for channel in host.read_if.r_channel, host.write_if.w_channel, host.write_if.b_channel:
            channel.set_pause_generator(iter(lambda: random.random() < 0.2, None))
        start = random.randrange(max(size - _MEMORY_BYTES, 1)) // 4096 * 4096
        memory = range(start, min(start + _MEMORY_BYTES, size))
        self.bus = Looped(self.ports, self.loop, CocotbBus(dut.clk, self.ports.bus, host), memory)

        def write(address: int, data: bytes) -> None:
            self.bus.wrote(address, len(data))
            host.write(address, data)

        host.write_if.write = write

    async def reset(self) -> None:
        await self.ports.reset()
        self.loop.forget()
        allow(self._clearing_cycles)

    def completions(self) -> int:
        return sum(entry["count"] for entry in self.ports.fields("completion"))

    @property
    def _clearing_cycles(self) -> int:
        sizes = self.parameters
        return sizes.connections * (sizes.saved_atomics + 24) + sizes.regions + sizes.parking_slots

    def device(self) -> Device:
        patience, seed = 200 + self._clearing_cycles // 50, random.getrandbits(32)
        device = Device(
            self.bus,
            memory=self.bus.memory,
            settings=SETTINGS,
            patience=patience,
            seed=seed,
            **any_addresses(),
        )
        self.bus.adopt(device)
        return device


def looped(device: Device, mode: str = "sack") -> tuple[CompletionQueue, QueuePair, Region]:
    cq, region = device.create_cq(), device.register(4096, Rights.ALL)
    region.write(random.randbytes(region.size))
    qp = device.create_qp(cq, mtu=256)
    qp.connect(qp.address, mode=mode)
    return cq, qp, region


@cocotb.parametrize(mode=["sack", "standard"])
@bench_test
async def sends_of_any_length_arrive_once_through_loss(dut: Dut, mode: str) -> None:
    bench = Bench(dut)
    await bench.reset()
    bench.loop.lost = {random.randrange(2)}

    def transfer() -> None:
        cq, qp, region = looped(bench.device(), mode)
        for length in random.randint(600, 1000), 1, random.randint(2, 256):
            before, source, target = region.read(), random.randrange(1000), random.randrange(2000, 3000)
            qp.receive(region[target : target + 1000])
            qp.send(region[source : source + length])
            assert [(it.ok, it.length) for it in cq.wait(2)] == [(True, length)] * 2
            assert region.read() == before[:target] + before[source:][:length] + before[target + length :]
        assert qp.device.registers["controller_resent"]

    await bridge(transfer)()
    assert bench.completions() == 6


@bench_test
async def a_reset_in_mid_transfer_then_loss_and_the_doorbell_stream(dut: Dut) -> None:
    bench = Bench(dut)
    await bench.reset()

    def start_a_transfer() -> None:
        _, qp, region = looped(bench.device())
        qp.write(region[:2000], region.address + 2000, region.key)

    await bridge(start_a_transfer)()
    await bench.ports.until(lambda: bench.loop.frames == 2)
    await bench.reset()
    bench.loop.lost = {bench.loop.frames + 1}

    def transfer() -> QueuePair:
        cq, qp, region = looped(bench.device())
        before, offset = region.read(), random.randrange(8)
        qp.write(region[offset : offset + 700], region.address + 1003, region.key)
        qp.read(region[2001:2301], region.address + 1003, region.key)
        qp.fetch_add(region[3000:3008], region.address + 3008, region.key, 1)
        assert all(completion.ok for completion in cq.wait(3))
        expected = bytearray(before)
        expected[1003:1703], expected[2001:2301] = (
            before[offset : offset + 700],
            before[offset : offset + 300],
        )
        expected[3000:3008] = before[3008:3016]
        expected[3008:3016] = (int.from_bytes(before[3008:3016], "little") + 1).to_bytes(8, "little")
        assert region.read() == expected and qp.device.registers["controller_resent"]
        return qp

    qp = await bridge(transfer)()
    # Logic on the chip posts the first entry once more.
    bench.bus.write_memory(qp.send_queue.base + 3 * 64, bench.bus.read_memory(qp.send_queue.base, 64))
    bench.ports.push("doorbell", connection=qp.connection, posted=4)
    await bench.ports.until(lambda: bench.completions() == 4, 2000)


@bench_test
async def lists_in_scattered_pages_and_inline_data_arrive_through_loss(dut: Dut) -> None:
    bench = Bench(dut)
    skip_unless(bench.parameters.buffers, "it needs buffers")
    await bench.reset()
    bench.loop.lost = {random.randrange(2)}

    def transfer() -> None:
        device, most = bench.device(), min(bench.parameters.buffers, 4)
        cq, qp, plain = looped(device)
        region = device.register(1000, paged=bool(bench.parameters.translations), address=4096 - 333)
        region.write(random.randbytes(region.size))
        cuts = sorted(random.sample(range(1, 1000), most - 1))
        parts = [region[start:stop] for start, stop in pairwise([0, *cuts, 1000])][::-1]
        qp.receive(plain)
        qp.send(parts)
        assert all(it.ok for it in cq.wait(2)) and plain.read(0, 1000) == b"".join(map(Span.read, parts))
        data = random.randbytes(random.randint(1, 32))
        qp.read(parts, plain.address + 2000, plain.key)
        qp.write(data, plain.address, plain.key)
        assert all(it.ok for it in cq.wait(2)) and plain.read(2000, 1000) == b"".join(map(Span.read, parts))
        assert plain.read(0, len(data)) == data

    await bridge(transfer)()


@bench_test
async def an_armed_queue_gives_one_event(dut: Dut) -> None:
    bench = Bench(dut)
    skip_unless(bench.parameters.completion_events, "it needs completion_events")
    await bench.reset()

    def transfer() -> int:
        cq, qp, region = looped(bench.device())
        cq.arm()
        for _ in range(2):
            qp.write(region[:8], region.address + 8, region.key)
            cq.wait()
        return cq.number

    queue = await bridge(transfer)()
    await bench.ports.cycles(bench.parameters.completion_queues + 20)
    assert [it["queue"] for it in bench.ports.fields("event")] == [queue]


@cocotb.parametrize(scenario=[cocotb.Param(it, it) for it in SCENARIOS])
@long_test
async def the_driver_runs(dut: Dut, scenario: str) -> None:
    bench = Bench(dut)
    needs(bench.parameters, scenario)
    bench.ports.tick_every = HURRIED_TICK
    await bench.reset()
    await bridge(bench.device)()
    await bridge(SCENARIOS[scenario])(bench.bus)


@long_test
async def queues_fill_while_each_port_in_turn_stands_still(dut: Dut) -> None:
    bench = Bench(dut)
    needs(bench.parameters, "stalled_mix")
    ports = bench.ports
    ports.tick_every = HURRIED_TICK
    await bench.reset()
    await bridge(bench.device)()
    for channel in bench.channels:
        channel.clear_pause_generator()

    turns = [*bench.channels, "tx", "completion"]
    random.shuffle(turns)

    async def stall() -> None:
        for stopped in cycle(turns):
            for which, cycles in (None, _STALL_CYCLES // 2), (stopped, _STALL_CYCLES):
                ports.stalls |= {name: float(name == which) for name in ("tx", "completion")}
                for channel in bench.channels:
                    channel.pause = channel is which
                await ports.cycles(cycles)

    cocotb.start_soon(stall())
    await bridge(stalled_mix)(bench.bus, _STALL_CYCLES)


@long_test
async def side_frames_cross_between_packets(dut: Dut) -> None:
    bench = Bench(dut)
    await bench.reset()
    lengths = [random.choice([random.randint(14, 100), random.randint(60, 900)]) for _ in range(24)]
    frames = [random.randbytes(12) + b"\x88\xb5" + random.randbytes(it - 14) for it in lengths]
    received = FrameMonitor(bench.ports, "side_rx")

    def has_received(count: int) -> bool:
        return len(received) == count

    def transfer() -> None:
        cq, qp, region = looped(bench.device())
        bench.loop.local = {}
        for at in range(0, len(frames), 2):
            qp.write(region[:600], region.address + 1000, region.key)
            for frame in frames[at : at + 2]:
                push_frame(bench.ports, "side_tx", frame)
            assert cq.wait()[0].ok and region.read(0, 600) == region.read(1000, 600)
            qp.device.registers.wait_until(partial(has_received, at + 2), "side frames")
        assert [qp.device.registers[f"{it}_side_frames"] for it in ("rx", "tx")] == [len(frames)] * 2

    await bridge(transfer)()
    assert list(received) == frames


@long_test
async def its_registers_hold_what_is_written(dut: Dut) -> None:
    bench = Bench(dut)
    bench.ports.presets_counters = True
    await check_registers(bench.ports, leave=[*STROBES, "controller_control"])
