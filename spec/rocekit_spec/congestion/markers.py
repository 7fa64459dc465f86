"""The settings of PACC and NetCC."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from rocekit_spec.congestion.codes import (
    BUDGET_BITS,
    GAIN_FRACTION,
    QUEUE_BITS,
    RATE_BITS,
    RATE_FRACTION,
    SHARE_BITS,
    SPAN_BITS,
    TOTAL_BITS,
)
from rocekit_spec.congestion.parameters import LinkParameters
from rocekit_spec.congestion.settings import (
    LINK_RATE,
    RATE,
    TUNED_RTT_NS,
    Settings,
    Slot,
    plain_slot,
    share_slot,
    time_slot,
)
from rocekit_spec.wire import CNP_DSCP, CNP_PRIORITY

SHORTEST_WAIT = 16
"""In ticks. What a packet changes must be in RAM before any wait that it starts is over."""

_SLOW_BPS = 20e9
_MOST_SLOWNESS = 10
_WHOLE = 1 << SHARE_BITS
_GAIN_UNIT = 1 << RATE_FRACTION + GAIN_FRACTION
_GAIN = "2^-20 a tick"
_CAPACITY = "round(period / tick_ns) * tick_ns * link_mbps / 8000"
_TIMES = [
    *("period", "span", "hold_off", "cut_period", "storm_time", "untracked_time", "max_age", "answer_time"),
    *("hold_from", "hold_late", "hold_until", "release_gap", "mark_lag"),
]
_MOST_QUEUES = {
    "target": 4_000_000,
    "young_queue": 8_000_000,
    "alarm_queue": 12_000_000,
    "storm_queue": 16_000_000,
}
"""However long and fast the path, the default thresholds keep their order within a queue's 24 bits."""
_SILENT_RTTS = 4
_PERIOD_POWER = 0.45


@dataclass(frozen=True, kw_only=True)
class MarkerSettings(Settings):
    """What the two share. ``cut_period`` is the senders', and ``hold_until`` nearly their increase period."""

    period: int = 10_000
    span: int = 5000
    target: int = 100_000
    drain_time: int = 110_000
    drain_limit: float = 0.55
    selectivity: float = 0.96
    young_bytes: int = 32_000_000
    young_queue: int = 120_000
    overload: float = 0.14
    fast_share: float = 0.125
    hold_off: int = 14_000
    cut_period: int = 4000
    hold_from: int = 200_000
    hold_late: int = 285_000
    hold_until: int = 298_000
    hold_load: float = 0.98
    release_gap: int = 24_000
    alarm_queue: int = 350_000
    alarm_load: float = 0.85
    storm_queue: int = 1_400_000
    storm_time: int = 16_000_000
    untracked_time: int = 2_000_000
    max_age: int = 200_000
    answer_time: int = 32_000
    mark_lag: int = 26_000
    cnp_dscp: int = CNP_DSCP
    cnp_priority: int = CNP_PRIORITY

    SCALING: ClassVar[dict[str, tuple[float, float]]] = {
        **dict.fromkeys(["span", "drain_time", "answer_time", "mark_lag"], (0, 1)),
        **dict.fromkeys(_MOST_QUEUES, (1, 1)),
        # On a long path, a flow that sends in rare bursts is caught only by the alarm.
        "alarm_queue": (1, 0.75),
        "young_bytes": (1, 0),
        # The senders' timers do not grow with the RTT, and a flow must get several CNPs between two rings.
        "hold_off": (0, 0.25),
    }
    SLOTS: ClassVar[dict[str, Slot]] = {
        "period": time_slot("period", SPAN_BITS, "ticks between two budgets", SHORTEST_WAIT),
        "span": time_slot(
            "span", SPAN_BITS - 1, "ticks that a flow's measurement spans, at least", SHORTEST_WAIT
        ),
        "target": plain_slot("target", QUEUE_BITS, "the queue, in bytes, above which the budget is spent"),
        "excess_gain": Slot(
            "period",
            17,
            "budget for a byte of excess, in 1/256 of a rate's unit",
            _GAIN,
            "round(2**20 / round(period / tick_ns))",
        ),
        "queue_gain": Slot(
            "drain_time",
            17,
            "budget for a byte over the target, likewise",
            _GAIN,
            "round(2**20 * tick_ns / drain_time)",
        ),
        "drain_limit": Slot(
            "drain_limit",
            BUDGET_BITS - 2,
            "the most that the queue adds, as a rate",
            RATE,
            f"round(drain_limit * {LINK_RATE})",
        ),
        "selectivity": Slot(
            "selectivity",
            9,
            "only flows with this many 256ths of the mean rate are cut",
            "1/256",
            "round(selectivity * 256)",
        ),
        "young_bytes": plain_slot("young_bytes", TOTAL_BITS, "a flow is young until it has sent these bytes"),
        "young_queue": plain_slot("young_queue", QUEUE_BITS, "the queue up to which young flows are spared"),
        "capacity": Slot(
            "period", 24, "the bytes that the link carries in a period", "bytes", f"round({_CAPACITY})"
        ),
        "overload_bytes": Slot(
            "overload",
            24,
            "young flows are spared up to this many bytes more",
            "bytes",
            f"round(overload * {_CAPACITY})",
        ),
        "fast_rate": Slot(
            "fast_share", RATE_BITS, "a flow over this rate is fast", RATE, f"round(fast_share * {LINK_RATE})"
        ),
        "hold_off": time_slot("hold_off", SPAN_BITS, "ticks between a flow's CNPs", SHORTEST_WAIT),
        "cut_period": time_slot("cut_period", 12, "ticks between a sender's cuts, at least", SHORTEST_WAIT),
        "hold_from": time_slot(
            "hold_from", 18, "ticks after a CNP from which its flow is held", SHORTEST_WAIT
        ),
        "hold_late": time_slot("hold_late", 18, "ticks likewise, for a fast flow", SHORTEST_WAIT),
        "hold_until": time_slot("hold_until", 18, "ticks after which its sender has sped up anyway"),
        "hold_bytes": Slot(
            "hold_load",
            24,
            "flows are held while a period brings more bytes than this",
            "bytes",
            f"round(hold_load * {_CAPACITY})",
        ),
        "release_gap": time_slot("release_gap", SPAN_BITS, "ticks between two held flows' releases"),
        "alarm_queue": plain_slot(
            "alarm_queue", QUEUE_BITS, "above this queue, cut_period replaces hold_off"
        ),
        "alarm_bytes": Slot(
            "alarm_load",
            24,
            "flows are cut only while a period brings more than this",
            "bytes",
            f"round(alarm_load * {_CAPACITY})",
        ),
        "storm_queue": plain_slot("storm_queue", QUEUE_BITS, "a queue above this starts a storm"),
        "storm_time": time_slot("storm_time", 22, "ticks for which it lasts"),
        "untracked_time": time_slot(
            "untracked_time", 20, "ticks of slowing flows with no entry, after a queue"
        ),
        "max_age": time_slot("max_age", SPAN_BITS - 1, "ticks of silence that free an entry", SHORTEST_WAIT),
        "answer_time": time_slot(
            "answer_time", SPAN_BITS, "ticks that an ACK may take, beyond the queue's delay"
        ),
        "mark_lag": time_slot(
            "mark_lag", SPAN_BITS, "ticks of the queue's delay that a first mark is waited for"
        ),
        "byte_time": Slot(
            "period",
            17,
            "the ticks that a byte takes, in 1/65,536",
            "1/65,536 tick",
            "min(round(65536 * 8000 / (link_mbps * tick_ns)), 131071)",
        ),
        "cnp_dscp": plain_slot("cnp_dscp", 6, "of a CNP", "code"),
        "cnp_priority": plain_slot("cnp_priority", 3, "of a CNP with a VLAN tag", "code"),
    }

    @classmethod
    def suited(cls, link: LinkParameters, base_rtt_ns: int = TUNED_RTT_NS, **changes: float) -> Self:
        """A slow link counts as a long one, since a period's first packet spends none of its budget."""
        slowness = min(_SLOW_BPS / link.link_bps, _MOST_SLOWNESS)
        rtt = max(base_rtt_ns, round(TUNED_RTT_NS * slowness))
        scaled = super().suited(link, rtt)
        limited: dict[str, Any] = {
            name: min(getattr(scaled, name), most) for name, most in _MOST_QUEUES.items()
        }
        # A period is part of the loop's delay, so it grows more slowly than the RTT.
        limited["period"] = round(cls.period * max(slowness, 1, (rtt / TUNED_RTT_NS) ** _PERIOD_POWER))
        longest_age = ((1 << cls.SLOTS["max_age"].width) - 1) * link.tick_ns
        limited["max_age"] = min(max(scaled.max_age, _SILENT_RTTS * rtt), longest_age)
        limited |= changes
        return dataclasses.replace(scaled, **limited)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("drain_time", self.drain_time > 0, "above 0")

    def _convert(self, parameters: LinkParameters) -> dict[str, int]:
        values = {name: parameters.ticks(getattr(self, name)) for name in _TIMES}
        plain = [*_MOST_QUEUES, "young_bytes", "cnp_dscp", "cnp_priority"]
        values |= {name: round(getattr(self, name)) for name in plain}
        capacity = values["period"] * parameters.bytes_a_tick
        return values | {
            "capacity": round(capacity),
            "overload_bytes": round(self.overload * capacity),
            "hold_bytes": round(self.hold_load * capacity),
            "fast_rate": round(self.fast_share * parameters.link_rate),
            "excess_gain": round(_GAIN_UNIT / max(values["period"], 1)),
            "queue_gain": round(_GAIN_UNIT * parameters.tick_ns / self.drain_time),
            "drain_limit": round(self.drain_limit * parameters.link_rate),
            "selectivity": round(256 * self.selectivity),
            "alarm_bytes": round(self.alarm_load * capacity),
            "byte_time": min(round(_WHOLE / parameters.bytes_a_tick), 2 * _WHOLE - 1),
        }


@dataclass(frozen=True, kw_only=True)
class PaccSettings(MarkerSettings):
    """The integral gain is ``period / drain_time``."""

    kp: float = 1.0
    cut_share: float = 0.065

    SLOTS: ClassVar[dict[str, Slot]] = {
        **MarkerSettings.SLOTS,
        "excess_gain": Slot(
            "kp",
            17,
            "budget for a byte of the queue's growth, in 1/256 of a rate's unit",
            _GAIN,
            "round(kp * 2**20 / round(period / tick_ns))",
        ),
        "cut_share": share_slot("cut_share", SHARE_BITS, "what a CNP is taken to cut, in 1/65,536", 1),
    }

    def _convert(self, parameters: LinkParameters) -> dict[str, int]:
        values = super()._convert(parameters)
        return values | {
            "excess_gain": round(self.kp * _GAIN_UNIT / max(values["period"], 1)),
            "cut_share": round(_WHOLE * self.cut_share),
        }


@dataclass(frozen=True, kw_only=True)
class NetccSettings(MarkerSettings):
    """``g`` and ``alpha_period`` are the senders'."""

    target: int = 30_000
    young_bytes: int = 20_000_000
    g: float = 1 / 256
    alpha_period: int = 1000

    SLOTS: ClassVar[dict[str, Slot]] = {
        **MarkerSettings.SLOTS,
        "g": share_slot("g", SHARE_BITS, "what a CNP adds to a sender's alpha, in 1/65,536"),
        "fade": Slot(
            "alpha_period",
            17,
            "the half-lives of alpha in a tick, in 1/1,048,576",
            "1/1,048,576",
            "round(-log2(1 - g) * 2**20 * tick_ns / alpha_period)",
        ),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("g", self.g <= 0.5, "at most 0.5")
        self._require("alpha_period", self.alpha_period > 0, "above 0")

    def _convert(self, parameters: LinkParameters) -> dict[str, int]:
        return super()._convert(parameters) | {
            "g": round(_WHOLE * self.g),
            "fade": round(-math.log2(1 - self.g) * 16 * _WHOLE * parameters.tick_ns / self.alpha_period),
        }
