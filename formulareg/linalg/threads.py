"""Share long passes among the processor's cores. The results do not depend on how many there are.

NumPy and SciPy let other threads run while they work on arrays. BLAS has threads of its own, but
gains nothing from them on a few long columns, which is the usual shape of a design. The two kinds
must not compete, so the products here are cut into pieces for which BLAS starts none.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from formulareg.linalg.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 4)  # more would only wait for the interpreter
FEWEST_ROWS = 200_000  # with fewer, starting threads costs what they save
MOST_COLUMNS = 32  # with more, BLAS's threads do better
_RUN = 6  # the blocks that a thread takes at a time
_UNTHREADED = 200_000  # OpenBLAS does a product of so many multiplications in the caller's thread


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], rows: int, columns: int = 1
) -> Iterator[Result]:
    """Do as `map`, for work on so many `rows` and `columns`, holding a few items at a time.

    A caller that is not the main thread, such as a Dask worker, shares the cores already.
    """
    if (
        rows < FEWEST_ROWS
        or columns > MOST_COLUMNS
        or threading.current_thread() is not threading.main_thread()
    ):
        yield from map(function, items)
        return
    handling = np.geterr()

    def call(item: Item) -> Result:
        with np.errstate(**handling):  # each thread has its own
            return function(item)

    with ThreadPoolExecutor(THREADS) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(call, item))
            if len(waiting) > THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def by_runs(
    function: Callable[[Sequence[slice]], Result], slices: Iterable[slice], columns: int
) -> Iterator[Result]:
    """Apply a function, in threads, to each run of a few consecutive slices of the rows."""
    every = list(slices)
    runs = [every[i : i + _RUN] for i in range(0, len(every), _RUN)]
    return in_threads(function, runs, every[-1].start if every else 0, columns)


def for_each(function: Callable[[slice], object], slices: Iterable[slice], columns: int) -> None:
    """Call a function, in threads, that writes the results for one slice of the rows."""
    list(by_runs(lambda run: list(map(function, run)), slices, columns))


def row_products(left: Floats, right: Floats) -> Floats:
    """Return LRᵀ, for long rows."""
    if not (piece := _piece(len(left), *right.shape)):
        return np.asarray(left.dot(right.T))
    (first, first_rest), (second, second_rest) = _cut(left, piece), _cut(right, piece)
    return np.asarray((first @ second.swapaxes(1, 2)).sum(axis=0) + first_rest @ second_rest.T)


def combined_rows(coefficients: Floats, values: Floats) -> Floats:
    """Return CV, for long rows of V and a vector or matrix C."""
    count = 1 if coefficients.ndim == 1 else len(coefficients)
    if not (piece := _piece(count, *values.shape)):
        return np.asarray(coefficients.dot(values))
    result = np.empty((count, values.shape[1]))
    for part, out in zip(_cut(values, piece), _cut(result, piece), strict=True):
        np.matmul(coefficients.reshape(count, -1), part, out=out)
    return result.reshape(*coefficients.shape[:-1], -1)


def _piece(first: int, second: int, length: int) -> int:
    """Return the length of pieces that BLAS multiplies without threads; 0 for no cutting."""
    if first * second * length <= _UNTHREADED or max(first, second) > MOST_COLUMNS:
        return 0
    return _UNTHREADED // (first * second)


def _cut(values: Floats, piece: int) -> tuple[Floats, Floats]:
    """Return views of long rows: a stack of pieces, and what is left over."""
    end = values.shape[1] - values.shape[1] % piece
    return values[:, :end].reshape(len(values), -1, piece).swapaxes(0, 1), values[:, end:]
