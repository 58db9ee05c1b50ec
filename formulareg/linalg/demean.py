"""Sweep factors out of columns: subtract each column's least-squares fit on their levels.

The factor with the most levels is removed exactly, by its means. What the others then add solves
a much smaller system, which conjugate gradients reach through a sparse table of level pairs.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints, Mask, rows_in_order, sums_by_code

# Beside a column's length, the size of the error that a sweep may leave in it.
ERROR_OF_ONE, ERROR_OF_SEVERAL = 1e-10, 1e-9
QUICK_STEPS, QUICK_TOLERANCE = 40, 1e-12
# Slow progress means that a small gradient can hide a large error, so ask for more.
MOST_STEPS, SLOW_TOLERANCE = 20_000, 1e-14
RIDGE = 1e-11
MOST_PAIRS = 5e7  # the entries that the system may have, if it is to be written out


def drop_singletons(factors: Sequence[Ints], keep: Mask | None) -> Ints:
    """Return the rows to remove, among those kept, so that no level has only one row left."""
    rows = None if keep is None else np.flatnonzero(keep)
    used = [codes if rows is None else codes[rows] for codes in factors]
    counts = [np.bincount(codes) for codes in used]
    lonely = [np.flatnonzero(count == 1) for count in counts]
    if not any(map(len, lonely)):
        return np.empty(0, dtype=np.intp)
    # When a level has one row left, the sum of its rows' numbers is that row.
    numbers = np.arange(len(used[0]), dtype=float)
    sums = [np.bincount(codes, numbers) for codes in used]
    removed = []
    while any(map(len, lonely)):
        alone = np.concatenate([total[levels] for total, levels in zip(sums, lonely, strict=True)])
        removed.append(np.unique(alone).astype(np.intp))
        for i, codes in enumerate(used):
            levels = codes[removed[-1]]
            np.subtract.at(counts[i], levels, 1)
            np.subtract.at(sums[i], levels, removed[-1])
            lonely[i] = levels[counts[i][levels] == 1]
    positions = np.concatenate(removed)
    return positions if rows is None else rows[positions]


def sweep(
    columns: Floats, factors: Sequence[Ints], weights: Floats | None, squares: Floats
) -> list[Floats]:
    """Sweep factors out of `columns`, given one to a row, in place.

    Parameters
    ----------
    factors
        Each factor's codes. Every level must occur.
    squares
        The columns' weighted squared lengths, against which convergence is judged.

    Returns
    -------
    list of arrays
        For each factor, what was taken from each column (a row) at each level.
    """
    sizes = [np.bincount(codes, weights).astype(float, copy=False) for codes in factors]
    sums = [np.empty((len(columns), len(size))) for size in sizes]
    for j, column in enumerate(columns):
        weighted = column if weights is None else column * weights
        for codes, total in zip(factors, sums, strict=True):
            total[j] = sums_by_code(codes, weighted, total.shape[1])
    effects = [total / size for total, size in zip(sums, sizes, strict=True)]
    if len(factors) > 1:
        largest, *others = sorted(range(len(factors)), key=lambda i: -len(sizes[i]))
        system = _System([factors[i] for i in (largest, *others)], sizes[largest], weights)
        right = np.concatenate([sums[i].T for i in others]) - system.links @ effects[largest].T
        solved = system.solve(right, np.concatenate([sizes[i] for i in others]), squares)
        effects[largest] -= system.means(solved).T
        ends = np.cumsum([len(sizes[i]) for i in others])
        for i, part in zip(others, np.split(solved, ends[:-1]), strict=True):
            effects[i] = np.ascontiguousarray(part.T)
    taken = np.empty(columns.shape[1])
    for codes, effect in zip(factors, effects, strict=True):
        for column, by_level in zip(columns, effect, strict=True):
            column -= by_level.take(codes, out=taken, mode="clip")  # "clip" writes straight to out
    return effects


def pair_table(first: Ints, second: Ints, weights: Floats | None = None) -> Any:
    """Return the sparse table of the total weight of each pair of levels."""
    from scipy import sparse

    shape = int(first.max()) + 1, int(second.max()) + 1
    if shape[0] * shape[1] <= len(first):
        pairs = first.astype(np.intp) * shape[1] + second
        totals = np.bincount(pairs, weights, shape[0] * shape[1])
        return sparse.csr_matrix(totals.reshape(shape), dtype=float)
    # A pair may be entered more than once, which products allow; merging would cost more.
    rows = rows_in_order(first)
    values = np.ones(len(rows)) if weights is None else weights.take(rows)
    starts = np.append(0, np.cumsum(np.bincount(first)))
    return sparse.csr_matrix((values, second.astype(np.int32).take(rows), starts), shape)


class _System:
    """The normal equations of all factors but the first, once that has been swept from them."""

    def __init__(self, factors: Sequence[Ints], sizes: Floats, weights: Floats | None) -> None:
        from scipy import sparse

        first, *others = factors
        self.sizes = sizes[:, None]
        tables: list[Any] = [pair_table(first, codes, weights) for codes in others]
        table: Any = tables[0] if len(tables) == 1 else sparse.hstack(tables, format="csr")
        self.links: Any = table.T
        self.leading = tables[0].shape[1]
        self.between: Any = None
        if len(others) > 1:
            blocks = [
                [None if a is b else pair_table(a, b, weights) for b in others] for a in others
            ]
            self.between = sparse.bmat(blocks, format="csr")

    def means(self, effects: Floats) -> Floats:
        """Average the other factors' effects over each level of the first."""
        return np.asarray(self.links.T @ effects / self.sizes)

    def solve(self, right: Floats, diagonal: Floats, squares: Floats) -> Floats:
        from scipy import sparse

        scale = diagonal[:, None]

        def apply(effects: Floats) -> Floats:
            result = scale * effects - self.links @ self.means(effects)
            return np.asarray(result if self.between is None else result + self.between @ effects)

        def by_diagonal(gradient: Floats) -> Floats:
            return gradient / scale

        goal = QUICK_TOLERANCE**2 * squares
        solution = _conjugate_gradients(apply, by_diagonal, right, scale, goal, QUICK_STEPS)
        if solution is None:
            goal = SLOW_TOLERANCE**2 * squares
            if (matrix := self._written_out(diagonal)) is None:
                solution = _conjugate_gradients(apply, by_diagonal, right, scale, goal, MOST_STEPS)
            else:
                # A constant can move between factors, so it is singular; a ridge mends that.
                guide = preconditioner(matrix + sparse.diags(RIDGE * diagonal), self.leading)
                solution = _conjugate_gradients(matrix.dot, guide, right, scale, goal, MOST_STEPS)
        if solution is None:
            raise DataError(
                f"The absorbed effects did not converge in {MOST_STEPS:,} steps: very few rows "
                "connect the factors' levels, or those rows have little weight. Absorb fewer "
                "factors, or fit the well-connected part."
            )
        return solution

    def _written_out(self, diagonal: Floats) -> Any:
        """Return the system as a sparse matrix, which is small when few rows link the levels."""
        from scipy import sparse

        self.links.sum_duplicates()
        pairs = np.square(np.diff(self.links.indptr), dtype=float).sum()
        if min(pairs, len(diagonal) ** 2) > MOST_PAIRS:
            return None
        matrix: Any = sparse.diags(diagonal)
        matrix = matrix - self.links @ sparse.diags(1 / self.sizes[:, 0]) @ self.links.T
        return sparse.csr_matrix(matrix if self.between is None else matrix + self.between)


def _conjugate_gradients(
    apply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right: Floats,
    scale: Floats,
    goal: Floats,
    most_steps: int,
) -> Floats | None:
    """Solve a semi-definite system for every column of `right`; None if the steps run out."""

    def dot(a: Floats, b: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", a, b))

    solution, direction, gradient = np.zeros_like(right), np.zeros_like(right), right.copy()
    active, previous = np.ones(len(goal), dtype=bool), np.ones(len(goal))
    for _ in range(most_steps):
        active &= dot(gradient, gradient / scale) > goal
        if not active.any():
            return solution
        descent = precondition(gradient)
        progress = np.where(active, dot(gradient, descent), 1)
        direction = (descent + direction * (progress / previous)) * active
        change = apply(direction)
        curvature = dot(direction, change)
        # With no curvature left, what remains of the gradient is rounding in a null direction.
        active &= curvature > 1e-14 * dot(direction, direction * scale)
        step = progress / np.where(active, curvature, np.inf)
        solution += step * direction
        gradient -= step * change
        previous = progress
    return None


def cancelling_effects(factors: Sequence[Ints]) -> list[Floats]:
    """Return effects that add up to 0 in each row: random ones, less what a sweep makes of them."""
    rng = np.random.default_rng(0)
    effects = [rng.standard_normal(codes.max() + 1) for codes in factors]
    total = np.sum([effect[codes] for effect, codes in zip(effects, factors, strict=True)], axis=0)
    found = sweep(total[None], factors, None, np.array([total @ total]))
    return [effect - taken[0] for effect, taken in zip(effects, found, strict=True)]


def connected_sets(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Label the levels of two factors by the set of levels that rows link them to."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    table = pair_table(first, second)
    graph = sparse.bmat([[None, table], [table.T, None]])
    labels = connected_components(graph, directed=False)[1].astype(np.intp)
    return labels[: table.shape[0]], labels[table.shape[0] :]


MOST_FLOPS = 1e10  # what it may cost to factor the system whole


def preconditioner(matrix: Any, leading: int) -> Callable[[Floats], Floats]:
    """Factor a positive definite matrix: whole if that is affordable, or else a spanning tree.

    The tree is of the `leading` levels, whose block must have no positive entry off its diagonal.
    It keeps their strongest links, so long chains and uneven weights cost few steps.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.sparse.linalg import splu

    if _factoring_flops(matrix) > MOST_FLOPS:
        tree: Any = minimum_spanning_tree(sparse.triu(matrix[:leading, :leading], 1))
        tree.resize(matrix.shape)
        matrix = tree + tree.T + sparse.diags(matrix.diagonal())
    options = {"SymmetricMode": True}
    factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    return lambda gradient: np.asarray(factor.solve(gradient))


def _factoring_flops(matrix: Any) -> float:
    """Bound the cost by a band's. Levels linked to most others, such as years, come last."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size = matrix.shape[0]
    local = np.flatnonzero(np.diff(matrix.indptr) <= 10 * math.sqrt(size))
    if not len(local):
        return float(size) ** 3 / 3
    matrix = matrix[local][:, local]
    rank = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    reach = rank - np.minimum.reduceat(rank[matrix.indices], matrix.indptr[:-1])
    return float(
        np.square(reach + size - len(local), dtype=float).sum() + (size - len(local)) ** 3 / 3
    )
