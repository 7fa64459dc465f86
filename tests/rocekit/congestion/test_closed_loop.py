"""The closed loop, on the cores as they are exported."""

import pytest

from rocekit.congestion import stand_ins
from rocekit.congestion.closed_loop import close_loop
from rocekit.harness.build import can_verilate

pytestmark = pytest.mark.skipif(not can_verilate(), reason="Verilator, make or a C++ compiler is missing")
full = pytest.mark.full
"""LCC's one build serves all of the routine tests."""


@pytest.mark.parametrize(
    ("cc", "changes"),
    [
        ("lcc", {"stop": "400us"}),
        pytest.param("pacc", {"pacc.sender_qp": "told"}, marks=full),
        pytest.param("pacc", {"path_window": 0}, marks=full),
        pytest.param("netcc", {"path_window": 0}, marks=full),
    ],
)
def test_the_closed_loop_equals_the_models(cc, changes):
    result = close_loop(cc, 8, changes)
    assert (
        result["equal"] and result["cores"] == 9 and result["events"] > result["verilog"]["data_packets"] / 2
    )


def test_the_closed_loop_notices_a_core_that_is_ignored(monkeypatch):
    monkeypatch.setattr(stand_ins.LimiterCore, "on_feedback", lambda self, now, body: False)
    assert not close_loop("lcc", 2, {"stop": "100us"})["equal"]
