"""The two ends of a connection: both real, or one of them played by the test with frames of its own."""

import random
from dataclasses import dataclass

from rocekit_boards.verbs import Address, CompletionQueue, Device, QueuePair, Region, Rights
from rocekit_boards.verbs.path import parse_ip, parse_mac
from rocekit_sim.model.wire.framer import build_frame
from rocekit_sim.model.wire.parser import parse_frame
from rocekit_spec.headers import udp_offset
from rocekit_spec.psn import psn_add
from rocekit_spec.wire import Opcode

MODES = ("standard", "sack")
SETTLING_CYCLES = 1200
"""Longer than any one short packet takes to be answered."""


@dataclass
class End:
    device: Device
    cq: CompletionQueue
    qp: QueuePair
    region: Region

    def statuses(self, count):
        return [completion.status for completion in self.cq.wait(count)]

    def count(self, name):
        return self.device.registers[name]


def make_end(device, size=1 << 16, **options):
    cq, region = device.create_cq(), device.register(size, Rights.ALL)
    region.write(random.Random(f"{device.mac} {region.bus_address}").randbytes(size))
    return End(device, cq, device.create_qp(cq, **options), region)


def connect(first, second, **options):
    first.qp.connect(second.qp.address, **options)
    second.qp.connect(first.qp.address, **options)


def connected(simulation, size=1 << 16, mtu=1024, **options):
    ends = [make_end(device, size, mtu=mtu) for device in simulation.devices]
    assert ends[0].region.read() != ends[1].region.read()
    connect(*ends, **options)
    return ends


def header_of(frame):
    return parse_frame(
        {"mac": int.from_bytes(frame[:6]), "ipv4": int.from_bytes(frame[30:34]), "ipv6": 0}, frame
    ).header


def _source_port(frame, header):
    at = udp_offset(header["has_vlan"], header["ipv6"])
    return int.from_bytes(frame[at : at + 2])


class Puppet:
    """The peer of a queue pair on endpoint 0, whose link must be off."""

    def __init__(self, simulation, qp, *, mode="standard", psn=0xFFFFFE, **options):
        self.simulation, self.qp, self.placed, self.psn = simulation, qp, mode == "sack", psn
        self.address = Address(
            mac="02:00:00:00:00:63",
            ip="10.0.0.99",
            qp=0x123456,
            psn=psn,
            mtu=qp.mtu,
            max_dest_rd_atomic=16,
            least_rnr_timer=1,
        )
        self.local = {"mac": parse_mac(self.address.mac), "ipv4": int(parse_ip(self.address.ip)), "ipv6": 0}
        qp.connect(self.address, mode=mode, **options)

    def frame(self, opcode, payload=b"", *, step=0, local=None, **fields):
        """``step`` counts from the puppet's first PSN."""
        device = self.qp.device
        header = {"opcode": opcode, "peer_mac": parse_mac(device.mac), "peer_ip": int(parse_ip(device.ipv4))}
        header |= {
            "qp": self.qp.number,
            "pkey": 0xFFFF,
            "psn": psn_add(self.psn, step),
            "source_port": 0xC000,
        }
        header |= {"ack_request": 1, "placed": self.placed}
        return build_frame(self.local | (local or {}), header | fields, payload)

    def say(self, *arguments, **fields):
        """Send one packet, and return what comes back."""
        self.simulation.inject(0, self.frame(*arguments, **fields))
        return self.listen()

    def listen(self, cycles=SETTLING_CYCLES):
        self.simulation.run(cycles)
        frames = self.simulation.take_sent(0)
        parsed = [parse_frame(self.local, frame) for frame in frames]
        assert all(packet.outcome == "rx_packets" for packet in parsed)
        return [
            packet.header | {"payload": packet.payload, "source_port": _source_port(frame, packet.header)}
            for frame, packet in zip(frames, parsed, strict=True)
        ]


class Early:
    """A peer that leaves its first PSN out."""

    def __init__(self, simulation):
        self.end = make_end(simulation.devices[0], 4096)
        self.region = self.end.region
        self.region.write(bytes(4096))
        self.peer = Puppet(simulation, self.end.qp, mode="sack")

    def write(self, step, at, payload, region=None, **flags):
        region = region or self.region
        place = {"address": region.address + at, "key": region.key, "dma_length": len(payload)}
        return self.peer.say(Opcode.WRITE_ONLY, payload, step=step, **place | flags)

    def fill_hole(self):
        return self.peer.say(Opcode.WRITE_ONLY)
