"""What each stage of the pipeline of PACC and NetCC adds. ``STAGES[n - 1]`` is the layout of stage n."""

from amaranth import Value

from rocekit_hw.lib.pipeline import Stage


class Taken(Stage):
    """Stage 1: a data packet of this port, an answer that travels the other way, or an RDMA CM message."""

    valid: Value
    is_data: Value
    is_setup: Value
    is_reply: Value
    outgoing: Value
    names_sender: Value  # ``qp`` is the sender's, and not the receiver's.
    bytes: Value
    queue: Value  # The bytes that wait at the port.
    qp: Value
    key: Value  # What an ACK shares with its packet, or a REP with its REQ.
    zone: Value  # The top of the PSN.
    told: Value  # The switch was given the sender's QP.
    asks: Value  # The packet asks for an ACK, from which that QP can be learnt.
    pair: Value  # A hash of the two hosts.
    address: Value  # What a CNP needs of the packet's headers.


class Hashed(Taken):
    """Stage 2: the flow's place in the table, and the time."""

    signature: Value  # Tells flows apart; or else the sender's QP.
    now: Value
    new_period: Value  # The first packet of a period.
    follows: Value  # That period comes straight after the last packet's.
    row: Value
    tag: Value


class RowRead(Hashed):
    """Stage 3."""

    tick: Value
    ways: Value  # The row, from every way.


class Compared(RowRead):
    """Stage 4: masks of ways, and of the three packets ahead."""

    lives_until: Value
    hits: Value
    silent: Value  # The way is unused, or its flow has expired.
    same_row: Value
    same_tag: Value


class Placed(Compared):
    """Stage 5."""

    way: Value  # One-hot.
    tracked: Value  # The flow has an entry.
    fresh: Value  # The entry was another flow's until now.
    slot: Value


class Restarted(Placed):
    """Stage 6."""

    restarts: Value  # The flow's meter starts again: it is new, or was silent.


class Timed(Restarted):
    """Stage 7."""

    ripe: Value  # A span that began by this time is complete.


class Metered(Timed):
    """Stage 8: the flow's meter, and its last notice."""

    elapsed: Value
    span_bytes: Value
    closes: Value  # The packet ends a span.
    total: Value  # Bytes since the restart.
    version: Value  # Flips with each notice.
    was_told: Value
    cooled: Value  # It has had a round: a notice long after the one before.
    last_cnp: Value
    mirror: Value  # What the control law keeps of that notice.


class Aged(Metered):
    """Stage 9."""

    short: Value  # The flow has sent little so far.
    since: Value  # Ticks since its last notice took effect.


class QueueJudged(Aged):
    """Stage 10: the queue against each threshold."""

    opens: Value  # This packet does the period's work.
    queue_train: Value  # The train that the queue calls for.
    over_target: Value
    over_young: Value
    alarmed: Value
    half_alarmed: Value
    twice_alarmed: Value
    storms: Value


class PortJudged(QueueJudged):
    """Stage 11."""

    arrived: Value  # Bytes in the last period.
    load: Value  # Those, or this period's if they are more.
    stormy: Value
    congested: Value
    may_cut: Value  # The last notice is long enough ago for the sender to cut again.
    held_off: Value  # And for another outside an alarm.
    slow_due: Value  # And for a slow flow's holding CNP.
    fast_due: Value
    late: Value  # The sender's increase timer has rung.


class Errors(PortJudged):
    """Stage 12: the inputs of the control law."""

    rested: Value  # Whichever of ``may_cut`` and ``held_off`` applies.
    shared: Value  # The hosts and the key.
    delay: Value  # Through the queue, in ticks.
    excess: Value
    error: Value  # The queue less its target.
    pressed: Value  # The load is enough for a cut.
    busy: Value  # It is enough for a hold.
    surplus: Value  # The load less the link's capacity.


class Divided(Errors):
    """Stage 13."""

    span_rate: Value
    patience: Value  # How long the packet's ACK may take.
    mark_lag: Value
    overloaded: Value
    load_train: Value  # The train that the surplus calls for.


class Rated(Divided):
    """Stage 14."""

    measured: Value  # The flow has a rate.
    rate: Value
    name: Value  # The low bits of ``signature``.
    expires: Value  # When the ACK is no longer waited for.
    for_queue: Value  # The rate to take for the queue's sake.
    faded: Value  # NetCC: the sender's alpha by now.


class Witnessed(Rated):
    """Stage 15."""

    teaches: Value  # An ACK or a REP has found its witness.
    recalls_flow: Value  # The witness has the flow, and this event the sender's QP.
    flow: Value  # The signature of the connection that the event is about.
    for_excess: Value  # The rate to take for the excess.
    drain: Value  # ``for_queue``, within its limit.
    fast: Value
    longest_train: Value
    exposed: Value  # The flow's rate, times the CNPs that are to be paid for.
    alpha: Value  # NetCC: the sender's, after one more CNP.
    share: Value  # PACC: what a CNP is taken to cut.


class Mapped(Witnessed):
    """Stage 16."""

    sender_qp: Value
    zone_below: Value
    zone_above: Value


class Priced(Mapped):
    """Stage 17."""

    allowance: Value  # The rate that this period may take from the senders.
    is_ahead: Value  # The flow has about the mean rate, or more.
    cost: Value  # The rate that a cut would take from it.
    spare: Value
    active: Value  # Valid and tracked.


class Decided(Priced):
    """Stage 18."""

    holding: Value  # By way of the map: it has the connection.
    learns: Value  # The map takes the sender's QP.
    known: Value
    notified: Value  # The flow has had a notice.
    may_hold: Value
    just_told: Value  # One has gone since stage 8 read the last.
    young: Value
    sweeping: Value  # Every flow whose timer has not rung may be cut, whatever the load.
    spared: Value  # Young, and there is no storm and no lasting congestion.
    cuts: Value
    notice: Value  # A CNP or a mark is due.
    is_round: Value
    untracked: Value
    slows: Value  # A notice, or the like for a flow with no entry.
    marks: Value  # It must be a mark.
    train: Value  # Of a cut by CNPs.
    repeats: Value  # Of this notice.
    lag: Value  # Until a cut takes effect.


class Acted(Decided):
    """Stages 19 and 20."""

    learnt_qp: Value
    sends: Value  # A CNP.
    refused: Value  # There was no room for it.


STAGES = (
    *(Taken, Hashed, RowRead, Compared, Placed, Restarted, Timed, Metered, Aged, QueueJudged),
    *(PortJudged, Errors, Divided, Rated, Witnessed, Mapped, Priced, Decided, Acted, Acted),
)
