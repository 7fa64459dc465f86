"""Random beats for the streamer's source, and random frames for its ARP, ping and RDMA CM."""

from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from rocekit.streamer.hostile import changed
from rocekit.streamer.server import Server
from rocekit_sim.model.streamer.datagrams import ip_frame, seal, split_tag, with_tag
from rocekit_sim.model.streamer.manager import Manager
from rocekit_sim.model.wire.checksums import ipv4_checksum
from rocekit_spec.headers import VLAN_TYPE
from rocekit_spec.streamer import protocol
from rocekit_spec.streamer.parameters import StreamerParameters
from rocekit_spec.streamer.protocol import Arp, Datagram, Dreq, Ethernet, Icmp, Ip, Req, Span
from rocekit_spec.wire import MTUS, CmMessage

_BROADCAST = (1 << 48) - 1


class Beat(NamedTuple):
    kept: bytes
    last: bool = False
    user: bool = False


def source_frame(random: Random, parameters: StreamerParameters, most_beats: int) -> list[Beat]:
    """Its length is often within a beat of a whole packet or message. A few beats are not whole."""
    size = parameters.beat_bytes
    whole = random.choice([*MTUS, parameters.message_bytes]) * random.randint(1, 2) // size
    count = min(max(random.choice([random.randint(0, 3), whole + random.randint(-2, 1)]), 0), most_beats - 1)
    sizes = [size if random.random() > 0.01 else random.randrange(size) for _ in range(count)]
    last = random.randbytes(random.choice([0, 1, size, size, random.randint(1, size)]))
    body = [Beat(random.randbytes(kept), user=random.random() < 0.1) for kept in sizes]
    return [*body, Beat(last, True, random.random() < 0.1)]


def arp_request(random: Random, parameters: StreamerParameters) -> bytes:
    frame = bytearray(random.randbytes(random.choice([protocol.ARP_BYTES, 60])))
    Ethernet.destination.write(frame, random.choice([_BROADCAST, parameters.mac]))
    frame[Ethernet.source.at] &= 0xFE
    Arp.head.write(frame, protocol.ARP_HEAD)
    Arp.operation.write(frame, protocol.ARP_REQUEST)
    Arp.target_ip.write(frame, parameters.ipv4)
    return bytes(frame)


def ping(random: Random, parameters: StreamerParameters, size: int) -> bytes:
    source = random.getrandbits(40), random.getrandbits(32)
    frame = ip_frame(source, (parameters.mac, parameters.ipv4), protocol.ICMP_PROTOCOL, size)
    rest = size - Icmp.checksum.end
    frame[Icmp.checksum.end :] = random.choice([random.randbytes(rest)] * 3 + [bytes(rest), b"\xff" * rest])
    Icmp.type.write(frame, protocol.ECHO_REQUEST)
    Icmp.checksum.write(frame, ipv4_checksum(bytes(frame[Ip.header.end :]) + bytes(size % 2)))
    return bytes(frame) + random.randbytes(max(60 - size, 0))


def _fields(*groups: type) -> list[Span]:
    return [
        span for group in groups for span in vars(group).values() if isinstance(span, Span) and span.size <= 8
    ]


def _with_value(frame: bytes, span: Span, value: int, mends_checksum: bool = True) -> bytes:
    result = bytearray(frame)
    span.write(result, value)
    if mends_checksum and span in _fields(Ip) and span != Ip.checksum:
        Ip.checksum.write(result, 0)
        Ip.checksum.write(result, ipv4_checksum(bytes(result[Ip.header.at : Ip.header.end])))
    return bytes(result)


def _spoilt(random: Random, frame: bytes, spans: list[Span], is_roce: bool) -> bytes:
    """With one bit of one field changed, or cut short."""
    span = random.choice([span for span in spans if span.end <= len(frame)])
    value = span.read(frame) ^ 1 << random.randrange(8 * span.size)
    if random.random() < 0.1:
        return frame[: random.choice([span.end - 1, len(frame) - 1, 41])]
    if is_roce and random.random() < 0.9:
        return changed(frame, {span: value})
    return _with_value(frame, span, value, random.random() < 0.8)


def neighbour_frames(random: Random, parameters: StreamerParameters) -> Iterator[bytes]:
    """ARP requests and pings, of which half have something wrong, and frames of other kinds."""
    longest = protocol.LONGEST_FRAME
    for size in 42, longest, longest + 1:
        yield ping(random, parameters, size)
    yield arp_request(random, parameters) + bytes(longest)
    while True:
        frame, spans = random.choice(
            [
                (arp_request(random, parameters), _fields(Ethernet, Arp)),
                (ping(random, parameters, random.randint(38, 130)), _fields(Ethernet, Ip, Icmp)),
            ]
        )
        if random.random() < 0.5:
            frame = _spoilt(random, frame, spans, False)
        for _ in range(random.choice([0, 0, 0, 0, 1, 1, 2])):
            frame = with_tag(frame, (VLAN_TYPE << 16 | random.getrandbits(16)).to_bytes(4))
        yield frame if random.random() < 0.95 else random.randbytes(random.randint(1, 3000))


def cm_frames(random: Random, servers: list[Server], own_qp: Callable[[], int]) -> Iterator[bytes]:
    """Every CM message of several servers, in any order, often twice, and a third with something wrong."""
    requests = [server.connect() for server in servers]
    while True:
        index = random.choice([0, 0, random.randrange(len(servers))])
        server, message = servers[index], random.choice([*CmMessage, *[CmMessage.REQ] * 5, CmMessage.DREQ])
        if random.random() < 0.15:
            server.mtu = random.choice(MTUS)
            requests[index] = server.connect()
        frame, tag = split_tag(requests[index])
        if message != CmMessage.REQ:
            other = server.cm(message)
            Dreq.qp.write(other, own_qp())
            frame = seal(other)
        if random.random() < 0.35:
            spans = random.choice(
                [_fields(Req, Dreq), _fields(Datagram), _fields(Req, Datagram, Ethernet, Ip)]
            )
            frame = _spoilt(random, frame, spans, True)
        yield with_tag(frame, tag)


def near_misses(random: Random, server: Server, model: Manager, share: float) -> Iterator[bytes]:
    """For that share of the bits that the core compares with constants, a frame with only that one wrong."""
    parameters = server.streamer

    def bits(*spans: Span) -> list[tuple[Span, int]]:
        return [(span, 1 << bit) for span in spans for bit in range(8 * span.size) if random.random() < share]

    for span, bit in bits(Ethernet.destination, Arp.head, Arp.operation, Arp.target_ip):
        frame = arp_request(random, parameters)
        yield _with_value(frame, span, span.read(frame) ^ bit)
    addressing = Ethernet.destination, Ethernet.type, Ip.version, Ip.fragment, Ip.protocol, Ip.destination
    for span, bit in bits(*addressing):
        frame = ping(random, parameters, 42)
        yield _with_value(frame, span, span.read(frame) ^ bit)
    datagram = Datagram.port, Datagram.opcode, Datagram.qp, Datagram.q_key, Datagram.head, Datagram.message
    for span, bit in bits(*datagram, Req.service, Req.transport, Req.magic, Req.ring_order, Req.sack):
        frame = server.connect()
        yield changed(frame, {span: span.read(frame) ^ bit})
        if model.is_open:  # The next request would be ignored, right or wrong.
            server.peer_qp = model.own_qp
            yield server.disconnect()
