"""The widths and codes of the congestion cores' numbers."""

from enum import IntEnum
from typing import Final

TIME_BITS: Final = 32
FIRST_TICK: Final = (1 << TIME_BITS) - 256
"""Where a core's clock starts, so that every short test crosses its wrap."""

RATE_BITS: Final = 24
RATE_FRACTION: Final = 12
"""A rate is in 1/4096 byte a tick."""
WINDOW_BITS: Final = 24
UNLIMITED: Final = (1 << 24) - 1
"""The rate and the window that hold nothing back."""
PACKET_BITS: Final = 14
QUEUE_BITS: Final = 24
SHARE_BITS: Final = 16
"""A share, such as DCQCN's alpha, is in 1/65,536."""

SCAN_CYCLES: Final = 4
"""The pacer's scan moves on by one connection in this many cycles."""
MOST_UNANSWERED: Final = 15
"""The grants of one connection that may await their ``sent`` word."""
DEEPEST_DEBT: Final = 1 << 19
"""In bytes: the pacer forgives whatever a connection sends beyond it."""

FADE_TABLE_BITS: Final = 10
FADES: Final = [
    round(2 ** (SHARE_BITS - (step + 0.5) / (1 << FADE_TABLE_BITS))) for step in range(1 << FADE_TABLE_BITS)
]
"""The share that is left after a fraction of a half-life."""
FADED: Final = 16 << SHARE_BITS
"""The half-lives, in 1/65,536, after which nothing is left."""
LAST_STAGE: Final = 31

DIVISOR_BITS: Final = 10
"""The leading bits of a divisor that count."""
RECIPROCAL_BITS: Final = 15
RECIPROCALS: Final = [
    round((1 << DIVISOR_BITS + RECIPROCAL_BITS) / divisor)
    for divisor in range(1 << DIVISOR_BITS - 1, 1 << DIVISOR_BITS)
]

STAMP_BITS: Final = 20
STAMP_VERSION: Final = 1
FEEDBACK_VERSION: Final = 2
DRIFT_BITS: Final = 12
"""LCC's base delay rises by a tick in every 4,096, which is 244 ppm."""
SPAN_BITS: Final = 16
"""A measurement that would span more ticks than these bits hold starts again."""
ARRIVED_BITS: Final = 28
"""They hold the bytes that a port can take in the longest measurement."""
COVERED_BITS: Final = 30
"""They hold the ticks of that measurement for each connection that there can be."""
TRANSIT_BITS: Final = 18
"""Of a one-way delay, and of an RTT."""
ECHO_SHIFT: Final = 2
"""An echoed time leaves out these low bits."""
SMALLEST_CLASS: Final = 7
"""Packets are classed by the bits that their size has beyond these."""
CREEP_BITS: Final = 9
"""The clocks lower a transit time by less than a tick in every 512."""
CALM_ROUNDS: Final = 2
"""The round trips without a queue from which a rate grows by a share of itself."""
GROWTH_DOUBLINGS: Final = 3
PATIENT_ROUNDS: Final = 12
"""Those with a queue after which a sender drains it."""
CROWDED_ROUNDS: Final = 48
"""The same behind a crowded last hop, where a small error in the delay does little harm."""
STEADY_ROUNDS: Final = 3
"""Those of a drain in which the delay does not fall, after which it counts as the path's own."""
MOST_STRETCH: Final = 7
"""The halvings of LCC's gains on the longest paths."""

WAYS: Final = 4
MARKER_TIME_BITS: Final = 24
GAIN_FRACTION: Final = 8
BUDGET_BITS: Final = 27
MEAN_BITS: Final = 5
"""The mean rate of the flows follows the last 32 packets."""
SENDERS_AN_ENTRY: Final = 4
"""The map of senders' QPs holds this many for each entry of the flow table."""
BLOCK_BITS: Final = 3
"""An ACK answers a packet whose PSN differs only in these low bits."""
ZONE_SHIFT: Final = 16
"""From packet to packet of a connection, the bits of the PSN above these move by one at most."""
UNCONFIRMED: Final = 64
"""A sender's QP is forgotten after this many notices with no ACK or REP to confirm it."""
REPLY_WAIT_BITS: Final = 22
"""A REQ awaits its REP for as many ticks as these bits hold."""
TRAIN: Final = 8
"""The most CNPs that one packet draws."""
TOTAL_BITS: Final = 29
"""Of the bytes that a flow has sent."""
YOUNG_ROUNDS: Final = 6
"""A flow that has been held or cut in this many of its sender's increase periods is young no more."""
HOT_SHIFT: Final = 2
"""Until a sender's alpha has had time to fade, PACC takes a CNP to cut four times ``cut_share``."""


class Control(IntEnum):
    NONE = 0
    DCQCN = 1
    LCC = 2


class Event(IntEnum):
    """The input whose word a trace tells of. A ``POLL`` is the core's own look at a connection's timers."""

    POLL = 0
    OPEN = 1
    PACKET = 2
    ANSWER = 3


WAITING_CNPS: Final = 256
"""The first CNPs that may wait for the framer, and likewise the trains that may be under way."""
