"""Retransmission attributes: from a PSN back to its work request, offset, length and opcode."""

from typing import Final

from rocekit_sim.model.sack.outputs import Piece
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import PACKET_OPCODES, Work

_OPCODES: Final = bytes(PACKET_OPCODES)


class Message:
    """A work request that has been given its PSNs."""

    def __init__(self, number: int, work: Work, length: int, cookie: int, first_psn: int, mtu: int) -> None:
        self.number = number
        self.work = int(work)
        self.is_read = self.work >= Work.READ
        self.length = length
        self.cookie = cookie
        self.first_psn = first_psn
        self.mtu = mtu
        self.last_index = max(length - 1, 0) // mtu

    def index_of(self, psn: int) -> int:
        return (psn - self.first_psn) & PSN_MASK

    def opcode(self, index: int) -> int:
        return _OPCODES[4 * self.work + (2 if index == self.last_index else 0) + (0 if index else 1)]

    def piece(self, index: int, whole_rest: bool) -> Piece:
        offset = index * self.mtu
        rest = self.length - offset
        return Piece(self.number, self.cookie, offset, rest if whole_rest else min(rest, self.mtu))


class PendingReports:
    """The few pages of lost packets that a sender remembers. What finds no place is reported again.

    They are all of requests, or all ``of_responses``.
    """

    def __init__(self, places: int) -> None:
        self.bases = [0] * places
        self.masks = [0] * places
        self.waiting = False
        self.of_responses = False

    def add(self, base: int, lost: int, of_responses: bool) -> None:
        """Merge with a report of the same page, else take the first free place."""
        if self.waiting and of_responses != self.of_responses:
            return
        self.of_responses = of_responses
        place = -1
        for index in range(len(self.masks) - 1, -1, -1):
            if self.masks[index] == 0:
                place = index
            elif self.bases[index] == base:
                place = index
                break
        if place >= 0 and lost:
            self.bases[place] = base
            self.masks[place] |= lost
            self.waiting = True

    def has_place(self, base: int) -> bool:
        return 0 in self.masks or base in self.bases

    def pop(self) -> int:
        """Remove and return the first PSN of the first report. There must be one."""
        index = 0
        while self.masks[index] == 0:
            index += 1
        mask = self.masks[index]
        self.masks[index] = mask & (mask - 1)
        self.waiting = any(self.masks)
        return self.bases[index] + (mask & -mask).bit_length() - 1

    def clear(self) -> None:
        if self.waiting:
            self.masks = [0] * len(self.masks)
            self.waiting = False
