"""What each stage of the sender's pipeline knows. Stage 6 only commits what ``Concluded`` holds.

A name that ends in ``_ahead`` counts PSNs from the oldest unacknowledged one. One that ends in ``_place``
counts messages from the oldest unfinished one.
"""

from amaranth import Value
from amaranth.lib import data

from rocekit_hw.sack.front_end import Issued


class Measured(Issued):
    """Stage 1: the event and the context, as distances, and a guess at the next context."""

    _reset = frozenset({"valid", "intrudes"})

    intrudes: (
        Value  # This cycle is taken to fail a connection whose save failed. A step in it must try again.
    )
    spoiled: Value  # The step's own connection is about to be failed in that way, so it must try again too.
    cause: Value
    causes: Value  # One-hot.
    open: Value
    flight: Value  # Packets sent and not acknowledged.
    claimed_step: Value  # How far the ACK would move the oldest PSN.
    claimed_messages: Value
    tracked_reads: Value  # The READs that a tracker's ack would complete.
    repeat_interval: Value  # After which a report of this age was repeated.
    base_ahead: Value
    sent_from_base: Value  # Packets sent from a SACK's base on; negative if the base was never sent.
    response_ahead: Value
    cursor_ahead: Value
    sample_ahead: Value
    names_page: Value  # All of it.
    names_nothing: Value  # The SACK's bitmap is empty.
    last_named: Value  # Its highest bit.
    kinds: Value  # One-hot: the ACK's kind.
    reports_used: Value
    first_lost: Value  # Of each pending report, side by side.
    in_network: Value
    queues_met: Value  # The RTT thresholds that have been passed.
    sent_messages: Value
    read_place: Value
    work_fits: Value  # A work request is next in turn, and there is room for it.
    last_byte: Value  # Of that work request.
    guessed_send: Value
    guessed_end: Value
    hand: Value  # The slot of the READs' ring that the step sees.
    uses_ring: Value  # Its record comes from there.


class Judged(Measured):
    """Stage 2: whether an ACK could be true, whether work can be taken, and what the windows allow."""

    stale: Value
    gap: Value  # The ACK passes a response that has not come, or is a response that only a tracker counts.
    covers_flight: Value
    reaches: Value  # It covers all that it can.
    is_front: Value  # A SACK that only says how far packets have arrived.
    front_in_window: Value
    cursor_before_base: Value
    names_unsent: Value
    overreaches: Value  # It claims what cannot be so.
    tracker_errs: Value  # The same, for a tracker's ack.
    hasty: Value  # The report may have crossed its answer.
    base_is_near: Value
    base_is_rest: Value
    responding: Value  # The event is a response to a READ or an atomic.
    messages: Value  # Unfinished ones.
    posting: Value
    too_long: Value
    record: data.View  # The work request at hand.
    record_present: Value
    record_place: Value
    oldest_index: Value  # Of the oldest PSN, within the record's message.
    limits_path: Value  # The path window applies.
    near_flight: Value  # The flight, whose top bit stands for all higher ones.
    has_room: Value  # It has room for a packet.
    fills_path: Value  # For just one.
    admits_new: Value
    named: Value  # A report names a packet to resend.
    first_report: Value  # One-hot.
    named_offset: Value  # Of that packet, in its page.
    of_responses: Value  # The reports are a tracker's.
    repairs: Value  # The next packet, other than a probe, is a resend.
    resend_ahead: Value
    cursor_at_oldest: Value
    hand_place: Value  # Counted in READs, from the oldest.
    next_slot: Value  # Of the READ after those that the step may end.


class Aimed(Judged):
    """Stage 3: how far the oldest PSN moves, what a grant sends, and the timeout."""

    opening: Value
    disbelieved: Value
    acking: Value
    moves_front: Value
    placing: Value  # A response needs its record.
    taking_response: Value  # It is the next in order, and so acknowledges itself.
    moved: Value
    whole_messages: Value
    noted_places: Value  # One-hot: the pending report that takes this SACK.
    rewinds_to_base: Value  # A SACK_REST, or a SACK of a whole page that finds no place.
    resending: Value
    probing: Value
    sending_new: Value
    one_response: Value  # The resend asks for a single response of a READ.
    resends_oldest: Value
    ahead: Value  # Of the packet to send, or else of the PSN that the step moves to.
    index: Value  # Of the packet to send or the response to place, within the record's message.
    record_is_live: Value
    resend_in_flight: Value
    record_ends_flight: Value
    fully_backed_off: Value  # The next silence costs a retry.
    polled_in_flight: Value
    timed: Value  # It is a poll, and a deadline runs.
    link: data.View  # What `next_slot` holds.
    run_goes_on: Value  # The READ after the hand's is the next work request.


class Located(Aimed):
    """Stage 4: whether the record holds that packet, and the cumulative part of an ACK."""

    now: Value
    calm: Value  # An ACK has nothing to do but move on, as far as it says.
    found: Value
    is_last: Value
    is_first: Value
    record_is_read: Value
    asks_for_rest: Value  # The packet is a request for the rest of a READ.
    further: Value  # The PSNs that it takes after its own.
    psn: Value  # Of the packet that a grant sends. For any other step, the next `oldest`.
    reach: Value  # The PSNs from the oldest to that packet's own.
    wanted_place: Value  # Of the record to fetch, if it is not found.
    nowhere: Value  # No other record can hold it.
    last_in_flight: Value
    asks: Value  # For an ACK, wherever in its message the packet is.
    expired: Value
    probes_silence: Value  # A silence leads to a probe, not to a resend.
    is_fatal: Value
    shows_gap: Value
    asked_again: Value
    interval: Value  # Of the wait that this step would start.
    emptied: Value
    reacting: Value  # The ACK leaves packets in flight, so its NAK or gap matters.
    reached_cursor: Value
    sampled: Value  # The ACK ends a measurement of the RTT.
    rewinds_earlier: Value  # Than a SACK_REST asks for.
    elapsed: Value
    walks: Value  # It must come again, with `next_hand`.
    next_hand: Value
    opens_tracker: Value


class Concluded(Located):
    """Stage 5: the next context, and the answers."""

    next_context: data.View
    line: Value  # Where it goes.
    completions: Value
    completed: Value
    rtt_sample: Value
    after: Value  # The PSN of the request after this packet.
    ack_request: Value
    starts_reads: Value
    marks: Value  # If selective: it is a response that goes on to the tracker.
    scattered: Value  # Other work lies between the READs in flight.
    keeps_read: Value  # It sends a new READ, whose record goes into `free_slot`.
    free_slot: Value
    begins_run: Value
    resets_hand: Value
    resent: Value
    defers: Value  # The timeout needs a second step.
    transport_failure: Value
    unfindable: Value
    loads: Value
    drains: Value  # It must wait until the engine's saves have been answered.
    saves: Value
    held: Value  # It can have no effect this time.
    continues: Value  # It stores its context, but its event needs another step.
    has_piece: Value  # The answer names a part of a message.
    send_kind: Value
    refused: Value
    failure: Value
    joins_ring: Value  # The connection goes into the timer ring.
    whole_packets: Value  # With the record's `last_length`, the length of the piece.
    shown_psn: Value
    plain: Value  # It changed just what was guessed, so a follower's context is true.
    may_follow: Value
