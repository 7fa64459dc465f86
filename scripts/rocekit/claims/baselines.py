"""The schemes that ours are held against, each as published and as tuned."""

from rocekit.claims.cells import Changes
from rocekit.claims.tuned import tuned_settings

DCQCN, TIMELY, HPCC, IRN = "DCQCN", "TIMELY", "HPCC", "IRN"
_IRN_BITMAPS, _IRN_PUBLISHED_SLOTS, _IRN_OTHER_BITS = 5, 128, 160


def tuned(name: str) -> str:
    return f"tuned {name}"


def controls(*names: str) -> dict[str, Changes]:
    """By default DCQCN, TIMELY and HPCC."""
    found: dict[str, Changes] = {}
    for name in names or (DCQCN, TIMELY, HPCC):
        found[name] = {"cc": name.lower()}
        found[tuned(name)] = {"cc": name.lower(), **tuned_settings(name.lower())}
    return found


def irn_state_bits(settings: Changes) -> int:
    """A connection's, beyond go-back-N. Each bitmap needs a bit for each packet of the cap."""
    return _IRN_BITMAPS * int(str(settings.get("irn.cap", _IRN_PUBLISHED_SLOTS))) + _IRN_OTHER_BITS


def irns(course: str = "fabric") -> dict[str, Changes]:
    """As published, then as tuned, with its state in its name."""
    settings = tuned_settings("irn", course)
    name = f"{tuned(IRN)} ({irn_state_bits(settings) / 8:,.0f} B)"
    return {IRN: {"recovery": "irn"}, name: {"recovery": "irn", **settings}}
