"""PACC and NetCC inside the switch: their marks, and their CNPs on the way to the sender."""

import cocotb
import pytest
from cocotbext.axi import AxiLiteBus, AxiLiteMaster
from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether

from cocotb_tests.runner import run_core
from cocotb_tests.switch.rig import Rig, mac, roce_frame
from rocekit.cores import SWITCH
from rocekit_spec.congestion.parameters import MarkerParameters
from rocekit_spec.congestion.registers import netcc_registers, pacc_registers
from rocekit_spec.switch.parameters import SwitchParameters
from rocekit_spec.wire import Opcode

SENDER_QP, RECEIVER_QP = 0x123456, 0x654321
# The first 128 bytes of the REQ and the REP of an rping between two Soft-RoCE hosts. Both open QP 0x1d.
REQ = bytes.fromhex(
    "0200000000020200000000010800450001343c144000401179a1c0000201c0000202d87212b7012000006400ffff0000"
    "00018000000080010000000000010107020300000000000000026ce12b2c00100000000000002c2be16c000000000000"
    "000001061c06000000fffe000001000000000000000000001d01000000010000"
).ljust(322, b"\0")
REP = bytes.fromhex(
    "020000000001020000000002080045000134956640004011204fc0000202c0000201d87212b7012000006400ffff0000"
    "00018000000080010000000000010107020300000000000000026ce12b2c0013000000000000e7afeb6a2c2be16c0000"
    "000000001d0000000000f6797e00010178e0000000fffe000002000000000000"
).ljust(322, b"\0")
RPING_QP = 0x1D


@pytest.mark.parametrize("kind", ["pacc_ports", pytest.param("netcc_ports", marks=pytest.mark.full)])
def test_marker(kind):
    plain = {"rate_feedback": 0, "decoupling": 0, "spill_bytes": 0, "routes": 2, "marker_entries": 16}
    run_core(SWITCH, SwitchParameters(link_mbps=10_000, queue_bytes=1 << 17, **plain, **{kind: 2}), __name__)


async def stop_port_1(dut):
    rig = Rig(dut)
    bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil_marker1"), dut.clk, dut.rst)
    await rig.reset()
    registers = (pacc_registers if rig.parameters.pacc_ports else netcc_registers)(MarkerParameters())
    for name in ("target", "young_queue", "alarm_queue"):  # To suit this short run.
        await bus.write_dword(registers[name].address, 10_000)
    for name in ("alarm_bytes", "hold_bytes"):  # Ticks come fast, so a period brings little.
        await bus.write_dword(registers[name].address, 0)
    rig.ports.tick_every = 2
    if rig.parameters.netcc_ports:  # NetCC cuts only what the link cannot take, so tell it of a slow one.
        await bus.write_dword(registers["capacity"].address, 1000)
    dut.mac_paused.value = 0xFF << 8
    return rig


def tagged(frame):
    return frame[:12] + bytes.fromhex("81006005") + frame[12:]


@cocotb.test()
@cocotb.parametrize(client_sends=[True, False])
async def rdma_cm_gives_the_qp_before_any_data(dut, client_sends):
    """The sender is at port 0. The other side's QP is changed, so that the two can be told apart."""
    rig = await stop_port_1(dut)
    other = RECEIVER_QP.to_bytes(3)
    if client_sends:
        messages = [(0, REQ), (1, REP[:98] + other + REP[101:])]
    else:
        messages = [(1, tagged(REQ[:118] + other + REQ[121:])), (0, tagged(REP))]
    for port, frame in messages:
        rig.send(port, frame)
        await rig.settle()
    sender = Ether(dict(messages)[0])[IP]
    for psn in range(35):
        header = BTH(opcode=Opcode.SEND_MIDDLE, dqpn=RECEIVER_QP, psn=psn)
        frame = Ether(roce_frame(header / bytes(1024), src=0, dst=1))
        frame[IP].src, frame[IP].dst = sender.src, sender.dst
        rig.send(0, bytes(frame))
    await rig.settle()
    setup, *cnps = rig.data[0]
    assert setup == dict(messages)[1] and cnps
    for cnp in map(Ether, cnps):
        assert (cnp[IP].dst, cnp[BTH].opcode, cnp[BTH].dqpn) == (sender.src, Opcode.CNP, RPING_QP)


@cocotb.test()
async def marks_and_then_notifies(dut):
    """Port 1 is stopped, so its queue grows. Once an ACK has shown the sender's QP, CNPs replace marks."""
    rig = await stop_port_1(dut)
    headers = [BTH(opcode=Opcode.SEND_MIDDLE, dqpn=RECEIVER_QP, psn=psn, ackreq=1) for psn in range(60)]
    frames = [roce_frame(header / bytes(1024), src=0, dst=1) for header in headers]
    for frame in frames[:35]:
        rig.send(0, frame)
    await rig.settle(30)
    assert not rig.data[0]
    acks = [
        roce_frame(BTH(opcode=Opcode.ACKNOWLEDGE, dqpn=SENDER_QP, psn=psn) / AETH(), src=1, dst=0)
        for psn in range(len(frames))
    ]
    for frame, ack in zip(frames[35:], acks[35:], strict=True):
        rig.send(0, frame)
        await rig.settle(15)
        rig.send(1, ack)
    await rig.settle()
    cnps = [Ether(frame) for frame in rig.data[0] if frame not in acks]
    assert cnps and len(rig.data[0]) == len(cnps) + 25
    for cnp in cnps:
        assert (cnp.dst, cnp[BTH].opcode, cnp[BTH].dqpn) == (mac(0), Opcode.CNP, SENDER_QP)
        assert bytes(cnp)[-4:] == cnp[BTH].compute_icrc(None)
    dut.mac_paused.value = 0
    await rig.expect(1, 40)
    marked = [Ether(frame).tos & 3 == 3 for frame in rig.data[1][:40]]
    assert any(marked) and not marked[0]
    assert [frame[26:] for frame in rig.data[1][:40]] == [frame[26:] for frame in frames[:40]]
