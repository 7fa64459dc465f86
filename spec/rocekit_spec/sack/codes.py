"""The codes in the controller's streams, and the tables that both the model and the hardware read."""

from enum import IntEnum
from typing import Final

from rocekit_spec.wire import ATOMICS, CONSUMES_RECEIVE, ENDS_MESSAGE, RC_REQUESTS, READS, Opcode

PROBE_OPCODE: Final = 0xC1
"""A request with no payload, in the manufacturer-specific range."""

MAX_MESSAGE_BYTES: Final = 0x40000000
RETRY_FOR_EVER: Final = 7
PROBED_RETRIES: Final = 4
"""The retries that are spent on probes. Later ones go back N."""

# A page's ``count``. From REPORTED on it goes up with each repeat, and past BACKED_OFF only in silence.
TIMING: Final = 0
TIMING_WITH_YOUNGER: Final = 1
REPORTED: Final = 2
BACKED_OFF: Final = 8
SILENT: Final = 15

REPEAT_SHIFTS: Final[list[int]] = [min(max(count - REPORTED - 1, 0), 5) for count in range(SILENT + 1)]
"""By a page's count: how often the interval to its next report has doubled."""
AGES: Final[list[int]] = [0 if count < REPORTED else REPEAT_SHIFTS[count] + 1 for count in range(SILENT + 1)]
"""By a page's count: the age of the report that ends that interval."""
LAST_AGE: Final = 6
"""The age of a report at the longest interval."""
PROBED_AGE: Final = 7
"""The age of a report that only a probe has made the receiver repeat."""


class State(IntEnum):
    """Of one half of a connection."""

    CLOSED = 0
    OPEN = 1
    FAILED = 2


class Admission(IntEnum):
    """The endpoint's judgement of a packet. Each refusal has the code of the NAK that it draws."""

    OK = 0
    NOT_READY = 4
    INVALID_REQUEST = 5
    ACCESS_ERROR = 6
    OPERATION_ERROR = 7


class AckKind(IntEnum):
    """What a word of ``ack`` or ``peer_ack`` says."""

    ACK = 0
    SACK = 1
    SACK_REST = 2
    NAK_SEQUENCE = 3
    NAK_RNR = 4
    NAK_INVALID_REQUEST = 5
    NAK_ACCESS = 6
    NAK_OPERATION = 7
    RESPONSE = 8


class Verdict(IntEnum):
    """What the receiver has made of a packet."""

    ACCEPTED = 0
    DUPLICATE = 1
    REFUSED = 2
    OUT_OF_ORDER = 3
    NOT_ADMITTED = 4
    NOT_OPEN = 5
    PROBE = 6


class Role(IntEnum):
    """What a packet is to the receiver. The low two bits of all but the probe are its bitmap mark."""

    UNKNOWN = 0
    PART = 1
    END = 2
    END_RECEIVE = 3
    PROBE = 4
    READ = 6


class Work(IntEnum):
    """The operation of a work request."""

    SEND = 0
    SEND_WITH_IMMEDIATE = 1
    SEND_WITH_INVALIDATE = 2
    WRITE = 3
    WRITE_WITH_IMMEDIATE = 4
    READ = 5
    COMPARE_SWAP = 6
    FETCH_ADD = 7


class SendKind(IntEnum):
    """What the sender has made of a grant."""

    NOTHING = 0
    NEW = 1
    RESEND = 2
    PROBE = 3


class Failure(IntEnum):
    """Why a sender has stopped."""

    NONE = 0
    RETRIES_SPENT = 1
    RNR_RETRIES_SPENT = 2
    MESSAGE_TOO_LONG = 3
    MEMORY = 4
    REMOTE_INVALID_REQUEST = 5
    REMOTE_ACCESS = 6
    REMOTE_OPERATION = 7
    WRONG_MSN = 8


class Action(IntEnum):
    """What a ``command`` does to one half of a connection."""

    QUERY = 0
    OPEN = 1
    CLOSE = 2


class Half(IntEnum):
    """The side of a connection that a ``command`` is for."""

    RECEIVER = 0
    SENDER = 1


class Cause(IntEnum):
    """The event that a sender's progress word or trace word tells of."""

    WORK = 0
    GRANT = 1
    ACK = 2
    TIMER = 3
    COMMAND = 4
    FAULT = 5


class Commit(IntEnum):
    """The event that a receiver's trace word tells of."""

    NONE = 0
    PACKET = 1
    GROWTH = 2
    TIMER = 4
    COMMAND = 5
    FAULT = 6


class Wait(IntEnum):
    """What the sender's one deadline is for."""

    SILENCE = 0
    PROBE_GRANT = 1
    RNR = 2
    RESPONSE_GAP = 3


class Rewind(IntEnum):
    NO = 0
    ALL = 1
    READS = 2
    ONE = 3


def _role(opcode: int) -> Role:
    if opcode in READS | ATOMICS:
        return Role.READ
    if opcode in CONSUMES_RECEIVE:
        return Role.END_RECEIVE
    if opcode in ENDS_MESSAGE:
        return Role.END
    if opcode in RC_REQUESTS:
        return Role.PART
    return Role.PROBE if opcode == PROBE_OPCODE else Role.UNKNOWN


ROLES: Final[list[int]] = [int(_role(opcode)) for opcode in range(256)]
"""By BTH opcode. An atomic has the role of a READ: it runs only in order, and its response is its ACK."""


def _opcodes(family: str, ending: str = "") -> list[int]:
    names = ["MIDDLE", "FIRST", f"LAST{ending}", f"ONLY{ending}"]
    return [int(Opcode[f"{family}_{name}"]) for name in names]


PACKET_OPCODES: Final[list[int]] = [
    *_opcodes("SEND"),
    *_opcodes("SEND", "_WITH_IMMEDIATE"),
    *_opcodes("SEND", "_WITH_INVALIDATE"),
    *_opcodes("WRITE"),
    *_opcodes("WRITE", "_WITH_IMMEDIATE"),
    *[int(Opcode.READ_REQUEST)] * 4,
    *[int(Opcode.COMPARE_SWAP)] * 4,
    *[int(Opcode.FETCH_ADD)] * 4,
]
"""The BTH opcode at ``4 * work + 2 * is_last + is_first``."""

RNR_WAITS_NS: Final[list[int]] = [
    655_360_000,
    10_000,
    *[(30_000 if code % 2 else 20_000) << (code // 2 - 1) for code in range(2, 32)],
]
"""InfiniBand's RNR timer codes: 655.36 ms, then 0.01, 0.02, 0.03, 0.04, 0.06, 0.08 and so to 491.52 ms."""

TIMEOUTS_NS: Final[list[int]] = [4096 << code for code in range(32)]
"""InfiniBand's transport timeout codes. Code 0 means no timeout."""
