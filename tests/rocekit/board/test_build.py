"""``board build``. In Vivado's place, tclsh runs the real scripts against stand-in commands."""

import dataclasses
import json
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from amaranth.hdl import Fragment
from typer.testing import CliRunner

from rocekit.board import build as flow
from rocekit.board import trellis
from rocekit.cli import app
from rocekit.toolflow.toolchain import Tool, find_tool
from rocekit_boards.description.boards import BOARDS
from rocekit_boards.platforms.gty import wizard_stub
from rocekit_boards.programming.bitstream import read_part
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import InputError
from tests.boards.programming.bitstreams import lattice, xilinx

needs_tcl = pytest.mark.skipif(not shutil.which("tclsh"), reason="needs tclsh")
needs_yosys = pytest.mark.skipif(not find_tool("nextpnr-ecp5"), reason="needs the synth extra")
KU5P = {"luts": 216_960, "ffs": 433_920, "block_rams": 960, "ultra_rams": 64, "dsps": 1824}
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


def _vivado(monkeypatch, tmp_path, slack, routing=""):
    """Each run gets a bitstream of its own, as the time in a real one's header sees to."""
    (tmp_path / "made").write_bytes(xilinx(time=f"{slack}{routing}"))
    script = tmp_path / "vivado"
    script.write_text(f"#!{shutil.which('tclsh')}\n{VIVADO.format(slack=slack, routing=routing)}")
    script.chmod(0o755)
    monkeypatch.setattr(
        flow, "find_tool", lambda name: None if slack is None else Tool(name, script, "2025.2")
    )
    return script


def _command(name, folder, *options, board="rk-xcku5p"):
    return CliRunner().invoke(app, ["board", name, "--board", board, "-o", str(folder), *options])


def _refusal(folder, *options):
    """Why ``program`` would not load the folder's bitstream, or nothing."""
    result = _command("program", folder, "--dry-run", *options)
    assert result.exit_code == (2 if result.stderr else 0), result.exception
    return result.stderr


def _by_hand(vivado, folder):
    subprocess.run([vivado, "rocekit_board.tcl"], cwd=folder, capture_output=True)


def _contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def _age(path, seconds):
    os.utime(path, (path.stat().st_mtime - seconds,) * 2)


@pytest.fixture
def built(hollow, monkeypatch, tmp_path):
    """A folder with a good build."""
    _vivado(monkeypatch, tmp_path, 0.25)
    assert _build(tmp_path / "out")[0] == 0 and not _refusal(tmp_path / "out")
    return tmp_path / "out"


def _build(folder, board="rk-xcku5p", *options):
    result = _command("build", folder, "--json", *options, board=board)
    assert result.stdout, (result.stderr, result.exception)
    return result.exit_code, json.loads(result.stdout)


def _check_pins(folder):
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


def test_without_vivado_it_leaves_the_project_and_says_how_to_go_on(hollow, monkeypatch, tmp_path):
    _vivado(monkeypatch, tmp_path, None)
    code, result = _build(tmp_path / "my board")
    assert (code, result["bitstream"], result["timing_met"]) == (0, None, None)
    assert "vivado -mode batch" in result["next_step"]
    names = {"rocekit_board.v", "rocekit_board.xdc", "rocekit_board.tcl", "transceivers.tcl"}
    assert {Path(it).name for it in result["files"]} == names | {"rocekit_board_crossings.txt"}
    _check_pins(tmp_path / "my board")
    verilog = (tmp_path / "my board" / "rocekit_board.v").read_text()
    used = re.findall(r"\.(\w+)\(", re.search(r"rocekit_gty \w+ \(.*?\n  \);", verilog, re.S)[0])
    assert sorted(used) == sorted(re.findall(r"\] (\w+)", wizard_stub()))


@needs_tcl
def test_the_scripts_run_in_order(hollow, monkeypatch, tmp_path):
    _vivado(monkeypatch, tmp_path, 0.25)
    code, result = _build(tmp_path)
    assert (code, result["timing_met"], result["slack_ns"]) == (0, True, 0.25) and Path(
        result["bitstream"]
    ).exists()
    calls = (tmp_path / "calls.txt").read_text()
    steps = ["-part xcku5p-ffvb676-2-e", "CFGBVS GND", "create_ip", "CHANNEL_ENABLE {X0Y4 X0Y5 X0Y6 X0Y7}"]
    steps += ["synth_design", "set_max_delay", "route_design", "report_cdc"]
    assert sorted(steps, key=calls.index) == steps and "CONFIGRATE 51.0" in calls
    # No false path may outrank a limit.
    assert re.findall(r"set_(?:max_delay|false_path).*", calls.partition("synth_design")[2]) == [
        "set_max_delay -datapath_only -from 6.4 -to 10 6.4",
        "set_max_delay -datapath_only -from 10 -to 6.4 6.4",
        "set_false_path -to reset/PRE",
    ]


HOOK = """
puts $::calls "before é $hook_folder"
foreach step {synth place route bitstream} { proc after_$step {} [list puts $::calls "hook after $step"] }
close [open mine.rpt w]
close [open rocekit_board.xpr w]
"""


@needs_tcl
def test_a_strategy_and_a_hook_reach_vivado(hollow, monkeypatch, tmp_path):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    _vivado(monkeypatch, tmp_path, 0.25)
    hook = tmp_path / "my [exit] $dir" / "hook.tcl"
    hook.parent.mkdir()
    hook.write_text(HOOK, encoding="utf-8-sig", newline="\r\n")
    options = "--strategy", "performance_extratimingopt", "--hook", str(hook)
    code, result = _build(tmp_path / "out", "rk-xcku5p", *options)
    assert (code, result["strategy"]) == (0, "Performance_ExtraTimingOpt") and not _refusal(tmp_path / "out")
    steps = [f"before é {hook.parent}\n", "synth_design", "set_max_delay", "hook after synth"]
    steps += ["place_design -directive ExtraTimingOpt", "hook after place"]
    steps += ["route_design -directive NoTimingRelaxation", "hook after route", "hook after bitstream"]
    assert sorted(steps, key=(tmp_path / "calls.txt").read_text().index) == steps
    assert [it.name for it in (tmp_path / "out" / "hook").iterdir()] == ["mine.rpt"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("rk-xcku5p --seed 1", "--seed has no effect on rk-xcku5p"),
        ("rk-xcku5p --strategy heap", "no strategy for Vivado called 'heap'"),
        ("rk-xcku5p --hook missing.tcl", "cannot read missing.tcl"),
        ("rk-xcku5p --set clock=100MHz", "needs a clock of 156.25 MHz"),
        ("rk-xcku5p --set ipv4=10.0.0.9", "no parameter 'ipv4'"),
        ("rk-xcku5p --design streamer --set width=512", "256 bits"),
        ("rk-xcku5p --design endpoint --logic a.v", "--logic has no effect"),
        ("rk-xcku5p --design streamr", "choose from streamer"),
        ("ecp5-evn --estimate", "--estimate has no effect"),
        ("ecp5-evn --hook a.tcl", "--hook has no effect"),
        ("ecp5-evn --strategy Area_Explore", "no strategy for Yosys and nextpnr"),
        ("ecp5-evn --design endpoint", "does not route"),
        ("ecp5-evn --set external=1", "external must be 0"),
        ("ecp5-evn --set address_bits=40", "has no effect"),
        ("ecp5-evn --set drop=1", "give --logic"),
        ("ecp5-evn --set tick=64ns", "whole cycles"),
        ("ecp5-evn --set clock_hz=0", "baud rate"),
        ("virtual --seed 0", "--seed has no effect"),
        ("virtual --strategy default", "--strategy has no effect"),
        ("virtual --estimate", "--estimate has no effect"),
    ],
)
def test_an_option_that_cannot_work_is_refused_at_once(tmp_path, options, message):
    board, *options = options.split()
    result = _command("build", tmp_path / "out", *options, board=board)
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "out").exists()


def test_a_size_that_followed_from_others_follows_their_new_values():
    changes = ["message_bytes=65536", "ipv4=192.168.1.7", "clock=100MHz"]
    chosen = flow.configure(BOARDS["ecp5-evn"], assignments=changes).chosen
    assert (chosen.clock_hz, chosen.streamer.ipv4, chosen.streamer.buffer_bytes) == (
        100e6,
        0xC0A80107,
        1 << 18,
    )
    chosen = flow.configure(
        BOARDS["ecp5-evn"], design="endpoint", assignments=["ram_bytes=32768", "pages=8"]
    ).chosen
    assert (chosen.ram_bytes, chosen.endpoint.pages, chosen.endpoint.send_engines) == (32_768, 8, 2)


def _interrupt(*_, **__):
    raise KeyboardInterrupt


@needs_tcl
@pytest.mark.parametrize(
    ("failure", "code", "reason"),
    [
        ("timing", 1, "missed timing"),
        ("tool", 2, "failed"),
        ("make_project", 130, "was stopped"),
        ("_run_vivado", 130, "was stopped"),
        ("no Vivado", 0, "Vivado has not made one"),
    ],
)
def test_a_build_without_a_bitstream_keeps_the_last_but_does_not_load_it(
    built, monkeypatch, tmp_path, failure, code, reason
):
    bitstream = built / "rocekit_board.bit"
    good = bitstream.read_bytes()
    with monkeypatch.context() as patch:
        slack = {"timing": -0.01, "no Vivado": None}.get(failure, 0.5)
        _vivado(patch, tmp_path, slack, "error crashed" if failure == "tool" else "")
        if code == 130:
            patch.setattr(flow, failure, _interrupt)
        assert _command("build", built).exit_code == code
    assert bitstream.read_bytes() == good
    assert (built / "rocekit_board_timing.rpt").exists() == (failure != "no Vivado")
    copy = shutil.copytree(built, tmp_path / "copy", copy_function=shutil.copy)
    (tmp_path / "link.bit").symlink_to(bitstream)
    for refusal in _refusal(built), _refusal(copy), _refusal(tmp_path, str(tmp_path / "link.bit")):
        assert reason in refusal and "--allow-stale" in refusal
    assert not _refusal(built, "--allow-stale")

    _vivado(monkeypatch, tmp_path, 0.75)
    assert _build(built)[0] == 0 and not _refusal(built) and bitstream.read_bytes() != good


@needs_tcl
@pytest.mark.parametrize("name", ["rocekit_board.xdc", "transceivers.tcl", "rocekit_board.bit"])
def test_an_edited_file_is_never_replaced(built, name):
    with (built / name).open("ab") as file:
        file.write(b"# mine\n")
    before, result = _contents(built), _command("build", built)
    assert result.exit_code == 2 and name in result.stderr and _contents(built) == before
    assert name.endswith(".bit") or f"{name} was edited" in _refusal(built)


@needs_tcl
@pytest.mark.parametrize("name", ["rocekit_board.xdc", "slack.txt", "rocekit_board_timing.rpt"])
def test_a_users_file_stops_the_build_before_vivado_runs(hollow, monkeypatch, tmp_path, name):
    _vivado(monkeypatch, tmp_path, 0.25)
    (tmp_path / name).write_text("mine")
    before, result = _contents(tmp_path), _command("build", tmp_path)
    assert result.exit_code == 2 and name in result.stderr and _contents(tmp_path) == before


@needs_tcl
def test_a_bitstream_that_the_user_made_loads_only_while_it_is_the_projects(hollow, monkeypatch, tmp_path):
    folder, xdc = tmp_path / "out", tmp_path / "out" / "rocekit_board.xdc"
    _vivado(monkeypatch, tmp_path, None)
    _build(folder)
    _by_hand(_vivado(monkeypatch, tmp_path, 0.25), folder)
    assert not _refusal(folder)

    _vivado(monkeypatch, tmp_path, None)
    _build(folder)
    assert "Vivado has not made one" in _refusal(folder)
    _by_hand(_vivado(monkeypatch, tmp_path, 0.5), folder)
    assert not _refusal(folder)

    _age(folder / "rocekit_board.bit", 0.1)
    xdc.write_text(xdc.read_text() + "\n# mine\n")
    assert "rocekit_board.xdc was edited" in _refusal(folder)
    _by_hand(_vivado(monkeypatch, tmp_path, -0.1), folder)
    assert "missed timing" in _refusal(folder)
    _by_hand(_vivado(monkeypatch, tmp_path, 0.75), folder)
    assert not _refusal(folder)
    _age(folder / "rocekit_board.bit", 60)
    assert _refusal(folder)


def test_a_folder_without_a_record_is_judged_by_its_dates_and_slack(tmp_path):
    (tmp_path / "rocekit_board.bit").write_bytes(xilinx())
    (tmp_path / "rocekit_board.v").write_text("module rocekit_board; endmodule")
    assert not _refusal(tmp_path)
    assert _command("build", tmp_path).exit_code == 2 and not _refusal(tmp_path)
    (tmp_path / "slack.txt").write_text("0.1 -0.02\n")
    assert "missed timing" in _refusal(tmp_path)
    (tmp_path / "slack.txt").write_text("0.1 0.02\n")
    _age(tmp_path / "rocekit_board.bit", 60)
    assert "older than" in _refusal(tmp_path)


@pytest.mark.parametrize("record", ["", "[]", '{"format": 1}', '{"format": 2}'])
def test_a_record_that_cannot_be_read_vouches_for_nothing(tmp_path, record):
    (tmp_path / "rocekit_board_build.json").write_text(record)
    (tmp_path / "rocekit_board.bit").write_bytes(xilinx())
    assert "rocekit_board_build.json" in _refusal(tmp_path)


@needs_yosys
@pytest.mark.full
def test_the_open_tools_make_a_bitstream_that_names_its_part(hollow, tmp_path):
    code, result = _build(tmp_path, "ecp5-evn")
    assert code == 0 and read_part(Path(result["bitstream"])) == BOARDS["ecp5-evn"].part
    assert re.search(r"Max frequency .* \(PASS at 50.00 MHz\)", (tmp_path / "nextpnr-ecp5.log").read_text())
    assert not _refusal(tmp_path, "--board", "ecp5-evn")


@pytest.fixture
def trellis_tools(hollow, monkeypatch, tmp_path):
    """Takes the shell script that stands for nextpnr."""

    def install(nextpnr):
        for name, text in ("ecppack", f'cp "{tmp_path}/made" "$3"'), ("nextpnr-ecp5", nextpnr):
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)

    (tmp_path / "made").write_bytes(lattice())
    for module in flow, trellis:
        monkeypatch.setattr(module, "require_tool", lambda name: Tool(name, tmp_path / name, "1.0"))
    for step in "run_yosys", "_cells":
        monkeypatch.setattr(flow, step, lambda *_: None)
    monkeypatch.setattr(trellis, "prepare_netlist", lambda *_, **__: None)
    return install


def test_an_ecp5_that_just_misses_a_clock_keeps_the_last_bitstream(trellis_tools, tmp_path):
    for ours, other, code in (50.0, 25, 0), (49.996, 99, 1), (60, 24.9, 1):
        clocks = {"clk": {"achieved": ours, "constraint": 50}, "adc": {"achieved": other, "constraint": 25}}
        trellis_tools(f"echo '{json.dumps({'fmax': clocks})}' > timing.json; echo \"$@\" > nextpnr-ecp5.log")
        assert _build(tmp_path / "out", "ecp5-evn", "--seed", "7", "--strategy", "heap")[0] == code
        assert (tmp_path / "out" / "rocekit_board.bit").read_bytes() == lattice()
        assert ("missed timing" in _refusal(tmp_path / "out", "--board", "ecp5-evn")) == bool(code)
    assert "--seed 7 --placer heap" in (tmp_path / "out" / "nextpnr-ecp5.log").read_text()


def test_only_a_large_reset_moves_to_the_global_network(tmp_path):
    resets = [2] * 500 + [3] * 499 + ["0"] * 600
    cells = {
        str(n): {"type": "TRELLIS_FF", "connections": {"LSR": [it], "DI": [2]}} for n, it in enumerate(resets)
    }
    (tmp_path / "a.json").write_text(
        json.dumps({"modules": {"rocekit_board": {"cells": cells, "netnames": {}}}})
    )
    trellis.prepare_netlist(tmp_path / "a.json", has_floorplan=False)
    *flops, buffer = json.loads((tmp_path / "a.json").read_text())["modules"]["rocekit_board"][
        "cells"
    ].values()
    assert (buffer["type"], buffer["connections"]) == ("DCCA", {"CLKI": [2], "CLKO": [4]})
    assert [it["connections"] for it in flops] == [
        {"LSR": [4 if it == 2 else it], "DI": [2]} for it in resets
    ]


def test_a_router_that_stalls_is_stopped(trellis_tools, tmp_path):
    report = 'echo "Info:       1000 |       77        922 |   77   922 |     $left|       0.53       0.53|"'
    trellis_tools(f"for left in $(seq 300 -1 50); do {report}; done; left=60; while :; do {report}; done")
    result = _command("build", tmp_path / "out", board="ecp5-evn")
    assert result.exit_code == 2 and "stalled with 50 connections left" in result.stderr


@needs_yosys
@pytest.mark.full
def test_the_ecp5_streamer_design_meets_timing(tmp_path):
    code, result = _build(tmp_path, "ecp5-evn")
    assert code == 0 and result["fmax_mhz"] >= 50


@needs_yosys
@pytest.mark.full
@pytest.mark.parametrize("design", ["endpoint", "streamer", "nic"])
def test_a_whole_ku5p_design_takes_under_half_the_part(monkeypatch, tmp_path, design):
    _vivado(monkeypatch, tmp_path, None)
    _, result = _build(tmp_path, "rk-xcku5p", "--estimate", "--design", design)
    arrays = re.findall(r"reg \[(\d+):0\] \S+ +\[(\d+):0\];", (tmp_path / "rocekit_board.v").read_text())
    assert 100_000 < max((int(high) + 1) * (int(last) + 1) for high, last in arrays) <= 1_000_000
    assert {it["kind"] for it in result["crossings"]} == {"synchroniser", "reset", "memory"}
    _check_pins(tmp_path)
    used = {"ultra_rams": 0} | result["resources"]
    assert all(used[name] < most / 2 for name, most in KU5P.items()), used
    assert result["vendor_cells"]["rocekit_gty"] == 1


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"baud": 14_000_000}, "baud rate"),
        ({"has_port": True}, "256 bits"),
        ({"ram_bytes": 20_000}, "powers of two"),
    ],
)
def test_a_design_that_cannot_work_is_refused(changes, rule):
    with pytest.raises(InputError, match=rule):
        dataclasses.replace(BOARDS["ecp5-evn"].parameters, **changes)


def test_the_manuals_example_elaborates():
    example = runpy.run_path(str(Path(__file__).parents[3] / "docs" / "examples" / "own_ddr.py"))
    port = example["RdmaPort"](EndpointParameters(connections=4, engines=1, send_engines=1))
    assert [name for _, name, _ in Fragment.get(port, None).subfragments] == [
        "endpoint",
        "state",
        "mac",
        "pcs",
    ]
