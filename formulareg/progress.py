"""Show that a long fit is still at work, on one line that is cleared when it ends."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

QUIET_SECONDS = 2.0  # work that ends sooner shows nothing, unless the user asked
_REFRESH_SECONDS = 0.5

_steps: ContextVar[list[int] | None] = ContextVar("steps", default=None)


def is_shown(wanted: bool | None) -> bool:
    """Tell whether to show progress. By default it is shown in a terminal or a notebook."""
    if wanted is not None:
        return wanted
    return "ipykernel" in sys.modules or (sys.stdout is not None and sys.stdout.isatty())


def count_step() -> None:
    """Note that an iterative method has taken a step."""
    if steps := _steps.get():
        steps[0] += 1


@contextmanager
def showing_progress(rows: int, wanted: bool | None) -> Iterator[None]:
    """Show the time and the steps that a fit has taken. How many it needs cannot be known."""
    if not is_shown(wanted):
        yield
        return
    start, steps, done = time.monotonic(), [0], threading.Event()

    def show() -> None:
        line, pause = "", 0 if wanted else QUIET_SECONDS
        while not (pause and done.wait(pause)):
            line = f"Fitting {rows:,} rows: {time.monotonic() - start:.0f} s"
            line += f", step {steps[0]:,}" if steps[0] else ""
            print(line, end="\r", flush=True)
            pause = _REFRESH_SECONDS
        if line:
            print(" " * len(line), end="\r", flush=True)

    # A thread of its own keeps the line moving during one long call of LAPACK.
    thread, token = threading.Thread(target=show, daemon=True), _steps.set(steps)
    thread.start()
    try:
        yield
    finally:
        _steps.reset(token)
        done.set()
        thread.join()
