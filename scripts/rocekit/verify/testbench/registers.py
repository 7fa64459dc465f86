"""What every core's register file must do."""

import itertools
import random
from collections.abc import Collection, Coroutine, Mapping, Sequence
from typing import Any

from cocotb.triggers import gather
from cocotbext.axi import AxiResp

from rocekit.verify.testbench.given import subject
from rocekit.verify.testbench.limits import allow
from rocekit.verify.testbench.ports import Ports
from rocekit_spec.registers import Access

_RESET_CYCLES = 10
"""Enough for a core with a second clock."""
_AT_ONCE, _CYCLES_A_REGISTER = 16, 1000


async def check_registers(ports: Ports, leave: Collection[str] = ()) -> None:
    """It resets the core. The settings in ``leave`` act when they are written, so they are only read."""
    allow(_CYCLES_A_REGISTER * len(list(ports.registers)))
    await ports.reset(_RESET_CYCLES, as_generated=True)
    bus, settings = ports.bus, ports.registers.with_access(Access.SETTING)
    writes, reads = bus.write_if, bus.read_if
    for channel in writes.aw_channel, writes.w_channel, writes.b_channel, reads.ar_channel, reads.r_channel:
        channel.set_pause_generator(iter(lambda: random.random() < 0.4, None))
    first = {it.name: it.reset for it in ports.registers if it.access is not Access.STATUS or it.reset}
    await _expect(ports, first)
    rounds = 1 if subject().is_brief else 4
    for _ in range(rounds):
        ports.preset_counters()
        await _expect(ports, first)
    expected = dict(first)

    changing = [register for register in settings if register.name not in leave]
    for round_ in range(rounds):
        noise = {register.name: random.getrandbits(32) for register in changing}
        for flip in 0, 0xFFFF_FFFF:
            # All at once, so that an access is offered while the answer to the last still waits.
            accesses = [
                bus.write(it.address, (noise[it.name] ^ flip).to_bytes(4, "little")) for it in changing
            ]
            assert {it.resp for it in await _together(ports, accesses)} <= {AxiResp.OKAY}
            expected |= {it.name: (noise[it.name] ^ flip) % (1 << it.width) for it in changing}
            await _expect(ports, expected)
        # Twice, so that each lane is held both ways while the others are written.
        for register, lane in itertools.product(changing, [*range(4)] * min(rounds, 2) * (round_ == 0)):
            byte = ~expected[register.name] >> 8 * lane & 0xFF
            assert (
                await ports.answered(bus.write(register.address + lane, bytes([byte])))
            ).resp == AxiResp.OKAY
            expected[register.name] ^= (0xFF << 8 * lane) % (1 << register.width)
            assert await ports.read(register.name) == expected[register.name]

    mapped, writable = ({it.address for it in group} for group in (ports.registers, settings))
    addresses = list(range(0, 1 << ports.registers.address_bits, 4))
    random.shuffle(addresses)
    for answer in await _together(ports, [bus.read(it, 4) for it in addresses]):
        assert answer.resp == (AxiResp.OKAY if answer.address in mapped else AxiResp.SLVERR)
        assert answer.address in mapped or not any(answer.data)
    refused = [bus.write(it, random.randbytes(4)) for it in addresses if it not in writable]
    assert {it.resp for it in await _together(ports, refused)} == {AxiResp.SLVERR}
    await _expect(ports, expected)
    await ports.reset(_RESET_CYCLES, as_generated=True)
    await _expect(ports, first)


async def _expect(ports: Ports, values: Mapping[str, int]) -> None:
    names = random.sample(list(values), len(values))
    for some in (names[at : at + _AT_ONCE] for at in range(0, len(names), _AT_ONCE)):
        assert dict(zip(some, await gather(*map(ports.read, some)), strict=True)) == {
            name: values[name] for name in some
        }


async def _together(ports: Ports, accesses: Sequence[Coroutine[Any, Any, Any]]) -> list[Any]:
    answers: list[Any] = []
    for at in range(0, len(accesses), _AT_ONCE):
        answers += await gather(*map(ports.answered, accesses[at : at + _AT_ONCE]))
    return answers


async def check_counters(ports: Ports, counts: Mapping[str, int], *, unknown: Collection[str] = ()) -> None:
    """Every other counter is 0. Of those that are ``unknown`` it holds only that none outruns the clock."""
    for name in dict.fromkeys([*counts, *(it.name for it in ports.registers.with_access(Access.COUNTER))]):
        value = await ports.read(name)
        is_right = value <= ports.cycle if name in unknown else value == counts.get(name, 0)
        assert is_right, f"{name} is {value}" + f", not {counts.get(name, 0)}" * (name not in unknown)


async def count_far(
    ports: Ports, counters: Sequence[str], stream: str, bits: int = 14, apart: int = 1, **fields: int
) -> None:
    """The stream takes that word every ``apart`` cycles, and those counters count it up to ``bits``."""
    count = 0
    for step in 1, (1 << bits) - 2:
        # An input's register takes one word ahead of the pipeline.
        await ports.flood(stream, 1 + min(step - 1, 1) + apart * max(step - 2, 0), **fields)
        await ports.cycles(60)
        count += step
        assert [await ports.read(name) for name in counters] == [count] * len(counters)


def any_values(slots: Mapping[str, Any]) -> dict[str, int]:
    """A legal value for each of those registers, of any size."""
    return {name: max(any_size(slot.width), slot.least) for name, slot in slots.items()}


def any_size(bits: int) -> int:
    """As often a few bits long as many."""
    return random.getrandbits(random.choice([bits, random.randint(1, bits)]))


def far_off(value: int, bits: int, chance: float = 0.2) -> int:
    """Now and then with one bit of the field flipped. A core that ignores that bit takes it for ``value``."""
    return value ^ (random.random() < chance) << random.randrange(bits)
