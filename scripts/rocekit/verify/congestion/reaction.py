"""DCQCN inside a larger core, where only the times of its packets show its rate."""

import random
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from rocekit_sim.model.congestion.dcqcn import ReactionPoint
from rocekit_spec.congestion.codes import RATE_FRACTION

_ONE = 1 << RATE_FRACTION
_PERIOD = 400
_SLACK_PACKETS, _SLACK_SHARE = 1.5, 0.015


class Reaction:
    """Write ``settings``, and keep the sender busy. Send a CNP, and wait, for each of ``waits`` in ticks.

    Each CNP falls midway between two of the sender's timers, so its latency cannot change their order.
    """

    def __init__(self) -> None:
        self.settings = {
            "link_rate": random.randint(7 * _ONE, 9 * _ONE),
            "min_rate": random.randint(2 * _ONE, 3 * _ONE),
            "additive": random.randint(_ONE // 4, _ONE // 2),
            "hyper": random.randint(_ONE, 2 * _ONE),
            "g": random.randint(8000, 20_000),
            "fade": random.randint(200, 400),
            "alpha_period": random.randint(4, 8),
            "fast_steps": random.randint(1, 2),
            "cut_period": _PERIOD // 2,
            "increase_period": _PERIOD,
        }
        # The third comes while the second's cut is held, and the last wait reaches the largest steps.
        periods = [1.5, 0.25, 1.75, random.choice([0.75, 2.5]), 7.5]
        self.waits = [round(it * _PERIOD) for it in periods]
        self.most_bytes = (sum(self.waits) + 3 * _PERIOD) * self.settings["link_rate"] // _ONE

    def check(self, cnps: Sequence[int], packets: Sequence[tuple[int, int]], scan: int = 0) -> None:
        """``cnps`` are ticks, and each packet is its tick and its bytes on the wire.

        A slow connection may wait for the pacer's scan, which takes ``scan`` ticks, and then catch up.
        """
        model, rates = ReactionPoint(self.settings | {"increase_bytes": 0}), []
        for now in range(cnps[0], cnps[-1] + self.waits[-1]):
            model.on_cnp(now) if now in cnps else model.on_poll(now)
            rates.append(model.rate / _ONE)
        allowed = [0, *accumulate(rates)]
        ticks, sent = [tick for tick, _ in packets], [0, *accumulate(size for _, size in packets)]
        slack = max(_SLACK_PACKETS * max(size for _, size in packets), scan * max(rates))
        for at in range(0, len(rates), _PERIOD // 4):
            found = sent[bisect_left(ticks, cnps[0] + at)] - sent[bisect_left(ticks, cnps[0])]
            assert abs(found - allowed[at]) <= slack + _SLACK_SHARE * allowed[at], (
                f"{found} bytes in {at} ticks from the first CNP, where the model sends {allowed[at]:.0f}"
            )
