"""The MAC and the PCS, as the commands see them."""

from rocekit.core import Core, later
from rocekit_spec.ethernet.parameters import MacParameters, PcsParameters, mac_streams
from rocekit_spec.ethernet.registers import MAC_REGISTERS, PCS_REGISTERS

MAC = Core(
    name="mac40g",
    summary="A 40G Ethernet MAC on 256-bit XLGMII, with priority flow control",
    parameters=MacParameters,
    component=later("rocekit_hw.ethernet.mac.mac:Mac"),
    streams=mac_streams,
    registers=lambda parameters: MAC_REGISTERS,
    bench=later("rocekit.ethernet.mac_bench:bench"),
)
PCS = Core(
    name="pcs40g",
    summary="The 40GBASE-R physical coding sublayer",
    parameters=PcsParameters,
    component=later("rocekit_hw.ethernet.pcs.pcs:Pcs"),
    streams=lambda parameters: {},
    registers=lambda parameters: PCS_REGISTERS,
    bench=later("rocekit.ethernet.pcs_bench:bench"),
)

CORES = [MAC, PCS]
