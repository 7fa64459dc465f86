"""What PACC and NetCC learn of senders' QPs, and how they keep a sender's target high."""

import pytest

from rocekit_sim.model.congestion.dcqcn import ReactionPoint
from rocekit_sim.model.congestion.marker import MARK
from rocekit_sim.model.congestion.netcc import Netcc
from rocekit_sim.model.congestion.pacc import Pacc
from rocekit_spec.congestion.codes import UNCONFIRMED
from rocekit_spec.congestion.dcqcn import DcqcnSettings
from rocekit_spec.congestion.hosts import host_pair
from rocekit_spec.congestion.markers import NetccSettings, PaccSettings
from rocekit_spec.congestion.parameters import LinkParameters, MarkerParameters
from rocekit_spec.congestion.registers import netcc_registers, pacc_registers

LINK = LinkParameters()
PAIR = host_pair(0x0A000001, 0x0A000002)
KINDS = [(Pacc, PaccSettings), (Netcc, NetccSettings)]


class Port:
    """Every packet draws a notice, and so shows what is known of its sender."""

    def __init__(self):
        settings = PaccSettings(alarm_queue=0, alarm_load=0, hold_load=0, selectivity=0)
        self.marker, self.now = Pacc(16, settings.registers(LINK)), 0

    def send(self, qp, psn, asks=False, pair=PAIR):
        self.now += 70
        verdict = self.marker.on_packet(self.now, pair, qp, psn, asks, 100, 1, -1)
        assert verdict
        return None if verdict == MARK else self.marker.sender_qp

    def ack(self, qp, psn):
        self.marker.on_answer(self.now, PAIR, qp, psn)

    def connect(self, sender_qp, qp, request=0x2C2BE16C, reply_after=0):
        self.marker.on_setup(self.now, PAIR, sender_qp, request, False, True)
        self.now += reply_after
        self.marker.on_setup(self.now, PAIR, qp, request, True, False)


def test_a_cumulative_ack_teaches_though_no_packet_asked_for_its_psn():
    port = Port()
    assert port.send(5, 103, asks=True) is None
    port.ack(77, 98)
    assert port.send(5, 104) == 77


def test_a_lesson_outlives_the_flows_entry():
    port = Port()
    port.connect(77, 5, reply_after=LINK.ticks(200e6))
    assert port.send(5, 0) == 77
    port.now += LINK.ticks(60e9)
    for qp in range(100, 164):
        port.marker.on_packet(port.now, PAIR, qp, 0, False, 100, 0, -1)
    assert all(entry.signature != PAIR ^ 5 for entry in port.marker.table.entries)
    port.now += 10_000
    port.send(5, 1)
    assert port.send(5, 2) == 77


def test_two_connections_can_share_a_row_of_the_map():
    port = Port()
    port.connect(77, 1)
    port.connect(78, 32)
    assert (port.send(1, 0), port.send(32, 0)) == (77, 78)


def test_a_reply_teaches_only_with_its_own_request():
    port = Port()
    port.marker.on_setup(0, PAIR, 77, 1, False, True)
    port.marker.on_setup(0, PAIR, 78, 2, False, True)
    port.marker.on_setup(0, PAIR, 4, 3, True, False)
    port.marker.on_setup(0, PAIR, 5, 1, True, True)
    port.marker.on_setup(0, PAIR, 6, 2, True, False)
    assert [port.send(qp, 0) for qp in (4, 5, 6)] == [None, None, 78]


def test_a_reused_number_is_noticed_by_its_setup_its_psn_or_its_ack():
    port = Port()
    port.connect(77, 5)
    assert port.send(5, 0xFFFFFF) == port.send(5, 0) == 77
    port.connect(78, 5, request=9)
    assert port.send(5, 0x400000) == 78
    assert port.send(5, 0x900000, asks=True) is None
    port.ack(79, 0x900000)
    assert port.send(5, 0x900008, asks=True) == 79
    port.ack(80, 0x900008)
    assert port.send(5, 0x900010, asks=True) is None
    port.ack(80, 0x900010)
    assert port.send(5, 0x900011) == 80


def test_a_qp_that_nothing_confirms_gets_only_so_many_notices():
    port = Port()
    port.connect(77, 5)
    assert [port.send(5, psn) for psn in range(UNCONFIRMED + 1)] == [77] * UNCONFIRMED + [None]


def test_an_ack_that_two_flows_could_claim_teaches_neither():
    port = Port()
    port.send(5, 7, asks=True)
    port.ack(77, 6)
    port.send(6, 7, asks=True)
    port.ack(77, 7)
    assert (port.send(5, 8), port.send(6, 8)) == (77, None)


@pytest.mark.parametrize(("kind", "settings"), KINDS)
def test_a_young_flow_keeps_its_target_while_the_link_is_busy(kind, settings):
    """Other traffic keeps the link full, and the sender's timer is put off until that ends."""
    marker, sender = kind(64, settings().registers(LINK)), ReactionPoint(DcqcnSettings().registers(LINK))
    for now in range(0, LINK.ticks(3e6), 7):
        crowded = now < LINK.ticks(1e6)
        queue = 400_000 if now < LINK.ticks(20e3) else 0
        if crowded:
            marker.on_packet(now, PAIR, 2, 0, False, 1400, 0, 8)
        while sender.due <= now:
            sender.on_poll(now)
        for _ in range(marker.on_packet(now, PAIR, 1, 0, False, 1400, queue, 7)):
            sender.on_cnp(now)
        if crowded and now > LINK.ticks(20e3):
            assert sender.rate <= sender.link_rate / 2 + 1
    assert sender.target == sender.link_rate and sender.rate > 0.95 * sender.link_rate


@pytest.mark.parametrize(
    ("registers", "settings"), [(pacc_registers, PaccSettings), (netcc_registers, NetccSettings)]
)
def test_a_cores_reset_values_follow_its_link_and_rtt(registers, settings):
    usual = registers(MarkerParameters())
    far = registers(MarkerParameters(link_mbps=100_000, rtt_ns=50_000))
    assert far["target"].reset == settings.target * 2.5 * 5
    assert far["period"].reset == pytest.approx(5**0.45 * usual["period"].reset, rel=0.01)
    assert registers(MarkerParameters(link_mbps=400_000, rtt_ns=200_000))["storm_queue"].reset < 1 << 24
