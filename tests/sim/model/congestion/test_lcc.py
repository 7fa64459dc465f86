"""LCC's two models, joined by a path whose delay the test sets."""

import pytest

from rocekit_sim.model.congestion.lcc import NO_FEEDBACK, Estimator
from rocekit_sim.model.congestion.lcc_limiter import Limiter
from rocekit_spec.congestion.codes import FEEDBACK_VERSION, STAMP_BITS
from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.parameters import LinkParameters
from rocekit_spec.congestion.streams import FEEDBACK

LINK = LinkParameters()
REGISTERS = LccSettings().registers(LINK)
PACKET = 1122


def follow(times, *, rtt=140, drift_ppm=0, offset=0, queueing=lambda now: 0, size=lambda now: PACKET):
    """The sender after each feedback. Packets arrive at those times, by the receiver's clock."""
    receiver, sender = Estimator(REGISTERS, 64), Limiter(REGISTERS, 64)
    for now in times:
        clock = offset + now + now * drift_ppm // 10**6
        stamp = sender.stamp(clock - rtt // 2 - queueing(now))
        if (body := receiver.on_arrival(now, 0, size(now), stamp)) != NO_FEEDBACK:
            assert sender.on_feedback(clock + rtt // 2, body)
            yield now, sender


@pytest.mark.parametrize(("drift_ppm", "offset"), [(200, 12_345), (-200, 1 << STAMP_BITS - 1)])
def test_only_true_queueing_is_seen_through_offset_drift_and_wrap(drift_ppm, offset):
    queued = range(2_000_000, 2_001_500)
    path = {"drift_ppm": drift_ppm, "offset": offset, "queueing": lambda now: 100 * (now in queued)}
    delays = {now: sender.path.delay for now, sender in follow(range(0, 5 << STAMP_BITS - 1, 150), **path)}
    assert max(delay for now, delay in delays.items() if now not in queued) <= 2
    assert max(delays.values()) == pytest.approx(100, abs=2)


@pytest.mark.parametrize("rtt", [300, 3000, 30_000])
def test_the_window_covers_the_measured_rtt(rtt):
    *_, (_, sender) = follow(range(0, 40 * rtt, 50), rtt=rtt)
    assert sender.rate == LINK.link_rate
    assert sender.window == pytest.approx(1.5 * rtt * LINK.bytes_a_tick + 1024, rel=0.02)


def test_a_short_packet_does_not_make_the_long_ones_seem_queued():
    def is_short(now):
        return 2000 <= now < 3000 or now % 500 == 0

    path = {"size": lambda now: 100 if is_short(now) else PACKET, "queueing": lambda now: -30 * is_short(now)}
    assert max(sender.path.delay for _, sender in follow(range(0, 9000, 20), **path)) == 0


@pytest.mark.parametrize("silence", [10**5, 10**7, 3 * 10**8])
def test_the_base_delay_outlasts_a_silence(silence):
    times = [*range(0, 2000, 20), *range(silence, silence + 2000, 20)]
    assert max(sender.path.delay for _, sender in follow(times, drift_ppm=-200)) <= 1


def shares(arrivals):
    """The last feedback of each connection, from its times of arrival."""
    receiver, sender, last = Estimator(REGISTERS, 64), Limiter(REGISTERS, 64), {}
    for now, connection in sorted((now, number) for number, times in enumerate(arrivals) for now in times):
        if (body := receiver.on_arrival(now, connection, 1280, sender.stamp(now))) != NO_FEEDBACK:
            last[connection] = FEEDBACK.unpack(body)
    return [(last[number]["crowded"], last[number]["rate"] / LINK.link_rate) for number in sorted(last)]


@pytest.mark.parametrize("count", [2, 16, 256])
def test_equal_connections_on_a_full_link_keep_equal_shares(count):
    for crowded, share in shares([range(4 * number, 20_000, 4 * count) for number in range(count)]):
        assert crowded and share * count == pytest.approx(LccSettings.utilisation, rel=0.01)


def test_a_connection_that_was_idle_does_not_count_as_a_crowd():
    busy = [range(0, 20_200, 8), range(4, 20_200, 8)]
    (_, share), *_ = shares([*busy, [0, 19_990]])
    assert share > 0.44


def test_another_tick_and_another_version_are_ignored():
    receiver, sender = Estimator(REGISTERS, 64), Limiter(REGISTERS, 128)
    assert {receiver.on_arrival(now, 0, PACKET, sender.stamp(now)) for now in range(0, 999, 9)} == {
        NO_FEEDBACK
    }
    assert not sender.on_feedback(0, FEEDBACK.pack(rate=5, crowded=1, version=1))
    assert sender.on_feedback(0, FEEDBACK.pack(rate=5, crowded=1, version=FEEDBACK_VERSION))
    assert sender.rate == REGISTERS["least_rate"]
