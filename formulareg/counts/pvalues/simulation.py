"""Monte Carlo p-values for counts: seeded draws from each null distribution."""

from collections.abc import Callable
from typing import Any, NamedTuple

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

# The terms of a statistic, from some counts and the positions of their cells in the flat table.
_Terms = Callable[[NDArray[Any], NDArray[np.int32] | slice], Floats]


class Simulation(NamedTuple):
    """A way to draw a statistic under the null hypothesis, and its value for the data."""

    draw: Callable[[np.random.Generator, int], Floats]
    observed: float
    cost: float  # of one draw
    batch_work: float = _BATCH_WORK

    def run(self, seed: int | None, enough: int) -> tuple[int, int]:
        """Return how many draws were as extreme as the data, and how many were made.

        Drawing stops early once `enough` were as extreme: a large p-value needs fewer.
        """
        rng = np.random.default_rng(seed)
        planned = int(np.clip(_WORK / self.cost, _FEWEST_DRAWS, _MOST_DRAWS))
        batch = int(np.clip(self.batch_work / self.cost, 1, enough))
        extreme = draws = 0
        while draws < planned and extreme < enough:
            if any(extreme >= k and draws * self.cost > work for k, work in _EARLY_STOPS):
                break
            sums = self.draw(rng, min(batch, planned - draws))
            extreme += int(np.count_nonzero(sums >= tie_threshold(self.observed)))
            draws += len(sums)
        return extreme, draws


def random_tables(table: Ints, statistic: str) -> Simulation:
    """Simulate X², G or the probability of tables with the same margins."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum()).ravel()
    return _same_margins(
        table, lambda counts, cells: cell_terms(statistic, counts, expected[cells])
    )


def random_trends(table: Ints, products: Floats) -> Simulation:
    """Simulate the size of Σ counts × `products`, in tables with the same margins."""
    return _same_margins(table, lambda counts, cells: counts * products.ravel()[cells])


def _same_margins(table: Ints, terms: _Terms) -> Simulation:
    """Simulate the size of a sum of terms, by whichever is fewer: observations or cells."""
    rows, columns, n = table.sum(axis=1), table.sum(axis=0), int(table.sum())
    _check_total(n, MAX_SIMULATED_TOTAL)
    observed = abs(float(terms(table.ravel(), slice(None)).sum()))

    def by_cell(rng: np.random.Generator, size: int) -> Floats:
        from scipy.stats import random_table

        tables = random_table.rvs(rows, columns, size=size, method="patefield", random_state=rng)
        return np.asarray(np.abs(terms(tables.reshape(size, -1), slice(None)).sum(axis=1)))

    if n > 2 * table.size:
        # The sampler searches outwards from each cell's mean, which takes longer for large means.
        search = np.sqrt(rows).sum() * np.sqrt(columns / n).sum() / 50
        return Simulation(by_cell, observed, table.size + search)
    row_start = np.repeat(np.arange(len(rows), dtype=np.int32) * len(columns), rows)
    column = np.repeat(np.arange(len(columns)), columns)

    def by_observation(rng: np.random.Generator, size: int) -> Floats:
        shuffled = rng.permuted(np.broadcast_to(column, (size, n)), axis=1)
        return np.abs(_sum_occupied_cells(row_start + shuffled.astype(np.int32), terms))

    return Simulation(by_observation, observed, n / 2)


def random_strata(tables: Ints, statistic: Callable[[Ints], Floats]) -> Simulation:
    """Simulate a statistic of the strata's sum, when each stratum keeps its margins."""
    k, r, c = tables.shape
    _check_total(int(tables.sum(axis=(1, 2)).max()), 10**9 - 1)  # NumPy's limit
    rows, columns = tables.sum(axis=2).T, tables.sum(axis=1).T

    def draw(rng: np.random.Generator, size: int) -> Floats:
        # Each cell is hypergeometric given those before it, and is drawn for all strata at once.
        pooled = np.zeros((size, r, c), np.intp)
        column_left = np.repeat(columns[:, None, :], size, axis=1)
        for i in range(r):
            row_left, to_the_right = rows[i], column_left.sum(axis=0)
            for j in range(c):
                to_the_right -= column_left[j]
                cell = rng.hypergeometric(column_left[j], to_the_right, row_left)
                column_left[j] -= cell
                row_left = row_left - cell
                pooled[:, i, j] = cell.sum(axis=1)
        return statistic(pooled)

    observed = float(statistic(tables.sum(axis=0))[0])
    return Simulation(draw, observed, 2 * k * r * c, batch_work=20 * _BATCH_WORK)


def _check_total(n: int, limit: int) -> None:
    if n > limit:
        raise DataError(
            f"A table of {n:,} observations cannot be simulated; the limit is {limit:,}. Merge the "
            'rare levels, or use method="asymptotic".'
        )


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


def _sum_occupied_cells(cells: NDArray[np.int32], terms: _Terms) -> Floats:
    """Sum the terms for many tables, each given as a row of its observations' cell numbers."""
    cells.sort(axis=1)
    first = np.flatnonzero(np.diff(cells, axis=1, prepend=-1))
    counts = np.diff(first, append=cells.size)
    sums = terms(counts, cells.ravel()[first])
    return np.add.reduceat(sums, np.searchsorted(first, np.arange(0, cells.size, cells.shape[1])))
