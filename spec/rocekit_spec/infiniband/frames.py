"""InfiniBand packets, from the local route header (LRH) to the variant CRC."""

import functools
import struct
from collections.abc import Callable
from typing import NamedTuple
from zlib import crc32

import anycrc

from rocekit_spec.wire import BTH_BYTES, ICRC_BYTES, MIG_REQ

LRH_BYTES = 8
GRH_BYTES = 40
VCRC_BYTES = 2
OVERHEAD_BYTES = LRH_BYTES + BTH_BYTES + ICRC_BYTES + VCRC_BYTES
DELIMITER_BYTES = 2
"""The start and end symbols round each packet on a link."""
BLOCK_BYTES = 64
LEVELS = 16
MANAGEMENT_LANE = 15

LOCAL, GLOBAL = 2, 3
"""The LRH's next header: a BTH, or a GRH and then a BTH. 0 and 1 are raw packets."""
MARKS_AT = 4
"""The byte of the BTH that holds both marks."""
FECN, BECN = 0x80, 0x40
CNP_OPCODE = 0x80
UC_SEND_ONLY = 0x24
_FIRST_UNRELIABLE_OPCODE = 0x20
DEFAULT_PARTITION = 0xFFFF

# Both reflected, as they are shifted.
ICRC_POLYNOMIAL, VCRC_POLYNOMIAL = 0xEDB88320, 0xD008

vcrc: Callable[[bytes], int] = anycrc.CRC(
    width=16, poly=0x100B, init=0xFFFF, refin=True, refout=True, xorout=0xFFFF
).calc
"""Of a packet from its LRH to its ICRC."""

_long_crc32: Callable[[bytes], int] = anycrc.Model("CRC32").calc  # Faster than zlib on whole packets.
_HEADERS = struct.Struct("!BBHHH BBHII")
# Ones over the fields that may change on the way, which the ICRC leaves out.
_BTH_VARIANT = bytes.fromhex("00000000 ff000000 00000000")
_LOCAL_VARIANT = int.from_bytes(bytes.fromhex("f0000000 00000000") + _BTH_VARIANT)
_GLOBAL_VARIANT = int.from_bytes(
    b"\xff" * LRH_BYTES + bytes.fromhex("0fffffff 000000ff").ljust(GRH_BYTES, b"\0") + _BTH_VARIANT
)


class Headers(NamedTuple):
    """An LRH and a BTH. ``marks`` is any of ``FECN`` and ``BECN``."""

    source: int
    destination: int
    qp: int
    opcode: int
    psn: int = 0
    level: int = 0
    lane: int = 0
    marks: int = 0
    ack_request: bool = False
    partition: int = DEFAULT_PARTITION


def build_packet(headers: Headers, body: bytes) -> bytes:
    """A local packet. ``body`` is the extension headers and the payload, and is padded here."""
    pad = -len(body) % 4
    packet = _HEADERS.pack(
        headers.lane << 4,
        headers.level << 4 | LOCAL,
        headers.destination,
        (OVERHEAD_BYTES + len(body) + pad) // 4,
        headers.source,
        headers.opcode,
        MIG_REQ * (headers.opcode < _FIRST_UNRELIABLE_OPCODE) | pad << 4,
        headers.partition,
        headers.marks << 24 | headers.qp,
        headers.ack_request << 31 | headers.psn,
    )
    return with_crcs(packet + body + bytes(pad))


def with_crcs(packet: bytes) -> bytes:
    """A packet with a BTH, followed by its ICRC and VCRC."""
    packet += icrc(packet, len(packet)).to_bytes(ICRC_BYTES, "little")
    return packet + vcrc(packet).to_bytes(VCRC_BYTES, "little")


def icrc(packet: bytes, end: int) -> int:
    """Of the first ``end`` bytes of a packet with a BTH."""
    if packet[1] & 3 == GLOBAL:
        size, variant = LRH_BYTES + GRH_BYTES + BTH_BYTES, _GLOBAL_VARIANT
    else:
        size, variant = LRH_BYTES + BTH_BYTES, _LOCAL_VARIANT
    return crc32(packet[size:end], crc32((int.from_bytes(packet[:size]) | variant).to_bytes(size)))


def icrc_is_good(packet: bytes, end: int) -> bool:
    """Of a packet with a BTH, whose ICRC ends at ``end``."""
    if packet[1] & 3 == LOCAL:
        return _long_crc32(packet[:end]) == _local_residue(
            end, packet[0] & 0xF0, packet[LRH_BYTES + MARKS_AT]
        )
    return icrc(packet, end - ICRC_BYTES) == int.from_bytes(packet[end - ICRC_BYTES : end], "little")


@functools.lru_cache(maxsize=4096)
def _local_residue(end: int, lane: int, marks: int) -> int:
    """The CRC of a good packet with its ICRC depends only on its length and on what the ICRC leaves out."""
    packet = bytearray(end - ICRC_BYTES)
    packet[0], packet[1], packet[LRH_BYTES + MARKS_AT] = lane, LOCAL, marks
    return crc32(with_crcs(bytes(packet))[:end])


def bth_offset(packet: bytes) -> int:
    """Where the BTH starts; 0 in a raw packet."""
    return (0, 0, LRH_BYTES, LRH_BYTES + GRH_BYTES)[packet[1] & 3]


def stated_bytes(packet: bytes) -> int:
    """A packet's length with its VCRC, by its LRH."""
    return ((packet[4] & 7) << 8 | packet[5]) * 4 + VCRC_BYTES


def with_fecn(packet: bytes) -> bytes:
    """The VCRC changes by just what the bit adds to it, so a packet that was damaged stays so."""
    marked = bytearray(packet[:-VCRC_BYTES])
    marked[bth_offset(packet) + MARKS_AT] |= FECN
    mended = int.from_bytes(packet[-VCRC_BYTES:], "little") ^ vcrc(packet[:-VCRC_BYTES]) ^ vcrc(bytes(marked))
    return bytes(marked) + mended.to_bytes(VCRC_BYTES, "little")
