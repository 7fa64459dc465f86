"""``board build``: from the board design to a bitstream, or to a Vivado project."""

import json
import re
import subprocess
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from rocekit.cells import count_resources
from rocekit.console import note
from rocekit.core import check_name
from rocekit.files import atomic_path
from rocekit.synthesis import TARGETS, ZEROED_RAM, run_tool, run_yosys
from rocekit.toolchain import find_tool, require_tool
from rocekit_boards.description.boards import BOARDS, Board
from rocekit_boards.platforms.ecp5_floorplan import block_ram_sites
from rocekit_spec.errors import ToolError

TOP = "rocekit_board"
_TIMING_FILE = "slack.txt"
_VIVADO_STEPS = {
    "script_after_read": "if {[file exists transceivers.tcl]} { source transceivers.tcl }",
    # Every other path between two clocks is the data of an asynchronous FIFO, stable when it is read.
    "script_after_synth": """
foreach from [get_clocks] {
    foreach to [get_clocks] {
        if {$from ne $to} { set_max_delay -datapath_only -from $from -to $to 5.0 }
    }
}""",
    "script_before_bitstream": f"""
set setup [get_property SLACK [get_timing_paths -setup -max_paths 1]]
set hold [get_property SLACK [get_timing_paths -hold -max_paths 1]]
set report [open {_TIMING_FILE} w]
puts $report "$setup $hold"
close $report
if {{$setup < 0 || $hold < 0}} {{
    puts "ERROR: timing is missed: the worst slack is $setup ns for setup and $hold ns for hold"
    exit 1
}}""",
}
# Amaranth names every field of every signal, and Yosys is three times as fast without those names.
_DROP_NAMES = f"hierarchy -top {TOP}; proc; opt_clean -purge; flatten; opt_clean -purge"
# The cells of the top level that are not logic. The wizard's module is made by Vivado.
_VENDOR_CELLS = r"BUFG\w*|[IO]BUF\w*|rocekit_gty"


@dataclass
class Build:
    """``timing_met`` is None if nothing was routed. ``next_step`` says how to go on."""

    board: str
    files: list[Path] = field(default_factory=list)
    bitstream: Path | None = None
    clock_mhz: float = 0
    timing_met: bool | None = None
    fmax_mhz: float | None = None
    slack_ns: float | None = None
    resources: dict[str, int] = field(default_factory=dict)
    vendor_cells: dict[str, int] = field(default_factory=dict)
    next_step: str = ""


def find_board(name: str) -> Board:
    return BOARDS[check_name(name, BOARDS, "board")]


def default_folder(board: Board) -> Path:
    return Path("build", board.name)


def build(board: Board, folder: Path, *, estimate: bool = False, seed: int = 1) -> Build:
    """Leaves a bitstream only if it met timing. ``estimate`` also maps a Vivado project with Yosys."""
    result = Build(board.name, clock_mhz=board.parameters.clock_hz / 1e6)
    if board.flow == "verilator":
        from rocekit.board.virtual import build_virtual

        result.files = [build_virtual(board)]
        result.next_step = f"rocekit board selftest --board {board.name}"
        return result
    if board.flow == "trellis":
        for tool in "yosys", "nextpnr-ecp5", "ecppack":
            require_tool(tool)
    folder.mkdir(parents=True, exist_ok=True)
    note(f"writing the design for {board.name} into {folder}")
    module = import_module(board.module)
    platform = getattr(module, board.platform)()
    steps = _VIVADO_STEPS if board.flow == "vivado" else {}
    plan = platform.prepare(module.Top(board.parameters), name=TOP, emit_src=False, **steps)
    # What an earlier build left must not pass for this one's.
    for stale in f"{TOP}.bit", f"{TOP}.bin", _TIMING_FILE:
        (folder / stale).unlink(missing_ok=True)
    wanted = (".v", ".tcl", ".xdc") if board.flow == "vivado" else (".il", ".lpf")
    for name, content in plan.files.items():
        if name.endswith(wanted) and ".debug." not in name:
            with atomic_path(folder / name) as draft:
                draft.write_bytes(content.encode() if isinstance(content, str) else content)
            result.files.append(folder / name)
    if board.flow == "trellis":
        _run_trellis(board, folder, result, seed)
    else:
        if estimate:
            _estimate(folder, result)
        _run_vivado(folder, result)
    if result.bitstream:
        result.next_step = f"rocekit board program --board {board.name} {result.bitstream}"
    return result


def _cells(folder: Path, result: Build) -> None:
    cells = json.loads((folder / "cells.json").read_bytes())["design"]["num_cells_by_type"]
    cells.pop("$scopeinfo", None)
    vendor = re.compile(f"{_VENDOR_CELLS}|EHXPLLL|TRELLIS_IO")
    result.vendor_cells = {name: count for name, count in cells.items() if vendor.fullmatch(name)}
    used = count_resources({name: count for name, count in cells.items() if name not in result.vendor_cells})
    result.resources = {"luts": used["logic_luts"] + used["memory_luts"]}
    result.resources |= {name: used[name] for name in ("ffs", "block_rams", "dsps")}


def _pin_block_rams(path: Path) -> None:
    netlist = json.loads(path.read_bytes())
    cells = netlist["modules"][TOP]["cells"]
    rams = [name for name, cell in cells.items() if cell["type"] == "DP16KD"]
    for name, site in block_ram_sites(rams).items():
        cells[name]["attributes"]["BEL"] = site
    path.write_text(json.dumps(netlist), encoding="utf-8")


def _run_trellis(board: Board, folder: Path, result: Build, seed: int) -> None:
    note("synthesising, placing and routing, which takes about an hour")
    # The design fills most of the part and has time to spare, so it is mapped for area.
    mapping = f"synth_ecp5 -nowidelut -top {TOP} -json {TOP}.json"
    run_yosys(folder, f"read_rtlil {TOP}.il; {_DROP_NAMES}; {mapping}; tee -q -o cells.json stat -json")
    _cells(folder, result)
    match = re.fullmatch(r"LFE5(\w+)-(\d+)F-(\d)(\w+)", board.part)
    assert match, f"{board.part} is not an ECP5"
    family, size, speed, package = match.groups()
    if size == "85":
        _pin_block_rams(folder / f"{TOP}.json")
    device = f"--{'' if family == 'U' else f'{family.lower()}-'}{size}k"
    files = [
        "--json",
        f"{TOP}.json",
        "--lpf",
        f"{TOP}.lpf",
        "--textcfg",
        f"{TOP}.config",
        "--report",
        "timing.json",
    ]
    options = [device, "--package", package, "--speed", speed, "--seed", str(seed), "--timing-allow-fail"]
    options += ["--placer", "static"]  # The default is far slower on so full a part. router2 never finishes.
    run_tool(require_tool("nextpnr-ecp5"), folder, *options, *files)
    clocks: dict[str, Any] = json.loads((folder / "timing.json").read_bytes())["fmax"]
    result.fmax_mhz = round(min(clock["achieved"] for clock in clocks.values()), 2)
    result.timing_met = result.fmax_mhz >= result.clock_mhz
    if not result.timing_met:
        result.next_step = f"read {folder / 'nextpnr-ecp5.log'}, and try another --seed"
        return
    with atomic_path(folder / f"{TOP}.bit") as draft:
        command = [str(require_tool("ecppack").path), "--compress", f"{TOP}.config", draft.name]
        done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        if done.returncode:
            raise ToolError(f"ecppack failed: {done.stderr.strip()[-1000:]}")
    result.bitstream = folder / f"{TOP}.bit"


def _estimate(folder: Path, result: Build) -> None:
    note("synthesising with Yosys, for an estimate of the area, which takes minutes")
    from rocekit_boards.platforms.gty import wizard_stub

    verilog = (folder / f"{TOP}.v").read_text(encoding="utf-8")
    (folder / "estimate.vh").write_text(ZEROED_RAM.sub("", verilog), encoding="utf-8")
    (folder / "wizard_stub.vh").write_text(wizard_stub(), encoding="utf-8")
    read = f"read_verilog -lib wizard_stub.vh; read_verilog estimate.vh; {_DROP_NAMES}"
    run_yosys(folder, f"{read}; {TARGETS['xcup']} -top {TOP}; tee -q -o cells.json stat -json")
    _cells(folder, result)


def _run_vivado(folder: Path, result: Build) -> None:
    arguments = ["-mode", "batch", "-nojournal", "-log", f"{TOP}.log", "-source", f"{TOP}.tcl"]
    vivado = find_tool("vivado")
    if vivado is None:
        result.next_step = (
            "Vivado was not found, so there is no bitstream yet. Where it is installed (the free edition "
            f"will do), go to {folder} and run: vivado {' '.join(arguments)}"
        )
        return
    note(f"running Vivado {vivado.version}, which takes tens of minutes; its log is {folder / f'{TOP}.log'}")
    done = subprocess.run(
        [vivado.path, *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if (folder / _TIMING_FILE).exists():
        result.slack_ns = min(map(float, (folder / _TIMING_FILE).read_text(encoding="utf-8").split()))
        result.timing_met = result.slack_ns >= 0
        if not result.timing_met:
            result.next_step = f"read {folder / f'{TOP}_timing.rpt'}"
            return
    if done.returncode or not (folder / f"{TOP}.bit").exists():
        errors = [line for line in (done.stdout + done.stderr).splitlines() if line.startswith("ERROR")]
        raise ToolError(f"Vivado made no bitstream: {' '.join(errors[:3])} See {folder / f'{TOP}.log'}")
    result.bitstream = folder / f"{TOP}.bit"
