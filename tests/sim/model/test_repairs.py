"""Repairs as traffic: what is in flight, what a window holds back, and how reports and probes back off."""

from itertools import pairwise

import pytest

from rocekit_sim.model.sack.outputs import Ack
from rocekit_sim.model.sack.port import Port
from rocekit_sim.model.sack.sender import Sender
from rocekit_spec.sack.codes import LAST_AGE, PROBED_AGE, PROBED_RETRIES, AckKind, SendKind, Work
from rocekit_spec.sack.parameters import ControllerParameters, ControllerSettings
from tests.sim.model.channel import MTU, US, Line, first_copies, outage


def sender_with(packets, *, sack=True, window=1024, **settings):
    """It has sent that many packets of a longer message."""
    sender = Sender(Port(ControllerParameters(window=window), ControllerSettings(**settings)))
    sender.open(sack=sack, psn=0, mtu=MTU, timeout=8)
    sender.on_work(Work.WRITE, 5000 * MTU)
    assert all(sender.on_grant(0).kind is SendKind.NEW for _ in range(packets))
    return sender


def front(psn, base):
    return Ack(AckKind.SACK, psn, 0, base)


def report(lost, age=0):
    ack = Ack(AckKind.SACK, 0, 0, 0, lost)
    ack.age = age
    return ack


def drain(sender, now=0):
    packets = []
    while sender.ready():
        packets.append(sender.on_grant(now))
    return packets


def wait_for_silence(sender, now):
    now += sender.ticks_to_timer(now)
    assert sender.on_timer(now) is not None
    return now


def test_a_hole_and_what_is_past_it_are_not_in_flight_and_a_resend_is():
    sender = sender_with(40)
    assert sender.bytes_in_flight() == 40 * MTU
    sender.on_ack(0, front(2, 30))
    assert sender.bytes_in_flight() == 10 * MTU
    sender.on_ack(0, front(2, 20))
    assert sender.bytes_in_flight() == 10 * MTU
    sender.on_ack(0, report(0b100))
    assert sender.on_grant(0).psn == 2
    assert sender.bytes_in_flight() == 11 * MTU
    sender.on_ack(0, Ack(AckKind.ACK, 40))
    assert sender.bytes_in_flight() == 0


def test_all_of_a_full_window_can_leave_the_network():
    sender = sender_with(64, window=64)
    sender.on_ack(0, front(0, 64))
    assert sender.bytes_in_flight() == 0


def test_a_rewind_has_in_flight_only_what_lies_before_it():
    sender = sender_with(40)
    sender.on_ack(0, Ack(AckKind.SACK_REST, 5, 0, 8))
    assert sender.bytes_in_flight() == 3 * MTU


def test_resends_wait_for_room_in_the_path_window():
    sender = sender_with(16, path_window=16)
    sender.on_ack(0, report(0xFF))
    assert not sender.ready()
    sender.on_ack(0, front(0, 3))
    assert [(it.kind, it.psn) for it in drain(sender)] == [(SendKind.RESEND, psn) for psn in range(3)]


def test_a_due_probe_goes_before_a_resend_that_fills_the_congestion_window():
    """Or the resend's ACK calls the probe off, and a lost tail lets one packet through in each timeout."""
    for fills, kind in (True, SendKind.PROBE), (False, SendKind.RESEND):
        sender = sender_with(16)
        sender.on_ack(0, report(0xFF))
        assert sender.on_grant(wait_for_silence(sender, 0), fills).kind is kind


def test_one_resend_needs_no_room_in_the_congestion_window():
    sender = sender_with(16)
    sender.on_ack(0, report(0xFF))
    assert sender.ready() and not sender.repairing()
    sender.on_ack(0, front(0, 16))
    assert sender.repairing()
    sender.on_grant(0)
    assert sender.ready() and not sender.repairing()


@pytest.mark.parametrize(
    ("rtt_ns", "age", "resends"),
    [(14_000, 1, 1), (40_000, 0, 1), (40_000, 2, 0), (40_000, 3, 1), (520_000, 5, 0), (520_000, LAST_AGE, 1)],
)
def test_a_report_that_was_repeated_within_an_rtt_is_passed_over(rtt_ns, age, resends):
    sender = sender_with(16, peer_window=16, repeat_ns=16_000, initial_rtt_ns=rtt_ns)
    sender.on_ack(0, report(1, age))
    assert len(drain(sender)) == resends


def test_the_answers_to_several_probes_draw_one_resend():
    sender, now = sender_with(16, peer_window=16), 0
    for _ in range(3):
        now = wait_for_silence(sender, now)
        assert [it.kind for it in drain(sender, now)] == [SendKind.PROBE]
    resends = []
    for _ in range(3):
        sender.on_ack(now, report(1, PROBED_AGE))
        resends += drain(sender, now)
    assert len(resends) == 1


def test_probes_back_off_and_the_last_retries_resend():
    line = Line([(Work.WRITE, MTU)], loss=1.0, timeout=8).run()
    probes = [time for time, _ in line.frames(SendKind.PROBE)]
    gaps = [(later - earlier) / US for earlier, later in pairwise([0, *probes])]
    assert gaps == pytest.approx([28, 56, 112, 225, 450, 900] + [1049] * PROBED_RETRIES, abs=6)
    assert len(line.frames(SendKind.RESEND, probes[-1])) == 7 - PROBED_RETRIES


def test_reports_back_off():
    line = Line([(Work.WRITE, 2 * MTU)], drops=lambda now, it: it.kind is not SendKind.NEW or it.psn == 0)
    reports = [(time, it.age) for time, it in line.run().frames(AckKind.SACK) if it.lost][:8]
    gaps = [(later - earlier) / US for (earlier, _), (later, _) in pairwise(reports)]
    assert gaps == pytest.approx([16, 16, 32, 64, 129, 258, 516], abs=1)
    assert [age for _, age in reports] == [0, 1, 1, 2, 3, 4, 5, 6]


def test_a_path_much_longer_than_the_repeat_resends_each_loss_once():
    lost = range(1100, 2000, 100)
    settings = ControllerSettings(repeat_ns=16_000, initial_rtt_ns=90_000)
    line = Line(
        [(Work.WRITE, 3000 * MTU)],
        delay_ns=40_000,
        settings=settings,
        drops=first_copies(SendKind.NEW, *lost),
    )
    line.run().assert_delivered_once()
    assert [it.psn for _, it in line.frames(SendKind.RESEND)] == list(lost)


@pytest.mark.parametrize("limit", [{"peer_window": 22}, {"path_window": 22}], ids=str)
def test_the_packet_that_fills_one_of_the_controller_s_windows_asks_for_an_ack(limit):
    packets = drain(sender_with(0, ack_interval=256, **limit))
    assert len(packets) == 22
    assert packets[-1].ack_request and not packets[-2].ack_request


@pytest.mark.parametrize("sack", [True, False])
def test_the_packet_that_fills_the_congestion_window_asks_for_an_ack(sack):
    sender = sender_with(0, sack=sack, ack_interval=256)
    assert [sender.on_grant(0, fills).ack_request for fills in (False, True, False)] == [False, True, False]
    sender.on_ack(0, Ack(AckKind.SACK_REST if sack else AckKind.NAK_SEQUENCE, 0))
    resends = [sender.on_grant(0, fills) for fills in (False, True)]
    assert [(it.kind, it.ack_request) for it in resends] == [
        (SendKind.RESEND, False),
        (SendKind.RESEND, True),
    ]


MESSAGES = [(Work.WRITE, 65_536)] * 32
LOSSLESS_US = 472


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize(
    ("start", "length"), [(100, 30), (100, 100), (100, 200), (100, 300), (100, 1000), (250, 222), (440, 32)]
)
def test_an_outage_costs_little_more_than_its_length(start, length, overlapping):
    line = Line(MESSAGES, overlapping=overlapping, drops=outage(start, start + length)).run()
    line.assert_delivered_once()
    assert line.finished / US - LOSSLESS_US - length < 100


def test_a_lost_request_for_the_rest_costs_no_more_than_a_window():
    loses_data, loses_rest = first_copies(SendKind.NEW, 1100), first_copies(AckKind.SACK_REST, 1100)
    line = Line(MESSAGES, overlapping=True, drops=lambda *it: loses_data(*it) or loses_rest(*it)).run()
    line.assert_delivered_once()
    assert len(line.frames(AckKind.SACK_REST)) == 2 and line.finished / US - LOSSLESS_US < 270
