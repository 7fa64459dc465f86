"""The fixed-point models against the formulas that they stand for."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocekit_sim.model.congestion.arithmetic import FULL, fade, quotient
from rocekit_sim.model.congestion.dcqcn import ReactionPoint
from rocekit_sim.model.congestion.flow_table import UNKNOWN, FlowTable
from rocekit_sim.model.congestion.marker import MARK
from rocekit_sim.model.congestion.netcc import Netcc
from rocekit_sim.model.congestion.pacc import Pacc
from rocekit_spec.congestion.codes import TRAIN
from rocekit_spec.congestion.dcqcn import DcqcnSettings
from rocekit_spec.congestion.hosts import host_pair
from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.markers import NetccSettings, PaccSettings
from rocekit_spec.congestion.pacer import PacerSettings
from rocekit_spec.congestion.parameters import LinkParameters
from rocekit_spec.errors import InputError

LINK = LinkParameters()
PAIR = host_pair(0x0A000001, 0x0A000002)
ALL_SETTINGS = [PacerSettings, DcqcnSettings, LccSettings, PaccSettings, NetccSettings]


@given(st.integers(0, FULL), st.integers(1, FULL))
def test_a_quotient_is_close_or_saturated(dividend, divisor):
    assert quotient(dividend, divisor) == pytest.approx(
        min(dividend * 4096 / divisor, FULL), rel=0.002, abs=1
    )


@given(st.integers(0, 65_535), st.integers(0, 20 << 16))
def test_a_share_halves_in_each_half_life(share, half_lives):
    assert fade(share, half_lives) == pytest.approx(share * 0.5 ** (half_lives / 65_536), rel=0.001, abs=4)


@pytest.mark.parametrize("gap", [64, 320, 3200])
def test_alpha_settles_where_the_formula_says(gap):
    point = ReactionPoint(DcqcnSettings().registers(LINK))
    for now in range(0, 1000 * gap, gap):
        point.on_cnp(now)
    assert point.alpha / 65_536 == pytest.approx(1 / 256 / (1 - (255 / 256) ** (gap / 16)), rel=0.03)


def test_dcqcn_cuts_once_a_period_and_recovers_in_stages():
    registers = DcqcnSettings().registers(LINK)
    point, gbps = ReactionPoint(registers), []
    assert point.on_cnp(0) and not point.on_cnp(1) and not point.on_cnp(2)
    assert point.due == registers["cut_period"]
    while len(gbps) < 3:
        if point.on_poll(point.due):
            gbps.append(LINK.bits_a_second(point.rate) / 1e9)
    assert gbps == pytest.approx([10, 25, 32.5], rel=0.001)
    point.on_cnp(point.due - 1)
    assert LINK.bits_a_second(point.target) == pytest.approx(32.5e9, rel=0.001)


def test_an_entry_is_reused_only_after_its_flow_has_been_silent():
    registers = PaccSettings().registers(LINK)
    table, age = FlowTable(16, registers), registers["max_age"]
    assert all(table.on_packet(0, qp, 100) for qp in range(16))
    assert table.on_packet(age - 1, 16, 100) is None
    assert table.on_packet(age, 16, 100).rate == UNKNOWN


@pytest.mark.parametrize("stride", [1, 256, 65_536])
def test_a_pairs_flows_spread_over_the_table_whatever_their_stride(stride):
    table = FlowTable(1024, PaccSettings().registers(LINK))
    assert all(table.on_packet(0, PAIR ^ qp * stride, 100) for qp in range(256))


def notices(marker, queue, told_qp=7, ticks=2000):
    """Flow 1 sends at 35 Gb/s and flow 2 at 4 Gb/s, into a queue that stands still."""
    found = {1: [], 2: []}
    for now in range(ticks):
        for qp, gap in ((1, 4), (2, 35)):
            if now % gap == 0 and (
                verdict := marker.on_packet(now, PAIR, qp, now, False, 1122, queue, told_qp)
            ):
                found[qp].append(verdict)
    return found


def test_pacc_cuts_only_the_fast_flow_and_only_over_its_target():
    registers = PaccSettings(young_bytes=0).registers(LINK)
    assert notices(Pacc(64, registers), 50_000) == {1: [], 2: []}
    cut = notices(Pacc(64, registers), 190_000)
    assert set(cut[1]) == {1} and not cut[2]
    assert set(notices(Pacc(64, registers), 190_000, UNKNOWN)[1]) == {MARK}
    sparing = PaccSettings(young_queue=200_000).registers(LINK)
    assert not notices(Pacc(64, sparing), 190_000)[1], "it is young"
    assert {tuple(set(each)) for each in notices(Pacc(64, registers), 3_000_000).values()} == {(TRAIN,)}


def test_pacc_does_not_wind_up():
    marker = Pacc(64, PaccSettings(young_bytes=0).registers(LINK))
    notices(marker, 400_000, ticks=20_000)
    assert not any(
        marker.on_packet(now, PAIR, 1, 0, False, 1122, 40_000, 7) for now in range(20_000, 21_000, 4)
    )
    assert marker.allowance == 0


def test_netcc_mirrors_the_senders_alpha():
    """The flow is young and its overload is slight by this measure, so its CNPs go singly."""
    marker = Netcc(64, NetccSettings(young_queue=0, overload=1.5).registers(LINK))
    sender, cnps = ReactionPoint(DcqcnSettings().registers(LINK)), 0
    for now in range(8000):
        if marker.on_packet(now, PAIR, 1, 0, False, 1122, 100_000, 7):
            sender.on_cnp(now)
            cnps += 1
    [flow] = [entry for entry in marker.table.entries if entry.notified]
    assert cnps > 10 and flow.alpha == pytest.approx(sender.alpha, rel=0.05)


@pytest.mark.parametrize("kind", ALL_SETTINGS)
@pytest.mark.parametrize(
    ("mbps", "tick_ns"), [(1, 64), (1000, 64), (40_000, 256), (400_000, 64), (800_000, 32)]
)
def test_the_defaults_fit_their_registers_on_any_link(kind, mbps, tick_ns):
    link = LinkParameters(link_mbps=mbps, tick_ns=tick_ns)
    for rtt_ns in (2000, 200_000 if mbps <= 100_000 else 20_000):
        assert kind.suited(link, rtt_ns).registers(link).keys() == kind.SLOTS.keys()


@pytest.mark.parametrize("kind", ALL_SETTINGS)
def test_a_setting_is_refused_by_name_or_fits(kind):
    for field in dataclasses.fields(kind):
        for value in (-1, float("nan"), "5"):
            with pytest.raises(InputError, match=f"^{field.name} ="):
                kind(**{field.name: value})
        for value in (0, 10**15):
            try:
                registers = kind(**{field.name: value}).registers(LINK)
            except InputError:
                continue
            assert all(0 <= registers[name] < 1 << slot.width for name, slot in kind.SLOTS.items())


def test_a_link_too_fast_for_its_tick_is_refused():
    with pytest.raises(InputError, match="lower tick_ns"):
        LinkParameters(link_mbps=200_000, tick_ns=256)
