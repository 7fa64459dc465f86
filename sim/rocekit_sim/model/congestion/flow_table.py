"""The flows of a switch's port: where each is kept, and how fast it is."""

from typing import Final

from mypy_extensions import i64

from rocekit_sim.model.congestion.arithmetic import FULL, WHOLE, quotient
from rocekit_spec.congestion import codes

UNKNOWN: Final = -1
TIME_MASK: Final[i64] = (1 << codes.MARKER_TIME_BITS) - 1
_WAYS: Final[i64] = codes.WAYS
_MOST_TOTAL: Final[i64] = (1 << codes.TOTAL_BITS) - 1
_UNEXPIRED: Final[i64] = (1 << codes.MARKER_TIME_BITS) - (1 << codes.SPAN_BITS - 1)


def fold(signature: i64, rows: i64) -> i64:
    """The row of a signature. QPs and PSNs spread over the rows whatever their stride."""
    row: i64 = 0
    rest = signature & 0xFFFFFF
    while rest:
        row ^= rest % rows
        rest //= rows
    return row


class Entry:
    """``total`` is the bytes since its last long silence, and ``rate`` is -1 until it has been measured.

    A round is a notice that comes at least ``hold_from`` after the last. ``rounds`` counts those since that
    silence, and the flow is ``cooled`` once it has had any.
    """

    def __init__(self, slot: i64) -> None:
        self.slot = slot
        self.signature: i64 = UNKNOWN
        self.expires: i64 = 0
        self.began: i64 = 0
        self.bytes: i64 = 0
        self.total: i64 = 0
        self.rate: i64 = UNKNOWN
        self.rounds: i64 = 0
        self.cooled = False
        self.notified = False
        self.may_hold = False
        self.last_cnp: i64 = 0
        self.alpha: i64 = 0


class FlowTable:
    """Four ways. An entry stays until a new flow finds that it has been silent for ``max_age``."""

    def __init__(self, entries: int, registers: dict[str, int]) -> None:
        self.entries = [Entry(slot) for slot in range(entries)]
        self._rows: i64 = entries // codes.WAYS
        self._max_age: i64 = registers["max_age"]
        self._span: i64 = registers["span"]

    def on_packet(self, now: i64, signature: i64, size: i64) -> Entry | None:
        first = fold(signature, self._rows) * _WAYS
        spare: i64 = UNKNOWN
        for slot in range(first, first + _WAYS):
            entry = self.entries[slot]
            silent = now - entry.expires & TIME_MASK < _UNEXPIRED
            if entry.signature == signature:
                self._measure(entry, now, silent, size)
                return entry
            if spare == UNKNOWN and (entry.signature == UNKNOWN or silent):
                spare = slot
        if spare == UNKNOWN:
            return None
        entry = self.entries[spare]
        entry.signature, entry.cooled, entry.notified, entry.may_hold = signature, False, False, False
        self._measure(entry, now, True, size)
        return entry

    def _measure(self, entry: Entry, now: i64, restarts: bool, size: i64) -> None:
        entry.expires = now + self._max_age
        if restarts:
            entry.began, entry.bytes, entry.total, entry.rounds, entry.rate = now, 0, 0, 0, UNKNOWN
            return
        entry.total = min(entry.total + size, _MOST_TOTAL)
        entry.bytes = min(entry.bytes + size, FULL)
        elapsed = now - entry.began & WHOLE
        if elapsed - self._span & WHOLE <= WHOLE >> 1:
            entry.rate = quotient(entry.bytes, elapsed)
            entry.began, entry.bytes = now, 0
