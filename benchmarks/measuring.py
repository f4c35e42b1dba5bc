"""Checking answers, timing libraries fairly, and printing the table."""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from statistics import median

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

THREADS = int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0))))

_TURN_SECONDS = 0.12
# Idle worker threads spin for a while, and would slow whoever comes next.
_PAUSE_SECONDS = 0.1


def check(what: str, ours: Array, theirs: Array, outliers: float = 0) -> None:
    """All but a share `outliers` of the values agree to 1e-4 of the largest."""
    # Both sides round sums of up to 131,072 float32 terms, each in its own order.
    wrong = 1 - (np.abs(ours - theirs) <= 1e-4 * np.abs(theirs).max()).mean()
    if wrong > outliers:
        sys.exit(f"{what} differs from ours in {wrong:.2%} of its values")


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


def print_heading(libraries: Sequence[str], columns: Sequence[str]) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in libraries)
    print(f"Median ms in float32 on {THREADS} threads; {versions}.\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
