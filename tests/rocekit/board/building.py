"""Runs ``board build``. In Vivado's place, tclsh runs the real scripts against stand-in commands."""

import json
import re
import shutil

import pytest
from typer.testing import CliRunner

from rocekit.board import build as flow
from rocekit.cli import app
from rocekit.toolflow.toolchain import Tool, find_tool
from tests.boards.programming.bitstreams import xilinx

needs_tcl = pytest.mark.skipif(not shutil.which("tclsh"), reason="needs tclsh")
needs_yosys = pytest.mark.skipif(not find_tool("nextpnr-ecp5"), reason="needs the synth extra")

VIVADO = """
set calls [open [file dirname $argv0]/calls.txt w]
fconfigure $calls -buffering line
proc unknown args {{ puts $::calls [join $args]; return "" }}
# A cell is named after the clock that feeds it and its own. Each clock is named after its period.
proc get_cells args {{ expr {{[string match *_pre* $args] ? "reset" : "6.4-10 10-6.4 10-6.4 6.4-6.4 -10"}} }}
proc get_pins pin {{ return $pin }}
proc all_fanin args {{ lindex $args end }}
proc get_clocks args {{
    lassign [split [lindex $args end] -/] from to pin
    expr {{$pin eq "D" ? $from : $to}}
}}
proc get_property args {{
    switch -- [lindex $args 0] PERIOD {{ lindex $args 1 }} SLACK {{ return {slack} }}
}}
proc read_xdc file {{ source $file }}
proc report_timing_summary args {{ if {{"-file" in $args}} {{ close [open [lindex $args end] w] }} }}
proc route_design args {{ puts $::calls "route_design $args"; {routing} }}
proc write_bitstream args {{ exec cp [file dirname $::argv0]/made [lindex $args end] }}
source [lindex $argv end]
"""


def put_vivado(monkeypatch, tmp_path, slack, routing=""):
    """Each run gets a bitstream of its own, as the time in a real one's header sees to."""
    (tmp_path / "made").write_bytes(xilinx(time=f"{slack}{routing}"))
    script = tmp_path / "vivado"
    script.write_text(f"#!{shutil.which('tclsh')}\n{VIVADO.format(slack=slack, routing=routing)}")
    script.chmod(0o755)
    monkeypatch.setattr(
        flow, "find_tool", lambda name: None if slack is None else Tool(name, script, "2025.2")
    )
    return script


def board_command(name, folder, *options, board="rk-xcku5p"):
    return CliRunner().invoke(app, ["board", name, "--board", board, "-o", str(folder), *options])


def why_refused(folder, *options):
    """Why ``program`` would not load the folder's bitstream, or nothing."""
    result = board_command("program", folder, "--dry-run", *options)
    assert result.exit_code == (2 if result.stderr else 0), result.exception
    return result.stderr


def run_build(folder, board="rk-xcku5p", *options):
    result = board_command("build", folder, "--json", *options, board=board)
    assert result.stdout, (result.stderr, result.exception)
    return result.exit_code, json.loads(result.stdout)


def check_pins(folder):
    """Every bit of every port of the top module has a pin of its own."""
    top = re.search(
        r"^module rocekit_board\(.*?^endmodule", (folder / "rocekit_board.v").read_text(), re.M | re.S
    )
    ports = set()
    for high, name in re.findall(r"^ *(?:input|output|inout) (?:\[(\d+):0\] )?(\w+);", top[0], re.M):
        ports |= {f"{name}[{bit}]" for bit in range(int(high) + 1)} if high else {name}
    pins = re.findall(
        r'set_property LOC (\w+) \[get_ports "(.*)"\]', (folder / "rocekit_board.xdc").read_text()
    )
    placed = {port.replace("\\", ""): pin for pin, port in pins}
    assert placed.keys() == ports and len(set(placed.values())) == len(ports) >= 30
    assert (placed["qsfp_0__rx__p[3]"], placed["qsfp_0__tx__n[0]"], placed["uart_0__rx__io"]) == (
        "P2",
        "AA4",
        "AD13",
    )
