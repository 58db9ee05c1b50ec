"""Time our call and a peer's side by side."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Case:
    """One workload. `target` is the least wanted ratio of the peer's cost to ours.

    With `measured`, the two callables return their own cost, in `unit`, and are not timed here.
    """

    work: str
    ours: Callable
    peer_name: str = ""
    peer: Callable | None = None
    target: float = 1.0
    limit_seconds: float | None = None
    measured: bool = False
    unit: str = "s"


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_seconds(call, budget):
    """Return the best time of as many calls as fit in the budget, and of one at least."""
    gc.collect()
    time.sleep(0.15)  # lets the other side's worker threads stop spinning
    deadline = time.perf_counter() + budget
    best = seconds(call)
    while time.perf_counter() < deadline:
        best = min(best, seconds(call))
    return best


def peak_megabytes(program, *arguments):
    """Run a program in a new process, and return the most memory that it held."""
    # Linux resets VmHWM in a new program, whereas getrusage would report this process's peak.
    program += "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    return int(subprocess.check_output([sys.executable, "-c", program, *arguments])) / 1000


def measure(case, rounds=3, budget=0.3):
    """Return the best cost of each side. They take turns, so that both meet the same noise."""
    sides = [side for side in (case.ours, case.peer) if side is not None]
    if case.measured:
        return [side() for side in sides]
    best = [float("inf")] * len(sides)
    for turn in range(rounds):
        for i, side in enumerate(sides):
            if turn == 0 or best[i] < 10:
                best[i] = min(best[i], best_seconds(side, budget))
    return best


def show(cost, unit):
    if unit != "s":
        return f"{cost:,.0f} {unit}"
    return f"{cost:.3g} s" if cost >= 0.9995 else f"{cost * 1000:.3g} ms"


def row(case):
    ours, *peer = measure(case)
    if peer:
        ratio = peer[0] / ours
        against = [f"{case.peer_name}, {show(peer[0], case.unit)}", f"{ratio:,.2f}x"]
        goal, met = f"{case.target:.3g}x", ratio >= case.target
    else:
        against = ["", ""]
        goal, met = f"{case.limit_seconds:g} s", ours <= case.limit_seconds
    return [case.work, show(ours, case.unit), *against, goal if met else f"{goal} (missed)"]
