"""``board build`` for the ECP5, with Yosys and nextpnr."""

import json
import re
from pathlib import Path

import pytest

from rocekit.board import build as flow
from rocekit.board import trellis
from rocekit.toolflow.toolchain import Tool
from rocekit_boards.description.boards import BOARDS
from rocekit_boards.programming.bitstream import read_part
from tests.boards.programming.bitstreams import lattice
from tests.rocekit.board.building import board_command, needs_yosys, run_build, why_refused


@needs_yosys
@pytest.mark.full
def test_the_open_tools_make_a_bitstream_that_names_its_part(hollow, tmp_path):
    code, result = run_build(tmp_path, "ecp5-evn")
    assert code == 0 and read_part(Path(result["bitstream"])) == BOARDS["ecp5-evn"].part
    assert re.search(r"Max frequency .* \(PASS at 50.00 MHz\)", (tmp_path / "nextpnr-ecp5.log").read_text())
    assert not why_refused(tmp_path, "--board", "ecp5-evn")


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
        assert run_build(tmp_path / "out", "ecp5-evn", "--seed", "7", "--strategy", "heap")[0] == code
        assert (tmp_path / "out" / "rocekit_board.bit").read_bytes() == lattice()
        assert ("missed timing" in why_refused(tmp_path / "out", "--board", "ecp5-evn")) == bool(code)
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
    result = board_command("build", tmp_path / "out", board="ecp5-evn")
    assert result.exit_code == 2 and "stalled with 50 connections left" in result.stderr


@needs_yosys
@pytest.mark.full
def test_the_ecp5_streamer_design_meets_timing(tmp_path):
    code, result = run_build(tmp_path, "ecp5-evn")
    assert code == 0 and result["fmax_mhz"] >= 50
