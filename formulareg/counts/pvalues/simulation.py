"""Monte Carlo p-values for counts: seeded draws from each null distribution."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulareg.counts.pvalues.chisquare import bowker_terms, cell_terms, tie_threshold
from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints

MAX_SIMULATED_TOTAL = 2_000_000_000  # scipy's sampler crashes once counts overflow 32 bits

# Work is counted in random numbers, never in seconds, so that every machine makes the same draws.
_WORK = 20_000_000
_BATCH_WORK = 50_000
_FEWEST_DRAWS, _MOST_DRAWS = 99, 99_999
# Costly simulations stop early, at any of these pairs of (extreme draws, work done).
_EARLY_STOPS = (100, _WORK / 4), (10, _WORK)


class Simulation(NamedTuple):
    """A way to draw a statistic under the null hypothesis, and its value for the data."""

    draw: Callable[[np.random.Generator, int], Floats]
    observed: float
    cost: float  # of one draw

    def run(self, seed: int | None, enough: int) -> tuple[int, int]:
        """Return how many draws were as extreme as the data, and how many were made.

        Drawing stops early once `enough` were as extreme: a large p-value needs fewer.
        """
        rng = np.random.default_rng(seed)
        planned = int(np.clip(_WORK / self.cost, _FEWEST_DRAWS, _MOST_DRAWS))
        batch = int(np.clip(_BATCH_WORK / self.cost, 1, enough))
        extreme = draws = 0
        while draws < planned and extreme < enough:
            if any(extreme >= k and draws * self.cost > work for k, work in _EARLY_STOPS):
                break
            sums = self.draw(rng, min(batch, planned - draws))
            extreme += int(np.count_nonzero(sums >= tie_threshold(self.observed)))
            draws += len(sums)
        return extreme, draws


def random_tables(table: Ints, statistic: str) -> Simulation:
    """Simulate tables with the same margins, by whichever is fewer: observations or cells."""
    rows, columns, n = table.sum(axis=1), table.sum(axis=0), int(table.sum())
    if n > MAX_SIMULATED_TOTAL:
        raise DataError(
            f"A table of {n:,} observations cannot be simulated; the limit is "
            f'{MAX_SIMULATED_TOTAL:,}. Merge the rare levels, or use method="asymptotic".'
        )
    expected = np.outer(rows, columns / n).ravel()
    observed = float(cell_terms(statistic, table.ravel(), expected).sum())

    def by_cell(rng: np.random.Generator, size: int) -> Floats:
        from scipy.stats import random_table

        tables = random_table.rvs(rows, columns, size=size, method="patefield", random_state=rng)
        return np.asarray(cell_terms(statistic, tables.reshape(size, -1), expected).sum(axis=1))

    if n > 2 * table.size:
        # The sampler searches outwards from each cell's mean, which takes longer for large means.
        return Simulation(by_cell, observed, table.size + np.sqrt(expected).sum() / 50)
    row_start = np.repeat(np.arange(len(rows), dtype=np.int32) * len(columns), rows)
    column = np.repeat(np.arange(len(columns)), columns)

    def by_observation(rng: np.random.Generator, size: int) -> Floats:
        shuffled = rng.permuted(np.broadcast_to(column, (size, n)), axis=1)
        return _sum_occupied_cells(row_start + shuffled.astype(np.int32), expected, statistic)

    return Simulation(by_observation, observed, n / 2)


def random_samples(counts: Ints, expected: Floats, statistic: str) -> Simulation:
    """Simulate multinomial samples of the same size."""
    n = int(counts.sum())

    def draw(rng: np.random.Generator, size: int) -> Floats:
        samples = rng.multinomial(n, expected / expected.sum(), size=size)
        return np.asarray(cell_terms(statistic, samples, expected).sum(axis=1))

    return Simulation(draw, float(cell_terms(statistic, counts, expected).sum()), len(counts))


def random_splits(above: Ints, totals: Ints) -> Simulation:
    """Simulate Bowker's statistic, splitting each of `totals` by fair coins."""

    def draw(rng: np.random.Generator, size: int) -> Floats:
        heads = rng.binomial(totals, 0.5, size=(size, len(totals)))
        return np.asarray(bowker_terms(heads, totals).sum(axis=1))

    return Simulation(draw, float(bowker_terms(above, totals).sum()), len(totals))


def _sum_occupied_cells(cells: NDArray[np.int32], expected: Floats, statistic: str) -> Floats:
    """Sum `cell_terms` for many tables, each given as a row of its observations' cell numbers."""
    cells.sort(axis=1)
    first = np.flatnonzero(np.diff(cells, axis=1, prepend=-1))
    counts = np.diff(first, append=cells.size)
    sums = cell_terms(statistic, counts, expected[cells.ravel()[first]])
    return np.add.reduceat(sums, np.searchsorted(first, np.arange(0, cells.size, cells.shape[1])))
