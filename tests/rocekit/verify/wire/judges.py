"""What scapy and tshark make of frames. Neither reads our header layouts."""

import shutil
import subprocess
from ipaddress import ip_address

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

from rocekit.observe.wireshark import write_capture, write_dissector

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="no tshark: apt install tshark")

# Our name for each of tshark's fields of InfiniBand's extension headers.
TSHARK_FIELDS = {
    "infiniband.reth.va": "address",
    "infiniband.reth.r_key": "key",
    "infiniband.reth.dmalen": "dma_length",
    "infiniband.atomiceth.swapdt": "swap_add",
    "infiniband.atomiceth.cmpdt": "compare",
    "infiniband.aeth.syndrome": "syndrome",
    "infiniband.aeth.msn": "msn",
    "infiniband.atomicacketh.origremdt": "original",
    "infiniband.immdt": "immediate",
    "infiniband.ieth": "immediate",
}
_SHOWN_AS_BYTES = ("infiniband.immdt", "infiniband.ieth")


class ScapyView:
    """``fields`` has our names. ``body`` is the extension headers and the payload, without the pad."""

    def __init__(self, frame):
        packet = Ether(frame)
        ip = packet[IPv6] if IPv6 in packet else packet[IP]
        udp = packet[UDP]
        transport = udp.original[8 : udp.len]
        # scapy chooses the layer by either port, and real source ports can be those of other protocols.
        udp.remove_payload()
        udp.add_payload(bth := BTH(transport))
        self.icrc_is_good = bth.compute_icrc(b"") == transport[-4:]
        self.migreq = bth.migreq
        self.body = transport[12 : len(transport) - 4 - bth.padcount]
        address = "ipv6" if IPv6 in packet else "ipv4"
        self.destination = {"mac": int(packet.dst.replace(":", ""), 16), address: int(ip_address(ip.dst))}
        tag = packet.getlayer(Dot1Q)
        self.fields = {
            "ipv6": IPv6 in packet,
            "peer_ip": int(ip_address(ip.src)),
            "has_vlan": tag is not None,
            "vlan": tag.prio << 13 | tag.dei << 12 | tag.vlan if tag else 0,
            "traffic_class": ip.tc if IPv6 in packet else ip.tos,
            "opcode": bth.opcode,
            "solicited": bth.solicited,
            "pkey": bth.pkey,
            "becn": bth.becn,
            "qp": bth.dqpn,
            "ack_request": bth.ackreq,
            "psn": bth.psn,
        }


def tshark(folder, frames, names, *, with_dissector=False):
    """For each frame, the text of those of the named fields that it has."""
    write_capture(folder / "frames.pcap", enumerate(frames))
    command = ["tshark", "-n", "-r", "frames.pcap", "-o", "ip.check_checksum:TRUE", "-T", "fields"]
    # These two guess at what a payload is, and call it malformed when they have guessed wrong.
    command += ["--disable-protocol", "rpcordma", "--disable-heuristic", "eth_over_ib"]
    if with_dissector:
        write_dissector(folder / "rocekit.lua")
        command += ["-X", "lua_script:rocekit.lua"]
    command += [word for name in names for word in ("-e", name)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert "Lua" not in done.stderr
    rows = [zip(names, line.split("\t"), strict=True) for line in done.stdout.splitlines()]
    assert len(rows) == len(frames)
    return [{name: text for name, text in row if text} for row in rows]


def standard_fields(row):
    """Our names and the values of the ``TSHARK_FIELDS`` in a row."""
    return {
        ours: int(row[name].split(",")[-1], 16 if name in _SHOWN_AS_BYTES else 0)
        for name, ours in TSHARK_FIELDS.items()
        if name in row
    }


def complaints(row):
    """From the field ``_ws.expert.message``. RoCEv2 sends no UDP checksum, which IPv6 otherwise requires."""
    return set(row.get("_ws.expert.message", "").split(",")) - {"", "Illegal checksum value (0)"}
