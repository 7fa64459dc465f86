"""The streamer's data path: what reaches a server is what the model makes of the source's beats."""

from random import Random

import cocotb

from rocekit.harness.scoreboard import Word
from rocekit.streamer.hostile import hostile_frames
from rocekit.streamer.server import Server
from rocekit.verify.congestion.reaction import Reaction
from rocekit.verify.streamer.rig import TICK_CYCLES, Rig
from rocekit.verify.streamer.stimulus import Beat, source_frame
from rocekit.verify.testbench.given import Dut, seeded
from rocekit.verify.testbench.limits import bench_test, long_test, skip_unless
from rocekit_sim.model.streamer.datagrams import split_tag
from rocekit_sim.model.streamer.segmenter import Message, Segmenter
from rocekit_sim.model.wire.parser import parse_frame
from rocekit_spec.flow.parameters import WIRE_OVERHEAD
from rocekit_spec.headers import FRAME_OVERHEAD, PROBE_OPCODE
from rocekit_spec.sack.codes import Failure
from rocekit_spec.streamer.parameters import SPARE, StreamerParameters
from rocekit_spec.streamer.protocol import Datagram
from rocekit_spec.wire import MTUS, UD_SEND, Opcode

_MOST_BEATS = 10_000
_QUEUED_BEATS = 200


def _server(rig: Rig, random: Random, **options: int) -> Server:
    slots = min(random.choice([4, 32]), max((1 << 25) // rig.parameters.message_bytes, 1))
    chosen = {"mtu": random.choice(MTUS), "slots": slots} | options
    vlan, sack = random.choice([None, random.getrandbits(16)]), bool(chosen.pop("sack", False))
    return Server(rig.parameters, vlan=vlan, sack=sack, seed=random.getrandbits(32), **chosen)


def _frames(random: Random, parameters: StreamerParameters, beats: int) -> list[list[Beat]]:
    frames: list[list[Beat]] = []
    # A longer frame could outrun a memory that is slowed down, and be dropped.
    longest = min(
        _QUEUED_BEATS if parameters.drop and parameters.external else beats // 4, parameters.rows // 2
    )
    while sum(map(len, frames)) < beats:
        frames.append(source_frame(random, parameters, longest))
    return frames


def _whole(random: Random, parameters: StreamerParameters, count: int, last: bool = True) -> list[Beat]:
    return [Beat(random.randbytes(parameters.beat_bytes), last and at == count - 1) for at in range(count)]


def _cut(model: Segmenter, frames: list[list[Beat]]) -> list[Message]:
    return [message for frame in frames for beat in frame if (message := model.on_beat(*beat))]


def _check_bytes(frames: list[list[Beat]], messages: list[Message]) -> None:
    """Without the model: however they were cut, the messages make up the source's frames."""
    came = [b""]
    for message in messages:
        came[-1] += message.data
        came += [b""] * message.ends_frame
    assert came == [*(b"".join(beat.kept for beat in frame) for frame in frames), b""], "the bytes differ"


async def _deliver(rig: Rig, model: Segmenter, frames: list[list[Beat]]) -> None:
    """A source that cannot be held back waits for each frame to be acknowledged."""
    server = rig.server
    assert server
    wanted, earlier = list(server.messages), len(server.messages)
    for batch in ([frame] for frame in frames) if rig.parameters.drop else [frames]:
        wanted += _cut(model, batch)
        rig.feed(beat for frame in batch for beat in frame)
        while (count := len(server.messages)) < len(wanted):
            await rig.until(lambda: len(server.messages) > count, 100_000)
        for _ in range(1000):
            if await rig.ports.read("delivered") == len(wanted):
                break
            await rig.run(100)
    _check_bytes(frames, server.messages[earlier:])
    assert server.messages == wanted and await rig.ports.read("delivered") == len(wanted)
    assert rig.spoilt == server.counts["rx_bad_icrc"] and not server.counts["rx_malformed"]


@cocotb.parametrize(sack=[False, True], harsh=[False, True])
@bench_test
async def delivers_every_message_once_and_in_order(dut: Dut, sack: bool, harsh: bool) -> None:
    """When harsh: after a reset in mid-stream, with gaps, back-pressure, loss, reordering and strangers."""
    rig, random = Rig(dut), seeded()
    if harsh:
        await rig.reset(_server(rig, random))
        await rig.connect()
        rig.feed(beat for frame in _frames(random, rig.parameters, 500) for beat in frame)
        await rig.run(random.randint(50, 500))
    await rig.reset(_server(rig, random, sack=sack))
    await rig.connect()

    def with_strangers(frame: bytes, is_outbound: bool) -> bool:
        for hostile in hostile_frames(random, frame) if not is_outbound and random.random() < 0.1 else ():
            rig.inject(hostile)
        return True

    if harsh:
        rig.ports.disturb(0.2)
        rig.loss, rig.jitter, rig.passes = 0.03, 60, with_strangers
        if rig.memory:
            rig.memory.slow_down(0.3)
    await _deliver(rig, Segmenter(rig.parameters), _frames(random, rig.parameters, 2500))
    assert await rig.ports.read("connections") == 1 and (harsh or not await rig.ports.read("resent"))


@bench_test
async def a_full_buffer_stalls_the_source_or_drops_whole_frames(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    parameters, ports, model = rig.parameters, rig.ports, Segmenter(rig.parameters)
    beats = min(parameters.rows // 3, 2 * parameters.message_bytes // parameters.beat_bytes + 1)
    beats = beats if parameters.rows <= _MOST_BEATS else 1
    count = min(parameters.rows // beats, parameters.messages) + 4
    skip_unless(
        count * beats <= 3 * _MOST_BEATS and count <= 1100, "it needs a buffer that fills in a short time"
    )
    server = _server(rig, random, slots=2, mtu=4096)
    server.consumes = False
    await rig.reset(server)
    await rig.connect()
    frames = [_whole(random, parameters, beats) for _ in range(count + 2)]
    rig.feed(beat for frame in frames for beat in frame)
    await rig.run(2 * beats * len(frames) + 3000)
    assert len(server.messages) == 2 and await ports.read("credit_waits")
    dropped, server.consumes = await ports.read("dropped_frames"), True
    if not parameters.drop:
        assert ports.waiting("data") and await ports.read("stalls") and not dropped
        wanted = _cut(model, frames)
        await rig.until(lambda: len(server.messages) == len(wanted), 200_000)
        assert server.messages == wanted
        return
    assert dropped and not await ports.read("stalls")
    await rig.until(lambda: sum(it.ends_frame for it in server.messages) == len(frames) - dropped, 200_000)
    await rig.run(1000)
    frames.append(_whole(random, parameters, 1))
    rig.feed(frames[-1])
    await rig.until(lambda: sum(it.ends_frame for it in server.messages) == len(frames) - dropped)
    came, wanted = b"".join(it.data for it in server.messages), []
    for frame in frames:
        if frame[0].kept in came:
            wanted += _cut(model, [frame])
        else:
            model.on_drop()
    assert server.messages == wanted and any(it.after_drop for it in wanted)


@bench_test
async def drops_a_frame_only_if_the_buffer_cannot_hold_it(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    parameters, model = rig.parameters, Segmenter(rig.parameters)
    skip_unless(parameters.drop and parameters.rows <= _MOST_BEATS, "it needs drop=1, and a small buffer")
    await rig.reset(_server(rig, random, mtu=4096))
    await rig.connect()
    rig.feed(_whole(random, parameters, parameters.rows + 1))
    model.on_drop()
    await rig.run(2 * parameters.rows)
    await _deliver(rig, model, [_whole(random, parameters, parameters.rows - SPARE)])
    assert await rig.ports.read("dropped_frames") == 1


@bench_test
async def flushes_a_message_that_does_not_fill(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    skip_unless(not rig.parameters.drop, "it needs drop=0")
    server, model, wanted = _server(rig, random), Segmenter(rig.parameters), list[Message | None]()
    await rig.reset(server)
    await rig.connect()
    await rig.ports.write(flush=200)
    for count in 1, 3, 2:
        frame = _whole(random, rig.parameters, count, last=False)
        rig.feed(frame)
        await rig.run(190 * TICK_CYCLES)
        assert server.messages == wanted and not _cut(model, [frame])
        wanted.append(model.on_flush())
        await rig.until(lambda: server.messages == wanted, 600)


@cocotb.parametrize(ending=["disconnect", "failure", "bad_request"])
@bench_test
async def goes_on_after_a_new_connection(dut: Dut, ending: str) -> None:
    """ACKs are lost before the connection ends, so messages that the server has are sent again."""
    rig, random = Rig(dut), seeded()
    server, model = _server(rig, random, slots=2), Segmenter(rig.parameters)
    await rig.reset(server)
    await rig.ports.write(timeout=2)
    await rig.connect()
    await _deliver(rig, model, [_whole(random, rig.parameters, 3)])
    await rig.run(500)
    rig.passes = lambda frame, is_outbound: (
        is_outbound or Datagram.opcode.read(split_tag(frame)[0]) == UD_SEND
    )
    frames = [_whole(random, rig.parameters, count) for count in (2, 1, 4)]
    wanted = server.messages + _cut(model, frames)
    rig.feed(beat for frame in frames for beat in frame)
    await rig.until(lambda: len(server.messages) > 1)
    if ending == "disconnect":
        server.disconnect()
    elif ending == "bad_request":
        server.state = "closing"
        rig.inject(server.packet(opcode=Opcode.READ_REQUEST, psn=server.next_psn))
    await rig.until(lambda: server.state == "closed", 100_000)
    failure = {"failure": Failure.RETRIES_SPENT, "bad_request": Failure.REMOTE_INVALID_REQUEST}.get(ending, 0)
    assert await rig.ports.read("failure") == failure and await rig.ports.read("delivered") == 1

    rig.passes, server.sack, server.mtu = lambda frame, is_outbound: True, True, random.choice(MTUS)
    await rig.connect()
    await rig.until(lambda: len(server.messages) == len(wanted))
    assert server.messages == wanted and server.counts["repeated messages"]


@bench_test
async def a_cnp_halves_its_rate(dut: Dut) -> None:
    """Alpha starts at 1. The link's rate is a quarter of what the beats could carry."""
    rig, random = Rig(dut), seeded()
    parameters, server = (
        rig.parameters,
        _server(rig, random, mtu=256, slots=1024 if rig.parameters.message_bytes < 1 << 14 else 2),
    )
    skip_unless(parameters.buffer_bytes >= 1 << 15, "it needs a buffer of 32 KB")
    await rig.reset(server)
    await rig.ports.write(link_rate=8 << 12, increase_period=1 << 20, min_rate=1)
    await rig.connect()
    rig.feed(_whole(random, parameters, 30_000 // parameters.beat_bytes))
    await rig.until(lambda: len(rig.sent) > 30)
    for bytes_a_tick in 8, 4:
        await rig.run(800 * TICK_CYCLES * (bytes_a_tick < 8))
        start = len(rig.sent)
        await rig.run(1000 * TICK_CYCLES)
        data = [frame for frame in rig.sent[start:] if len(frame) > 256]
        wire_bytes = sum(len(frame) - 58 + FRAME_OVERHEAD for frame in data)
        assert abs(wire_bytes - 1000 * bytes_a_tick) < 700
        rig.inject(server.packet(opcode=Opcode.CNP))
    await rig.run(100)
    assert await rig.ports.read("cnps") == 2


@long_test
async def cnps_set_its_rate_as_the_model_does(dut: Dut) -> None:
    rig, random, reaction = Rig(dut), seeded(), Reaction()
    parameters = rig.parameters
    skip_unless(not parameters.drop or parameters.buffer_bytes >= 1 << 17, "it needs drop=0, or 128 KB")
    server = _server(rig, random, mtu=256, slots=1024 if parameters.message_bytes < 1 << 14 else 8)
    await rig.reset(server)
    await rig.ports.write(**reaction.settings)
    await rig.connect()
    rig.feed(_whole(random, parameters, reaction.most_bytes // parameters.beat_bytes))
    await rig.until(lambda: len(rig.sent) > 12)
    cnps = []
    for wait in reaction.waits:
        rig.inject(server.packet(opcode=Opcode.CNP))
        cnps.append(rig.ports.ticks)
        await rig.run(wait * TICK_CYCLES)
    packets = zip(rig.sent_at, rig.sent, strict=True)
    reaction.check(cnps, [(tick, len(it) + WIRE_OVERHEAD) for tick, it in packets if len(it) > 256])


@long_test
async def resends_only_what_was_lost_and_probes_for_a_lost_tail(dut: Dut) -> None:
    """In ``sack`` mode. The packet that ends a flight asks for an ACK, and a probe comes before a timeout."""
    rig, random = Rig(dut), seeded()
    parameters, model = rig.parameters, Segmenter(rig.parameters)
    server = _server(rig, random, sack=True, mtu=256, slots=32)
    await rig.reset(server)
    await rig.ports.write(timeout=10)
    await rig.connect()
    count, local = min(parameters.message_bytes // 256, 4), {"mac": server.mac, "ipv4": server.ipv4}
    requests, doomed = list[Word](), list[int]()

    def passes(frame: bytes, is_outbound: bool) -> bool:
        header = parse_frame(local, frame).header if is_outbound else {}
        if not header.get("placed"):
            return True
        requests.append(header)
        return len(requests) not in doomed

    rig.passes = passes
    for lost in 0, count, random.randint(1, count), count:
        requests.clear()
        doomed[:] = [lost]
        await _deliver(rig, model, [_whole(random, parameters, count * 256 // parameters.beat_bytes)])
        flight, later = requests[:count], requests[count:]
        resent = [it["psn"] for it in later if it["opcode"] != PROBE_OPCODE]
        assert flight[-1]["ack_request"] and resent == [flight[lost - 1]["psn"]] * bool(lost)
        assert lost < count or later[0]["opcode"] == PROBE_OPCODE
    assert [await rig.ports.read(it) for it in ("sent", "resent")] == [4 * count, 3]


@bench_test
async def no_memory_error_passes_for_good_data(dut: Dut) -> None:
    """A read that fails spoils its frame, which is sent again. A write that fails marks its message."""
    rig, random = Rig(dut), seeded()
    skip_unless(rig.memory, "it needs external=1")
    server, model, memory = _server(rig, random, sack=True), Segmenter(rig.parameters), rig.memory
    assert memory
    await rig.reset(server)
    await rig.connect()
    failing = {"read": 1, "write": 0}

    def fails(kind: str, address: int) -> bool:
        failing[kind] -= 1
        return failing[kind] == 0

    memory.fails = fails
    await _deliver(rig, model, [_whole(random, rig.parameters, 3)])
    assert rig.spoilt == 1
    failing["write"] = 2
    rig.feed(beat for _ in range(2) for beat in _whole(random, rig.parameters, 3))
    await rig.until(lambda: len(server.messages) == 3)
    assert [it.bad for it in server.messages] == [False, True, False]
    assert await rig.ports.read("memory_errors") == 2
