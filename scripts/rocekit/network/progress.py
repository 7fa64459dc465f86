"""How a task tells whoever started it how far its run has come, in a worker or not."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[float], None]] = ContextVar("listener", default=lambda share: None)


def of_many(count: int, on_progress: Callable[[float], None]) -> Callable[[int, float], None]:
    """Takes a run's index and its share, and tells ``on_progress`` the share of all ``count`` runs."""
    shares = [0.0] * count

    def advance(index: int, share: float) -> None:
        shares[index] = share
        on_progress(sum(shares) / count)

    return advance
