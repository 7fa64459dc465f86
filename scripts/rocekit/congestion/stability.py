"""PACC's loop, linearised about a standing queue.

In each period the controller spends ``kp (q - q_old) + ki (q - target) - debt``, where the debt is what it
spent in the period before plus half the debt before that. The senders give up ``gain`` times as much,
``delay`` periods later, and the queue sums what is left. The poles are the roots of

    (z - 1)^2 (z + 1/2) z^delay + gain (z - 1/2) ((kp + ki) z - kp)
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rocekit_spec.congestion.dcqcn import DcqcnSettings
from rocekit_spec.congestion.markers import PaccSettings

_PACKET_BITS = 8 * 1122
_LONGEST_DELAY = 24
_TRAIN = 2
"""The CNPs that an old flow gets for the price of one, just over the target."""


@dataclass(frozen=True)
class Loop:
    gain: float
    delay: int

    def radius(self, kp: NDArray[np.float64], ki: NDArray[np.float64]) -> NDArray[np.float64]:
        """The magnitude of the largest pole, for each pair of gains. The loop is stable below 1."""
        order = self.delay + 3
        terms = np.zeros((*np.broadcast(kp, ki).shape, order + 1))
        terms[..., :4] = np.poly([1, 1, -0.5])
        for place, term in enumerate([kp + ki, -kp - (kp + ki) / 2, kp / 2], start=order - 2):
            terms[..., place] += self.gain * term
        companion = np.zeros((*terms.shape[:-1], order, order))
        companion[..., 0, :] = -terms[..., 1:]
        companion[..., range(1, order), range(order - 1)] = 1
        return np.asarray(abs(np.linalg.eigvals(companion)).max(axis=-1))


def loops(settings: PaccSettings, link_bps: int, rtt_ns: int, flows: int) -> list[Loop]:
    """The two extremes for that many flows: senders at rest, and senders under a steady stream of CNPs.

    A CNP cuts alpha / 2. At rest, CNPs come just often enough to cancel the senders' increases.
    """
    senders = DcqcnSettings()
    rise_a_ns = senders.hyper * link_bps / 40e9 / senders.increase_period
    resting_gap = math.sqrt(link_bps / flows * senders.alpha_period / (2 * rise_a_ns))
    # Half an RTT to the sender and back, a period to measure and spend, and the wait for a flow's packet.
    delay_ns = rtt_ns / 2 + settings.period + flows * _PACKET_BITS / link_bps * 1e9 / 2
    delay = min(max(round(delay_ns / settings.period), 1), _LONGEST_DELAY)
    gaps = [max(resting_gap, settings.hold_off), settings.hold_off]
    alphas = [senders.g / (1 - (1 - senders.g) ** (gap / senders.alpha_period)) for gap in gaps]
    return [Loop(_TRAIN * alpha / 2 / settings.cut_share, delay) for alpha in alphas]
