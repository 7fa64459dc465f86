"""From a frame to a checked packet, or to the reason why it is none."""

from collections.abc import Callable
from typing import NamedTuple

from rocekit_sim.model.wire.checksums import icrc, ipv4_checksum
from rocekit_spec import headers
from rocekit_spec.wire import UDP_PORT


class Parsed(NamedTuple):
    outcome: str
    """One of ``PARSER_COUNTS``."""
    header: dict[str, int]
    """For ``rx_packets``: the fields of ``RECEIVED`` that the packet has."""
    payload: bytes


def parse_frame(
    local: dict[str, int], frame: bytes, is_sack: Callable[[int], bool] = lambda qp: True
) -> Parsed:
    """``local`` has the fields of ``LOCAL``. Only a QP that ``is_sack`` has flags in its BTH."""
    has_vlan = _number(frame, 12, 2) == headers.VLAN_TYPE
    ip = headers.ip_offset(has_vlan)
    ipv6 = _number(frame, ip - 2, 2) == headers.IPV6_TYPE
    udp = headers.udp_offset(has_vlan, ipv6)
    if len(frame) < udp + 8 or not _is_addressed(local, frame, ip, udp, ipv6):
        return Parsed("rx_side_frames", {}, b"")
    end = udp + _number(frame, udp + 4, 2)
    if not _is_whole(frame, ip, udp, end, ipv6):
        return Parsed("rx_malformed", {}, b"")

    bth = frame[udp + 8 : udp + 20]
    opcode, flags = bth[0], bth[8] & 0x7F if is_sack(_number(bth, 5, 3)) else 0
    start = udp + 20 + headers.extension_bytes(opcode, flags)
    length = end - 4 - (bth[1] >> 4 & 3) - start
    most = headers.MAX_PAYLOAD_BYTES if opcode in headers.CARRIES_PAYLOAD else 0
    if bth[1] & 15 or length < 0 or (length > most and opcode in headers.OURS):
        return Parsed("rx_malformed", {}, b"")
    if icrc(frame[ip : end - 4], ipv6) != frame[end - 4 : end]:
        return Parsed("rx_bad_icrc", {}, b"")
    if opcode not in headers.OURS:
        return Parsed("rx_side_frames", {}, b"")

    fields = {
        "ipv6": int(ipv6),
        "peer_ip": _number(frame, ip + 8, 16) if ipv6 else _number(frame, ip + 12, 4),
        "has_vlan": int(has_vlan),
        "vlan": _number(frame, 14, 2) if has_vlan else 0,
        "traffic_class": _number(frame, ip, 2) >> (4 if ipv6 else 0) & 0xFF,
        "length": length,
    }
    return Parsed(
        "rx_packets", fields | _transport(frame[udp + 8 : start], flags), frame[start : start + length]
    )


def _number(data: bytes, offset: int, size: int) -> int:
    return int.from_bytes(data[offset : offset + size], "big")


def _is_addressed(local: dict[str, int], frame: bytes, ip: int, udp: int, ipv6: bool) -> bool:
    if _number(frame, 0, 6) != local["mac"] or _number(frame, udp + 2, 2) != UDP_PORT:
        return False
    if ipv6:
        is_plain = frame[ip] >> 4 == 6 and frame[ip + 6] == headers.UDP_PROTOCOL
        return is_plain and _number(frame, ip + 24, 16) == local.get("ipv6", 0)
    is_ipv4 = _number(frame, ip - 2, 2) == headers.IPV4_TYPE and frame[ip] == 0x45
    is_plain = is_ipv4 and not _number(frame, ip + 6, 2) & 0x3FFF and frame[ip + 9] == headers.UDP_PROTOCOL
    return is_plain and _number(frame, ip + 16, 4) == local.get("ipv4", 0)


def _is_whole(frame: bytes, ip: int, udp: int, end: int, ipv6: bool) -> bool:
    if (
        end > len(frame)
        or (end - udp) % 4
        or not headers.LEAST_UDP_BYTES <= end - udp <= headers.MOST_UDP_BYTES
    ):
        return False
    if ipv6:
        return _number(frame, ip + 4, 2) == end - udp
    return _number(frame, ip + 2, 2) == end - ip and not ipv4_checksum(frame[ip:udp])


def _transport(data: bytes, flags: int) -> dict[str, int]:
    fields = {
        "opcode": data[0],
        "solicited": data[1] >> 7,
        "pkey": _number(data, 2, 2),
        "becn": data[4] >> 6 & 1,
        "qp": _number(data, 5, 3),
        "ack_request": data[8] >> 7,
        "psn": _number(data, 9, 3),
    }
    for name, flag in headers.Flag.__members__.items():
        fields[name.lower()] = int(bool(flags & int(flag)))
    number, top = int.from_bytes(data[12:], "big"), 8 * len(data[12:])
    for header in headers.extension_headers(data[0], flags):
        for name, width in header.fields:
            top -= width
            if name:
                fields[name] = number >> top & (1 << width) - 1
    return fields
