"""What the streamer makes of each packet of its peer, whether or not a sound server would send it."""

from operator import attrgetter
from random import Random

import cocotb

from rocekit.harness.scoreboard import Word
from rocekit.streamer.server import Server, decode_ack
from rocekit.verify.streamer.rig import TICK_CYCLES, Rig
from rocekit.verify.streamer.stimulus import Beat
from rocekit.verify.testbench.given import Dut, seeded
from rocekit.verify.testbench.limits import bench_test, long_test
from rocekit.verify.testbench.registers import far_off
from rocekit_sim.model.sack.port import Port
from rocekit_sim.model.sack.receiver import Receiver
from rocekit_sim.model.streamer.datagrams import split_tag
from rocekit_sim.model.wire.parser import parse_frame
from rocekit_spec.headers import PROBE_OPCODE, SACK_OPCODE, Syndrome
from rocekit_spec.psn import PSN_BITS, psn_add
from rocekit_spec.sack.codes import Failure, Verdict
from rocekit_spec.sack.parameters import ControllerSettings
from rocekit_spec.streamer.protocol import NUMBER_BITS, Rep
from rocekit_spec.wire import QP_BITS, Opcode

_CREDIT, _MESSAGE = Opcode.SEND_ONLY_WITH_IMMEDIATE, Opcode.WRITE_ONLY_WITH_IMMEDIATE
_ON_THE_WIRE = attrgetter("kind", "psn", "msn", "base", "lost")
_SETTLING = 400
"""Cycles in which any packet has had its answer."""


async def _connect(rig: Rig, random: Random, sack: bool) -> Server:
    """The server only makes the frames: it hears nothing, and so sends nothing unbidden."""
    await rig.reset()
    vlan, seed = random.getrandbits(16), random.getrandbits(32)
    server = Server(rig.parameters, sack=sack, slots=2, vlan=vlan, seed=seed)
    rig.inject(server.connect())
    await rig.until(lambda: rig.sent)
    server.peer_qp = Rep.qp.read(split_tag(rig.sent.pop())[0])
    return server


def _heard(rig: Rig, server: Server, *opcodes: int) -> list[Word]:
    headers = (parse_frame({"mac": server.mac, "ipv4": server.ipv4}, it).header for it in rig.sent)
    return [it for it in headers if it.get("opcode") in opcodes]


async def _send_one(rig: Rig, server: Server) -> int:
    """Returns the PSN of a message that the server has yet to acknowledge."""
    rig.inject(server.packet(opcode=_CREDIT, psn=server.psn, immediate=1, placed=server.sack))
    rig.feed([Beat(b"\1", last=True)])
    await rig.until(lambda: _heard(rig, server, _MESSAGE))
    return _heard(rig, server, _MESSAGE)[0]["psn"]


@cocotb.parametrize(sack=[False, True])
@long_test
async def answers_credits_in_any_order_as_the_model_does(dut: Dut, sack: bool) -> None:
    """Only a credit that was accepted lets messages go."""
    rig, random = Rig(dut), seeded()
    server = await _connect(rig, random, sack)
    await rig.ports.write(timeout=0)
    model, wanted = Receiver(Port(rig.parameters.controller, ControllerSettings())), []
    model.open(sack=sack, psn=server.psn)
    for _ in range(250):
        for _ in range(random.choice([1, 1, 2, 6])):
            away = random.choice([0, 0, 0, 0, -1, 1, random.randint(-80, 80)])
            psn = far_off(psn_add(model.expected_psn, away), PSN_BITS, 0.1)
            opcode = PROBE_OPCODE if sack and random.random() < 0.15 else _CREDIT
            asks, resent = random.random() < 0.5, sack and random.random() < 0.3
            judged = model.on_packet(0, opcode, psn, asks, resent)
            wanted += judged.acks
            credit = 1 if judged.verdict == Verdict.ACCEPTED else random.getrandbits(NUMBER_BITS)
            fields = {"ack_request": asks, "resent": resent, "placed": sack, "immediate": credit}
            rig.inject(server.packet(opcode=opcode, psn=psn, **fields))
        await rig.run(random.randrange(100))
    rig.feed([Beat(b"\1", last=True)] * 2)
    await rig.run(10 * _SETTLING)
    acks = map(decode_ack, _heard(rig, server, Opcode.ACKNOWLEDGE, SACK_OPCODE))
    for number, (came, ack) in enumerate(zip(acks, wanted, strict=True)):
        assert _ON_THE_WIRE(came) == _ON_THE_WIRE(ack), f"answer {number} is wrong"
    assert len(_heard(rig, server, _MESSAGE)) == 1


@bench_test
async def one_wrong_bit_makes_a_packet_a_strangers(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    server = await _connect(rig, random, sack=False)
    await rig.ports.write(timeout=0)
    ack = {"opcode": Opcode.ACKNOWLEDGE, "psn": await _send_one(rig, server)}
    own = {"qp": (server.peer_qp, QP_BITS), "vlan": (server.vlan or 0, 12), "pkey": (0xFFFF, 15)}
    frames = [
        server.packet(**ack, **{name: value ^ 1 << bit})
        for name, (value, bits) in own.items()
        for bit in range(bits)
    ]
    for bit in range(32):
        server.ipv4 ^= 1 << bit
        frames.append(server.packet(**ack))
        server.ipv4 ^= 1 << bit
    for frame in frames:
        rig.inject(frame)
        await rig.run(16)
    await rig.run(_SETTLING)
    assert [await rig.ports.read(it) for it in ("rx_foreign", "delivered")] == [len(frames), 0]
    rig.inject(server.packet(**ack))
    await rig.run(_SETTLING)
    assert await rig.ports.read("delivered") == 1


@bench_test
async def a_nak_for_an_error_ends_the_connection(dut: Dut) -> None:
    rig, random = Rig(dut), seeded()
    for syndrome, failure in [
        (Syndrome.NAK_INVALID_REQUEST, Failure.REMOTE_INVALID_REQUEST),
        (Syndrome.NAK_ACCESS, Failure.REMOTE_ACCESS),
        (Syndrome.NAK_OPERATION, Failure.REMOTE_OPERATION),
    ]:
        server = await _connect(rig, random, sack=random.random() < 0.5)
        psn = await _send_one(rig, server)
        rig.inject(server.packet(opcode=Opcode.ACKNOWLEDGE, psn=psn, syndrome=syndrome))
        await rig.until(lambda: not dut.connected.value, _SETTLING)
        assert [await rig.ports.read(it) for it in ("failure", "delivered")] == [failure, 0]


@long_test
async def waits_for_a_server_that_is_not_ready_however_often(dut: Dut) -> None:
    """Each RNR NAK names a wait. The controller's clock is coarser than the streamer's."""
    rig, random = Rig(dut), seeded()
    server = await _connect(rig, random, sack=False)
    psn, slack = await _send_one(rig, server), 3 * rig.parameters.controller.tick_ns
    for code, wait_us in [(1, 10), (2, 20), (3, 30), (4, 40), (5, 60)] * 2:
        rig.sent.clear()
        start = rig.ports.ticks
        rig.inject(server.packet(opcode=Opcode.ACKNOWLEDGE, psn=psn, syndrome=Syndrome.RNR | code))
        await rig.until(lambda: _heard(rig, server, _MESSAGE), 100_000)
        late_ns = (rig.sent_at[-1] - start) * rig.parameters.tick_ns - 1000 * wait_us
        assert 0 <= late_ns <= slack + _SETTLING // TICK_CYCLES * rig.parameters.tick_ns
    assert dut.connected.value
