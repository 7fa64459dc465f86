"""What PACC and NetCC share: spending a budget of rate cuts on the flows of one egress port.

Times are ticks since the core's reset, and rates are in 1/4096 byte a tick.
"""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from rocekit_sim.model.congestion.arithmetic import FULL, WHOLE
from rocekit_sim.model.congestion.flow_table import TIME_MASK, UNKNOWN, Entry, FlowTable
from rocekit_sim.model.congestion.sender_qps import LONGEST_PATIENCE, SenderQps
from rocekit_spec.congestion import codes

MARK: Final = -1

_GAIN_FRACTION: Final[i64] = codes.GAIN_FRACTION
_MOST_BUDGET: Final[i64] = (1 << codes.BUDGET_BITS) - 1
_MEAN_BITS: Final[i64] = codes.MEAN_BITS
_SHARE_BITS: Final[i64] = codes.SHARE_BITS
_TRAIN: Final[i64] = codes.TRAIN
_YOUNG_ROUNDS: Final[i64] = codes.YOUNG_ROUNDS
_FUTURE: Final[i64] = (1 << codes.MARKER_TIME_BITS) - (1 << codes.SPAN_BITS)
"""From this time since a flow's last CNP, that CNP has yet to reach its sender."""


def _train_for(pressure: i64, step: i64) -> i64:
    """One CNP up to the step, and twice as many for each doubling beyond it."""
    cnps: i64 = 1
    while cnps < _TRAIN and pressure > step * cnps:
        cnps *= 2
    return cnps


@mypyc_attr(allow_interpreted_subclasses=True)
class Marker:
    """``allowance`` is the rate that this period is to take from the senders.

    ``debt`` is what recent CNPs will take but the port has not seen yet. It halves in each period after the
    first. The load is the bytes of the last period, or of this one if they are more already.
    """

    def __init__(self, entries: int, registers: dict[str, int], *, framer: bool = True) -> None:
        self.table = FlowTable(entries, registers)
        self.senders = SenderQps(entries)
        self._framer = framer
        self._period: i64 = registers["period"]
        self.capacity: i64 = registers["capacity"]
        self._target: i64 = registers["target"]
        self._excess_gain: i64 = registers["excess_gain"]
        self._queue_gain: i64 = registers["queue_gain"]
        self._drain_limit: i64 = registers["drain_limit"]
        self._selectivity: i64 = registers["selectivity"]
        self._young_bytes: i64 = registers["young_bytes"]
        self._young_queue: i64 = registers["young_queue"]
        self._overload_bytes: i64 = registers["overload_bytes"]
        self._fast_rate: i64 = registers["fast_rate"]
        self._hold_off: i64 = registers["hold_off"]
        self._hold_from: i64 = registers["hold_from"]
        self._hold_late: i64 = registers["hold_late"]
        self._hold_until: i64 = registers["hold_until"]
        self._hold_bytes: i64 = registers["hold_bytes"]
        self._release_gap: i64 = registers["release_gap"]
        self._alarm_queue: i64 = registers["alarm_queue"]
        self._alarm_bytes: i64 = registers["alarm_bytes"]
        self._storm_queue: i64 = registers["storm_queue"]
        self._storm_time: i64 = registers["storm_time"]
        self.cut_period: i64 = registers["cut_period"]
        self._untracked_time: i64 = registers["untracked_time"]
        self._answer_time: i64 = registers["answer_time"]
        self._max_age: i64 = registers["max_age"]
        self._mark_lag: i64 = registers["mark_lag"]
        self._byte_time: i64 = registers["byte_time"]
        self.allowance: i64 = 0
        self.debt: i64 = 0
        self.sender_qp: i64 = UNKNOWN
        self.untracked: i64 = 0
        self._old_debt: i64 = 0
        self._epoch: i64 = 0
        self._new_period = False
        self._arriving: i64 = 0
        self._arrived: i64 = 0
        self._load: i64 = 0
        self._mean_sum: i64 = 0
        self._storm_ends: i64 = 0
        self._stormy = False
        self._alarmed = False
        self._lasting_ends: i64 = 0
        self._congestion_ends: i64 = 0
        self._next_release: i64 = 0
        self._overflow_ends: i64 = 0
        self._sweeping = False

    def on_packet(
        self, now: i64, pair: i64, qp: i64, psn: i64, ack_request: bool, size: i64, queue: i64, told_qp: i64
    ) -> i64:
        """``MARK``, or the number of CNPs to send to ``sender_qp``, ``cut_period`` apart."""
        self._follow_epoch(now // self._period, queue)
        self._arriving = min(self._arriving + size, FULL)
        self._load = max(self._arrived, self._arriving)
        self._watch_queue(now, queue)
        delay = min(queue * self._byte_time >> _SHARE_BITS, WHOLE)
        learns = self._framer and told_qp == UNKNOWN
        if learns and ack_request:
            # So deep a queue may be more than its 24 bits can tell.
            patience = LONGEST_PATIENCE if queue > self._storm_queue else delay + self._answer_time
            self.senders.on_ack_request(now, pair, qp, psn, patience)
        self.sender_qp = self.senders.on_packet(pair, qp, psn) if learns else told_qp
        marks = self.sender_qp == UNKNOWN or not self._framer
        flow = self.table.on_packet(now, pair ^ qp, size)
        cnps = self._untracked(now, queue) if flow is None else self._steer(flow, now, queue, delay, marks)
        if cnps and marks:
            return MARK
        if cnps and learns:
            self.senders.on_notice(pair, qp)
        return cnps

    def on_answer(self, now: i64, pair: i64, qp: i64, psn: i64) -> None:
        """``pair`` is that of the data, which goes the other way."""
        if self._framer:
            self.senders.on_answer(now, pair, qp, psn, self._answer_time)

    def on_setup(self, now: i64, pair: i64, qp: i64, request: i64, is_reply: bool, outgoing: bool) -> None:
        """An RDMA CM REQ or REP. ``pair`` is that of the data that would leave by this port."""
        if self._framer:
            self.senders.on_setup(now, pair, qp, request, is_reply, outgoing)

    def excess(self, arrived: i64, queue: i64) -> i64:
        """The bytes by which the period just ended was more than the link could take."""
        raise NotImplementedError

    def longest_train(self, flow: Entry, since: i64) -> i64:
        """The CNPs that the flow's sender may be sent before the effect of the first is seen."""
        raise NotImplementedError

    def cost(self, flow: Entry, since: i64, cnps: i64) -> i64:
        """The rate that those CNPs would take from the flow."""
        raise NotImplementedError

    def notice(self, flow: Entry, since: i64, cnps: i64) -> None:
        """The flow's sender is about to get that many CNPs."""

    def _steer(self, flow: Entry, now: i64, queue: i64, delay: i64, marks: bool) -> i64:
        if flow.rate != UNKNOWN:
            self._mean_sum += flow.rate - (self._mean_sum >> _MEAN_BITS)
        if flow.rounds == _YOUNG_ROUNDS and queue > self._target:
            self._lasting_ends = now + self._max_age
        # While old flows are being cut, a young one that was spared would keep what they give up.
        spared = self._is_young(flow) and not self._stormy and now >= self._lasting_ends
        since = now - flow.last_cnp & TIME_MASK
        if flow.notified and since >= _FUTURE:
            return 0
        cnps: i64 = 1
        lag: i64 = 0
        if not self._cuts(flow, since, queue, spared):
            if not self._holds(flow, now, since):
                return 0
        elif not marks:
            cnps = self._train(flow, since, queue, spared)
            lag = (cnps - 1) * self.cut_period
        elif not flow.cooled:
            lag = min(delay, self._mark_lag)
        self.notice(flow, since, cnps)
        if flow.notified and since >= self._hold_from:
            flow.cooled, flow.rounds = True, min(flow.rounds + 1, _YOUNG_ROUNDS)
        flow.notified, flow.may_hold, flow.last_cnp = True, True, now + lag
        return cnps

    def _cuts(self, flow: Entry, since: i64, queue: i64, spared: bool) -> bool:
        """A cut after the sender's timer has rung lowers its target for good. So it needs a full link, and a
        flow that has its share.
        """
        rang = flow.notified and since >= self._hold_until
        if flow.notified and since < (self.cut_period if self._alarmed else self._hold_off):
            return False
        if rang and (self._load <= self._hold_bytes or not self._is_ahead(flow)):
            return False
        if not rang and self._load <= self._alarm_bytes and not self._sweeping:
            return False
        excess = self._load - self.capacity
        overloaded = excess > self._overload_bytes
        queued = (queue > self._young_queue and overloaded) if spared else queue > self._target
        if queued and not self._new_period and self._is_ahead(flow):
            cnps = min(_train_for(excess, 2 * self._overload_bytes), self.longest_train(flow, since))
            cost = self.cost(flow, since, cnps)
            # An old flow may overdraw, or a short standing queue could never pay for its first cut.
            if self.debt + (cost if spared else 0) < self.allowance:
                self.debt += cost
                return True
        if spared and flow.rate > self._fast_rate and not overloaded:
            return queue > 2 * self._alarm_queue
        return self._alarmed and (self._is_ahead(flow) or spared or not flow.cooled or self._sweeping)

    def _train(self, flow: Entry, since: i64, queue: i64, spared: bool) -> i64:
        if self._stormy and self._alarmed:
            return _TRAIN
        cnps = _train_for(self._load - self.capacity, 2 * self._overload_bytes)
        if not spared:
            cnps = max(cnps, _train_for(queue, self._target))
        return min(cnps, self.longest_train(flow, since))

    def _holds(self, flow: Entry, now: i64, since: i64) -> bool:
        """A CNP before a sender's increase timer rings keeps its rate low and its target high."""
        fast = flow.rate > self._fast_rate
        if not flow.may_hold or since < (self._hold_late if fast else self._hold_from):
            return False
        worth_it = self._is_young(flow) or (fast and self._is_ahead(flow))
        if worth_it and since < self._hold_until and not self._stormy:
            if self._load > self._hold_bytes or now < self._next_release:
                return True
            self._next_release = now + self._release_gap
        flow.may_hold = False
        return False

    def _is_young(self, flow: Entry) -> bool:
        return flow.total < self._young_bytes and flow.rounds < _YOUNG_ROUNDS

    def _is_ahead(self, flow: Entry) -> bool:
        return flow.rate >= (self._mean_sum >> _MEAN_BITS) * self._selectivity >> 8

    def _untracked(self, now: i64, queue: i64) -> i64:
        """Flows with no entry cannot be steered, and would all speed up at once. So they are kept slow."""
        self.untracked += 1
        self._overflow_ends = now + self._max_age
        if not self._stormy and queue <= self._target and now >= self._congestion_ends:
            return 0
        return _TRAIN if self._stormy and self._alarmed else 1

    def _watch_queue(self, now: i64, queue: i64) -> None:
        """A storm is the aftermath of a great incast, in which senders need far more CNPs than packets."""
        if queue > self._target:
            self._congestion_ends = now + self._untracked_time
        if queue > self._storm_queue:
            self._storm_ends = now + self._storm_time
        self._stormy = queue > self._storm_queue or now < self._storm_ends
        self._alarmed = queue > (self._alarm_queue >> 1 if self._stormy else self._alarm_queue)
        # Flows with no entry are not in the mean rate, so it cannot tell which of the others to spare.
        self._sweeping = queue > self._storm_queue or (self._alarmed and now < self._overflow_ends)

    def _follow_epoch(self, epoch: i64, queue: i64) -> None:
        self._new_period = epoch != self._epoch
        if not self._new_period:
            return
        follows = epoch == self._epoch + 1
        self._epoch, self._arrived, self._arriving = epoch, self._arriving if follows else 0, 0
        self.debt = self._old_debt = self.debt - (self._old_debt >> 1) if follows else 0
        drain = min(self._queue_gain * (queue - self._target) >> _GAIN_FRACTION, self._drain_limit)
        excess = self._excess_gain * self.excess(self._arrived, queue) >> _GAIN_FRACTION
        self.allowance = max(min(excess + drain, _MOST_BUDGET), 0)
