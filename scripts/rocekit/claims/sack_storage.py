"""What SACK-RoCE stores beyond go-back-N."""

from rocekit.claims.baselines import irn_state_bits
from rocekit.claims.claim import Claim, Measurement, Table, Trials
from rocekit.claims.tuned import tuned_settings
from rocekit_spec.congestion.paths import PATH_STATE_BITS
from rocekit_spec.sack.parameters import ControllerParameters

_MOST_BYTES = 16


def _storage(trials: Trials) -> Measurement:
    parameters = ControllerParameters()
    bits = parameters.sack_context_bits
    pool = f"{parameters.pages} pages of {parameters.page_size} packets"
    irn = {"IRN, as published": irn_state_bits({})}
    for course in ("fabric", "line", "incast"):
        irn[f"IRN, tuned for the {course}"] = irn_state_bits(tuned_settings("irn", course))
    rows = [
        ["SACK-RoCE", str(bits), f"{bits / 8:g}", pool],
        [
            "  its path selection, where that is used",
            str(PATH_STATE_BITS),
            f"{PATH_STATE_BITS / 8:g}",
            "none",
        ],
        *([name, str(it), f"{it / 8:g}", "none"] for name, it in irn.items()),
    ]
    table = Table(
        "A connection's state beyond go-back-N, in both directions",
        ["", "Bits", "Bytes", "Shared pool"],
        rows,
    )
    measured = {"bytes_per_connection": bits / 8, "path_bytes_per_connection": PATH_STATE_BITS / 8}
    return Measurement(measured, max(bits, PATH_STATE_BITS) <= 8 * _MOST_BYTES, [table])


CLAIMS = [
    Claim(
        "sack-storage",
        "over 30% less extra storage than IRN (100 B a connection)",
        f"at most {_MOST_BYTES} B a connection beyond go-back-N, both directions, plus the shared pool; "
        "as much again for path selection",
        _storage,
    )
]
