"""LCC's settings."""

from dataclasses import dataclass
from typing import ClassVar

from rocekit_spec.congestion.codes import GROWTH_DOUBLINGS, RATE_BITS, SHARE_BITS, SPAN_BITS, WINDOW_BITS
from rocekit_spec.congestion.parameters import LinkParameters
from rocekit_spec.congestion.settings import Settings, Slot

_WHOLE = 1 << SHARE_BITS


@dataclass(frozen=True, kw_only=True)
class LccSettings(Settings):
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
        "span": Slot("span", SPAN_BITS - 2, "ticks that a measurement spans, at least", 1),
        "kept_bytes": Slot("span", 24, "of the link's bytes in a span, those shared as the rates are"),
        "levelled_bytes": Slot("span", 24, "those shared equally"),
        "full_bytes": Slot("span", 24, "those from which the last hop counts as full"),
        "last_hop_gain": Slot("last_hop_drain", SHARE_BITS, "the cut for a tick of delay, in 1/65,536"),
        "delay_threshold": Slot("delay_threshold", 14, "ticks of delay that mean a queue"),
        "fabric_gain": Slot("fabric_drain", SHARE_BITS, "as last_hop_gain, if the last hop is not crowded"),
        "back_off": Slot("back_off", SHARE_BITS - 1, "the cut while a queue is drained, in 1/65,536"),
        "growth": Slot(
            "growth", SHARE_BITS - GROWTH_DOUBLINGS, "the first rise without a queue, in 1/65,536"
        ),
        "probe_step": Slot("probe_step", RATE_BITS, "the rate added in each round trip"),
        "least_rate": Slot("least_rate", RATE_BITS, "no feedback slows a sender below this rate", 1),
        "link_rate": Slot("least_rate", RATE_BITS, "the link's rate, in 1/4096 byte a tick"),
        "flight_time": Slot("flight_time", SPAN_BITS, "the window covers at least these ticks"),
        "first_window": Slot("first_window", WINDOW_BITS, "the window until the first feedback, in bytes", 1),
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
