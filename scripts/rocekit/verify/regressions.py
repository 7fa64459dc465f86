"""Each core's cocotb regression, by the core's name."""

from typing import NamedTuple


class Regression(NamedTuple):
    benches: tuple[str, ...]
    """Modules under ``rocekit.verify``."""
    simulator: str = "icarus"
    """The quicker one at the core's defaults, with its build."""
    has_axil: bool = True
    """A core whose registers lie behind another bus checks their reset values in its own bench."""

    @property
    def modules(self) -> list[str]:
        return [
            f"rocekit.verify.{name}" for name in (*["settings_regression"] * self.has_axil, *self.benches)
        ]


_MARKER = ("congestion.marker_regression", "congestion.marker_edge_regression")

REGRESSIONS = {
    "controller": Regression(
        tuple(f"sack.{part}_regression" for part in ("receiver", "sender", "speed", "sweep", "random")),
        "verilator",
    ),
    "pacc": Regression(_MARKER, "verilator"),
    "netcc": Regression(_MARKER, "verilator"),
    "lcc": Regression(("congestion.lcc_regression",), "verilator"),
    "dcqcn": Regression(("congestion.dcqcn_regression",)),
    "pacer": Regression(("congestion.pacer_regression",)),
    "wire": Regression(("wire.regression",)),
    "endpoint": Regression(("endpoint.regression",), "verilator"),
    "nic": Regression(("pcie.regression",), "verilator", has_axil=False),
    "streamer": Regression(
        tuple(f"streamer.{part}regression" for part in ("management_", "peer_", "")), "verilator"
    ),
    "mac40g": Regression(("ethernet.mac_regression",)),
    "pcs40g": Regression(("ethernet.pcs_regression", "ethernet.pcs_damage_regression"), "verilator"),
    "cmac_adapter": Regression(("ethernet.cmac_regression",)),
    "switch": Regression(
        tuple(f"switch.{part}regression" for part in ("", "pair_", "model_", "marker_")), "verilator"
    ),
    "ib_marker": Regression(("infiniband.marker_regression",)),
    "ib_throttle": Regression(("infiniband.throttle_regression",)),
    "ib_credits": Regression(("infiniband.credits_regression",)),
    "ib_traffic": Regression(("infiniband.traffic_regression",)),
    "ib_tap": Regression(("infiniband.tap_regression",)),
}
