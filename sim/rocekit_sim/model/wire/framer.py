"""From a header's fields and a payload to a frame."""

import struct
from collections import defaultdict

from rocekit_sim.model.wire.checksums import icrc, ipv4_checksum
from rocekit_spec import headers
from rocekit_spec.wire import MIG_REQ, UDP_PORT, Opcode


def build_frame(local: dict[str, int], header: dict[str, int], payload: bytes = b"") -> bytes:
    """``local`` has the fields of ``LOCAL``, and ``header`` those of ``TO_SEND`` and ``stamp``.

    Fields left out are 0. The length is the payload's own.
    """
    source: dict[str, int] = defaultdict(int, local)
    fields: dict[str, int] = defaultdict(int, header)
    pad = -len(payload) % 4
    body = _transport(fields, pad) + payload + bytes(pad)
    length = 8 + len(body) + 4
    ip = _ipv6(source, fields, length) if fields["ipv6"] else _ipv4(source, fields, length)
    packet = ip + struct.pack("!HHHH", fields["source_port"], UDP_PORT, length, 0) + body
    ethernet = fields["peer_mac"].to_bytes(6, "big") + source["mac"].to_bytes(6, "big")
    if fields["has_vlan"]:
        ethernet += struct.pack("!HH", headers.VLAN_TYPE, fields["vlan"])
    ethernet += struct.pack("!H", headers.IPV6_TYPE if fields["ipv6"] else headers.IPV4_TYPE)
    return ethernet + packet + icrc(packet, bool(fields["ipv6"]))


def _ipv4(local: dict[str, int], fields: dict[str, int], length: int) -> bytes:
    front = struct.pack(
        "!BBHHHBB",
        0x45,
        fields["traffic_class"],
        20 + length,
        0,
        0x4000,
        headers.HOP_LIMIT,
        headers.UDP_PROTOCOL,
    )
    addresses = struct.pack("!II", local["ipv4"], fields["peer_ip"] & 0xFFFFFFFF)
    return front + struct.pack("!H", ipv4_checksum(front + addresses)) + addresses


def _ipv6(local: dict[str, int], fields: dict[str, int], length: int) -> bytes:
    first = 6 << 28 | fields["traffic_class"] << 20
    front = struct.pack("!IHBB", first, length, headers.UDP_PROTOCOL, headers.HOP_LIMIT)
    return front + local["ipv6"].to_bytes(16, "big") + fields["peer_ip"].to_bytes(16, "big")


def _transport(fields: dict[str, int], pad: int) -> bytes:
    opcode = fields["opcode"]
    flags = sum(int(flag) for name, flag in headers.Flag.__members__.items() if fields[name.lower()])
    migrated, becn = (0, 1 << 30) if opcode == Opcode.CNP else (MIG_REQ, fields["becn"] << 30)
    last = (fields["ack_request"] << 7 | flags) << 24 | fields["psn"]
    second = fields["solicited"] << 7 | migrated | pad << 4
    result = struct.pack("!BBHII", opcode, second, fields["pkey"], becn | fields["qp"], last)
    for header in headers.extension_headers(opcode, flags):
        number = 0
        for name, width in header.fields:
            number = number << width | fields[name]
        result += number.to_bytes(header.size, "big")
    return result
