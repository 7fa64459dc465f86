"""``board build`` loses no file, and ``board program`` loads only a bitstream that is current."""

import os
import shutil
import subprocess

import pytest

from rocekit.board import build as flow
from tests.boards.programming.bitstreams import xilinx
from tests.rocekit.board.building import board_command, needs_tcl, put_vivado, run_build, why_refused


def _by_hand(vivado, folder):
    subprocess.run([vivado, "rocekit_board.tcl"], cwd=folder, capture_output=True)


def _contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def _age(path, seconds):
    os.utime(path, (path.stat().st_mtime - seconds,) * 2)


@pytest.fixture
def built(hollow, monkeypatch, tmp_path):
    """A folder with a good build."""
    put_vivado(monkeypatch, tmp_path, 0.25)
    assert run_build(tmp_path / "out")[0] == 0 and not why_refused(tmp_path / "out")
    return tmp_path / "out"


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
        put_vivado(patch, tmp_path, slack, "error crashed" if failure == "tool" else "")
        if code == 130:
            patch.setattr(flow, failure, _interrupt)
        assert board_command("build", built).exit_code == code
    assert bitstream.read_bytes() == good
    assert (built / "rocekit_board_timing.rpt").exists() == (failure != "no Vivado")
    copy = shutil.copytree(built, tmp_path / "copy", copy_function=shutil.copy)
    (tmp_path / "link.bit").symlink_to(bitstream)
    for refusal in why_refused(built), why_refused(copy), why_refused(tmp_path, str(tmp_path / "link.bit")):
        assert reason in refusal and "--allow-stale" in refusal
    assert not why_refused(built, "--allow-stale")

    put_vivado(monkeypatch, tmp_path, 0.75)
    assert run_build(built)[0] == 0 and not why_refused(built) and bitstream.read_bytes() != good


@needs_tcl
@pytest.mark.parametrize("name", ["rocekit_board.xdc", "transceivers.tcl", "rocekit_board.bit"])
def test_an_edited_file_is_never_replaced(built, name):
    with (built / name).open("ab") as file:
        file.write(b"# mine\n")
    before, result = _contents(built), board_command("build", built)
    assert result.exit_code == 2 and name in result.stderr and _contents(built) == before
    assert name.endswith(".bit") or f"{name} was edited" in why_refused(built)


@needs_tcl
@pytest.mark.parametrize("name", ["rocekit_board.xdc", "slack.txt", "rocekit_board_timing.rpt"])
def test_a_users_file_stops_the_build_before_vivado_runs(hollow, monkeypatch, tmp_path, name):
    put_vivado(monkeypatch, tmp_path, 0.25)
    (tmp_path / name).write_text("mine")
    before, result = _contents(tmp_path), board_command("build", tmp_path)
    assert result.exit_code == 2 and name in result.stderr and _contents(tmp_path) == before


@needs_tcl
def test_a_bitstream_that_the_user_made_loads_only_while_it_is_the_projects(hollow, monkeypatch, tmp_path):
    folder, xdc = tmp_path / "out", tmp_path / "out" / "rocekit_board.xdc"
    put_vivado(monkeypatch, tmp_path, None)
    run_build(folder)
    _by_hand(put_vivado(monkeypatch, tmp_path, 0.25), folder)
    assert not why_refused(folder)

    put_vivado(monkeypatch, tmp_path, None)
    run_build(folder)
    assert "Vivado has not made one" in why_refused(folder)
    _by_hand(put_vivado(monkeypatch, tmp_path, 0.5), folder)
    assert not why_refused(folder)

    _age(folder / "rocekit_board.bit", 0.1)
    xdc.write_text(xdc.read_text() + "\n# mine\n")
    assert "rocekit_board.xdc was edited" in why_refused(folder)
    _by_hand(put_vivado(monkeypatch, tmp_path, -0.1), folder)
    assert "missed timing" in why_refused(folder)
    _by_hand(put_vivado(monkeypatch, tmp_path, 0.75), folder)
    assert not why_refused(folder)
    _age(folder / "rocekit_board.bit", 60)
    assert why_refused(folder)


def test_a_folder_without_a_record_is_judged_by_its_dates_and_slack(tmp_path):
    (tmp_path / "rocekit_board.bit").write_bytes(xilinx())
    (tmp_path / "rocekit_board.v").write_text("module rocekit_board; endmodule")
    assert not why_refused(tmp_path)
    assert board_command("build", tmp_path).exit_code == 2 and not why_refused(tmp_path)
    (tmp_path / "slack.txt").write_text("0.1 -0.02\n")
    assert "missed timing" in why_refused(tmp_path)
    (tmp_path / "slack.txt").write_text("0.1 0.02\n")
    _age(tmp_path / "rocekit_board.bit", 60)
    assert "older than" in why_refused(tmp_path)


@pytest.mark.parametrize("record", ["", "[]", '{"format": 1}', '{"format": 2}'])
def test_a_record_that_cannot_be_read_vouches_for_nothing(tmp_path, record):
    (tmp_path / "rocekit_board_build.json").write_text(record)
    (tmp_path / "rocekit_board.bit").write_bytes(xilinx())
    assert "rocekit_board_build.json" in why_refused(tmp_path)
