"""Constrained-random words for every input of the controller, aimed by the state of the model."""

import itertools
import random
from collections.abc import Iterator, Sequence

from rocekit.controller.reference import Output, Reference
from rocekit_spec.psn import PSN_MASK, psn_distance
from rocekit_spec.sack.codes import (
    MAX_MESSAGE_BYTES,
    PROBE_OPCODE,
    PROBED_AGE,
    AckKind,
    Action,
    Half,
    State,
    Work,
)
from rocekit_spec.sack.parameters import ControllerParameters
from rocekit_spec.sack.streams import SEQUENCE_BITS
from rocekit_spec.wire import RC_REQUESTS

_OPCODES = [*sorted(RC_REQUESTS) * 2, *[PROBE_OPCODE] * 2]
_ACK_KINDS = [
    *[AckKind.ACK, AckKind.SACK, AckKind.RESPONSE] * 6,
    *[AckKind.SACK_REST, AckKind.NAK_SEQUENCE] * 2,
    AckKind.NAK_RNR,
]


def hasty_settings(path_window: int = 0) -> dict[str, int]:
    """For ``ControllerSettings``: times so short that every timer fires in a brief run."""
    times = {"reorder_min_ns": 3, "reorder_max_ns": 50, "repeat_ns": 30, "initial_rtt_ns": 12}
    times |= {"response_gap_ns": 5, "poll_ns": 6, "queued_rtt_ns": 12}
    return {name: ticks * 256 for name, ticks in times.items()} | {
        "max_reads": 3,
        "ack_interval": 4,
        "path_window": path_window,
    }


class Stimulus:
    """Most words are nearly right, a few are nonsense, and none waits for the answer to another."""

    def __init__(
        self,
        model: Reference,
        parameters: ControllerParameters,
        connections: Sequence[int],
        rng: random.Random,
        halves: Sequence[Half] = tuple(Half),
    ) -> None:
        self._halves = halves
        self._model = model
        self._parameters = parameters
        self._connections = connections
        self._rng = rng
        self._connection = connections[0]

    def opening(self) -> Iterator[Output]:
        for connection in self._connections:
            self._connection = connection
            for half in self._halves:
                yield self._command(half, Action.OPEN)

    def next(self) -> Output:
        rng = self._rng
        if rng.random() < 0.3:
            self._connection = rng.choice(self._connections)
        half = rng.choice(self._halves)
        end = (self._model.receiver if half == Half.RECEIVER else self._model.sender)(self._connection)
        if rng.random() < (0.003 if end.state == State.OPEN else 0.2):
            return self._command(half, rng.choice([Action.OPEN, Action.OPEN, rng.randrange(4)]))
        if half == Half.RECEIVER:
            return self._packet()
        choice = rng.random()
        if choice < (0.5 if self._model.sender(self._connection).wants_work() else 0.03):
            return self._work()
        return self._word("grant", fills=self._mostly(0, 1, 0.1)) if rng.random() < 0.65 else self._ack()

    def run_of_sends(self) -> Iterator[Output]:
        """Work, grants and true ACKs for one sender, to be offered at once, with a few wild words between."""
        rng, self._connection = self._rng, self._rng.choice(self._connections)
        sender = self._model.sender(self._connection)
        if sender.state != State.OPEN or sender.flight() > 4 * self._parameters.window or rng.random() < 0.03:
            yield self._command(Half.SENDER, Action.OPEN)
            return
        steps = sorted(rng.randint(0, sender.flight()) for _ in range(rng.randrange(4)))
        for step in steps:
            psn = sender.oldest_psn + step
            whole = sum(message.index_of(psn) > message.last_index for message in sender.messages if step > 0)
            front = {"kind": AckKind.SACK, "base": psn + rng.randrange(3)} if rng.random() < 0.2 else {}
            yield self._word("peer_ack", psn=psn, msn=sender.completed + whole, **front)
        for _ in range(rng.randrange(4)):
            yield self._word(
                "work",
                opcode=self._mostly(rng.randrange(Work.READ), Work.READ, 0.03),
                length=rng.randint(0, sender.mtu * rng.choice([1, 1, 1, 4])),
                cookie=rng.getrandbits(16),
            )
        for _ in range(rng.randrange(6)):
            yield self._word("grant", fills=self._mostly(0, 1, 0.1))
        if rng.random() < 0.3:
            yield rng.choice([self._ack, self._ack, self._work])()

    def _command(self, half: Half, action: int) -> Output:
        rng = self._rng
        return self._word(
            "command",
            half=half,
            action=action,
            sack=rng.random() < 0.8,
            psn=self._mostly(-rng.randrange(40), rng.getrandbits(24), 0.5),
            msn=self._mostly(-rng.randrange(8), rng.getrandbits(24), 0.5),
            mtu=rng.randrange(8),
            timeout=self._mostly(rng.randrange(4), rng.randrange(32), 0.2),
            retry_limit=rng.randrange(8),
            rnr_limit=rng.randrange(8),
            selective=rng.getrandbits(1),
        )

    def _packet(self) -> Output:
        rng, receiver = self._rng, self._model.receiver(self._connection)
        size, window = self._parameters.page_size, self._parameters.window
        top = receiver.top if receiver.pages else receiver.expected_psn
        psn = rng.choice(
            [
                *[receiver.expected_psn] * 3,
                receiver.expected_psn + rng.randint(-2, 4),
                receiver.expected_psn + rng.randrange(2 * size),
                top + rng.randint(-size, 2),
                self._mostly(top + 1, receiver.expected_psn + window + rng.randint(-size, 1), 0.1),
            ]
        )
        return self._word(
            "descriptor",
            psn=self._mostly(psn, rng.getrandbits(24)),
            opcode=self._mostly(rng.choice(_OPCODES), rng.getrandbits(8)),
            ack_request=rng.getrandbits(1),
            resent=rng.getrandbits(1),
            admission=self._mostly(self._mostly(0, 4, 0.05), rng.getrandbits(3)),
            ordered=self._mostly(0, 1, 0.1),
            span=self._mostly(rng.randrange(2 * size), rng.getrandbits(rng.randrange(1, 23)), 0.1),
            tag=rng.getrandbits(self._parameters.tag_bits),
        )

    def _work(self) -> Output:
        rng, sender = self._rng, self._model.sender(self._connection)
        work, mtu = rng.choice(list(Work)), sender.mtu
        length = max(rng.choice([0, 1, 1, 2, 3, 9]) * mtu + rng.choice([-1, 0, 1, rng.randrange(mtu)]), 0)
        length = self._mostly(length, MAX_MESSAGE_BYTES + rng.choice([-mtu, 0, 1, MAX_MESSAGE_BYTES - 1]))
        number = sender.completed + len(sender.messages)
        return self._word(
            "work",
            opcode=work,
            length=8 if work > Work.READ else length,
            cookie=rng.getrandbits(16),
            numbered=rng.getrandbits(1),
            sequence=self._mostly(number, rng.getrandbits(SEQUENCE_BITS), 0.2) % (1 << SEQUENCE_BITS),
        )

    def _ack(self) -> Output:
        rng, sender, size = self._rng, self._model.sender(self._connection), self._parameters.page_size
        kind = self._mostly(rng.choice(_ACK_KINDS), rng.getrandbits(4), 0.02)
        flight = sender.flight()
        step = rng.choice([0, 0, 1, flight, rng.randint(0, flight), rng.randint(-2, flight + 1)])
        psn = sender.oldest_psn + step
        tracks = sender.selective and sender.reads > 0
        stray = 0 if self._parameters.read_records else 0.01
        tracked = rng.random() < (0.6 if tracks and kind <= AckKind.SACK_REST else stray)
        if (kind == AckKind.RESPONSE or tracked) and sender.reads and rng.random() < 0.8:
            psn = sender.response_psn + (rng.choice([0, 1, rng.randrange(12)]) if tracks else 0)
        if self._parameters.read_records and sender.reads:
            psn = self._near_responses(kind, psn, tracked)
            step = 1 if tracked else step
        whole = sum(message.index_of(psn) > message.last_index for message in sender.messages if step > 0)
        is_honest = tracked and self._parameters.read_records
        base = sender.oldest_psn + rng.randint(-1, min(flight, self._parameters.window + size))
        is_front = rng.random() < 0.25
        if kind == AckKind.SACK and not is_front:
            base = self._mostly(base - base % size, base)
        sent = 0 if is_front else min(max(sender.oldest_psn + flight - base, 0), size)
        scattered = rng.getrandbits(self._mostly(sent, size, 0.05)) & rng.getrandbits(size)
        return self._word(
            "peer_ack",
            kind=kind,
            psn=psn if is_honest else self._mostly(psn, rng.getrandbits(24)),
            msn=sender.completed + (whole if is_honest else self._mostly(whole, rng.randrange(4), 0.03)),
            base=self._mostly(base, rng.getrandbits(24)),
            lost=(1 << sent) - 1 if rng.random() < 0.25 else scattered,
            rnr_timer=self._mostly(1, rng.getrandbits(5), 0.1),
            tag=rng.getrandbits(self._parameters.tag_bits),
            age=self._mostly(0, rng.choice([1, 2, PROBED_AGE, rng.getrandbits(3)]), 0.4),
            tracked=tracked,
        )

    def _near_responses(self, kind: int, psn: int, tracked: bool) -> int:
        """With ``read_records`` the tracker is trusted: its acks stay within the first run of READs."""
        rng, sender = self._rng, self._model.sender(self._connection)
        if not tracked:
            return psn + (rng.choice([0, 0, 0, 1, 2, 5]) if kind == AckKind.RESPONSE else 0)
        run = list(itertools.takewhile(lambda message: message.is_read, sender.messages[: sender.reads]))
        left = psn_distance(sender.response_psn, run[-1].first_psn + run[-1].last_index + 1)
        return sender.response_psn + rng.choice([0, min(1, left), rng.randint(0, left), left])

    def _mostly(self, usual: int, rare: int, chance: float = 0.01) -> int:
        return rare if self._rng.random() < chance else usual

    def _word(self, stream: str, **fields: int) -> Output:
        fields |= {name: fields[name] & PSN_MASK for name in ("psn", "msn", "base") if name in fields}
        return stream, self._model.layouts[stream].pack(connection=self._connection, **fields)
