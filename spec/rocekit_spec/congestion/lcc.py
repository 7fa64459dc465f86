"""LCC's settings."""

from dataclasses import dataclass
from typing import ClassVar

from rocekit_spec.congestion.codes import GROWTH_DOUBLINGS, SHARE_BITS, SPAN_BITS, WINDOW_BITS
from rocekit_spec.congestion.parameters import LinkParameters
from rocekit_spec.congestion.settings import (
    SHARE,
    Settings,
    Slot,
    link_slot,
    plain_slot,
    rate_slot,
    share_slot,
    time_slot,
)

_WHOLE = 1 << SHARE_BITS
_CAPACITY = "round(span / tick_ns) * tick_ns * link_mbps / 8000"


@dataclass(frozen=True, kw_only=True)
class LccSettings(Settings):
    """LCC's settings, in physical units. Times are in nanoseconds."""

    span: int = 12_000
    utilisation: float = 0.995
    levelling: float = 0.25
    full: float = 0.875
    last_hop_drain: int = 250_000
    delay_threshold: int = 500
    fabric_drain: int = 30_000
    back_off: float = 0.2
    growth: float = 0.0625
    probe_step: int = 2_000_000_000
    least_rate: int = 10_000_000
    flight_time: int = 14_000
    first_window: int = 50_000

    SCALING: ClassVar[dict[str, tuple[float, float]]] = {"probe_step": (1, 0), "first_window": (1, 1)}
    SLOTS: ClassVar[dict[str, Slot]] = {
        "span": time_slot("span", SPAN_BITS - 2, "ticks that a measurement spans, at least", 1),
        "kept_bytes": Slot(
            "span",
            24,
            "of the link's bytes in a span, those shared as the rates are",
            "bytes",
            f"round({_CAPACITY} * utilisation * (1 - levelling))",
        ),
        "levelled_bytes": Slot(
            "span", 24, "those shared equally", "bytes", f"round({_CAPACITY} * utilisation * levelling)"
        ),
        "full_bytes": Slot(
            "span", 24, "those from which the last hop counts as full", "bytes", f"round({_CAPACITY} * full)"
        ),
        "last_hop_gain": Slot(
            "last_hop_drain",
            SHARE_BITS,
            "the cut for a tick of delay, in 1/65,536",
            SHARE,
            "round(65536 * tick_ns / last_hop_drain)",
        ),
        "delay_threshold": time_slot("delay_threshold", 14, "ticks of delay that mean a queue"),
        "fabric_gain": Slot(
            "fabric_drain",
            SHARE_BITS,
            "as last_hop_gain, if the last hop is not crowded",
            SHARE,
            "round(65536 * tick_ns / fabric_drain)",
        ),
        "back_off": share_slot("back_off", SHARE_BITS - 1, "the cut while a queue is drained, in 1/65,536"),
        "growth": share_slot(
            "growth", SHARE_BITS - GROWTH_DOUBLINGS, "the first rise without a queue, in 1/65,536"
        ),
        "probe_step": rate_slot("probe_step", "the rate added in each round trip"),
        "least_rate": rate_slot("least_rate", "no feedback slows a sender below this rate", 1),
        "link_rate": link_slot("least_rate"),
        "flight_time": time_slot("flight_time", SPAN_BITS, "the window covers at least these ticks"),
        "first_window": plain_slot(
            "first_window", WINDOW_BITS, "the window until the first feedback, in bytes", least=1
        ),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("utilisation", "levelling", "full"):
            self._require(name, getattr(self, name) <= 1, "at most 1")
        for name in ("last_hop_drain", "fabric_drain"):
            self._require(name, getattr(self, name) > 0, "above 0")

    def _convert(self, parameters: LinkParameters) -> dict[str, int]:
        span, link = parameters.ticks(self.span), parameters.link_rate
        capacity = span * parameters.bytes_a_tick
        return {
            "span": span,
            "kept_bytes": round(capacity * self.utilisation * (1 - self.levelling)),
            "levelled_bytes": round(capacity * self.utilisation * self.levelling),
            "full_bytes": round(capacity * self.full),
            "last_hop_gain": round(_WHOLE * parameters.tick_ns / self.last_hop_drain),
            "delay_threshold": parameters.ticks(self.delay_threshold),
            "fabric_gain": round(_WHOLE * parameters.tick_ns / self.fabric_drain),
            "back_off": round(_WHOLE * self.back_off),
            "growth": round(_WHOLE * self.growth),
            "probe_step": min(parameters.rate(self.probe_step), link),
            "least_rate": min(parameters.rate(self.least_rate), link),
            "link_rate": link,
            "flight_time": parameters.ticks(self.flight_time),
            "first_window": round(self.first_window),
        }
