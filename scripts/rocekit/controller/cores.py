"""The controller, as the commands see it."""

from rocekit.core import Core, later
from rocekit_spec.sack.parameters import ControllerParameters
from rocekit_spec.sack.registers import controller_registers
from rocekit_spec.sack.streams import controller_streams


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
    bench=later("rocekit.controller.bench:bench"),
    memory_regions=_controller_memory,
)

CORES = [CONTROLLER]
