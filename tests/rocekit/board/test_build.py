"""The options of ``board build``, and its project for Vivado."""

import dataclasses
import re
import runpy
from pathlib import Path

import pytest
from amaranth.hdl import Fragment

from rocekit.board import build as flow
from rocekit_boards.description.boards import BOARDS
from rocekit_boards.platforms.gty import wizard_stub
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.errors import InputError
from tests.rocekit.board.building import (
    board_command,
    check_pins,
    needs_tcl,
    needs_yosys,
    put_vivado,
    run_build,
    why_refused,
)

KU5P = {"luts": 216_960, "ffs": 433_920, "block_rams": 960, "ultra_rams": 64, "dsps": 1824}


def test_without_vivado_it_leaves_the_project_and_says_how_to_go_on(hollow, monkeypatch, tmp_path):
    put_vivado(monkeypatch, tmp_path, None)
    code, result = run_build(tmp_path / "my board")
    assert (code, result["bitstream"], result["timing_met"]) == (0, None, None)
    assert "vivado -mode batch" in result["next_step"]
    names = {"rocekit_board.v", "rocekit_board.xdc", "rocekit_board.tcl", "transceivers.tcl"}
    assert {Path(it).name for it in result["files"]} == names | {"rocekit_board_crossings.txt"}
    check_pins(tmp_path / "my board")
    verilog = (tmp_path / "my board" / "rocekit_board.v").read_text()
    used = re.findall(r"\.(\w+)\(", re.search(r"rocekit_gty \w+ \(.*?\n  \);", verilog, re.S)[0])
    assert sorted(used) == sorted(re.findall(r"\] (\w+)", wizard_stub()))


@needs_tcl
def test_the_scripts_run_in_order(hollow, monkeypatch, tmp_path):
    put_vivado(monkeypatch, tmp_path, 0.25)
    code, result = run_build(tmp_path)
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
    put_vivado(monkeypatch, tmp_path, 0.25)
    hook = tmp_path / "my [exit] $dir" / "hook.tcl"
    hook.parent.mkdir()
    hook.write_text(HOOK, encoding="utf-8-sig", newline="\r\n")
    options = "--strategy", "performance_extratimingopt", "--hook", str(hook)
    code, result = run_build(tmp_path / "out", "rk-xcku5p", *options)
    assert (code, result["strategy"]) == (0, "Performance_ExtraTimingOpt") and not why_refused(
        tmp_path / "out"
    )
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
        ("ecp5-evn --design endpoint", "never finished routing"),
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
    result = board_command("build", tmp_path / "out", *options, board=board)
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


@needs_yosys
@pytest.mark.full
@pytest.mark.parametrize("design", ["endpoint", "streamer", "nic"])
def test_a_whole_ku5p_design_takes_under_half_the_part(monkeypatch, tmp_path, design):
    put_vivado(monkeypatch, tmp_path, None)
    _, result = run_build(tmp_path, "rk-xcku5p", "--estimate", "--design", design)
    arrays = re.findall(r"reg \[(\d+):0\] \S+ +\[(\d+):0\];", (tmp_path / "rocekit_board.v").read_text())
    assert 100_000 < max((int(high) + 1) * (int(last) + 1) for high, last in arrays) <= 1_000_000
    assert {it["kind"] for it in result["crossings"]} == {"synchroniser", "reset", "memory"}
    check_pins(tmp_path)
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
