"""What each stage of LCC's two pipelines adds."""

from amaranth import Value
from amaranth.lib import data

from rocekit_hw.lib.pipeline import Stage


class Arrival(Stage):
    """The estimator, stage 1: a packet, or the opening of a connection."""

    valid: Value
    event: Value
    connection: Value
    bytes: Value
    stamp: Value
    opens: Value
    counts: Value  # A packet whose stamp has our format.


class Spanned(Arrival):
    """Stages 2 to 8: the connection's measurement."""

    now: Value
    clock: Value  # It runs a little slow.
    elapsed: Value  # From stage 3.
    gap: Value  # Since the connection's last packet.
    span_bytes: Value
    restarts: Value  # The first packet, or the first after a silence.
    closes: Value  # The packet ends a span, and draws feedback.
    transit: Value  # The delay, plus the clocks' unknown offset.
    size_class: Value
    least: Value  # From stage 4: the least transit time in the span.
    largest: Value  # The class of the packets that it is of.
    beyond: Value  # What the span lasted beyond the least.
    echo: Value  # From stage 5.
    longest_gap: Value
    gap_counted: Value
    arrived: Value  # From stage 8: the port's bytes in the span.
    covered: Value  # The span's ticks, once for each active connection.


class Shared(Spanned):
    """Stages 9 to 22: the connection's share of the link."""

    load: Value  # The port's bytes, and those that would fill it, over one denominator.
    full_load: Value
    is_full: Value
    present: Value  # From stage 13: the connection's part of what arrived.
    equal: Value  # One over the number of connections.
    crowded: Value
    kept: Value
    levelled: Value
    dividend: Value  # From stage 16: of the share if crowded, else of the rate received.
    divisor: Value
    rate: Value


class Feedback(Stage):
    """The limiter, stages 1 and 2: feedback, or the opening of a connection."""

    valid: Value
    event: Value
    connection: Value
    now: Value
    opens: Value
    chosen: Value  # The connection opens with LCC.
    understood: Value  # The feedback has our version.
    received: Value  # Its rate.
    transit: Value
    size_class: Value
    crowded: Value
    rtt: Value
    path: data.View  # From stage 2: the connection's row.


class Compared(Feedback):
    """Stages 3 to 6: what the transit time says of the path."""

    acts: Value
    above: Value  # The transit time less the base, and the other way round. Both wrap.
    below: Value
    dropped: Value  # By how much it is under the lowest of this drain.
    since: Value  # The ticks since the round began.
    wrapped: Value  # From stage 4: it is under the base.
    round_is_over: Value
    far_below: Value
    least_fall: Value
    least_drop: Value
    restarts: Value  # From stage 5.
    new_round: Value
    delay: Value
    lowers_base: Value
    fell: Value
    falling: Value
    over: Value  # The delay means a queue.
    deep: Value
    was_draining: Value  # From stage 6.
    draining: Value
    queued: Value
    calm: Value
    base_rtt: Value
    gain: Value


class Limit(Compared):
    """Stages 7 to 23: the rate and the window."""

    rtt_bits: Value
    slope: Value  # The cut, before it is stretched.
    longer_rtt: Value
    flight: Value
    stretch: Value
    given: Value  # About the rate that the first window gave.
    stored: Value
    steady: Value  # From stage 9: the rate before this feedback, apart from any drain.
    cut: Value
    offered: Value  # What was received, before the drain if one is under way.
    start: Value  # From stage 10: the rate to change, and the share of it to add or take off.
    change: Value
    grows: Value
    most_fall: Value  # The share of the steady rate that may go at once.
    steps: Value
    small_step: Value
    whole_step: Value
    step: Value
    changed_by: Value
    fallen_by: Value
    changed: Value
    floor: Value
    stepped: Value
    lowest_rate: Value
    floored: Value
    new_steady: Value  # From stage 16.
    spared: Value
    rate: Value  # From stage 19.
    in_flight: Value
    window: Value


ESTIMATOR_STAGES = (Arrival, *[Spanned] * 7, Shared)
LIMITER_STAGES = (Feedback, Feedback, *[Compared] * 4, Limit)
