"""The registers that a scenario's settings give a core on each of its links."""

from typing import Any

from rocekit_sim.scenario.loading import Scenario
from rocekit_spec.congestion.dcqcn import DcqcnSettings
from rocekit_spec.congestion.lcc import LccSettings
from rocekit_spec.congestion.markers import SHORTEST_WAIT, MarkerSettings, NetccSettings, PaccSettings
from rocekit_spec.congestion.parameters import LinkParameters
from rocekit_spec.congestion.paths import PathSettings
from rocekit_spec.congestion.settings import TUNED_RTT_NS, Settings
from rocekit_spec.errors import InputError
from rocekit_spec.units import format_rate

_FASTEST_AT_DEFAULT_TICK = 400 * 10**9
_MOST_PATIENCE = 25
"""With a longer increase period, in the default's, a marker's times would outgrow their registers."""
_NOT_REGISTERS = {"entries", "sender_qp", "rdma_cm", "drift_ppm"}
_SETTINGS: dict[str, type[Settings]] = {
    "dcqcn": DcqcnSettings,
    "pacc": PaccSettings,
    "netcc": NetccSettings,
    "lcc": LccSettings,
    "selector": PathSettings,
}


def link_of(rate: int) -> LinkParameters:
    """A faster link than 400 Gb/s needs a shorter tick, for its rate to fit."""
    halvings = ((rate - 1) // _FASTEST_AT_DEFAULT_TICK).bit_length()
    return LinkParameters(link_mbps=-(-rate // 10**6), tick_ns=LinkParameters().tick_ns >> halvings)


def registers_of(scenario: Scenario, core: str, link: LinkParameters, base_rtt_ns: int) -> dict[str, int]:
    """A marker is told the senders' own timers."""
    kind = _SETTINGS[core]
    table = getattr(scenario.settings, core)
    chosen = {name: value for name, value in table if value is not None and name not in _NOT_REGISTERS}
    if issubclass(kind, MarkerSettings):
        chosen = _from_senders(scenario, kind, link) | chosen
    rtt = base_rtt_ns
    while True:
        try:
            registers = kind.suited(link, rtt, **chosen).registers(link)
            break
        except InputError as error:
            name = str(error).split()[0]
            if name in table.model_fields_set:
                raise scenario.error((core, name), str(error)) from None
            if rtt <= TUNED_RTT_NS:
                where = f"on a link of {format_rate(link.link_bps)}, the default {core}.{error}"
                raise scenario.error(("topology", "rate"), f"{where}. Give another") from None
            rtt = rtt * 15 // 16
    if rtt < base_rtt_ns:
        scenario.warnings.append(
            f"The registers of {core} hold its defaults for a round trip of {rtt / 1000:,.0f} us at "
            f"{format_rate(link.link_bps)}, so it has those. The longest is {base_rtt_ns / 1000:,.0f} us."
        )
    return registers


def _from_senders(scenario: Scenario, kind: type[MarkerSettings], link: LinkParameters) -> dict[str, Any]:
    senders = scenario.settings.dcqcn
    found: dict[str, Any] = {
        "cut_period": max(senders.cut_period or kind.cut_period, SHORTEST_WAIT * link.tick_ns)
    }
    patience = min(senders.increase_period / DcqcnSettings.increase_period, _MOST_PATIENCE)
    for name in ("hold_from", "hold_late", "hold_until", "release_gap"):
        found[name] = max(round(getattr(kind, name) * patience), SHORTEST_WAIT * link.tick_ns)
    if kind is NetccSettings:
        found |= {"g": senders.g, "alpha_period": senders.alpha_period}
    return found
