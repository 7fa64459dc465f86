"""Made summaries in place of runs."""

from types import SimpleNamespace

from rocekit_sim.scenario.loading import load_scenario

CLASSES = ["under 10 KB", "under 100 KB", "over 1 MB"]


def summary(fct, *, classes=None, **more):
    """Every time in it is ``fct``, but for those ``classes``. With None, flows are unfinished."""
    times = dict.fromkeys(CLASSES, fct) | (classes or {})
    return {
        "unfinished": int(fct is None),
        "absent": "flows did not finish" if fct is None else None,
        "fct_us": dict.fromkeys(["mean", "p99", "max"], fct),
        "slowdown": {"mean": fct},
        "fct_us_by_class": {name: {"mean": time, "p99": time} for name, time in times.items()},
        "goodput_gbps": None,
        "cnps": fct or 0,
        "retransmissions": fct or 0,
    } | more


class MadeRuns:
    """In place of ``SavedRuns``. ``make`` takes a run's settings; ``asked`` has those of every run."""

    def __init__(self, make):
        self.make, self.asked = make, []

    def results(self, task, scenarios, title):
        self.asked += [scenario.settings for scenario in scenarios]
        return [self.make(scenario.settings) for scenario in scenarios]


DEFAULTS = load_scenario("fabric").settings


def traits(settings):
    """What a made result may depend on."""
    table = "irn" if settings.recovery == "irn" else settings.cc
    return SimpleNamespace(
        cc=settings.cc,
        recovery=settings.recovery,
        tuned=getattr(settings, table, None) != getattr(DEFAULTS, table, None),
        lasting=settings.transport.keep_connections,
        windowed="path_window" not in settings.controller,
        burst=settings.name == "burst",
        hadoop=getattr(settings.workload[0], "sizes", "") == "hadoop",
        load=getattr(settings.workload[0], "load", None),
    )
