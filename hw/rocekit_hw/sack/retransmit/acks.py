"""The stages of the sender's pipeline that take in an ACK, a NAK, a SACK or a response."""

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import data

from rocekit_hw.lib.bits import first_of, lowest, priority_encode, wrap
from rocekit_hw.lib.pipeline import draft
from rocekit_hw.sack.retransmit.changes import Changes
from rocekit_hw.sack.retransmit.stages import Aimed, Concluded, Judged, Located, Measured
from rocekit_spec.psn import PSN_BITS
from rocekit_spec.sack.codes import LAST_AGE, PROBED_AGE, AckKind, Cause, Rewind, Wait
from rocekit_spec.sack.parameters import RTT_BITS, ControllerParameters


def measure(s: Measured, parameters: ControllerParameters, settings: data.View) -> None:
    """Stage 1: everything as a distance from the oldest unacknowledged PSN."""
    context, ack, near = s.context, s.event.ack, parameters.near_bits
    s.flight = wrap(context.next - context.oldest, PSN_BITS - 1)
    s.claimed_step = wrap(ack.psn - context.oldest, PSN_BITS)
    s.base_ahead = wrap(ack.base - context.oldest, PSN_BITS)
    s.sent_from_base = wrap(context.next - ack.base, PSN_BITS)
    s.response_ahead = wrap(context.response_psn - context.oldest[:near], near - 1)
    s.cursor_ahead = wrap(context.cursor - context.oldest[:near], near)
    s.sample_ahead = wrap(context.sample_psn - context.oldest[:near], near - 1)
    s.claimed_messages = wrap(ack.msn - context.completed, parameters.work_bits)
    s.tracked_reads = wrap(ack.msn - context.first_read, parameters.work_bits)
    s.repeat_interval = (settings.repeat << ack.age)[1 : len(settings.repeat) + LAST_AGE - 1]
    s.names_nothing = ack.lost[: parameters.page_size] == 0
    s.names_page = ack.lost[: parameters.page_size].all()
    s.last_named = ~priority_encode(ack.lost[: parameters.page_size][::-1])
    s.kinds = Cat(ack.kind == kind for kind in AckKind)


def judge(s: Judged, parameters: ControllerParameters) -> None:
    """Stage 2: whether it could be true, as in the model's ``_is_impossible``."""
    context, ack, bits, near = s.context, s.event.ack, parameters.offset_bits, parameters.near_bits
    s.stale = s.claimed_step[-1]
    step = s.claimed_step[:-1]
    awaits_responses = context.reads.any() & ~ack.tracked
    unordered = context.selective & s.kinds[AckKind.RESPONSE]
    s.gap = (awaits_responses & (step > s.response_ahead)) | unordered
    s.covers_flight = step == s.flight
    s.reaches = Mux(awaits_responses, step == s.response_ahead, s.covers_flight)
    before_reads = ~context.reads.any() | (step < s.response_ahead)
    unasked = s.covers_flight | before_reads
    s.tracker_errs = ack.tracked & (
        ~context.selective
        | s.kinds[AckKind.SACK_REST + 1 :].any()
        | s.stale
        | before_reads
        | (s.tracked_reads > context.reads)
    )
    within_rtt = ack.age.any() & (ack.age < LAST_AGE) & (s.repeat_interval <= context.rtt)
    s.hasty = Mux(ack.age == PROBED_AGE, ~context.probed, within_rtt)
    extension = s.kinds[AckKind.SACK] | s.kinds[AckKind.SACK_REST]
    never_sent = s.sent_from_base[-1]
    s.is_front = s.kinds[AckKind.SACK] & s.names_nothing
    past_sent = ~s.sent_from_base[bits:].any() & (s.last_named >= s.sent_from_base[:bits])
    misplaced = ~s.names_nothing & (past_sent | ack.base[:bits].any())
    s.names_unsent = s.kinds[AckKind.SACK] & (never_sent | misplaced)
    near_base, is_near = s.base_ahead[:near], s.base_ahead[near:] == 0
    s.cursor_before_base = ~is_near | (s.cursor_ahead < near_base)
    s.front_in_window = is_near & (~near_base[-1] | (near_base[:-1] == 0))
    s.overreaches = (
        (~s.stale & ((step > s.flight) | (s.kinds[AckKind.RESPONSE] & unasked)))
        | (extension & ~context.sack)
        | (s.kinds[AckKind.SACK_REST] & never_sent)
    )
    s.base_is_near = (is_near & ~near_base[-1]) | (s.base_ahead[bits:].all() & s.base_ahead[:bits].any())
    # What SACK_REST names must begin within a window from the PSN that becomes the oldest.
    s.base_is_rest = s.sent_from_base.any() & Mux(
        s.gap,
        is_near & (wrap(near_base - s.response_ahead, near + 1)[near - 1 :] == 0),
        wrap(s.base_ahead - s.claimed_step, PSN_BITS)[near - 1 :] == 0,
    )
    s.responding = s.causes[Cause.ACK] & s.kinds[AckKind.RESPONSE]


def accumulate(s: Aimed, parameters: ControllerParameters) -> None:
    """Stage 3: how far it moves the oldest PSN, and the lost packets that it names."""
    context, ack = s.context, s.event.ack
    believed = s.causes[Cause.ACK] & s.open & ~s.overreaches & ~s.names_unsent & ~s.tracker_errs
    s.disbelieved = s.causes[Cause.ACK] & ~believed
    s.acking = believed & ~s.stale
    s.moves_front = (
        s.acking & s.is_front & s.front_in_window & s.cursor_before_base & (context.rewind == Rewind.NO)
    )
    s.cursor_ahead = Mux(s.moves_front, s.base_ahead[: parameters.near_bits], s.cursor_ahead)
    s.taking_response = s.acking & s.responding & ~s.gap
    s.placing = s.acking & s.responding & (~s.gap | context.selective)
    s.moved = s.acking & (s.taking_response | Mux(s.gap, s.response_ahead.any(), s.claimed_step.any()))
    most = Mux(context.reads.any(), s.read_place, s.sent_messages)
    plausible = s.claimed_step.any() & (s.claimed_messages <= most)
    s.whole_messages = first_of(
        (~s.acking & ~s.opening, 0),
        (s.opening | ack.tracked, s.claimed_messages),
        (s.gap | s.reaches, most),
        (plausible, s.claimed_messages),
        default=0,
    )

    number = ack.base[parameters.offset_bits : parameters.near_bits]
    same = s.reports_used & Cat(report.number == number for report in context.pending)
    place = Mux(same.any(), same, lowest(~s.reports_used))
    wanted = s.kinds[AckKind.SACK] & s.base_is_near & ~s.hasty & (context.rewind != Rewind.ONE)
    noting = believed & wanted & (~s.named | (ack.tracked == s.of_responses))
    s.noted_places = Mux(noting, place, 0)
    # Repeated reports would repair a long run of losses only slowly.
    overflows = s.kinds[AckKind.SACK] & s.names_page & ~ack.tracked & s.reports_used.all() & ~same.any()
    s.rewinds_to_base = s.kinds[AckKind.SACK_REST] | overflows


def retire(m: Module, s: Located, parameters: ControllerParameters) -> None:
    """Stage 4: apply the cumulative part. Whatever only a record can tell comes a stage later."""
    old, ack, near = s.context, s.event.ack, parameters.near_bits
    context = draft(m, old, "acknowledged_context")
    for index, report in enumerate(context.pending):
        with m.If(s.noted_places[index]):
            m.d.comb += [
                report.number.eq(ack.base[parameters.offset_bits : near]),
                report.lost.eq(old.pending[index].lost | ack.lost),
            ]
    with m.If(s.noted_places.any() & old.selective):
        m.d.comb += context.responses_missed.eq(ack.tracked)
    s.emptied = s.moved & Mux(s.taking_response, s.last_in_flight, s.covers_flight & ~s.gap)
    s.reacting = s.acking & ~s.emptied & s.near_flight.any()
    step = Cat(s.ahead[:near], s.ahead[near:].any())
    s.reached_cursor = s.acking & (s.cursor_ahead <= step)
    # A response acknowledges its own PSN too.
    passes_sample = Cat(0, s.sample_ahead) < Cat(s.taking_response, step)
    s.sampled = (
        old.sampling & s.acking & (passes_sample | (s.moves_front & (s.sample_ahead < s.cursor_ahead)))
    )
    with m.If(s.moves_front):
        m.d.comb += context.cursor.eq(ack.base)
    s.rewinds_earlier = (old.rewind != Rewind.NO) & s.cursor_before_base
    s.elapsed = wrap(s.now - old.sample_time, RTT_BITS + 1)
    with m.If(s.moved):
        m.d.comb += [context.retries.eq(0), context.rnr_retries.eq(0), context.wait.eq(Wait.SILENCE)]
    with m.If(s.moved & (old.rewind == Rewind.ONE)):
        m.d.comb += context.rewind.eq(Rewind.ALL)
    s.context = context


def settle(m: Module, s: Concluded, changes: Changes) -> None:
    """Stage 5: completions, responses and the RTT."""
    old, context = s.context, changes.context
    s.marks, s.scattered = s.responding, Const(0)
    ends_read = s.taking_response & s.is_last
    s.completions = wrap(s.whole_messages + ends_read, len(old.completed))
    s.completed = completed = wrap(old.completed + s.completions, len(old.completed))
    m.d.comb += context.completed.eq(completed)
    tracking = s.acking & s.event.ack.tracked
    with m.If(s.taking_response):
        m.d.comb += context.responses_missed.eq(0)
    with m.If(s.taking_response | tracking):
        m.d.comb += [
            context.response_psn.eq(s.psn),
            context.first_read.eq(completed),
            context.reads.eq(old.reads - Mux(s.event.ack.tracked, s.tracked_reads[:4], s.is_last)),
        ]
    with m.If(s.reached_cursor | s.emptied):
        m.d.comb += changes.to_oldest.eq(1)
    with m.If(s.emptied):
        m.d.comb += [context.rewind.eq(Rewind.NO), changes.clear_reports.eq(1)]

    longest = (1 << RTT_BITS) - 2
    sample = Mux(s.elapsed > longest, longest, Mux(s.elapsed.any(), s.elapsed, 1))[:RTT_BITS]
    s.rtt_sample = Mux(s.sampled, sample, 0)
    with m.If(s.sampled):
        m.d.comb += [context.rtt.eq((old.rtt + sample) >> 1), context.sampling.eq(0)]
