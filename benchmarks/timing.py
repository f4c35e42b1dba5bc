"""Fair timing of several libraries in one process."""

import time
from collections.abc import Callable, Mapping
from statistics import median

_TURN_SECONDS = 0.12
# Idle worker threads spin for a while, and would slow whoever comes next.
_PAUSE_SECONDS = 0.1


def median_ms(candidates: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Candidates take turns, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(rounds):
        for name, call in candidates.items():
            time.sleep(_PAUSE_SECONDS)
            turn: list[float] = []
            while sum(turn) < _TURN_SECONDS:
                start = time.perf_counter()
                call()
                turn.append(time.perf_counter() - start)
            times[name].append(median(turn))
    return {name: 1000 * median(turns) for name, turns in times.items()}
