"""The Verilog of the parser and the framer, in volume, against the model, scapy and tshark."""

from collections import defaultdict
from random import Random

import pytest
from scapy.layers.inet import UDP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

from rocekit.harness.beats import Frame, from_beats, to_beats
from rocekit.verify.benches import BENCHES
from rocekit.verify.wire.bench import address_registers
from rocekit.verify.wire.scoreboard import Expected
from rocekit.verify.wire.stimulus import LOCAL, STAMP, random_arrival, random_packet
from rocekit_spec import headers
from rocekit_spec.frames import PARSER_COUNTS, RECEIVED, TO_SEND, WireParameters
from rocekit_spec.wire import EXTENSION_BYTES, UDP_PORT, Opcode
from tests.rocekit.verify.wire.judges import (
    TSHARK_FIELDS,
    ScapyView,
    complaints,
    needs_tshark,
    standard_fields,
    tshark,
)


def receive(rig, width, local, frames):
    """The words of the parser's three outputs."""
    rig.write(**address_registers(local))
    script, count = rig.script(), 0
    for frame in frames:
        for beat in to_beats(width, frame, b"\xa5" * 64):
            script.push("rx", beat)
            count += 1
    script.run(count + 2000)
    rig.play(script)
    assert len(rig.take("rx").words) == count, "the parser stalled"
    return [rig.take(name).words for name in ("rx_header", "rx_payload", "side_rx")]


def send(rig, width, packets):
    rig.write(stamp=STAMP, **address_registers(LOCAL))
    script = rig.script()
    for packet in packets:
        script.push("tx_header", TO_SEND.pack(**packet.header))
        for beat in to_beats(width, Frame(packet.payload), b"\xa5" * 64):
            script.push("tx_payload", beat)
    script.until("tx", sum(len(to_beats(width, Frame(packet.frame))) for packet in packets))
    rig.play(script)
    return [frame.data for frame in from_beats(width, rig.take("tx").words)]


def test_damaged_frames_get_the_models_verdict(rig, width):
    random = Random(1)
    frames = [
        Frame(random_arrival(random, 4200 if number % 20 == 0 else 150), random.random() < 0.02)
        for number in range(20_000)
    ]
    frames += [
        Frame(random_packet(random, size, opcode=Opcode.SEND_ONLY).frame) for size in range(4090, 4140)
    ]
    frames.append(Frame(frames[-50].data + bytes(9000)))
    expected = Expected(LOCAL, frames)
    expected.check(width, *receive(rig, width, LOCAL, frames))
    assert {name: rig.read(name) for name in PARSER_COUNTS} == expected.counts
    assert all(count > 200 for name, count in expected.counts.items() if "overflows" not in name)


@pytest.mark.parametrize("case", ["256B", "mixed"])
def test_both_directions_move_a_beat_in_every_cycle(width, case):
    result = BENCHES["wire"](WireParameters(width=width), [case], 1)[case]
    assert result["tx_beats_per_cycle"] == result["rx_beats_per_cycle"] == 1


def every_packet(random, **fixed):
    return [
        random_packet(random, random.randrange(70), opcode=opcode, source_port=0xC001, **fixed)
        for opcode in sorted(headers.OURS - headers.RESERVED_RC)
        for _ in range(12)
    ]


def test_scapy_reads_what_the_framer_was_given(rig, width):
    packets = every_packet(Random(2))
    for packet, frame in zip(packets, send(rig, width, packets), strict=True):
        view = ScapyView(frame)
        given = packet.header | {"vlan": packet.header["vlan"] * packet.header["has_vlan"]}
        given["becn"] |= given["opcode"] == Opcode.CNP
        assert view.icrc_is_good and view.migreq == (given["opcode"] != Opcode.CNP)
        assert view.fields.items() <= given.items()
        assert view.body.endswith(packet.payload)


@needs_tshark
def test_tshark_reads_what_the_framer_was_given(rig, width, tmp_path):
    packets = every_packet(Random(3)) + every_packet(Random(4), placed=0, has_stamp=0, resent=0)
    rows = tshark(tmp_path, send(rig, width, packets), [*TSHARK_FIELDS, "_ws.expert.message"])
    for packet, row in zip(packets, rows, strict=True):
        assert not complaints(row)
        assert standard_fields(row).items() <= packet.header.items()
    assert {name for row in rows for name in row} >= set(TSHARK_FIELDS)


def captured_roce(reference_data):
    """Every frame to UDP port 4791, by the address that it went to."""
    groups = defaultdict(list)
    for path in sorted(reference_data.rglob("*.pcap")):
        with RawPcapReader(str(path)) as reader:
            frames = [frame for frame, _ in reader] if path.stem != "infiniband_erf" else []
        for frame in frames:
            if (
                UDP_PORT.to_bytes(2) in frame[:64]
                and (udp := Ether(frame).getlayer(UDP))
                and udp.dport == UDP_PORT
            ):
                view = ScapyView(frame)
                groups[tuple(view.destination.items())].append((frame, view))
    return groups


@pytest.fixture(scope="module")
def captures(reference_data):
    return captured_roce(reference_data)


@needs_tshark
def test_the_parser_reads_real_captures_as_scapy_and_tshark_do(rig, width, captures, tmp_path):
    everything = [frame for group in captures.values() for frame, _ in group]
    rows = dict(zip(everything, tshark(tmp_path, everything, [*TSHARK_FIELDS]), strict=True))
    for local, group in captures.items():
        assert all(view.icrc_is_good for _, view in group)
        words, payload, side = receive(rig, width, dict(local), [Frame(frame) for frame, _ in group])
        ours = [(frame, view) for frame, view in group if view.fields["opcode"] in EXTENSION_BYTES]
        payloads = iter(from_beats(width, payload))
        for word, (frame, view) in zip(words, ours, strict=True):
            found = RECEIVED.unpack(word)
            assert (view.fields | standard_fields(rows[frame])).items() <= found.items()
            data = next(payloads).data if found["length"] else b""
            assert (data, len(data)) == (view.body[EXTENSION_BYTES[found["opcode"]] :], found["length"])
        others = [Frame(frame) for frame, view in group if view.fields["opcode"] not in EXTENSION_BYTES]
        assert from_beats(width, side) == others
    assert rig.read("rx_packets") + rig.read("rx_side_frames") == len(everything) > 3000


def test_real_frames_with_one_bit_changed_fail_the_icrc(rig, width, captures):
    random, count = Random(5), 0
    for local, group in captures.items():
        frames = []
        for frame, view in group:
            changed = bytearray(frame)
            psn = headers.udp_offset(view.fields["has_vlan"], view.fields["ipv6"]) + 17
            changed[random.randrange(psn, psn + 7 + len(view.body))] ^= 1 << random.randrange(8)
            frames.append(Frame(bytes(changed)))
        assert receive(rig, width, dict(local), frames) == [[], [], []]
        count += len(frames)
    assert rig.read("rx_bad_icrc") == count
