"""What a board is, the boards that are known, and the designs that each one gets."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocekit_boards.description.parameters import (
    BoardParameters,
    NicDesignParameters,
    StreamerDesignParameters,
)
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import InputError, check_name
from rocekit_spec.ethernet.coding import CLOCK_HZ
from rocekit_spec.pcie.parameters import HostNicParameters
from rocekit_spec.streamer.parameters import StreamerParameters

ECP5_PART = re.compile(r"LFE5(U|UM|UM5G)-(12|25|45|85)F-([678])([A-Z]+\d+)")
_Design = BoardParameters | StreamerDesignParameters | NicDesignParameters


@dataclass(frozen=True, kw_only=True)
class Board:
    """A board, with its tool flow and the designs that it can hold."""

    name: str
    flow: str
    """``vivado``, ``trellis`` or ``verilator``."""
    parameters: BoardParameters | None = None
    """Of the endpoint design."""
    streamer: StreamerDesignParameters | None = None
    nic: NicDesignParameters | None = None
    design: str = ""
    """The one that is built: ``endpoint``, ``streamer`` or ``nic``. By default, the board's first."""
    logic: tuple[str | Path, ...] = ()
    """Verilog files, whose first has the streamer design's source. They are relative to the board's file."""
    module: str = ""
    """Has the class ``Top``, which takes the parameters, and the platform. By default, the board's file."""
    platform: str = ""
    part: str = ""
    """As Vivado names it, or the header of an ECP5 bitstream."""
    loader_options: tuple[str, ...] = ()
    """For openFPGALoader."""
    flash_part: str = ""
    """For Vivado, as are the flash's size and its interface."""
    flash_megabytes: int = 64
    flash_interface: str = "SPIx4"
    loader_flash_warning: str = ""
    """Why Vivado is the better tool for this flash."""
    uart_advice: str = ""
    """What to do if the UART does not answer."""
    file: Path | None = None
    """Where a user's board was read from."""

    def __post_init__(self) -> None:
        check_name(self.flow, ("vivado", "trellis", "verilator"), "flow")
        if not re.fullmatch(r"\w[\w.+-]*", self.name):
            raise InputError(
                f"a board's name is also its folder's, so {self.name!r} will not do: use a-z, 0-9 and -"
            )
        if not self.designs:
            raise InputError(
                f"{self.name} has no design: give it `streamer`, or `parameters` for the endpoint"
            )
        object.__setattr__(self, "design", self.design or next(iter(self.designs)))
        check_name(self.design, self.designs, f"design for {self.name} called")
        for name in "logic", "loader_options":
            if isinstance(getattr(self, name), str | Path):
                raise InputError(f'{name} takes several values: write it as ("...",), with the comma')
        if self.flow != "verilator" and not (self.platform and self.part):
            raise InputError(f"{self.name} needs a `part`, and a `platform` with the name of its class")
        if self.flow == "trellis" and not ECP5_PART.fullmatch(self.part):
            raise InputError(
                f"the flow trellis needs an ECP5, written as LFE5U-85F-6CABGA381, not {self.part}"
            )

    @property
    def designs(self) -> dict[str, _Design]:
        given = {"endpoint": self.parameters, "streamer": self.streamer, "nic": self.nic}
        return {name: it for name, it in given.items() if isinstance(it, _Design)}

    @property
    def chosen(self) -> _Design:
        return self.designs[self.design]

    def simulated(self, name: str) -> "Board":
        """Only the baud rate differs: at the real one, the UART would take most of the simulation's time."""

        def faster(parameters: Any) -> Any:
            return parameters and dataclasses.replace(parameters, baud=parameters.clock_hz // 2)

        return Board(
            name=name,
            flow="verilator",
            parameters=faster(self.parameters),
            streamer=faster(self.streamer),
            logic=self.logic,
            module="rocekit_boards.platforms.virtual",
        )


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
_RK_XCKU5P = Board(
    name="rk-xcku5p",
    parameters=_FULL,
    streamer=StreamerDesignParameters(
        clock_hz=CLOCK_HZ, baud=3_000_000, streamer=StreamerParameters(), port="40g"
    ),
    nic=NicDesignParameters(clock_hz=CLOCK_HZ, baud=3_000_000, nic=HostNicParameters(), lanes=4),
    flow="vivado",
    module="rocekit_boards.platforms.rk_xcku5p",
    platform="RKXCKU5PFPlatform",
    part="xcku5p-ffvb676-2-e",
    loader_options=("--cable", "ft2232", "--fpga-part", "xcku5p-ffvb676"),
    flash_part="mx25u51245g-spi-x1_x2_x4",
    loader_flash_warning=(
        "openFPGALoader does not know this board's Macronix flash, and cannot turn on its quad mode. "
        "If the FPGA does not start from it, use --tool vivado"
    ),
)
_ECP5_EVN = Board(
    name="ecp5-evn",
    parameters=_SMALL,
    streamer=StreamerDesignParameters(
        clock_hz=50_000_000,
        baud=1_000_000,
        streamer=StreamerParameters(width=64, message_bytes=4096, link_mbps=100, tick_ns=160),
        port="rmii",
    ),
    design="streamer",
    flow="trellis",
    module="rocekit_boards.platforms.ecp5_evn",
    platform="ECP55GEVNPlatform",
    part="LFE5UM5G-85F-8CABGA381",
    loader_options=("--board", "ecp5_evn"),
    uart_advice=(
        "As this board is sold, its UART does not reach USB: remove R22 and R23, fit R34 and R35, and "
        "reprogram port B of its FT2232 as a UART. Or put a 3.3 V adapter on P2 and P3, and give --port"
    ),
)
BOARDS = {
    board.name: board
    for board in (_RK_XCKU5P, _ECP5_EVN, _RK_XCKU5P.simulated("virtual"), _ECP5_EVN.simulated("virtual-ecp5"))
}
UNROUTABLE = (_ECP5_EVN.part, _SMALL)
"""nextpnr places this design on this part, but its router has never finished."""
