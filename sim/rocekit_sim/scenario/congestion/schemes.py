"""What a congestion control adds to a run, beyond its sender."""

from rocekit_sim.scenario.congestion.equipping import DcqcnHosts, LccHosts, MarkingSwitches, PathHosts
from rocekit_sim.scenario.congestion.sharing import Sharing
from rocekit_sim.scenario.loading import Scenario
from rocekit_sim.scenario.scheme import Scheme


def make_schemes(scenario: Scenario) -> list[Scheme]:
    settings = scenario.settings
    schemes: list[Scheme] = []
    controls = settings.controls()
    marked = [name for name in controls if name in ("dcqcn", "pacc", "netcc")]
    if len(marked) > 1:
        raise scenario.error(
            controls[marked[0]],
            f"{marked[0]} and {marked[1]} cannot share a network: they have the same sender, and differ "
            "only in the switches. Keep one",
        )
    if marked:
        schemes.append(DcqcnHosts(scenario))
    if marked and marked != ["dcqcn"]:
        schemes.append(MarkingSwitches(scenario, marked[0]))
    if "lcc" in controls:
        schemes.append(LccHosts(scenario))
    if settings.selects_paths():
        schemes.append(PathHosts(scenario))
    if len(controls) > 1:
        schemes.append(Sharing())
    if settings.gauge.bottleneck is not None:
        # It brings numpy, which would slow the refusal of a bad scenario.
        from rocekit_sim.scenario.congestion.gauges import SteadyState

        schemes.append(SteadyState(scenario))
    if settings.gauge.size_classes:
        from rocekit_sim.scenario.congestion.gauges import SizeClasses

        schemes.append(SizeClasses())
    return schemes
