"""The switch, as the commands see it."""

from rocekit.core import Core, later
from rocekit_spec.switch.parameters import SwitchParameters, switch_streams
from rocekit_spec.switch.registers import switch_registers

SWITCH = Core(
    name="switch",
    summary="A lossless Ethernet switch with PFC, its three cures, and ECN, PACC or NetCC",
    parameters=SwitchParameters,
    component=later("rocekit_hw.switch.switch:Switch"),
    streams=switch_streams,
    registers=switch_registers,
    bench=later("rocekit.switch.bench:bench"),
)
CORES = [SWITCH]
