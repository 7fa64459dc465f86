"""The settings of the congestion controls that have hardware.

Where a setting is None, its default follows the link's rate and the network's base RTT.
"""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field

from rocekit_sim.scenario.fields import Period, Rate, Share, Size, Step, Table, Time
from rocekit_spec.congestion.dcqcn import DcqcnSettings

_Gain = Annotated[float, Field(ge=0, le=64)]


class Dcqcn(Table):
    g: Annotated[Share, Field(le=0.5)] = DcqcnSettings.g
    alpha_period: Period = DcqcnSettings.alpha_period
    cut_period: Time = DcqcnSettings.cut_period
    increase_period: Period = DcqcnSettings.increase_period
    increase_bytes: Size = DcqcnSettings.increase_bytes
    fast_steps: Annotated[int, Field(ge=0, le=15)] = DcqcnSettings.fast_steps
    additive: Step = DcqcnSettings.additive
    hyper: Step = DcqcnSettings.hyper
    min_rate: Rate = DcqcnSettings.min_rate


class Marker(Table):
    entries: Annotated[int, Field(ge=16, le=16_384)] = 1024
    sender_qp: Literal["told", "learnt", "unknown"] = "learnt"
    rdma_cm: bool = True
    period: Period | None = None
    span: Period | None = None
    target: Size | None = None
    drain_time: Period | None = None
    drain_limit: _Gain | None = None
    selectivity: _Gain | None = None
    young_bytes: Size | None = None
    young_queue: Size | None = None
    overload: _Gain | None = None
    fast_share: Share | None = None
    hold_off: Period | None = None
    hold_from: Time | None = None
    hold_late: Time | None = None
    hold_load: _Gain | None = None
    release_gap: Time | None = None
    alarm_queue: Size | None = None
    alarm_load: _Gain | None = None
    storm_queue: Size | None = None
    storm_time: Time | None = None
    untracked_time: Time | None = None
    max_age: Period | None = None
    answer_time: Time | None = None
    mark_lag: Time | None = None


class Pacc(Marker):
    kp: _Gain | None = None
    cut_share: Share | None = None


class Lcc(Table):
    drift_ppm: Annotated[int, Field(ge=0, le=10_000)] = 100
    span: Period | None = None
    utilisation: Share | None = None
    levelling: Share | None = None
    full: Share | None = None
    last_hop_drain: Period | None = None
    delay_threshold: Time | None = None
    fabric_drain: Period | None = None
    back_off: Share | None = None
    growth: Share | None = None
    probe_step: Step | None = None
    least_rate: Rate | None = None
    flight_time: Time | None = None
    first_window: Size | None = None


class Selector(Table):
    lateness: Time | None = None


class Gauge(Table):
    """More for the summary. ``bottleneck`` is a link, whose steady state is the last third of the run."""

    bottleneck: Annotated[list[int], Field(min_length=2, max_length=2)] | None = None
    series: bool = False
    size_classes: bool = False


class CongestionSettings(Table):
    cc: str = "dcqcn"
    dcqcn: Dcqcn = Dcqcn()
    pacc: Pacc = Pacc()
    netcc: Marker = Marker()
    lcc: Lcc = Lcc()
    selector: Selector = Selector()
    gauge: Gauge = Gauge()

    def uses_congestion(self, controls: Collection[str]) -> bool:
        has_hardware = any(name in ("dcqcn", "pacc", "netcc", "lcc") for name in controls)
        return has_hardware or len(controls) > 1 or self.gauge != Gauge()
