"""Each connection's sender's QP, as a switch's port can learn it from ACKs and from RDMA CM."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data

from rocekit_hw.congestion.flow_table import row_of
from rocekit_hw.congestion.state import update_ram
from rocekit_hw.lib.bits import wrap
from rocekit_hw.lib.pipeline import Stage, stages
from rocekit_spec.congestion.codes import (
    MARKER_TIME_BITS,
    REPLY_WAIT_BITS,
    SENDERS_AN_ENTRY,
    SPAN_BITS,
    UNCONFIRMED,
    ZONE_SHIFT,
)
from rocekit_spec.psn import PSN_BITS
from rocekit_spec.wire import QP_BITS


def pair_events(m: Module, first: Stage, entries: int) -> Value:
    """Match an ACK with its packet, and a REP with its REQ. Says when the RAM is clear.

    The earlier of the two leaves a witness under their ``shared`` signature, until it ``expires``. Two stages
    on, the later one ``teaches`` that the QP ``receiver_qp`` is sent to by ``sender_qp``.
    """
    _, _, s = stages(first, 3)
    tag = s.shared[(entries - 1).bit_length() :]
    flags = dict.fromkeys(["armed", "spoiled", "is_setup", "outgoing"], 1)
    witness = data.StructLayout(flags | {"tag": len(tag), "qp": QP_BITS, "expires": MARKER_TIME_BITS})
    witnesses, new = update_ram(m, "witnesses", witness, entries, row_of(first.shared, entries), s, clear=1)
    old = witnesses.r_data
    left = wrap(old.expires - s.now, MARKER_TIME_BITS)
    live = old.armed & ~Mux(old.is_setup, left[REPLY_WAIT_BITS:].any(), left[SPAN_BITS + 1 :].any())
    matches = live & (old.tag == tag) & (old.is_setup == s.is_setup)
    # Two flows that wait under one signature spoil the witness: its ACK could be either's.
    arms = (s.is_setup & ~s.is_reply) | (s.asks & (~live | (matches & (old.qp != s.qp))))
    answers = Mux(s.is_setup, s.is_reply & (old.outgoing != s.outgoing), ~s.is_data & ~old.spoiled)
    s.teaches = matches & answers
    names_sender = Mux(s.is_setup, s.is_reply & s.outgoing, ~s.is_data)
    s.receiver_qp, s.sender_qp = Mux(names_sender, old.qp, s.qp), Mux(names_sender, s.qp, old.qp)
    # An answered witness stays for a while, or its block's next ACK could be taken for another flow's.
    armed, spoiled = ~(s.is_setup & s.is_reply), s.is_data & live
    m.d.comb += [
        witnesses.w_en.eq(s.valid & (arms | s.teaches)),
        new.eq(Cat(armed, spoiled, s.is_setup, s.outgoing, tag, s.receiver_qp, s.expires)),
    ]
    return witnesses.cleared


def remember_senders(m: Module, first: Stage, entries: int, notifies: Value) -> Value:
    """From a stage that has ``teaches``: two on, a packet has ``known`` and ``learnt_qp``.

    There ``notifies`` says that the packet draws a notice. Says when the RAM is clear.
    """
    _, _, s = stages(first, 3)
    rows = entries * SENDERS_AN_ENTRY
    first.flow = first.pair ^ first.receiver_qp
    tag = s.flow[(rows - 1).bit_length() :]
    fields = {"known": 1, "tag": len(tag), "qp": QP_BITS, "placed": 1, "zone": PSN_BITS - ZONE_SHIFT}
    sender = data.StructLayout(fields | {"unconfirmed": range(UNCONFIRMED)})
    senders, new = update_ram(m, "senders", sender, rows, row_of(first.flow, rows), s, clear=1)
    old = senders.r_data
    hits = old.known & (old.tag == tag)
    # A PSN far from the last shows a new connection on an old number.
    first.zone_below, first.zone_above = (wrap(first.zone + step, len(first.zone)) for step in (-1, 1))
    near = Cat(old.zone == zone for zone in (s.zone_below, s.zone, s.zone_above)).any()
    s.known, s.learnt_qp = hits & (near | ~old.placed), old.qp
    # If an ACK contradicts the map, either may be wrong, so the next ACK decides.
    s.learns = s.teaches & (s.is_setup | ~hits | (old.qp == s.sender_qp))
    m.d.comb += [
        senders.w_en.eq(s.valid & (s.teaches | (s.is_data & ~s.told & hits))),
        new.known.eq(Mux(s.is_data, s.known & ~(notifies & old.unconfirmed.all()), s.learns)),
        Cat(new.tag, new.placed, new.zone).eq(Cat(tag, ~s.is_setup, s.zone)),
        new.qp.eq(Mux(s.is_data, old.qp, s.sender_qp)),
        new.unconfirmed.eq(Mux(s.is_data, Mux(notifies, old.unconfirmed + 1, old.unconfirmed), 0)),
    ]
    return senders.cleared
