"""What the search may set for each scheme, and the cells on which it judges a setting."""

from collections.abc import Sequence
from dataclasses import dataclass

from rocekit.claims.cells import CONDITIONS, LASTING, LOSSY_INCAST, SHORTENED, Cell, Changes
from rocekit.claims.figures import FIGURES, Figure, mean_fct
from rocekit_sim.scenario.schema import Settings
from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.markers import NetccSettings, PaccSettings
from rocekit_spec.errors import InputError, nearest

Ladder = Sequence[Changes]
"""The choices for one setting, in order. The empty one leaves it at its default."""


@dataclass(frozen=True)
class Course:
    """Schemes that a row compares share one. The figures are those that the row judges."""

    name: str
    cells: list[Cell]
    figures: list[Figure]


@dataclass(frozen=True)
class Space:
    """``chosen`` selects the scheme. ``starts`` are settings known to be strong, which are tried first."""

    chosen: Changes
    courses: list[Course]
    ladders: list[Ladder]
    starts: Sequence[Changes] = ()


_CONGESTION = Course(
    "fabric",
    [SHORTENED[it] | LASTING for it in ("websearch 0.5", "hadoop 0.7", "websearch burst", "hadoop burst")],
    [mean_fct],
)
_RECOVERY = Course(
    "fabric",
    [SHORTENED[cell] | CONDITIONS[it] for it in "abc" for cell in ("websearch 0.5", "hadoop 0.7")],
    [figure for _, figure in FIGURES.values()],
)
# A line wants a large window and an incast a small one, so one setting for all would be weak on each.
_INCAST = Course("incast", [LOSSY_INCAST], [mean_fct])
_LINE = Course(
    "line",
    [*(Cell("line", {"loss": loss}) for loss in (0.01, 0.05, 0.1)), Cell("line", {"jitter": "4us"})],
    [mean_fct],
)


def _ladder(name: str, *values: float | None, unit: str = "") -> Ladder:
    """None stands where the default lies."""
    return [{} if value is None else {name: f"{value}{unit}" if unit else value} for value in values]


def _marking(*thresholds: tuple[int, int] | None) -> Ladder:
    return [{"switch.kmin": f"{it[0]}KB", "switch.kmax": f"{it[1]}KB"} if it else {} for it in thresholds]


def _around_defaults(cc: str, defaults: type) -> list[Ladder]:
    """From a quarter to four times each number of its table. A share near 1 varies in what it lacks."""
    table, ladders = Settings.model_fields[cc].default, []
    for name, default in table:
        value = getattr(defaults, name, None)
        if default is None and type(value) in (int, float) and value:
            steps = [1 - (1 - value) / it if 0.75 < value < 1 else value * it for it in (0.25, 0.5, 2, 4)]
            steps = [round(it) if isinstance(value, int) else round(it, 6) for it in steps]
            with_units = [table.model_copy(update={name: it}).model_dump()[name] for it in steps]
            ladders.append(_ladder(f"{cc}.{name}", *with_units[:2], None, *with_units[2:]))
    return ladders


SPACES = {
    "dcqcn": Space(
        {"cc": "dcqcn"},
        [_CONGESTION],
        [
            _ladder("dcqcn.increase_period", 5, 10, 20, 35, 55, 100, None, unit="us"),
            _marking((5, 200), (25, 100), (50, 200), None, (200, 800), (400, 1600)),
            _ladder("switch.pmax", 0.01, 0.05, None, 0.5, 1.0),
            _ladder("dcqcn.additive", None, 40, 100, 400, unit="Mbps"),
            _ladder("dcqcn.hyper", None, 100, 400, 1000, unit="Mbps"),
            _ladder("dcqcn.g", 1 / 1024, None, 1 / 64, 1 / 16),
            _ladder("dcqcn.alpha_period", None, 4, 16, 55, unit="us"),
            _ladder("dcqcn.cut_period", None, 16, 50, unit="us"),
            _ladder("dcqcn.fast_steps", 0, None, 3, 5),
            _ladder("dcqcn.min_rate", None, 500, 2000, unit="Mbps"),
        ],
        [
            {"dcqcn.increase_period": "55us"},
            {"dcqcn.increase_period": "55us", "switch.kmin": "25KB", "switch.kmax": "100KB"},
            {"dcqcn.increase_period": "55us", "switch.kmin": "200KB", "switch.kmax": "800KB"},
        ],
    ),
    "timely": Space(
        {"cc": "timely"},
        [_CONGESTION],
        [
            _ladder("timely.t_low", 10, 15, 20, 30, None, 100, unit="us"),
            _ladder("timely.t_high", 100, 200, None, 1000, unit="us"),
            _ladder("timely.additive", 10, None, 100, 400, 1000, unit="Mbps"),
            _ladder("timely.hyper", None, 500, 1000, 4000, unit="Mbps"),
            _ladder("timely.alpha", 0.125, 0.5, None),
            _ladder("timely.beta", 0.1, 0.2, 0.4, None),
            _ladder("timely.min_rtt", 9, None, 50, 100, unit="us"),
            _ladder("timely.min_rate", None, 500, 2000, unit="Mbps"),
        ],
        [{"timely.t_low": "20us", "timely.additive": "400Mbps", "timely.hyper": "1000Mbps"}],
    ),
    "hpcc": Space(
        {"cc": "hpcc"},
        [_CONGESTION],
        [
            _ladder("hpcc.eta", 0.9, None, 0.98, 1.0),
            _ladder("hpcc.max_stage", None, 1, 3, 5),
            _ladder("hpcc.additive", 4, None, 40, 100, 400, 1000, 2500, 5000, unit="Mbps"),
            _ladder("hpcc.min_rate", None, 500, 2000, unit="Mbps"),
        ],
        [{"hpcc.eta": 0.98, "hpcc.additive": "100Mbps"}],
    ),
    "irn": Space(
        {"recovery": "irn"},
        [_RECOVERY, _LINE, _INCAST],
        [
            _ladder("irn.cap", 13, 20, 26, 32, 38, None, 64, 128, 256, 512, 1024),
            _ladder("irn.threshold", None, 2, 3, 4, 6, 8, 12, 16, 24),
            _ladder("irn.timeout_low", 15, 20, 30, 50, None, unit="us"),
            _ladder("irn.timeout_high", 15, 20, 30, 45, 60, 100, 160, None, unit="us"),
        ],
        [
            {"irn.cap": 1024, "irn.threshold": 16, "irn.timeout_low": "20us", "irn.timeout_high": "20us"},
            {"irn.threshold": 6, "irn.timeout_low": "30us", "irn.timeout_high": "60us"},
            {"irn.cap": 32, "irn.threshold": 6, "irn.timeout_low": "30us", "irn.timeout_high": "100us"},
        ],
    ),
    "pacc": Space({"cc": "pacc"}, [_CONGESTION], _around_defaults("pacc", PaccSettings)),
    "netcc": Space({"cc": "netcc"}, [_CONGESTION], _around_defaults("netcc", NetccSettings)),
    "lcc": Space({"cc": "lcc"}, [_CONGESTION], _around_defaults("lcc", LccSettings)),
    "sack": Space(
        {"recovery": "sack"},
        [_RECOVERY, _LINE, _INCAST],
        [
            _ladder("controller.path_window", 32, 48, 56, None, 96, 128, 0),
            _ladder("controller.queued_rtt", 10, 11, None, 18, 24, unit="us"),
            _ladder("controller.ack_interval", 4, 8, None, 32),
            _ladder("controller.initial_rtt", 4, None, 12, 16, unit="us"),
            _ladder("controller.repeat", 10, 13, None, 24, unit="us"),
            _ladder("controller.poll", 1, None, 8, unit="us"),
            _ladder("controller.reorder_min", 250, None, 2000, 4000, unit="ns"),
            _ladder("controller.reorder_max", 6, 16, None, unit="us"),
        ],
    ),
}


def find_space(scheme: str) -> Space:
    if scheme not in SPACES:
        raise InputError(
            f"--scheme {scheme}: there is no such scheme. Did you mean {nearest(scheme, SPACES)}? "
            f"There are {', '.join(SPACES)}"
        )
    return SPACES[scheme]
