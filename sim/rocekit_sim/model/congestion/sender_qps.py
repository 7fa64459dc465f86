"""Each connection's sender's QP, as a switch's port can learn it from ACKs and from RDMA CM."""

from typing import Final

from mypy_extensions import i64

from rocekit_sim.model.congestion.flow_table import TIME_MASK, UNKNOWN, fold
from rocekit_spec.congestion import codes

LONGEST_PATIENCE: Final[i64] = (2 << codes.SPAN_BITS) - 1

_BLOCK_BITS: Final[i64] = codes.BLOCK_BITS
_ZONE_SHIFT: Final[i64] = codes.ZONE_SHIFT
_ZONE_MASK: Final[i64] = 0xFFFFFF >> codes.ZONE_SHIFT
_UNCONFIRMED: Final[i64] = codes.UNCONFIRMED
_REPLY_WAIT: Final[i64] = (1 << codes.REPLY_WAIT_BITS) - 1


class _Witness:
    """A packet that awaits its ACK, or a REQ its REP.

    ``name`` is the signature of its flow, or for an ``outgoing`` REQ the sender's QP.
    """

    def __init__(self, signature: i64, name: i64, expires: i64) -> None:
        self.signature = signature
        self.name = name
        self.expires = expires
        self.is_setup = False
        self.outgoing = False
        self.spoiled = False


class _Sender:
    """``zone`` is the top of the connection's last PSN, and ``unconfirmed`` its notices since a lesson."""

    def __init__(self, signature: i64, qp: i64, zone: i64) -> None:
        self.signature = signature
        self.qp = qp
        self.zone = zone
        self.unconfirmed: i64 = 0


class SenderQps:
    """A direct-mapped table of witnesses, and a two-way map from hosts and destination QP to sender's QP.

    ``pair`` is always that of the data that leaves by this port. Time does not age the map.
    """

    def __init__(self, entries: int) -> None:
        self.learnt: i64 = 0
        self._witness_rows: i64 = entries
        self._sender_rows: i64 = entries * codes.SENDERS_AN_ENTRY // 2
        self._victim: i64 = 0
        self._witnesses: list[_Witness | None] = [None] * entries
        self._senders: list[_Sender | None] = [None] * (entries * codes.SENDERS_AN_ENTRY)

    def on_packet(self, pair: i64, qp: i64, psn: i64) -> i64:
        """The sender's QP, or -1. A PSN far from the last shows a new connection on an old number."""
        slot = self._slot(pair ^ qp)
        sender = self._senders[slot]
        if sender is None or sender.signature != pair ^ qp:
            return UNKNOWN
        zone = psn >> _ZONE_SHIFT
        if sender.zone != UNKNOWN and zone - sender.zone + 1 & _ZONE_MASK > 2:
            self._senders[slot] = None
            return UNKNOWN
        sender.zone = zone
        return sender.qp

    def on_notice(self, pair: i64, qp: i64) -> None:
        """CNPs go to the QP that ``on_packet`` has just given. Nothing else would show that it is wrong."""
        slot = self._slot(pair ^ qp)
        sender = self._senders[slot]
        assert sender is not None
        sender.unconfirmed += 1
        if sender.unconfirmed == _UNCONFIRMED:
            self._senders[slot] = None

    def on_ack_request(self, now: i64, pair: i64, qp: i64, psn: i64, patience: i64) -> None:
        """Two flows that wait under one signature spoil the witness: its ACK could be either's."""
        signature = pair ^ psn >> _BLOCK_BITS
        old = self._live(now, signature)
        if old is None or (old.signature == signature and not old.is_setup and old.name != pair ^ qp):
            witness = _Witness(signature, pair ^ qp, now + patience)
            witness.spoiled = old is not None
            self._witnesses[fold(signature, self._witness_rows)] = witness

    def on_answer(self, now: i64, pair: i64, qp: i64, psn: i64, patience: i64) -> None:
        """A cumulative ACK may name any PSN, so the PSNs of a block share a witness.

        That stays for a while, or the block's next ACK could be taken for another flow's.
        """
        signature = pair ^ psn >> _BLOCK_BITS
        witness = self._live(now, signature)
        if witness is None or witness.signature != signature or witness.is_setup or witness.spoiled:
            return
        witness.expires = now + patience
        flow = witness.name
        slot = self._slot(flow)
        old = self._senders[slot]
        if old is not None and old.signature == flow and old.qp != qp:
            self._senders[slot] = None  # Either may be wrong, so the next ACK decides.
        else:
            self._learn(flow, qp, psn >> _ZONE_SHIFT)

    def on_setup(self, now: i64, pair: i64, qp: i64, request: i64, is_reply: bool, outgoing: bool) -> None:
        """A REQ or a REP. The ``outgoing`` one names the sender's QP, and the other the receiver's."""
        signature = pair ^ request & 0xFFFFFF ^ request >> 24
        row, old = fold(signature, self._witness_rows), self._live(now, signature)
        name = qp if outgoing else pair ^ qp
        if not is_reply:
            self._witnesses[row] = witness = _Witness(signature, name, now + _REPLY_WAIT)
            witness.is_setup, witness.outgoing = True, outgoing
        elif old is not None and old.signature == signature and old.is_setup and old.outgoing != outgoing:
            self._witnesses[row] = None
            self._learn(old.name if outgoing else name, name if outgoing else old.name, UNKNOWN)

    def _learn(self, flow: i64, qp: i64, zone: i64) -> None:
        self.learnt += 1
        self._senders[self._slot(flow)] = _Sender(flow, qp, zone)
        self._victim ^= 1

    def _slot(self, flow: i64) -> i64:
        """The way that has the flow, or else an empty one, or else each in turn."""
        slot = 2 * fold(flow, self._sender_rows)
        first, second = self._senders[slot], self._senders[slot + 1]
        if second is not None and second.signature == flow:
            return slot + 1
        if first is None or first.signature == flow:
            return slot
        return slot + (1 if second is None else self._victim)

    def _live(self, now: i64, signature: i64) -> _Witness | None:
        witness = self._witnesses[fold(signature, self._witness_rows)]
        if witness is None:
            return None
        longest = _REPLY_WAIT if witness.is_setup else LONGEST_PATIENCE
        return witness if witness.expires - now & TIME_MASK <= longest else None
