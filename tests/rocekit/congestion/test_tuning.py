"""The linear analysis of PACC, and the command that uses it."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from rocekit.cli import app
from rocekit.congestion.stability import Loop, loops
from rocekit.congestion.tuning import tune


@pytest.mark.parametrize(("kp", "ki"), [(1, 0.05), (0.5, 0.2), (5, 0.05), (0.05, 0.5)])
def test_the_poles_agree_with_the_loop_played_step_by_step(kp, ki):
    loop = Loop(gain=0.6, delay=2)
    queues, spent, excess, debt = [1.0, 1.0], [0.0] * 3, 0.0, 0.0
    for _ in range(400):
        debt = spent[-1] + debt / 2
        spent.append(kp * (queues[-1] - queues[-2]) + ki * queues[-1] - debt)
        excess -= loop.gain * spent[-1 - loop.delay]
        queues.append(queues[-1] + excess)
    growth = (max(map(abs, queues[-50:])) / max(map(abs, queues[-250:-200]))) ** (1 / 200)
    assert growth == pytest.approx(loop.radius(np.array(kp), np.array(ki)), rel=0.01)


def test_the_command_proposes_gains_and_plots_them(tmp_path):
    plot = tmp_path / "region.svg"
    options = [
        "tune",
        "--rate",
        "100Gbps",
        "--rtt",
        "20us",
        "--flows",
        "4-32",
        "--no-simulate",
        "--json",
        "-o",
        str(plot),
    ]
    result = json.loads(CliRunner().invoke(app, options).stdout)
    assert result["settings"]["period"] == 13_660 and result["settings"]["target"] == 500_000
    assert result["registers"]["excess_gain"] == round(result["kp"] * 2**20 / 213)
    assert result["holds"] is None and "<svg" in plot.read_text()


def test_the_proposal_stays_stable_at_twice_its_gains():
    result = tune(40 * 10**9, 8000, 2, 64, simulated=False)
    for loop in loops(result.settings, 40 * 10**9, 8000, 64):
        assert loop.radius(np.array(2 * result.settings.kp), np.array(2 * result.ki)) < 1


def test_simulated_points_decide_the_proposal():
    result = tune(10**9, 8000, 2, 2, duration_ns=6_000_000, sender_qp="told")
    holding = [point.kp for point in result.points if point.holds]
    assert len(result.points) == 9 and result.settings.kp in holding


@pytest.mark.parametrize(
    "options",
    [
        ["--flows", "many"],
        ["--flows", "9-2"],
        ["--flows", "2-999"],
        ["--rate", "40"],
        ["--rtt", "1s"],
        ["-o", "x.doc"],
    ],
)
def test_bad_options_exit_2(options):
    result = CliRunner().invoke(app, ["tune", "--no-simulate", *options])
    assert result.exit_code == 2 and result.stderr.startswith("error: ")
