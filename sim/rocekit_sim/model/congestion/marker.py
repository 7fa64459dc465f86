"""What PACC and NetCC share: spending a budget of rate cuts on the flows of one egress port.

Times are ticks since the core's reset, and rates are in 1/4096 byte a tick.
"""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from rocekit_sim.model.congestion.arithmetic import FULL, WHOLE
from rocekit_sim.model.congestion.flow_table import TIME_MASK, UNKNOWN, Entry, FlowTable, Learner
from rocekit_spec.congestion import codes

MARK: Final = -1

_GAIN_FRACTION: Final[i64] = codes.GAIN_FRACTION
_MOST_BUDGET: Final[i64] = (1 << codes.BUDGET_BITS) - 1
_MEAN_BITS: Final[i64] = codes.MEAN_BITS
_SHARE_BITS: Final[i64] = codes.SHARE_BITS
_TRAIN: Final[i64] = codes.TRAIN
FUTURE: Final[i64] = (1 << codes.MARKER_TIME_BITS) - (1 << codes.SPAN_BITS)
"""From this time since a flow's last CNP, that CNP has yet to reach its sender."""


@mypyc_attr(allow_interpreted_subclasses=True)
class Marker:
    """``allowance`` is the rate that this period is to take from the senders.

    ``debt`` is what recent CNPs will take but the port has not seen yet. It halves in each period after the
    first.
    """

    def __init__(self, entries: int, registers: dict[str, int], *, framer: bool = True) -> None:
        self.table = FlowTable(entries, registers)
        self._learner = Learner(entries)
        self._framer = framer
        self._period: i64 = registers["period"]
        self._target: i64 = registers["target"]
        self._excess_gain: i64 = registers["excess_gain"]
        self._queue_gain: i64 = registers["queue_gain"]
        self._drain_limit: i64 = registers["drain_limit"]
        self._selectivity: i64 = registers["selectivity"]
        self._young_bytes: i64 = registers["young_bytes"]
        self._young_queue: i64 = registers["young_queue"]
        self._hold_off: i64 = registers["hold_off"]
        self._alarm_queue: i64 = registers["alarm_queue"]
        self._alarm_bytes: i64 = registers["alarm_bytes"]
        self._storm_queue: i64 = registers["storm_queue"]
        self._storm_time: i64 = registers["storm_time"]
        self.cut_period: i64 = registers["cut_period"]
        self._untracked_time: i64 = registers["untracked_time"]
        self._answer_time: i64 = registers["answer_time"]
        self._byte_time: i64 = registers["byte_time"]
        self.allowance: i64 = 0
        self.debt: i64 = 0
        self.sender_qp: i64 = UNKNOWN
        self.untracked: i64 = 0
        self._old_debt: i64 = 0
        self._epoch: i64 = 0
        self._arriving: i64 = 0
        self.arrived: i64 = 0
        self._mean_sum: i64 = 0
        self._storm_ends: i64 = 0
        self._stormy = False
        self._congestion_ends: i64 = 0

    def on_packet(
        self, now: i64, pair: i64, qp: i64, psn: i64, ack_request: bool, size: i64, queue: i64, told_qp: i64
    ) -> i64:
        """``MARK``, or the number of CNPs to send to ``sender_qp``, ``cut_period`` apart."""
        new_period = self._follow_epoch(now // self._period, queue)
        self._arriving = min(self._arriving + size, FULL)
        self._watch_queue(now, queue)
        flow = self.table.on_packet(now, pair ^ qp, size)
        if flow is None:
            return self._untracked(now, queue, told_qp)
        delay = min(queue * self._byte_time >> _SHARE_BITS, WHOLE)
        if ack_request and told_qp == UNKNOWN and self._framer:
            self._learner.on_ack_request(now, pair ^ psn, flow, delay + self._answer_time)
        if flow.rate != UNKNOWN:
            self._mean_sum += flow.rate - (self._mean_sum >> _MEAN_BITS)
        since = now - flow.last_cnp & TIME_MASK
        if not self._cuts(flow, since, queue, new_period) and not self.holds(flow, now, since, self._stormy):
            return 0
        self.sender_qp = flow.sender_qp if told_qp == UNKNOWN else told_qp
        marks = self.sender_qp == UNKNOWN or not self._framer
        cnps = _TRAIN if self._stormy and not marks else 1
        self.notice(flow, since, cnps)
        flow.notified = True
        flow.last_cnp = now + (delay if marks else (cnps - 1) * self.cut_period)
        return MARK if marks else cnps

    def on_answer(self, now: i64, pair: i64, qp: i64, psn: i64) -> None:
        """``pair`` is that of the data, which goes the other way."""
        self._learner.on_answer(now, pair ^ psn, qp)

    def excess(self, arrived: i64, queue: i64) -> i64:
        """The bytes by which the period just ended was more than the link could take."""
        raise NotImplementedError

    def cost(self, flow: Entry, since: i64) -> i64:
        """The rate that a CNP would take from the flow."""
        raise NotImplementedError

    def holds(self, flow: Entry, now: i64, since: i64, stormy: bool) -> bool:
        """Whether a flow that is not to be cut gets a CNP all the same."""
        return False

    def notice(self, flow: Entry, since: i64, cnps: i64) -> None:
        """The flow's sender is about to get that many CNPs."""

    def _untracked(self, now: i64, queue: i64, told_qp: i64) -> i64:
        """Flows with no entry cannot be steered, and would all speed up at once. So they are kept slow."""
        self.untracked += 1
        if not self._stormy and queue <= self._target and now >= self._congestion_ends:
            return 0
        if told_qp == UNKNOWN or not self._framer:
            return MARK
        self.sender_qp = told_qp
        return _TRAIN if self._stormy and queue > self._alarm_queue else 1

    def _watch_queue(self, now: i64, queue: i64) -> None:
        """A storm is the aftermath of a great incast, in which senders need far more CNPs than packets."""
        if queue > self._target:
            self._congestion_ends = now + self._untracked_time
        if queue > self._storm_queue:
            self._storm_ends = now + self._storm_time
        self._stormy = queue > self._storm_queue or now < self._storm_ends

    def _follow_epoch(self, epoch: i64, queue: i64) -> bool:
        if epoch == self._epoch:
            return False
        follows = epoch == self._epoch + 1
        self._epoch, self.arrived, self._arriving = epoch, self._arriving if follows else 0, 0
        self.debt = self._old_debt = self.debt - (self._old_debt >> 1) if follows else 0
        drain = min(self._queue_gain * (queue - self._target) >> _GAIN_FRACTION, self._drain_limit)
        excess = self._excess_gain * self.excess(self.arrived, queue) >> _GAIN_FRACTION
        self.allowance = max(min(excess + drain, _MOST_BUDGET), 0)
        return True

    def _cuts(self, flow: Entry, since: i64, queue: i64, new_period: bool) -> bool:
        alarmed = queue > self._alarm_queue
        if flow.notified and (since >= FUTURE or since < (self.cut_period if alarmed else self._hold_off)):
            return False
        if (
            not new_period
            and queue
            > (self._young_queue if flow.total < self._young_bytes and not self._stormy else self._target)
            and flow.rate >= (self._mean_sum >> _MEAN_BITS) * self._selectivity >> 8
        ):
            cost = self.cost(flow, since)
            if self.debt + cost < self.allowance:
                self.debt += cost
                return True
        return alarmed and max(self.arrived, self._arriving) > self._alarm_bytes
