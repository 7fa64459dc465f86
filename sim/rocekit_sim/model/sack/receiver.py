"""Out-of-order detection: what a connection's receiver keeps, completes, acknowledges and reports."""

from typing import Final

from rocekit_sim.model.sack.bitmap import Page, below
from rocekit_sim.model.sack.hole_timer import HoleTimer, ticks_left
from rocekit_sim.model.sack.outputs import Ack, Reception
from rocekit_sim.model.sack.port import Port
from rocekit_spec.psn import psn_add, psn_distance
from rocekit_spec.sack.codes import (
    AGES,
    BACKED_OFF,
    PROBED_AGE,
    ROLES,
    SILENT,
    AckKind,
    Admission,
    Role,
    State,
    Verdict,
)

# Compiled, it takes a call to compare an int with an enum's member.
_UNKNOWN: Final = int(Role.UNKNOWN)
_END_RECEIVE: Final = int(Role.END_RECEIVE)
_PROBE: Final = int(Role.PROBE)
_READ: Final = int(Role.READ)


class Receiver:
    """The receiving half of one connection.

    ``pages`` covers every PSN from ``expected_psn`` to ``top``, the highest known to have been sent.
    It is empty whenever nothing is missing. ``heard`` says that a packet has come since the first page last
    repeated its report at the longest interval.
    """

    def __init__(self, port: Port) -> None:
        self.port = port
        self.state = State.CLOSED
        self.sack = False
        self.expected_psn = 0
        self.msn = 0
        self.top = 0
        self.pages: list[Page] = []
        self.timer = HoleTimer(port)
        self.heard = False
        self.nak_sent = False

    def open(self, *, sack: bool, psn: int, msn: int = 0) -> None:
        self._stop(State.OPEN)
        self.sack = sack
        self.expected_psn = psn
        self.msn = msn
        self.timer.level = self.port.reorder_level
        self.timer.calm = 0
        self.nak_sent = False

    def close(self) -> None:
        self._stop(State.CLOSED)

    def on_fault(self) -> None:
        """Backing memory has lost the context."""
        self.open(sack=False, psn=0)
        self.state = State.FAILED

    def on_packet(
        self,
        now: int,
        opcode: int,
        psn: int,
        ack_request: bool = False,
        resent: bool = False,
        span: int = 1,
        admission: Admission = Admission.OK,
        ordered: bool = False,
    ) -> Reception:
        """Judge one request packet. ``span`` is the number of PSNs that a READ request takes.

        An ``ordered`` packet is never accepted early. Past the highest known PSN it asks for a rewind: as a
        mere hole it would have the packets behind it refused in their turn, and so on for ever.
        """
        result = Reception()
        role = ROLES[opcode]
        distance = psn_distance(self.expected_psn, psn)
        if role == _UNKNOWN:
            admission = Admission.INVALID_REQUEST
        self.heard = True

        if self.state is not State.OPEN:
            result.verdict = Verdict.NOT_OPEN
        elif role == _PROBE:
            self._answer_probe(result, now, psn)
        elif distance < 0:
            self._repeat_ack(result, role, resent)
        elif distance == 0 and admission == Admission.OK:
            self._accept_in_order(result, now, role, max(span, 1) if role == _READ else 1, resent)
            if ack_request and role != _READ and not result.acks:
                result.acks.append(self._ack(AckKind.ACK))
        elif distance == 0:
            self._reject(result, admission)
        elif self.sack:
            self._keep_early(result, now, psn, role, resent, admission, ordered)
            if ack_request and result.verdict is Verdict.ACCEPTED:
                result.acks.append(self._ack(AckKind.ACK))
        else:
            result.verdict = Verdict.OUT_OF_ORDER
            if not self.nak_sent:
                result.acks.append(self._ack(AckKind.NAK_SEQUENCE))
            self.nak_sent = True
        return result

    def ticks_to_timer(self, now: int) -> int:
        """How long until ``on_timers`` has something to do; -1 if no timer runs."""
        soonest = -1
        for page in self.pages:
            if page.armed:
                wait = max(ticks_left(page, now) + 1, 0)
                soonest = wait if soonest < 0 else min(soonest, wait)
        return soonest

    def on_timers(self, now: int) -> list[Ack]:
        """The SACKs of all pages whose time has come."""
        acks = []
        for page in self.pages:
            ack = self.on_timer(now, page) if self.is_due(now, page) else None
            if ack is not None:
                acks.append(ack)
        return acks

    def is_due(self, now: int, page: Page) -> bool:
        return page.armed and ticks_left(page, now) < 0

    def on_timer(self, now: int, page: Page) -> Ack | None:
        """Fire a timer that is due. After a long silence, forget all that came early: it will come again."""
        silent = False
        if page is self.pages[0] and page.count >= BACKED_OFF:
            silent, self.heard = not self.heard, False
            if silent and page.count == SILENT:
                self._stop(State.OPEN)
                return None
        age = AGES[page.count]
        lost = self.timer.fire(page, self._edge(page), now, silent)
        if not lost:
            return None
        ack = self._ack(AckKind.SACK, page.base, lost)
        ack.age = age
        return ack

    def grow_towards(self, now: int, psn: int) -> bool:
        """Take in one whole page of holes on the way to ``psn``. False once none is left, or can be had."""
        first = self._first_unknown()
        last = first | (self.port.page_size - 1)
        return psn_distance(last, psn) > 0 and self._extend(now, last)

    def _accept_in_order(self, result: Reception, now: int, role: int, span: int, resent: bool) -> None:
        self.nak_sent = False
        self._complete(result, role >> 1 & 1, 1 if role == _END_RECEIVE else 0)
        psn = self.expected_psn
        self.expected_psn = psn_add(psn, span)
        if self.pages:
            wanted = self._fill_hole(result, now, self.pages[0], psn, resent)
            self._advance(result)
            self.timer.widen(wanted)
            result.acks.append(self._ack(AckKind.ACK))

    def _advance(self, result: Reception) -> None:
        """Move the expected PSN over what has arrived, and return the pages that it leaves behind."""
        size = self.port.page_size
        while self.pages:
            page = self.pages[0]
            start = psn_distance(page.base, self.expected_psn)
            if start < size:
                page.low |= below(start)
                arrived = page.low | page.high
                stop = (arrived & ~(arrived + 1)).bit_length()
                ends = page.high & below(stop) & ~below(start)
                if ends:
                    self._complete(result, ends.bit_count(), (ends & page.low).bit_count())
                self.expected_psn = psn_add(page.base, stop)
                if stop < self._edge(page):
                    return
            self.pages.pop(0)
            self.port.pool.give_back(1)

    def _keep_early(
        self,
        result: Reception,
        now: int,
        psn: int,
        role: int,
        resent: bool,
        admission: Admission,
        ordered: bool,
    ) -> None:
        jump = psn_distance(self._first_unknown(), psn)
        was_hole = jump < 0
        if not was_hole and (ordered or not self._make_room(now, psn)):
            result.verdict = Verdict.REFUSED
            if not self.nak_sent:
                self._report_rest(result, ordered)
            return
        size = self.port.page_size
        page = self.pages[psn_distance(self.pages[0].base, psn) // size]
        wanted = 0
        if role == _READ:
            result.verdict = Verdict.OUT_OF_ORDER
        elif page.has(psn % size):
            self._repeat_ack(result, role, resent)
        elif ordered:
            result.verdict = Verdict.OUT_OF_ORDER
        elif admission != Admission.OK:
            result.verdict = Verdict.NOT_ADMITTED
        else:
            if was_hole:
                wanted = self._fill_hole(result, now, page, psn, resent)
            page.mark(psn % size, role)
        # After a jump into a new page's first slot, the holes all lie in earlier pages.
        if not was_hole and ((jump > 0 and psn % size > 0) or not page.has(psn % size)):
            self.timer.open_holes(page, self._edge(page), now)
        page.armed = page.missing_before(self._edge(page)) != 0
        self.timer.widen(wanted)

    def _answer_probe(self, result: Reception, now: int, psn: int) -> None:
        result.verdict = Verdict.PROBE
        if not self.sack:
            return
        is_current = psn_distance(self.expected_psn, psn) >= 0
        jump = psn_distance(self._first_unknown(), psn)
        # As holes, a long tail would fill more pages than the sender has places for their reports.
        if not is_current or jump < 0 or (jump < self.port.page_size and self._make_room(now, psn)):
            result.acks.append(self._ack(AckKind.ACK))
        else:
            age = PROBED_AGE if self.nak_sent else 0
            self._report_rest(result)
            result.acks[-1].age = age
        if is_current:
            for page in self.pages:
                repeated = page.reported == self._edge(page)
                if not repeated:
                    self.timer.report_all(page, self._edge(page), now)
                if page.armed:
                    result.acks.append(self._ack(AckKind.SACK, page.base, page.missing_before(page.reported)))
                    result.acks[-1].age = PROBED_AGE if repeated else 0

    def _reject(self, result: Reception, admission: Admission) -> None:
        result.verdict = Verdict.NOT_ADMITTED
        ack = self._ack(AckKind(admission))
        result.acks.append(ack)
        self.nak_sent = True
        if admission == Admission.NOT_READY:
            ack.rnr_timer = self.port.rnr_timer
        else:
            result.failed = True
            self._stop(State.FAILED)

    def _repeat_ack(self, result: Reception, role: int, resent: bool) -> None:
        result.verdict = Verdict.DUPLICATE
        if role != _READ:
            result.acks.append(self._ack(AckKind.ACK))
            if self.sack and not resent:
                # An original that its own resend has overtaken was later than any window so far.
                self.timer.widen(self.timer.level + 1)

    def _report_rest(self, result: Reception, ordered: bool = False) -> None:
        base = self._first_unknown()
        # So young a hole may not be reported yet. Ordered packets that came again before it would be lost.
        if ordered and psn_distance(self.expected_psn, base) <= self.port.page_size:
            base = self.expected_psn
        result.acks.append(self._ack(AckKind.SACK_REST, base))
        self.nak_sent = True

    def _fill_hole(self, result: Reception, now: int, page: Page, psn: int, resent: bool) -> int:
        """Returns the level of reorder window that this arrival calls for."""
        offset = psn % self.port.page_size
        result.reordered = offset >= page.reported
        return 0 if resent else self.timer.level_for_late(page, offset, now)

    def _make_room(self, now: int, psn: int) -> bool:
        """Cover every PSN up to ``psn``. The caller updates the timer of the last page."""
        port = self.port
        distance = psn_distance(self.expected_psn, psn)
        pages_ahead = (self.expected_psn % port.page_size + distance) // port.page_size
        if distance >= port.window or pages_ahead >= port.pages_per_connection:
            return False
        while self.grow_towards(now, psn):
            pass
        if not self._open_last_page():
            return False
        self.top = psn
        return True

    def _extend(self, now: int, last: int) -> bool:
        if not self._open_last_page():
            return False
        self.top = last
        self.timer.open_holes(self.pages[-1], self.port.page_size, now)
        return True

    def _open_last_page(self) -> bool:
        """See that the last page has a slot for the first unknown PSN."""
        first = self._first_unknown()
        offset = first % self.port.page_size
        if self.pages and offset != 0:
            return True
        if not self.port.pool.take():
            return False
        page = Page(first - offset)
        page.low = below(offset)
        self.pages.append(page)
        return True

    def _first_unknown(self) -> int:
        return psn_add(self.top, 1) if self.pages else self.expected_psn

    def _edge(self, page: Page) -> int:
        return min(psn_distance(page.base, self.top) + 1, self.port.page_size)

    def _complete(self, result: Reception, messages: int, receives: int) -> None:
        self.msn = psn_add(self.msn, messages)
        result.messages += messages
        result.receives += receives

    def _ack(self, kind: AckKind, base: int = 0, lost: int = 0) -> Ack:
        if kind is AckKind.ACK and self.pages:
            # A SACK that names nothing says that all before its base has left the network.
            return Ack(AckKind.SACK, self.expected_psn, self.msn, self._first_unknown())
        return Ack(kind, self.expected_psn, self.msn, base, lost)

    def _stop(self, state: State) -> None:
        self.port.pool.give_back(len(self.pages))
        self.pages.clear()
        self.state = state
