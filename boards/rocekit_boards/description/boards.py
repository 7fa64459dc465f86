"""The boards that are known, and the design that each one gets."""

import dataclasses
from dataclasses import dataclass

from rocekit_boards.description.parameters import BoardParameters
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.ethernet.coding import CLOCK_HZ


@dataclass(frozen=True, kw_only=True)
class Board:
    name: str
    parameters: BoardParameters
    flow: str
    """``vivado``, ``trellis`` or ``verilator``."""
    module: str
    """Has the class ``Top``, which takes the parameters, and the Amaranth platform."""
    platform: str = ""
    part: str = ""
    """As the header of a bitstream names it."""
    loader_options: tuple[str, ...] = ()
    """For openFPGALoader."""
    flash_part: str = ""
    """For Vivado."""


_FULL = BoardParameters(
    clock_hz=CLOCK_HZ,
    baud=3_000_000,
    endpoint=EndpointParameters(
        address_bits=32, work_requests=8, regions=16, completion_queues=4, side_bytes=2048
    ),
    has_port=True,
    ram_bytes=1 << 17,
    queue_bytes=1 << 17,
)
_SMALL = BoardParameters(
    clock_hz=50_000_000,
    baud=1_000_000,
    endpoint=EndpointParameters(
        width=64,
        connections=16,
        regions=8,
        completion_queues=2,
        address_bits=32,
        work_requests=8,
        window=256,
        pages=32,
        engines=1,
        send_engines=2,
        queue_depth=8,
        receive_bytes=8192,
        send_bytes=8192,
        side_bytes=2048,
        link_mbps=3200,
        tick_ns=160,
        parking_slots=16,
        path_selection=0,
    ),
    has_port=False,
    ram_bytes=1 << 14,
    queue_bytes=1 << 16,
)


def _virtual(name: str, parameters: BoardParameters) -> Board:
    """Only the baud rate differs: at the real one, the UART would take most of the simulation's time."""
    faster = dataclasses.replace(parameters, baud=parameters.clock_hz // 2)
    return Board(name=name, parameters=faster, flow="verilator", module="rocekit_boards.platforms.virtual")


BOARDS = {
    board.name: board
    for board in (
        Board(
            name="rk-xcku5p",
            parameters=_FULL,
            flow="vivado",
            module="rocekit_boards.platforms.rk_xcku5p",
            platform="RKXCKU5PFPlatform",
            part="xcku5p-ffvb676-2-e",
            loader_options=("--cable", "ft2232", "--fpga-part", "xcku5p-ffvb676"),
            flash_part="mt25qu512-spi-x1_x2_x4",
        ),
        Board(
            name="ecp5-evn",
            parameters=_SMALL,
            flow="trellis",
            module="rocekit_boards.platforms.ecp5_evn",
            platform="ECP55GEVNPlatform",
            part="LFE5UM5G-85F-8CABGA381",
            loader_options=("--board", "ecp5_evn"),
        ),
        _virtual("virtual", _FULL),
        _virtual("virtual-ecp5", _SMALL),
    )
}
