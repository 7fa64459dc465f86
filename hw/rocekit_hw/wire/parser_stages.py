"""What each stage of the parser's pipeline knows. A place is a number of 32-bit words: see ``lanes``."""

from amaranth import Value
from amaranth.lib import data

from rocekit_hw.wire.icrc import Covering
from rocekit_hw.wire.lanes import Rotating


class Received(Covering, Rotating):
    """Stage 1: a beat."""

    keep: Value
    last: Value
    user: Value  # The MAC found the frame bad.
    index: Value  # The beat's number in its frame.


class Typed(Received):
    """Stage 2: the EtherType has given ``has_vlan`` and ``ipv6``."""

    ipv4: Value
    has_udp: Value  # The frame has come to the end of a UDP header.


class Caught(Typed):
    """Stage 3: the headers' bytes, and the checks that need nothing else."""

    ethernet: Value
    ip: Value
    transport: Value  # From the UDP header on.
    bth: Value
    extension: Value
    entropy: Value  # The low bits of the UDP source port.
    fields: data.View
    is_ours: Value  # The opcode is one that the transport takes.
    carries_payload: Value
    words: Value  # Of extension headers.
    to_ipv4: Value  # UDP to our address, with no options and not a fragment.
    to_ipv6: Value
    to_port: Value  # To our MAC address, and to RoCE's UDP port.
    udp_length: Value
    is_sane: Value  # The UDP length is one that a RoCE packet can have.
    agrees: Value  # The IP length agrees with it.
    is_version_0: Value
    udp: Value  # The place of the UDP header.
    end: Value  # The place of the ICRC.
    with_extension: Value  # Bytes of extension headers and payload.
    sum_0: Value  # Three parts of the IPv4 header's checksum.
    sum_1: Value
    sum_2: Value


class Measured(Caught):
    """Stage 4: where the payload lies, and what the ICRC covers."""

    is_roce: Value
    start: Value  # The place of the payload.
    surplus: Value  # Its length, which is negative if the extension headers do not fit.
    length: Value
    at_end: Value  # This beat has the ICRC.
    is_whole: Value  # The frame has come to the end of its ICRC.
    total: Value  # The IPv4 header's sum, before its carries are added.
    is_formed: Value  # Whole, with lengths that agree, and of version 0.


class Sized(Measured):
    """Stage 5: whether the length suits the opcode, and this beat's place in the payload."""

    fits: Value
    sums_up: Value  # The IPv4 checksum is good, or there is none.
    started: Value  # This beat is the payload's first, or a later one.
    count: Value  # Beats since that first one.
    final_byte: Value  # The offset of the payload's last byte.
    has_payload: Value


class Checked(Sized):
    """Stages 6 to 8, in which ``data`` is rotated."""

    is_sound: Value  # On a last beat: only the ICRC is left to check.
    is_payload: Value
    ends_payload: Value
    final_lane: Value  # The last byte of payload in this beat.


class Judged(Checked):
    """Stage 9: the ICRC's verdict is in, and the frame is committed or dropped."""

    ends: Value
    passes: Value  # A RoCE packet that has passed every check.
    is_packet: Value  # For the transport.
    is_other: Value  # For the side port.
    has_room: Value
