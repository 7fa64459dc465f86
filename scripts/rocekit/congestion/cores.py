"""The congestion cores, as the commands see them."""

from rocekit.core import Core, later
from rocekit_spec.congestion import registers, streams
from rocekit_spec.congestion.parameters import MarkerParameters, NicParameters

PACER = Core(
    name="pacer",
    summary="Rates and windows for a NIC's connections",
    parameters=NicParameters,
    component=later("rocekit_hw.congestion.pacer:Pacer"),
    streams=streams.pacer_streams,
    registers=registers.pacer_registers,
    bench=later("rocekit.congestion.bench:bench", "pacer"),
)
DCQCN = Core(
    name="dcqcn",
    summary="DCQCN's notification and reaction points",
    parameters=NicParameters,
    component=later("rocekit_hw.congestion.dcqcn:Dcqcn"),
    streams=streams.dcqcn_streams,
    registers=registers.dcqcn_registers,
    bench=later("rocekit.congestion.bench:bench", "dcqcn"),
)
LCC = Core(
    name="lcc",
    summary="LCC's estimator and limiter",
    parameters=NicParameters,
    component=later("rocekit_hw.congestion.lcc:Lcc"),
    streams=streams.lcc_streams,
    registers=registers.lcc_registers,
    bench=later("rocekit.congestion.bench:bench", "lcc"),
)
PACC = Core(
    name="pacc",
    summary="The PACC marker, for a switch's egress port",
    parameters=MarkerParameters,
    component=later("rocekit_hw.congestion.pacc:Pacc"),
    streams=streams.marker_streams,
    registers=registers.pacc_registers,
    bench=later("rocekit.congestion.bench:bench", "pacc"),
)
NETCC = Core(
    name="netcc",
    summary="The NetCC marker, for a switch's egress port",
    parameters=MarkerParameters,
    component=later("rocekit_hw.congestion.netcc:Netcc"),
    streams=streams.marker_streams,
    registers=registers.netcc_registers,
    bench=later("rocekit.congestion.bench:bench", "netcc"),
)

CORES = [PACC, NETCC, LCC, DCQCN, PACER]
