"""The PCS under damage, in every lane and in every place of a word. Each has logic of its own."""

import random

from rocekit.verify.ethernet import line
from rocekit.verify.ethernet.pcs_regression import SHORTEST, Bench
from rocekit.verify.ethernet.peer import delayed
from rocekit.verify.testbench.given import Dut, given
from rocekit.verify.testbench.limits import allow, long_test, skip_unless
from rocekit.verify.testbench.registers import far_off
from rocekit_sim.model.ethernet.blocks import ERROR_COLUMN, IDLE_COLUMN, Encoder, Scrambler, column
from rocekit_sim.model.ethernet.mac import MacTransmitter
from rocekit_sim.model.ethernet.pcs import Reception, transmit
from rocekit_spec.ethernet import coding
from rocekit_spec.ethernet.coding import HIGH_BER_HEADERS, LANES, MARKERS_TO_LOSE_LOCK
from rocekit_spec.ethernet.parameters import PcsParameters

_FRAMES, _DAMAGE = 2000, 0.12
_MARKER_BITS = [bit for bit in range(66) if not (26 <= bit < 34 or bit >= 58)]
"""All but those of its parity."""


def _idles(cycles: int) -> list[int]:
    return [IDLE_COLUMN] * LANES * cycles


def _every_kind(frames: int = _FRAMES) -> list[int]:
    """Frames so short that most columns are control. Ordered sets lie between them."""
    columns = []
    for _ in range(frames):
        count = random.randrange(8)
        tail = random.choices([coding.IDLE, coding.ERROR], [5, 1], k=7 - count)
        columns.append(column(bytes([coding.START]) + random.randbytes(7), 1))
        columns += [random.getrandbits(64)] * random.getrandbits(1)
        columns.append(
            column(random.randbytes(count) + bytes([coding.TERMINATE, *tail]), 0x100 - (1 << count))
        )
        ordered = column(bytes([random.choice([coding.SEQUENCE, coding.SIGNAL])]) + random.randbytes(3), 1)
        columns += [IDLE_COLUMN] * 2 + [ordered, IDLE_COLUMN, IDLE_COLUMN] * (random.random() < 0.4)
    return columns


@long_test
async def any_wrong_bit_of_a_column_is_encoded_as_in_the_model(dut: Dut) -> None:
    bench = await Bench(dut).start()
    await bench.ports.cycles(8 + bench.spacing - SHORTEST)
    columns = [far_off(it, 72, _DAMAGE * (it >> 64 > 0)) for it in _every_kind()] + _idles(1)
    await bench.line.send(columns)
    await bench.ports.cycles(12)
    sent, encoder, idle = bench.sent_blocks(), Encoder(), Encoder().encode(IDLE_COLUMN)
    assert [it for it in sent if it != idle] == [it for it in map(encoder.encode, columns) if it != idle]


@long_test
async def any_wrong_bit_of_a_block_is_decoded_as_in_the_model(dut: Dut) -> None:
    """The bit is flipped before the scrambler. On the line, it would come out as three."""
    bench = await Bench(dut).start()
    lead, tail = (bench.lock_markers + 1) * bench.spacing, bench.spacing + 132
    lanes = transmit(_idles(lead) + _every_kind() + _every_kind() + _idles(tail), bench.spacing)
    undo, redo = Scrambler(), Scrambler()
    for at in (it for it in range(len(lanes[0])) if it % bench.spacing):
        for lane in lanes:
            block = undo.descramble(lane[at])
            is_hit = lead < at < len(lane) - tail and block & 3 == coding.CONTROL_HEADER
            lane[at] = redo.scramble(block ^ far_off(0, 64, _DAMAGE * is_hit) << 2)
    await bench.play(lanes, left=80)
    bench.check_received(Reception(lanes, bench.spacing))


@long_test
async def each_lane_carries_each_other_at_each_offset(dut: Dut) -> None:
    """Some lanes have one wrong bit, which their own count of parity errors must show."""
    bench = await Bench(dut).start()
    spacing, lead = bench.spacing, (bench.lock_markers + 1) * bench.spacing
    offsets = [random.sample(range(66), 66) for _ in range(LANES)]
    for turn in range(min(66, 66 * SHORTEST // spacing + 1)):
        allow(lead + 3 * spacing + 800)
        await bench.ports.reset(10)
        lanes = transmit(_idles(lead) + _every_kind(30) + _idles(2 * spacing + 132), spacing)
        wrong = [random.getrandbits(1) for _ in lanes]
        for lane, is_wrong in zip(lanes, wrong, strict=True):
            lane[lead + 1] ^= is_wrong << random.randrange(2, 66)
        order = [(it + turn) % LANES for it in range(LANES)]
        bench.received.clear()
        late = [
            delayed(lanes[it], own[turn] + 66 * random.randrange(20))
            for it, own in zip(order, offsets, strict=True)
        ]
        await bench.play(late, left=60)
        bench.check_received(Reception(lanes, spacing))
        assert [await bench.ports.read(f"bip_errors_{it}") for it in range(LANES)] == [
            wrong[it] for it in order
        ]
        bench.to_play.clear()


@long_test
async def each_lane_needs_every_bit_of_its_markers(dut: Dut) -> None:
    """Four bad markers lose the lock. A good one that a bad one follows does not bring it back."""
    bench = await Bench(dut).start()
    spacing, rounds = bench.spacing, 6 if bench.spacing == SHORTEST else 1
    story = [(False, 1)] * (MARKERS_TO_LOSE_LOCK - 1) + [
        (False, 0),
        (True, 0),
        (False, 0),
        (True, 0),
        (True, 1),
    ]
    for turn in range(LANES if spacing < 16 * SHORTEST else 1):
        first = bench.lock_markers + 4
        allow((first + rounds * len(story) + 2) * spacing)
        lanes = transmit(_idles((first + rounds * len(story)) * spacing), spacing)
        for lane in lanes:
            bits = iter(random.sample(_MARKER_BITS, len(_MARKER_BITS)))
            for number, (is_good, _) in enumerate(story * rounds, first):
                lane[number * spacing] ^= 0 if is_good else 1 << next(bits)
        bench.to_play += zip(*lanes[turn:], *lanes[:turn], strict=True)
        for number, (_, is_locked) in enumerate(story * rounds, first):
            await bench.until_left(len(lanes[0]) - number * spacing - 40)
            assert await bench.ports.read("marker_lock") == 0b1111 * is_locked
        await bench.until_left(0)
        await bench.ports.cycles(100)


@long_test
async def a_high_error_rate_ends_with_the_next_window(dut: Dut) -> None:
    """Each burst comes just after the link is back, and so at the start of a window."""
    bench, window = await Bench(dut).start(), given(PcsParameters).ber_window_cycles
    skip_unless(1024 < window < 20_000, "it needs a ber_window_ns of 7,000 to 120,000")
    start = (bench.lock_markers + 2) * bench.spacing
    allow(start + 8 * window)
    lanes = transmit(_idles(start + 8 * window), bench.spacing)
    bench.to_play += zip(*lanes, strict=True)
    await bench.until_left(len(lanes[0]) - start)
    returns = []
    for _ in range(3):
        for at in range(HIGH_BER_HEADERS):
            word = bench.to_play[at + 4]
            bench.to_play[at + 4] = [it ^ (lane == at % LANES) for lane, it in enumerate(word)]
        await bench.ports.until(lambda: not dut.link.value, 200)
        await bench.ports.until(lambda: dut.link.value, 2 * window)
        returns.append(bench.ports.cycle)
    assert returns[2] - returns[1] == returns[1] - returns[0] == 2 * window


@long_test
async def a_frame_that_overruns_the_buffer_gets_an_error(dut: Dut) -> None:
    """The peer's clock is 8% too fast, and a frame has no idles to delete."""
    bench = await Bench(dut, 5900).start()
    lead = (bench.lock_markers + 1) * bench.spacing
    frame = MacTransmitter().send(random.randbytes(16_000))
    await bench.play(transmit(_idles(lead) + frame + _idles(bench.spacing + 400), bench.spacing), left=80)
    frame = line.busy(frame)
    received = bench.received[bench.received.index(frame[0]) :]
    sound = received.index(ERROR_COLUMN)
    assert await bench.ports.read("overruns") > 0 and 100 < sound < len(frame)
    assert received[:sound] == frame[:sound]
