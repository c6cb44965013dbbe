"""Times engines in turns, so that a machine whose speed drifts favours none."""

import statistics
import time
from collections.abc import Callable, Sequence

ROUNDS = 5


def median_seconds(call: Callable[[], object], duration: float = 0.05) -> float:
    times: list[float] = []
    while sum(times) < duration or len(times) < 4:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 4 :])


def in_turns(measures: Sequence[Callable[[], float]], rounds: int = ROUNDS) -> list[list[float]]:
    """Each one's figure in each round."""
    figures = [[measure() for measure in measures] for _ in range(rounds)]
    return [list(own) for own in zip(*figures, strict=True)]


def milliseconds(seconds: Sequence[float]) -> str:
    return f"{1e3 * statistics.median(seconds):.3g}"


def ratio(above: Sequence[float], below: Sequence[float]) -> str:
    """The median over the rounds, with the lowest and the highest."""
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
