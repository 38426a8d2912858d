"""Times several functions fairly: in turns, each with the cores to itself."""

import resource
import statistics
import time
from collections.abc import Callable, Mapping

LEAST_CALLS = 2
# An engine that takes this many times as long as the first leaves after this many rounds.
FAR_SLOWER, ROUNDS_WHEN_FAR_SLOWER = 2.5, 2


def children_seconds() -> float:
    """The processor time of the processes that this one has waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def wait_until_idle() -> None:
    """Thread pools spin for a while after a call, which would slow the next engine."""
    window = 0.02
    for _ in range(250):
        before = time.process_time()
        time.sleep(window)
        if time.process_time() - before < window / 20:
            return
    raise RuntimeError("an engine's threads never went idle")


def time_call(run: Callable[[], object]) -> float:
    """In milliseconds."""
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def time_turn(run: Callable[[], object], seconds: float, waits: bool = True) -> float:
    """The median milliseconds of a call. The first, which wakes threads and fills caches, counts
    only if it is so long that those do not matter."""
    if waits:
        wait_until_idle()
    first = time_call(run)
    if first > 3000 * seconds:
        return first
    calls: list[float] = []
    while len(calls) < LEAST_CALLS or sum(calls) < 1000 * seconds:
        calls.append(time_call(run))
    return statistics.median(calls)


def fastest(runs: Mapping[str, Callable[[], object]]) -> str:
    """By one short turn each."""
    return min(runs, key=lambda name: time_turn(runs[name], 0.15))


def interleave(
    runs: Mapping[str, Callable[[], object]], rounds: int, seconds: float, waits: bool = True
) -> dict[str, list[float]]:
    """For each function, its milliseconds in each round. They take turns to go first."""
    names = list(runs)
    times: dict[str, list[float]] = {name: [] for name in names}
    ours = times[names[0]]
    for finished in range(1, rounds + 1):
        for name in names:
            times[name].append(time_turn(runs[name], seconds, waits))
        names.append(names.pop(0))
        if finished == ROUNDS_WHEN_FAR_SLOWER:
            names = [name for name in names if min(times[name]) < FAR_SLOWER * max(ours)]
    return times
