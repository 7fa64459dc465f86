"""The cores that can be generated, benchmarked and synthesised."""

from importlib.resources import files

from rocekit.toolflow.core import Core, later
from rocekit_spec.congestion import registers as cc_registers
from rocekit_spec.congestion import streams as cc_streams
from rocekit_spec.congestion.parameters import MarkerParameters, NicParameters
from rocekit_spec.endpoint.c_header import c_header
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.endpoint.registers import endpoint_registers
from rocekit_spec.endpoint.streams import endpoint_streams
from rocekit_spec.errors import check_name
from rocekit_spec.ethernet.cmac import CmacParameters, cmac_registers, cmac_streams
from rocekit_spec.ethernet.parameters import MacParameters, PcsParameters, mac_streams
from rocekit_spec.ethernet.registers import MAC_REGISTERS, PCS_REGISTERS
from rocekit_spec.frames import WireParameters, wire_registers, wire_streams
from rocekit_spec.infiniband import parameters as ib_parameters
from rocekit_spec.infiniband import registers as ib_registers
from rocekit_spec.infiniband import streams as ib_streams
from rocekit_spec.pcie.c_header import c_header as nic_header
from rocekit_spec.pcie.parameters import HostNicParameters
from rocekit_spec.pcie.registers import nic_registers
from rocekit_spec.pcie.streams import nic_streams
from rocekit_spec.sack.parameters import ControllerParameters
from rocekit_spec.sack.registers import controller_registers
from rocekit_spec.sack.streams import controller_streams
from rocekit_spec.streamer.parameters import StreamerParameters
from rocekit_spec.streamer.registers import streamer_registers
from rocekit_spec.streamer.streams import streamer_streams
from rocekit_spec.switch.parameters import SwitchParameters, switch_streams
from rocekit_spec.switch.registers import switch_registers


def _controller_memory(parameters: ControllerParameters) -> dict[str, range]:
    beat = parameters.beat_bits // 8
    return {name: range(at.start * beat, at.stop * beat) for name, at in parameters.memory_regions.items()}


CONTROLLER = Core(
    name="controller",
    summary="The SACK-RoCE out-of-order controller",
    parameters=ControllerParameters,
    component=later("rocekit_hw.sack.controller:Controller"),
    streams=controller_streams,
    registers=controller_registers,
    memory_regions=_controller_memory,
)
PACER = Core(
    name="pacer",
    summary="Rates and windows for a NIC's connections",
    parameters=NicParameters,
    component=later("rocekit_hw.congestion.pacer:Pacer"),
    streams=cc_streams.pacer_streams,
    registers=cc_registers.pacer_registers,
)
DCQCN = Core(
    name="dcqcn",
    summary="DCQCN's notification and reaction points",
    parameters=NicParameters,
    component=later("rocekit_hw.congestion.dcqcn:Dcqcn"),
    streams=cc_streams.dcqcn_streams,
    registers=cc_registers.dcqcn_registers,
)
LCC = Core(
    name="lcc",
    summary="LCC's estimator and limiter",
    parameters=NicParameters,
    component=later("rocekit_hw.congestion.lcc:Lcc"),
    streams=cc_streams.lcc_streams,
    registers=cc_registers.lcc_registers,
)
PACC = Core(
    name="pacc",
    summary="The PACC marker, for a switch's egress port",
    parameters=MarkerParameters,
    component=later("rocekit_hw.congestion.pacc:Pacc"),
    streams=cc_streams.marker_streams,
    registers=cc_registers.pacc_registers,
)
NETCC = Core(
    name="netcc",
    summary="The NetCC marker, for a switch's egress port",
    parameters=MarkerParameters,
    component=later("rocekit_hw.congestion.netcc:Netcc"),
    streams=cc_streams.marker_streams,
    registers=cc_registers.netcc_registers,
)
WIRE = Core(
    name="wire",
    summary="A RoCEv2 parser and framer with ICRC",
    parameters=WireParameters,
    component=later("rocekit_hw.wire.core:Wire"),
    streams=wire_streams,
    registers=wire_registers,
)
ENDPOINT = Core(
    name="endpoint",
    summary="A RoCEv2 endpoint, between Ethernet frames and host memory",
    parameters=EndpointParameters,
    component=later("rocekit_hw.endpoint.endpoint:Endpoint"),
    streams=endpoint_streams,
    registers=endpoint_registers,
    memory_regions=lambda parameters: CONTROLLER.memory_regions(parameters.controller),
    extra_files=lambda parameters: {".h": c_header(parameters)},
)
NIC = Core(
    name="nic",
    summary="A host NIC: the endpoint behind the UltraScale+ PCIe block",
    parameters=HostNicParameters,
    component=later("rocekit_hw.pcie.nic:Nic"),
    streams=nic_streams,
    registers=nic_registers,
    memory_regions=ENDPOINT.memory_regions,
    extra_files=lambda parameters: {".h": nic_header(parameters)},
)
STREAMER = Core(
    name="streamer",
    summary="From an AXI4-Stream into a server's memory over RoCEv2, with no processor",
    parameters=StreamerParameters,
    component=later("rocekit_hw.streamer.streamer:Streamer"),
    streams=streamer_streams,
    registers=streamer_registers,
    memory_regions=lambda it: {"buffer": range(it.base, it.base + it.buffer_bytes)} if it.external else {},
    extra_files=lambda it: {
        "_receiver.c": (files("rocekit_spec.streamer") / "receiver.c").read_text("utf-8")
    },
)
CMAC_ADAPTER = Core(
    name="cmac_adapter",
    summary="Between 512-bit frame streams and the UltraScale+ 100G MAC",
    parameters=CmacParameters,
    component=later("rocekit_hw.ethernet.cmac.adapter:CmacAdapter"),
    streams=cmac_streams,
    registers=cmac_registers,
)
MAC = Core(
    name="mac40g",
    summary="A 40G Ethernet MAC on 256-bit XLGMII, with priority flow control",
    parameters=MacParameters,
    component=later("rocekit_hw.ethernet.mac.mac:Mac"),
    streams=mac_streams,
    registers=lambda parameters: MAC_REGISTERS,
)
PCS = Core(
    name="pcs40g",
    summary="The 40GBASE-R physical coding sublayer",
    parameters=PcsParameters,
    component=later("rocekit_hw.ethernet.pcs.pcs:Pcs"),
    streams=lambda parameters: {},
    registers=lambda parameters: PCS_REGISTERS,
)
SWITCH = Core(
    name="switch",
    summary="A lossless Ethernet switch with PFC, its three cures, and ECN, PACC or NetCC",
    parameters=SwitchParameters,
    component=later("rocekit_hw.switch.switch:Switch"),
    streams=switch_streams,
    registers=switch_registers,
)
IB_MARKER = Core(
    name="ib_marker",
    summary="An InfiniBand switch port's FECN marker, which mends the VCRC",
    parameters=ib_parameters.MarkerParameters,
    component=later("rocekit_hw.infiniband.marker:Marker"),
    streams=ib_streams.marker_streams,
    registers=ib_registers.marker_registers,
)
IB_THROTTLE = Core(
    name="ib_throttle",
    summary="An InfiniBand adapter's congestion control table, indexes and timers",
    parameters=ib_parameters.ThrottleParameters,
    component=later("rocekit_hw.infiniband.throttle:Throttle"),
    streams=ib_streams.throttle_streams,
    registers=ib_registers.throttle_registers,
    tick_ns=lambda parameters: 1024,
    least_tick_cycles=18,
)
IB_CREDITS = Core(
    name="ib_credits",
    summary="InfiniBand's credit counters for both ends of a link",
    parameters=ib_parameters.CreditParameters,
    component=later("rocekit_hw.infiniband.credits:Credits"),
    streams=ib_streams.credit_streams,
    registers=ib_registers.credit_registers,
)
IB_TRAFFIC = Core(
    name="ib_traffic",
    summary="One source of the central InfiniBand traffic generator",
    parameters=ib_parameters.TrafficParameters,
    component=later("rocekit_hw.infiniband.traffic:TrafficSource"),
    streams=ib_streams.traffic_streams,
    registers=ib_registers.traffic_registers,
)
IB_TAP = Core(
    name="ib_tap",
    summary="A passive tap for an InfiniBand or Ethernet link",
    parameters=ib_parameters.TapParameters,
    component=later("rocekit_hw.infiniband.tap:Tap"),
    streams=ib_streams.tap_streams,
    registers=ib_registers.tap_registers,
)

CORES: dict[str, Core] = {
    core.name: core
    for core in (
        CONTROLLER,
        PACC,
        NETCC,
        LCC,
        DCQCN,
        PACER,
        WIRE,
        ENDPOINT,
        NIC,
        STREAMER,
        MAC,
        PCS,
        CMAC_ADAPTER,
        SWITCH,
        IB_MARKER,
        IB_THROTTLE,
        IB_CREDITS,
        IB_TRAFFIC,
        IB_TAP,
    )
}


def find_core(name: str) -> Core:
    """The core that ``rocekit list`` shows under that name. Any other name raises ``InputError``."""
    return CORES[check_name(name, CORES, "core")]
