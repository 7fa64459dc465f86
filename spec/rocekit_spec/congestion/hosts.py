"""The hash of a flow's two addresses."""

import struct
import zlib

from rocekit_spec.wire import BTH_BYTES, EXTENSION_BYTES, Opcode

_AFTER_ADDRESSES = bytes(8 + BTH_BYTES + EXTENSION_BYTES[Opcode.CNP])


def host_pair(src_ip: int, dst_ip: int) -> int:
    """A flow's signature is this with its destination QP XORed in, and a packet's with its PSN.

    But for a constant, it is also what the addresses add to the ICRC of the flow's CNP.
    """
    return zlib.crc32(struct.pack(">II", dst_ip, src_ip) + _AFTER_ADDRESSES)
