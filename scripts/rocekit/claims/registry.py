"""Every claim: those in the list ``CLAIMS`` of any module of this package."""

import fnmatch
import importlib
import pkgutil

import rocekit.claims
from rocekit.claims.claim import Claim
from rocekit_spec.errors import InputError, nearest

_ORDER = ["sack", "multipath", "controller", "cc", "pacc", "netcc", "lcc", "pfc", "ib"]


def all_claims() -> list[Claim]:
    found: list[Claim] = []
    for module in pkgutil.iter_modules(rocekit.claims.__path__, "rocekit.claims."):
        found += getattr(importlib.import_module(module.name), "CLAIMS", [])
    ranks = {subject: rank for rank, subject in enumerate(_ORDER)}
    return sorted(found, key=lambda claim: ranks.get(claim.name.partition("-")[0], len(ranks)))


def select_claims(patterns: list[str]) -> list[Claim]:
    """Those with any of these names, which may hold ``*``; all if none is given."""
    claims = all_claims()
    names = [claim.name for claim in claims]
    chosen = set() if patterns else set(names)
    for pattern in patterns:
        if not (matches := fnmatch.filter(names, pattern)):
            closest = nearest(pattern, names)
            raise InputError(
                f"there is no claim {pattern!r}. Did you mean {closest}? There are {', '.join(names)}"
            )
        chosen.update(matches)
    return [claim for claim in claims if claim.name in chosen]
