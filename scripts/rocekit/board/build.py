"""``board build``: from the board design to a bitstream, or to a Vivado project."""

import json
import math
import re
import shlex
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from rocekit.board import trellis
from rocekit.board.choice import blaming, board_argument, configure, find_board, with_source
from rocekit.board.crossings import UNSAFE, Crossing, crossings_report, find_crossings
from rocekit.board.last_build import read_slack, record_build
from rocekit.console import note
from rocekit.files import Outputs
from rocekit.synthesis import TARGETS, ZEROED_RAM, run_yosys
from rocekit.toolflow.cells import count_resources
from rocekit.toolflow.toolchain import Tool, find_tool, require_tool
from rocekit_boards.description.boards import UNROUTABLE, Board
from rocekit_boards.description.project import BITSTREAM, CROSSINGS, HOOK, SLACK, SOURCES, TOP
from rocekit_boards.platforms import vivado_script
from rocekit_boards.platforms.project import make_project
from rocekit_sim.formats.words import read_text
from rocekit_spec.errors import InputError, ToolError, check_name

__all__ = ["Build", "build", "configure", "default_folder", "find_board"]

_JOB = "board build"
_BITSTREAMS = (BITSTREAM, f"{TOP}.bin")
_TRELLIS_FILES = (
    f"{TOP}.json",
    f"{TOP}.config",
    "cells.json",
    "timing.json",
    "yosys.log",
    "nextpnr-ecp5.log",
)
_HOOK_FOLDER = "hook"
_VIVADO_LITTER = re.compile(rf"{TOP}\.xpr|.*\.(jou|str)|clockInfo\.txt|dfx_runtime\.txt|usage_statistics.*")
_OPTIONS = {"vivado": ("estimate", "strategy", "hook"), "trellis": ("seed", "strategy"), "verilator": ()}
_BUILT_BY = {"vivado": "Vivado", "trellis": "Yosys and nextpnr", "verilator": "Verilator"}
_READERS = {".v": "read_verilog", ".sv": "read_verilog -sv", ".il": "read_rtlil"}
_ESTIMATE_FILES = ("cells.json", "yosys.log")
_VIVADO_ARGUMENTS = ("-mode", "batch", "-nojournal", "-log", f"{TOP}.log", "-source", f"{TOP}.tcl")
# Amaranth names every field of every signal, and Yosys is three times as fast without those names.
_DROP_NAMES = f"hierarchy -top {TOP}; proc; opt_clean -purge; flatten; opt_clean -purge"
# The cells of the top level that are not logic. Vivado makes the wizard's module and the PCIe block's.
_VENDOR_CELLS = r"BUFG\w*|[IO]BUF\w*|rocekit_gty|rocekit_pcie"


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
    design: str = ""
    strategy: str | None = None
    clocks: dict[str, dict[str, float]] = field(default_factory=dict)
    """After nextpnr: each clock's ``achieved`` rate and its ``constraint``, in MHz."""
    crossings: list[Crossing] = field(default_factory=list)


def default_folder(board: Board) -> Path:
    return Path("build", board.name)


def build(
    board: Board,
    folder: Path,
    *,
    estimate: bool = False,
    seed: int | None = None,
    strategy: str | None = None,
    hook: Path | None = None,
) -> Build:
    """Only a bitstream that met timing replaces the last. An option that the board's tools lack is refused.

    ``estimate`` maps a Vivado project with Yosys, ``seed`` is nextpnr's, and ``hook`` is Tcl for Vivado.
    """
    _check(board, estimate=estimate or None, seed=seed, strategy=strategy, hook=hook)
    inputs = [*filter(None, (board.file, hook, *board.logic))]
    result = Build(board.name, clock_mhz=board.chosen.clock_hz / 1e6, design=board.design)
    if board.flow == "verilator":
        return _build_virtual(board, Outputs(folder, _JOB, [f"{TOP}.v"], inputs=inputs), result)
    known = vivado_script.STRATEGIES if board.flow == "vivado" else trellis.STRATEGIES
    result.strategy = strategy = _strategy(strategy or "default", known, board)
    hook_text = {HOOK: read_text(hook).encode()} if hook else {}
    board = with_source(board)
    vivado = find_tool("vivado") if board.flow == "vivado" else None
    routes = vivado or board.flow == "trellis"
    # Checked before anything is written, so that a refusal leaves the folder as it is.
    outputs = Outputs(folder, _JOB, [*SOURCES[board.flow], *([BITSTREAM] if routes else [])], inputs=inputs)
    had_bitstream = (folder / BITSTREAM).exists()
    if had_bitstream:
        record_build(folder, "unfinished")  # First, so that it holds however this build is stopped.
    if board.flow == "trellis":
        for tool in "yosys", "nextpnr-ecp5", "ecppack":
            require_tool(tool)
    note(f"writing the {board.design} design for {board.name} into {folder}")
    if board.design == "nic":
        note("warning: the nic design has never been built: expect to correct it in Vivado")
    sources, result.crossings = _write_design(board, strategy, hook)
    sources |= hook_text
    result.files = [folder / name for name in sources]
    sources[CROSSINGS] = crossings_report(result.crossings).encode()
    names = [*sources, *_products(board, sources, estimate, vivado is not None)]
    outputs.check(names)
    if not had_bitstream:
        outputs.write(sources)  # With no result to protect, they stay for the user if a tool fails.
        record_build(folder, "unfinished", result.files)
    keep = list(_BITSTREAMS)
    with outputs.staged(keep=keep) as stage:
        for name, content in sources.items():
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).write_bytes(content)
        if board.flow == "trellis":
            _run_trellis(board, stage, result, sources, 1 if seed is None else seed)
        elif estimate:
            _estimate(stage, result, sources)
        if vivado:
            _run_vivado(vivado, stage, result)
        if result.timing_met:
            keep.clear()
        _tidy(stage, {PurePath(it).parts[0] for it in names}, keep, keeps_others=bool(hook and vivado))
    outcome = {True: "built", False: "missed timing", None: "project"}[result.timing_met]
    record_build(folder, outcome, result.files)
    result.files.append(folder / CROSSINGS)
    result.bitstream = folder / BITSTREAM if result.timing_met else None
    result.next_step = _next_step(board, folder, result)
    return result


def _check(board: Board, **options: object) -> None:
    for name, value in options.items():
        if value is not None and name not in _OPTIONS[board.flow]:
            raise InputError(
                f"--{name} has no effect on {board.name}, which is for {_BUILT_BY[board.flow]}: leave it out"
            )
    if (board.part, board.chosen) == UNROUTABLE:
        raise InputError(
            f"the endpoint design has never finished routing on {board.name} at this size: build the "
            "streamer design, simulate this one with --board virtual-ecp5, or try a smaller one with --set"
        )


def _strategy(name: str, known: Collection[str], board: Board) -> str:
    spelt = {it.lower(): it for it in known}.get(name.lower(), name)
    return check_name(spelt, known, f"strategy for {_BUILT_BY[board.flow]} called")


def _build_virtual(board: Board, outputs: Outputs, result: Build) -> Build:
    from rocekit.board.virtual import build_virtual, virtual_verilog

    verilog = virtual_verilog(board)
    result.files = [build_virtual(board, verilog), *outputs.write({f"{TOP}.v": verilog.encode()})]
    command = "selftest" if board.design == "endpoint" else "status"
    result.next_step = f"rocekit board {command} --board {board_argument(board)}, with any --design or --set"
    return result


def _write_design(board: Board, strategy: str, hook: Path | None) -> tuple[dict[str, bytes], list[Crossing]]:
    with blaming(board.file):
        project = make_project(board, strategy=strategy, hook=hook)
    crossings = find_crossings(project.design)
    for it in crossings:
        if it.kind == UNSAFE:
            note(f"warning: no synchroniser from {it.source} to {it.sink} in {it.place or 'Top'}")
    return project.files, crossings


def _tidy(stage: Path, names: Collection[str], earlier: Collection[str], *, keeps_others: bool) -> None:
    """Leaves the named files, unless their ``earlier`` ones stay. A hook may have written any other."""
    for path in list(stage.iterdir()):
        if path.name in names and path.name not in earlier:
            continue
        if (
            keeps_others
            and path.is_file()
            and path.name not in names
            and not _VIVADO_LITTER.fullmatch(path.name)
        ):
            (stage / _HOOK_FOLDER).mkdir(exist_ok=True)
            path.rename(stage / _HOOK_FOLDER / path.name)
        elif not (keeps_others and path.name == _HOOK_FOLDER):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _products(board: Board, sources: dict[str, bytes], estimate: bool, has_vivado: bool) -> list[str]:
    """What is kept of the tools' files. A file in the way of one must stop the build before its long part."""
    if board.flow == "trellis":
        return [BITSTREAM, *_TRELLIS_FILES]
    reports = re.findall(r"\w+\.(?:rpt|dcp)\b", sources[f"{TOP}.tcl"].decode())
    routed = [*_BITSTREAMS, SLACK, f"{TOP}.log", *reports]
    return [*(_ESTIMATE_FILES if estimate else ()), *(routed if has_vivado else ())]


def _next_step(board: Board, folder: Path, result: Build) -> str:
    if result.timing_met:
        return f"rocekit board program --board {board_argument(board)} {shlex.quote(str(result.bitstream))}"
    if result.timing_met is None:
        return (
            "Vivado was not found, so this build has no bitstream yet. Where it is installed (the free "
            f"edition will do), go to {folder} and run: vivado {' '.join(_VIVADO_ARGUMENTS)}"
        )
    if board.flow == "trellis":
        return f"read {folder / 'nextpnr-ecp5.log'}, and try another --seed or --strategy"
    return f"read {folder / f'{TOP}_timing.rpt'}, and try another --strategy"


def _cells(folder: Path, result: Build) -> None:
    cells = json.loads((folder / "cells.json").read_bytes())["design"]["num_cells_by_type"]
    cells.pop("$scopeinfo", None)
    vendor = re.compile(f"{_VENDOR_CELLS}|EHXPLLL|TRELLIS_IO")
    result.vendor_cells = {name: count for name, count in cells.items() if vendor.fullmatch(name)}
    used = count_resources({name: count for name, count in cells.items() if name not in result.vendor_cells})
    result.resources = {"luts": used["logic_luts"] + used["memory_luts"]}
    result.resources |= {name: used[name] for name in ("ffs", "block_rams", "dsps")}
    if used["ultra_rams"]:
        result.resources["ultra_rams"] = used["ultra_rams"]


def _read_others(sources: Collection[str]) -> str:
    """Yosys's commands for the files that the design has added."""
    others = [it for it in sources if not it.startswith(f"{TOP}.") and PurePath(it).suffix in _READERS]
    return "".join(f'{_READERS[PurePath(it).suffix]} "{it}"; ' for it in others)


def _run_trellis(board: Board, folder: Path, result: Build, sources: Collection[str], seed: int) -> None:
    strategy = trellis.STRATEGIES[result.strategy or "default"]
    note("synthesising, which takes a few minutes")
    read = f"{_read_others(sources)}read_rtlil {TOP}.il; {_DROP_NAMES}"
    mapping = f"synth_ecp5 {strategy.mapping} -top {TOP} -json {TOP}.json"
    run_yosys(folder, f"{read}; {mapping}; tee -q -o cells.json stat -json")
    _cells(folder, result)
    has_floorplan = board.design == "endpoint" and "-85F" in board.part
    trellis.prepare_netlist(folder / f"{TOP}.json", has_floorplan=has_floorplan)
    note("placing and routing, which takes minutes, or an hour if the part is nearly full")
    result.clocks = trellis.route(board.part, folder, strategy, seed)
    clocks = result.clocks.values()
    # nextpnr names a clock after any of its nets, so the design's is known by its rate.
    own = [it for it in clocks if math.isclose(it["constraint"], result.clock_mhz, rel_tol=1e-3)] or clocks
    result.fmax_mhz = math.floor(100 * min(it["achieved"] for it in own)) / 100
    result.timing_met = result.fmax_mhz >= math.floor(100 * result.clock_mhz) / 100 and all(
        it["achieved"] >= it["constraint"] for it in clocks
    )
    if result.timing_met:
        trellis.pack(folder)


def _estimate(folder: Path, result: Build, sources: Collection[str]) -> None:
    note("synthesising with Yosys, for an estimate of the area, which takes minutes")
    from rocekit_boards.platforms.gty import wizard_stub
    from rocekit_boards.platforms.pcie_block import block_stub

    verilog = (folder / f"{TOP}.v").read_text(encoding="utf-8")
    (folder / "estimate.vh").write_text(ZEROED_RAM.sub("", verilog), encoding="utf-8")
    (folder / "wizard_stub.vh").write_text(wizard_stub() + block_stub(), encoding="utf-8")
    read = f"read_verilog -lib wizard_stub.vh; {_read_others(sources)}read_verilog estimate.vh; {_DROP_NAMES}"
    # Vivado too may put deep memories in UltraRAM.
    run_yosys(folder, f"{read}; {TARGETS['xcup']} -uram -top {TOP}; tee -q -o cells.json stat -json")
    _cells(folder, result)
    for name in "estimate.vh", "wizard_stub.vh":
        (folder / name).unlink()


def _run_vivado(vivado: Tool, folder: Path, result: Build) -> None:
    log = folder / f"{TOP}.log"
    note(f"running Vivado {vivado.version}, which takes tens of minutes; until it ends, its log is {log}")
    command = [str(vivado.path), *_VIVADO_ARGUMENTS]
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    result.slack_ns = read_slack(folder)
    result.timing_met = result.slack_ns is not None and result.slack_ns >= 0
    if result.slack_ns is None or (
        result.timing_met and (done.returncode or not (folder / BITSTREAM).exists())
    ):
        errors = [line for line in (done.stdout + done.stderr).splitlines() if line.startswith("ERROR")]
        raise ToolError(f"Vivado made no bitstream that met timing: {' '.join(errors[:3])} See {log}")
