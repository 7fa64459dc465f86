"""The sender: which packet goes next, what an ACK completes, and what silence means."""

from typing import Final

from rocekit_sim.model.sack.attributes import Message, PendingReports
from rocekit_sim.model.sack.bitmap import below
from rocekit_sim.model.sack.outputs import Ack, Progress
from rocekit_sim.model.sack.port import Port
from rocekit_sim.model.sack.round_trip import RoundTrip
from rocekit_spec.psn import PSN_MASK, psn_add, psn_distance
from rocekit_spec.sack.codes import (
    LAST_AGE,
    MAX_MESSAGE_BYTES,
    PROBE_OPCODE,
    PROBED_AGE,
    PROBED_RETRIES,
    RETRY_FOR_EVER,
    AckKind,
    Failure,
    Rewind,
    SendKind,
    State,
    Wait,
    Work,
)
from rocekit_spec.sack.parameters import SEND_TIME_BITS
from rocekit_spec.sack.streams import SEQUENCE_BITS

_TIME_MASK: Final = (1 << SEND_TIME_BITS) - 1
_HALF_TIME: Final = 1 << (SEND_TIME_BITS - 1)
_SEQUENCE_MASK: Final = (1 << SEQUENCE_BITS) - 1


class Sender:
    """The sending half of one connection.

    PSNs from ``oldest_psn`` up to ``next_psn`` are in flight. ``messages`` holds the unfinished work
    requests, of which only the last can have packets that were never sent. ``cursor`` is the next PSN of a
    rewind. At other times it is as far before ``next_psn`` as there may be packets in the network. ``probed``
    says that no resend has followed the last probe.

    A *run* is READs and atomics that are consecutive work requests. The responses of the first run use
    consecutive PSNs from ``response_psn`` on. Only a port with ``read_records`` has more runs in flight.
    There a connection is ``selective`` from a response that is out of order to the end of its run, and
    ``dropped`` says that a response of a later run has come meanwhile.
    """

    def __init__(self, port: Port) -> None:
        self.port = port
        self._near_mask = 2 * port.window - 1
        self._number_mask = 2 * port.work_requests - 1
        self.state = State.CLOSED
        self.sack = self.selective = False
        self.mtu = 256
        self.timeout = self._timeout_ticks = 0
        self.retry_limit = 0
        self.rnr_limit = 0
        self.oldest_psn = 0
        self.next_psn = 0
        self.completed = 0
        self.messages: list[Message] = []
        self.sending = False
        self.pending = PendingReports(port.pending_reports)
        self.rewind = Rewind.NO
        self.cursor = 0
        self.probed = False
        self.reads = 0
        self.first_read = self.after_reads = 0
        self.dropped = False
        self.response_psn = 0
        self.asked_again = False
        self.wait = Wait.SILENCE
        self.deadline = 0
        self.retries = 0
        self.rnr_retries = 0
        self.rtt = RoundTrip(0)

    def open(
        self,
        *,
        sack: bool,
        psn: int,
        msn: int = 0,
        mtu: int = 1024,
        timeout: int = 14,
        retry_limit: int = 7,
        rnr_limit: int = 7,
        selective: bool = False,
    ) -> None:
        """``timeout``, ``retry_limit`` and ``rnr_limit`` are InfiniBand's codes."""
        self.state = State.OPEN
        self.sack = sack
        self.selective = sack and selective and self.port.read_records == 0
        self.mtu = mtu
        self.timeout = timeout
        self._timeout_ticks = self.port.timeout_ticks[timeout]
        self.retry_limit = retry_limit
        self.rnr_limit = rnr_limit
        self.oldest_psn = self.next_psn = self.cursor = psn
        self.completed = msn & self._number_mask
        self.messages.clear()
        self.sending = self.asked_again = self.probed = self.dropped = False
        self.pending.clear()
        self.rewind = Rewind.NO
        self.wait = Wait.SILENCE
        self.reads = self.retries = self.rnr_retries = 0
        self.rtt = RoundTrip(self.port.initial_rtt)

    def close(self) -> None:
        self.state = State.CLOSED

    def on_fault(self) -> Progress:
        """Backing memory has lost the context or a work request."""
        self.open(sack=False, psn=0)
        return self._fail(Progress(), Failure.MEMORY)

    def flight(self) -> int:
        return (self.next_psn - self.oldest_psn) & PSN_MASK

    def in_network(self) -> int:
        """A hole, or a packet past one, has left it. A resend has entered it again."""
        flight = self.flight()
        if self.sack and self.rewind is not Rewind.NO:
            return self._ahead(self.cursor)
        return (
            (self.next_psn - self.cursor) & self._near_mask
            if self.sack and flight <= self._near_mask
            else flight
        )

    def bytes_in_flight(self) -> int:
        return self.in_network() * self.mtu if self.state is State.OPEN else 0

    def repairing(self) -> bool:
        """Whether the next packet is one for which a window might never open."""
        if not self._may_send():
            return False
        if self.wait is Wait.PROBE_GRANT:
            return True
        if self.pending.waiting and (self.rewind is not Rewind.NO or self.pending.of_responses):
            return True
        return self._may_resend() and (not self.sack or self.in_network() == 0)

    def ready(self) -> bool:
        return self._may_send() and (
            self._may_send_new() or self._may_resend() or self.wait is Wait.PROBE_GRANT
        )

    def wants_work(self) -> bool:
        return self.state is State.OPEN and not self.sending and len(self.messages) < self.port.work_requests

    def on_work(self, work: Work, length: int, cookie: int = 0, sequence: int = -1) -> Progress:
        """With a ``sequence``, it is refused unless those are the low bits of its number."""
        result = Progress()
        number = (self.completed + len(self.messages)) & self._number_mask
        message = Message(number, work, length, cookie, self.next_psn, self.mtu)
        follows_reads = (self.first_read + self.reads) & self._number_mask == number
        has_place = follows_reads or self.port.read_records > 0
        must_wait = (
            message.is_read and self.reads > 0 and (self.reads >= self.port.max_reads or not has_place)
        )
        overtakes = sequence >= 0 and (sequence ^ number) & self._number_mask & _SEQUENCE_MASK != 0
        if must_wait or overtakes or not self.wants_work():
            result.refused = True
        elif length > MAX_MESSAGE_BYTES:
            self._fail(result, Failure.MESSAGE_TOO_LONG)
        else:
            self.messages.append(message)
            self.sending = True
        return result

    def on_grant(self, now: int, fills: bool = False) -> Progress:
        """Resends go first, then a probe, which so follows all that it asks about, then new data.

        ``fills`` says that this packet fills the congestion window.
        """
        result = Progress()
        if not self._may_send():
            return result
        # A resend's ACK would call the probe off, and only the probe frees a window that lost packets fill.
        if not (fills and self.wait is Wait.PROBE_GRANT and self.rewind is Rewind.NO):
            while self._may_resend():
                if self._resend(result, fills):
                    return result
        if self.wait is Wait.PROBE_GRANT:
            result.kind = SendKind.PROBE
            result.opcode = PROBE_OPCODE
            result.psn = psn_add(self.next_psn, -1)
            self.probed = True
            self._await_answer(now)
        elif self._may_send_new():
            self._send_new(result, now, fills)
        return result

    def on_ack(self, now: int, ack: Ack) -> Progress:
        result = Progress()
        step = psn_distance(self.oldest_psn, ack.psn)
        if self.state is not State.OPEN or self._is_impossible(ack, step):
            result.refused = True
            return result
        asks_for_rest = ack.kind == AckKind.SACK_REST or self._overflows(ack)
        if ack.kind == AckKind.SACK and self.rewind is not Rewind.ONE and not self._is_hasty(ack):
            position = psn_distance(self.oldest_psn, ack.base)
            if -self.port.page_size < position < self.port.window:
                self.pending.add(ack.base & self._near_mask, ack.lost, ack.tracked)
        if step < 0:
            return result

        # Nothing acknowledges a READ but its own responses, or the tracker that marks them.
        reach = self._ahead(self.response_psn) if self.reads and not ack.tracked else self.flight()
        unordered = self.selective and ack.kind == AckKind.RESPONSE
        reads = self.reads
        if self.port.read_records:
            if unordered or (ack.kind == AckKind.RESPONSE and self.sack and step > reach):
                self._track_response(result, ack.psn)
        elif unordered and not self._place_response(result, self._message_with(ack.psn), ack.psn):
            self._fail(result, Failure.WRONG_MSN)
        gap = step > reach or unordered
        step = min(step, reach)
        front = self._move_front(ack) if self._is_front(ack) else 0
        result.completed = (
            self._follow_tracker(ack) if ack.tracked else self._count_completed(ack.msn, step, reach)
        )
        if ack.kind == AckKind.RESPONSE and not gap:
            self._take_response(result, ack.psn)
            step += 1
        sampled = self.rtt.sample_psn >= 0 and self._ahead(self.rtt.sample_psn) < max(step, front)
        self._retire(result, now, step)
        if self.flight():
            self._react(result, now, ack, step, gap, asks_for_rest)
        if self.reads < reads and self.port.read_records:
            self._leave_run()
        if sampled:
            result.rtt = self.rtt.take_sample(now)
        return result

    def ticks_to_timer(self, now: int) -> int:
        """How long until ``on_timer`` acts; -1 if no timer runs."""
        endless = self.wait is Wait.SILENCE and not self.sack and self.timeout == 0
        if self.state is not State.OPEN or not self.flight() or self.wait is Wait.PROBE_GRANT or endless:
            return -1
        return max(((self.deadline - now + _HALF_TIME) & _TIME_MASK) - _HALF_TIME + 1, 0)

    def on_timer(self, now: int) -> Progress | None:
        if self.ticks_to_timer(now) != 0:
            return None
        result = Progress()
        if self.wait is Wait.RESPONSE_GAP:
            self._ask_again()
            self.asked_again = not self.selective
        elif self.wait is Wait.SILENCE:
            self.asked_again = False
            self.rtt.drop_sample()
            # Reports can be crowded out or held back by a window. The oldest packet itself cannot.
            probes = self.sack and self.retries < PROBED_RETRIES
            if self._fully_backed_off():
                self._spend_retry(result)
            else:
                self.rtt.back_off()
            if self.rewind is Rewind.ONE:
                self.cursor = self.oldest_psn
            elif probes:
                self.wait = Wait.PROBE_GRANT
                return result
            else:
                self._rewind_to(self.oldest_psn, Rewind.ALL)
        self._await_answer(now)
        return result

    def _may_send(self) -> bool:
        return self.state is State.OPEN and self.wait is not Wait.RNR

    def _may_send_new(self) -> bool:
        if not self.sending or self.rewind is not Rewind.NO or self.flight() >= self.port.peer_window:
            return False
        return self._path_has_room(0)

    def _may_resend(self) -> bool:
        if self.rewind is Rewind.NO:
            # A READ fills any window by itself, and its holes cannot wait for its end.
            return self.pending.waiting and (self.pending.of_responses or self._path_has_room(0))
        if self.rewind is Rewind.ONE:
            return self._ahead(self.cursor) == 0
        # A rewind's window opens only when the holes before it have been filled.
        return self.pending.waiting or self._path_has_room(0)

    def _path_has_room(self, after: int) -> bool:
        if not self.sack or self.port.path_window == 0:
            return True
        return self.in_network() + after < self.port.path_limit(self.rtt.ticks)

    def _is_hasty(self, ack: Ack) -> bool:
        """A report may have crossed its answer: if repeated within an RTT, or for an earlier probe."""
        if ack.age == PROBED_AGE:
            return not self.probed
        # The longest interval always counts, or an RTT that has backed off would shut out every report.
        return 0 < ack.age < LAST_AGE and self.port.repeat << (ack.age - 1) <= self.rtt.ticks

    def _overflows(self, ack: Ack) -> bool:
        """A whole page is lost and has no place. Repeats would repair so long a run only slowly."""
        if ack.kind != AckKind.SACK or ack.tracked or ack.lost != below(self.port.page_size):
            return False
        return not self.pending.has_place(ack.base & self._near_mask)

    def _is_front(self, ack: Ack) -> bool:
        return ack.kind is AckKind.SACK and ack.lost == 0

    def _move_front(self, ack: Ack) -> int:
        """Returns how far the front now lies ahead, or 0 if it has not moved."""
        ahead = psn_distance(self.oldest_psn, ack.base)
        if self.rewind is not Rewind.NO or not self._ahead(self.cursor) < ahead <= self.port.window:
            return 0
        self.cursor = ack.base
        return ahead

    def _send_new(self, result: Progress, now: int, fills: bool) -> None:
        message = self.messages[-1]
        psn = self.next_psn
        self._describe(result, SendKind.NEW, message, psn, fills or not self._path_has_room(1))
        self.next_psn = self._after(message, psn)
        self.sending = message.index_of(self.next_psn) <= message.last_index
        # Its answer waits behind those READs' responses. A repair does not, and is timed by the RTT.
        is_delayed = self.reads > 0 and self.port.read_records > 0
        if message.is_read:
            if self.reads == 0:
                self.first_read = message.number
                self.response_psn = psn
                result.starts_reads = self.selective
            self.reads += 1
            self.after_reads = (message.number + 1) & self._number_mask
        if result.ack_request and not is_delayed:
            self.rtt.start_sample(psn, now)
        if self.wait is Wait.SILENCE:
            self._await_answer(now)

    def _resend(self, result: Progress, fills: bool) -> bool:
        """Take the next PSN that is named or rewound to. False if it turns out to need no packet."""
        named = self.pending.waiting
        asks = named or fills or self.rewind is Rewind.ONE or not self._path_has_room(1)
        ahead = self._ahead(self.pending.pop() if named else self.cursor)
        if ahead >= min(self.flight(), self.port.window):
            if not named:
                self._rewind_to(self.oldest_psn, Rewind.NO)
            return False
        psn = psn_add(self.oldest_psn, ahead)
        one_response = named and self.pending.of_responses
        if one_response and self.port.read_records and self._read_with(psn) is None:
            return False
        message = self._message_with(psn)
        if message is None:
            self._fail(result, Failure.WRONG_MSN)
            return True
        if not named and not self._step_rewind(message, psn):
            return False
        if one_response and not message.is_read:
            return False
        # One request covers a READ. It starts in the middle only where the responses stopped.
        if message.is_read and not one_response and psn != message.first_psn and ahead != 0:
            return False
        self._describe(result, SendKind.RESEND, message, psn, asks)
        self.probed = False
        if one_response:
            result.piece = message.piece(message.index_of(psn), False)
        if not named:
            self.rtt.drop_sample()
        elif self.rewind is Rewind.NO and self._ahead(self.cursor) != 0:
            self.cursor = psn_add(self.cursor, -1)
        return True

    def _step_rewind(self, message: Message, psn: int) -> bool:
        """Move the cursor past this PSN. False if the rewind stops short of it."""
        stops = self.rewind is Rewind.READS and not message.is_read
        if self.rewind is Rewind.ONE:
            self.cursor = psn_add(psn, 1)
        elif stops or self._after(message, psn) == self.next_psn:
            self._rewind_to(self.oldest_psn, Rewind.NO)
        else:
            self.cursor = self._after(message, psn)
        return not stops

    def _describe(self, result: Progress, kind: SendKind, message: Message, psn: int, asks: bool) -> None:
        index = message.index_of(psn)
        mask = self.port.ack_mask
        result.kind = kind
        result.opcode = message.opcode(index)
        result.psn = psn
        asks = asks or self._ahead(psn) + 1 >= self.port.peer_window
        result.ack_request = asks or message.is_read or index == message.last_index or psn & mask == mask
        result.piece = message.piece(index, message.is_read)

    def _after(self, message: Message, psn: int) -> int:
        """The PSN of the next request."""
        return psn_add(message.first_psn, message.last_index + 1) if message.is_read else psn_add(psn, 1)

    def _message_with(self, psn: int) -> Message | None:
        for message in self.messages:
            if message.index_of(psn) <= message.last_index:
                return message
        return None

    def _read_with(self, psn: int) -> Message | None:
        """Only in the first run."""
        first = (self.first_read - self.completed) & self._number_mask
        for message in self.messages[first : first + self.reads]:
            if not message.is_read:
                break
            if message.index_of(psn) <= message.last_index:
                return message
        return None

    def _is_impossible(self, ack: Ack, step: int) -> bool:
        """Whether it speaks of what was never sent, or in a way that this connection did not agree to."""
        if step > self.flight() or (ack.kind in (AckKind.SACK, AckKind.SACK_REST) and not self.sack):
            return True
        if ack.tracked and not self._tracker_fits(ack, step):
            return True
        if ack.kind == AckKind.RESPONSE and step >= 0:
            return step == self.flight() or self.reads == 0 or step < self._ahead(self.response_psn)
        if self._is_front(ack):
            return psn_distance(ack.base, self.next_psn) < 0
        if ack.kind == AckKind.SACK:
            sent = min(max(psn_distance(ack.base, self.next_psn), 0), self.port.page_size)
            return ack.base % self.port.page_size != 0 or ack.lost >> sent != 0
        return ack.kind == AckKind.SACK_REST and psn_distance(ack.base, self.next_psn) < 0

    def _tracker_fits(self, ack: Ack, step: int) -> bool:
        if not self.selective or self.reads == 0 or ack.kind > AckKind.SACK_REST:
            return False
        return (
            step >= self._ahead(self.response_psn)
            and (ack.msn - self.first_read) & self._number_mask <= self.reads
        )

    def _follow_tracker(self, ack: Ack) -> int:
        """Its PSN is that of the first missing response, and its MSN the number of that one's READ."""
        self.reads -= (ack.msn - self.first_read) & self._number_mask
        self.first_read = ack.msn & self._number_mask
        self.response_psn = ack.psn
        return (ack.msn - self.completed) & self._number_mask

    def _track_response(self, result: Progress, psn: int) -> None:
        message = self._read_with(psn)
        result.tracked = self._place_response(result, message, psn)
        if result.tracked:
            result.opens = not self.selective
            self.selective, self.asked_again = True, False
        elif self.selective:
            self.dropped = True

    def _leave_run(self) -> None:
        """Some READs have ended. If they were the last of their run, wait for the next one's responses."""
        if self.reads:
            rest = self.messages[(self.first_read - self.completed) & self._number_mask :]
            if rest[0].is_read:
                return
            first = next(message for message in rest if message.is_read)
            self.first_read, self.response_psn = first.number, first.first_psn
            if self.dropped:
                self._rewind_to(self.oldest_psn, Rewind.ALL)
        if self.selective and self.pending.of_responses:
            self.pending.clear()
        self.selective = self.dropped = False

    def _place_response(self, result: Progress, message: Message | None, psn: int) -> bool:
        """Say where a response goes, in whatever order it comes. False if no message has its PSN."""
        if message is not None and message.is_read:
            result.piece = message.piece(message.index_of(psn), False)
            result.last = message.index_of(psn) == message.last_index
        return message is not None

    def _count_completed(self, msn: int, step: int, reach: int) -> int:
        """The peer's MSN counts them without a look at each, but never past what its ACK can cover."""
        if self.reads:
            most = (self.first_read - self.completed) & self._number_mask
        else:
            most = len(self.messages) - (1 if self.sending else 0)
        claimed = (msn - self.completed) & self._number_mask
        if step == reach:
            return most
        return claimed if step > 0 and claimed <= most else 0

    def _take_response(self, result: Progress, psn: int) -> None:
        message = self.messages[(self.first_read - self.completed) & self._number_mask]
        index = message.index_of(psn)
        result.piece = message.piece(index, False)
        self.response_psn = psn_add(psn, 1)
        self.asked_again = False
        if index == message.last_index:
            result.completed += 1
            self.first_read = (self.first_read + 1) & self._number_mask
            self.reads -= 1

    def _retire(self, result: Progress, now: int, step: int) -> None:
        if result.completed:
            del self.messages[: result.completed]
            self.completed = (self.completed + result.completed) & self._number_mask
        if step == 0:
            return
        passed_cursor = self._ahead(self.cursor) < step
        self.oldest_psn = psn_add(self.oldest_psn, step)
        self.retries = self.rnr_retries = 0
        self._await_answer(now)
        if self.rewind is Rewind.ONE:
            self._rewind_to(self.oldest_psn, Rewind.ALL)
        if passed_cursor or not self.flight():
            self.cursor = self.oldest_psn
        if not self.flight():
            self.rewind = Rewind.NO
            self.pending.clear()

    def _react(self, result: Progress, now: int, ack: Ack, step: int, gap: bool, asks_for_rest: bool) -> None:
        """What an ACK asks for beyond its cumulative part."""
        if AckKind.NAK_INVALID_REQUEST <= ack.kind <= AckKind.NAK_OPERATION:
            self._fail(result, Failure(ack.kind))
        elif self.wait is Wait.RNR:
            pass
        elif ack.kind == AckKind.NAK_RNR:
            if self.rnr_limit != RETRY_FOR_EVER and self.rnr_retries == self.rnr_limit:
                self._fail(result, Failure.RNR_RETRIES_SPENT)
            self.rnr_retries = (self.rnr_retries + 1) & 7
            self.retries = 0
            self.pending.clear()
            self._rewind_to(self.oldest_psn, Rewind.ONE)
            self._wait_for(Wait.RNR, now + self.port.rnr_ticks[ack.rnr_timer])
        elif self.rewind is Rewind.ONE:
            pass
        elif ack.kind == AckKind.NAK_SEQUENCE:
            if step == 0:
                self._spend_retry(result)
            self._rewind_to(self.oldest_psn, Rewind.ALL)
        else:
            if gap:
                # A response that the tracker does not get is no sign that its run goes on.
                untracked = self.selective and self.port.read_records > 0 and not result.tracked
                self._notice_gap(now, ack.kind == AckKind.RESPONSE and not untracked)
            if asks_for_rest and (self.selective or not gap):
                self._follow_rest(ack)

    def _follow_rest(self, ack: Ack) -> None:
        if ack.tracked:
            self._ask_again()
        elif not self._is_hasty(ack):
            ahead = psn_distance(self.oldest_psn, ack.base)
            if 0 <= ahead < min(self.flight(), self.port.window):
                earlier = self.rewind is not Rewind.NO and self._ahead(self.cursor) < ahead
                self._rewind_to(self.cursor if earlier else ack.base, Rewind.ALL)

    def _notice_gap(self, now: int, is_response: bool) -> None:
        if self.selective:
            # The tracker repairs the holes. Only a lost tail is left, if no response follows this ACK.
            if self.wait is Wait.SILENCE or (is_response and self.wait is Wait.RESPONSE_GAP):
                self._await_answer(now)
                self.wait = Wait.SILENCE if is_response else Wait.RESPONSE_GAP
        elif self.asked_again:
            # The old answer is still pouring in, and the new one queues behind it.
            if is_response and self.wait is Wait.SILENCE:
                self._await_answer(now)
        elif not self.sack:
            self._rewind_to(self.oldest_psn, Rewind.ALL)
            self.asked_again = True
        elif self.wait is not Wait.RESPONSE_GAP:
            self._wait_for(Wait.RESPONSE_GAP, now + self.port.response_gap)

    def _ask_again(self) -> None:
        scattered = (self.after_reads - self.first_read) & self._number_mask != self.reads
        extent = Rewind.ALL if scattered and self.port.read_records else Rewind.READS
        self._rewind_to(self.oldest_psn, extent if self.rewind is Rewind.NO else self.rewind)

    def _rewind_to(self, psn: int, extent: Rewind) -> None:
        self.rewind = extent
        self.cursor = psn

    def _fully_backed_off(self) -> bool:
        """Probes are free until their interval has grown to the transport timeout."""
        return not self.sack or (self.timeout != 0 and self.rtt.has_backed_off_to(self._timeout_ticks))

    def _await_answer(self, now: int) -> None:
        interval = self._timeout_ticks if self._fully_backed_off() else 2 * self.rtt.ticks
        self._wait_for(Wait.SILENCE, now + interval)

    def _wait_for(self, wait: Wait, deadline: int) -> None:
        self.wait = wait
        self.deadline = deadline & _TIME_MASK

    def _spend_retry(self, result: Progress) -> None:
        if self.retries == self.retry_limit:
            self._fail(result, Failure.RETRIES_SPENT)
        self.retries += 1

    def _ahead(self, psn: int) -> int:
        """How far past the oldest PSN lies one that is known to be near it."""
        return (psn - self.oldest_psn) & self._near_mask

    def _fail(self, result: Progress, failure: Failure) -> Progress:
        self.state = State.FAILED
        result.failure = failure
        return result
