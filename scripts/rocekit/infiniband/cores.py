"""The InfiniBand cores, as the commands see them."""

from rocekit.core import Core, later
from rocekit_spec.infiniband import parameters, registers, streams

MARKER = Core(
    name="ib_marker",
    summary="An InfiniBand switch port's FECN marker, which mends the VCRC",
    parameters=parameters.MarkerParameters,
    component=later("rocekit_hw.infiniband.marker:Marker"),
    streams=streams.marker_streams,
    registers=registers.marker_registers,
    bench=later("rocekit.infiniband.bench:bench_marker"),
)
THROTTLE = Core(
    name="ib_throttle",
    summary="An InfiniBand adapter's congestion control table, indexes and timers",
    parameters=parameters.ThrottleParameters,
    component=later("rocekit_hw.infiniband.throttle:Throttle"),
    streams=streams.throttle_streams,
    registers=registers.throttle_registers,
    bench=later("rocekit.infiniband.bench:bench_throttle"),
)
CREDITS = Core(
    name="ib_credits",
    summary="InfiniBand's credit counters for both ends of a link",
    parameters=parameters.CreditParameters,
    component=later("rocekit_hw.infiniband.credits:Credits"),
    streams=streams.credit_streams,
    registers=registers.credit_registers,
    bench=later("rocekit.infiniband.bench:bench_credits"),
)
TRAFFIC = Core(
    name="ib_traffic",
    summary="One source of the central InfiniBand traffic generator",
    parameters=parameters.TrafficParameters,
    component=later("rocekit_hw.infiniband.traffic:TrafficSource"),
    streams=streams.traffic_streams,
    registers=registers.traffic_registers,
    bench=later("rocekit.infiniband.bench:bench_traffic"),
)
TAP = Core(
    name="ib_tap",
    summary="A passive tap for an InfiniBand or Ethernet link",
    parameters=parameters.TapParameters,
    component=later("rocekit_hw.infiniband.tap:Tap"),
    streams=streams.tap_streams,
    registers=registers.tap_registers,
    bench=later("rocekit.infiniband.bench:bench_tap"),
)

CORES = [MARKER, THROTTLE, CREDITS, TRAFFIC, TAP]
