"""The within transformation: subtract from each column z its least-squares fit on some factors.

Let D₁ hold the dummies of the factor with most levels, D₂ those of the rest, and Nᵢⱼ = DᵢᵀWDⱼ.
N₁₁ is diagonal, so the first factor's effects are means, and can be eliminated. The others' effects
a solve Sa = D₂ᵀWz − N₂₁N₁₁⁻¹D₁ᵀWz, where S = N₂₂ − N₂₁N₁₁⁻¹N₁₂ is the Schur complement. That is
solved by preconditioned conjugate gradients (Golub and Van Loan, Matrix Computations).
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints, Mask, sums_by_code
from formulareg.linalg.threads import for_each, in_threads
from formulareg.progress import count_step

# The error that demeaning by one factor, or by several, may leave, relative to a column's length.
ERROR_OF_ONE, ERROR_OF_SEVERAL = 1e-10, 1e-9
QUICK_STEPS, QUICK_TOLERANCE = 40, 1e-12
# Slow progress means that a small residual can hide a large error, so ask for more.
MOST_STEPS, SLOW_TOLERANCE = 20_000, 1e-14
RIDGE = 1e-11
MOST_PAIRS = 5e7  # the most entries that S may have, if it is to be formed
MOST_FLOPS = 1e10  # the most that a complete factorisation of S may cost
_SUBTRACTED_VALUES = 2**17  # at a time, so that they stay in the processor's cache


def drop_singletons(factors: Sequence[Ints], keep: Mask | None) -> Ints:
    """Return the rows to remove, among those kept, so that no level has only one row left."""
    rows = None if keep is None else np.flatnonzero(keep)
    used = [codes if rows is None else codes[rows] for codes in factors]
    counts = [np.bincount(codes) for codes in used]
    singletons = [np.flatnonzero(count == 1) for count in counts]
    if not any(map(len, singletons)):
        return np.empty(0, dtype=np.intp)
    # When a level has one row left, the sum of its rows' numbers is that row.
    numbers = np.arange(len(used[0]), dtype=float)
    sums = [np.bincount(codes, numbers) for codes in used]
    removed = []
    while any(map(len, singletons)):
        alone = np.concatenate(
            [total[levels] for total, levels in zip(sums, singletons, strict=True)]
        )
        removed.append(np.unique(alone).astype(np.intp))
        for i, codes in enumerate(used):
            levels = codes[removed[-1]]
            np.subtract.at(counts[i], levels, 1)
            np.subtract.at(sums[i], levels, removed[-1])
            singletons[i] = levels[counts[i][levels] == 1]
    positions = np.concatenate(removed)
    return positions if rows is None else rows[positions]


def demean(
    columns: Floats, factors: Sequence[Ints], weights: Floats | None, squares: Floats
) -> list[Floats]:
    """Demean `columns`, given one to a row, in place.

    Parameters
    ----------
    factors
        Each factor's codes. Every level must occur.
    squares
        The columns' weighted sums of squares, against which convergence is judged.

    Returns
    -------
    list of arrays
        For each factor, the effects that were subtracted, shaped (column, level).
    """
    sizes = [np.bincount(codes, weights).astype(float, copy=False) for codes in factors]
    sums = [np.empty((len(columns), len(size))) for size in sizes]
    for j, column in enumerate(columns):
        weighted = column if weights is None else column * weights
        for codes, total in zip(factors, sums, strict=True):
            total[j] = sums_by_code(codes, weighted, total.shape[1])
    effects = level_effects(sums, sizes, factors, weights, squares)

    def subtract(rows: slice) -> None:
        for codes, effect in zip(factors, effects, strict=True):
            columns[:, rows] -= effect.take(codes[rows], axis=1, mode="clip")

    step = _SUBTRACTED_VALUES // (len(columns) + 1) + 1
    for_each(subtract, (slice(i, i + step) for i in range(0, columns.shape[1], step)), 1)
    return effects


def level_effects(
    sums: Sequence[Floats],
    sizes: Sequence[Floats],
    factors: Sequence[Ints],
    weights: Floats | None,
    squares: Floats,
) -> list[Floats]:
    """Return the effects that `demean` subtracts, from each factor's DᵀWz and diagonal of DᵀWD."""
    sizes = [np.where(size > 0, size, 1) for size in sizes]  # a level with no weight has no effect
    effects = [total / size for total, size in zip(sums, sizes, strict=True)]
    if len(factors) > 1:
        largest, *others = sorted(range(len(factors)), key=lambda i: -len(sizes[i]))
        system = SchurComplement([factors[i] for i in (largest, *others)], sizes[largest], weights)
        right = np.hstack([sums[i] for i in others]) - system.totals(effects[largest])
        solved = system.solve(right, np.concatenate([sizes[i] for i in others]), squares)
        effects[largest] -= system.means(solved)
        ends = np.cumsum([len(sizes[i]) for i in others])
        for i, part in zip(others, np.split(solved, ends[:-1], axis=1), strict=True):
            effects[i] = np.ascontiguousarray(part)
    return effects


def pair_table(first: Ints, second: Ints, weights: Floats | None = None) -> Any:
    """Return the sparse cross-tabulation D₁ᵀWD₂: the total weight of each pair of levels."""
    from scipy import sparse

    shape = int(first.max()) + 1, int(second.max()) + 1
    if shape[0] * shape[1] <= len(first):
        pairs = first.astype(np.intp) * shape[1] + second
        totals = np.bincount(pairs, weights, shape[0] * shape[1])
        return sparse.coo_matrix(totals.reshape(shape), dtype=float)
    # Products allow an entry for each row, in any order. Sorting or merging them would cost more.
    values = np.ones(len(first)) if weights is None else weights
    return sparse.coo_matrix((values, (first, second)), shape)


class SchurComplement:
    """The matrix S. `table` is N₁₂, `sizes` the diagonal of N₁₁, `between` N₂₂'s off-diagonal.

    Its methods take and return one vector to a row.
    """

    def __init__(self, factors: Sequence[Ints], sizes: Floats, weights: Floats | None) -> None:
        from scipy import sparse

        first, *others = factors
        self.sizes = sizes
        tables: list[Any] = [pair_table(first, codes, weights) for codes in others]
        self.table: Any = tables[0] if len(tables) == 1 else sparse.hstack(tables, format="coo")
        self.transposed: Any = self.table.T
        self.leading = tables[0].shape[1]
        self.between: Any = None
        if len(others) > 1:
            blocks = [
                [None if a is b else pair_table(a, b, weights) for b in others] for a in others
            ]
            self.between = sparse.bmat(blocks, format="coo")

    def _each(self, function: Callable[[Floats], Floats], vectors: Floats) -> Floats:
        return np.array(list(in_threads(function, vectors, self.table.nnz)))

    def totals(self, effects: Floats) -> Floats:
        """Return N₂₁a: the total of the first factor's effects in each level of the others."""
        return self._each(self.transposed.dot, effects)

    def means(self, effects: Floats) -> Floats:
        """Return N₁₁⁻¹N₁₂a: the mean of the other factors' effects in each level of the first."""
        return self._each(self.table.dot, effects) / self.sizes

    def solve(self, right: Floats, diagonal: Floats, squares: Floats) -> Floats:
        """Solve Sa = `right`, given the `diagonal` of N₂₂."""
        from scipy import sparse

        def times(effects: Floats) -> Floats:
            result = diagonal * effects - self.transposed @ (self.table @ effects / self.sizes)
            return np.asarray(result if self.between is None else result + self.between @ effects)

        def jacobi(residual: Floats) -> Floats:
            return residual / diagonal

        apply, goal = partial(self._each, times), QUICK_TOLERANCE**2 * squares
        solution = _conjugate_gradients(apply, jacobi, right, diagonal, goal, QUICK_STEPS)
        if solution is None:
            goal = SLOW_TOLERANCE**2 * squares
            if (matrix := self.as_matrix(diagonal)) is None:
                solution = _conjugate_gradients(apply, jacobi, right, diagonal, goal, MOST_STEPS)
            else:
                # A constant can move between factors, so S is singular without a ridge.
                factored = _preconditioner(matrix + sparse.diags(RIDGE * diagonal), self.leading)
                solution = _conjugate_gradients(
                    lambda rows: (matrix @ rows.T).T, factored, right, diagonal, goal, MOST_STEPS
                )
        if solution is None:
            raise DataError(
                f"The absorbed effects did not converge in {MOST_STEPS:,} steps: very few rows "
                "connect the factors' levels, or those rows have little weight. Absorb fewer "
                "factors, or fit the well-connected part."
            )
        return solution

    def as_matrix(self, diagonal: Floats) -> Any:
        """Form S, or return None if it is too large. It is sparse if few rows link the levels."""
        from scipy import sparse

        table = self.table.tocsr()
        pairs = np.square(np.diff(table.indptr), dtype=float).sum()
        if min(pairs, len(diagonal) ** 2) > MOST_PAIRS:
            return None
        matrix: Any = sparse.diags(diagonal)
        matrix = matrix - table.T @ sparse.diags(1 / self.sizes) @ table
        return sparse.csr_matrix(matrix if self.between is None else matrix + self.between)


def _conjugate_gradients(
    apply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right: Floats,
    scale: Floats,
    goal: Floats,
    most_steps: int,
) -> Floats | None:
    """Solve Sa = `right` for each row (Hestenes and Stiefel 1952); None if the steps run out."""

    def dot(a: Floats, b: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", a, b)[:, None])

    solution, direction, residual = np.zeros_like(right), np.zeros_like(right), right.copy()
    active, previous = np.ones((len(goal), 1), dtype=bool), np.ones((len(goal), 1))
    for _ in range(most_steps):
        count_step()
        active &= dot(residual, residual / scale) > goal[:, None]
        if not active.any():
            return solution
        preconditioned = precondition(residual)
        product = np.where(active, dot(residual, preconditioned), 1)
        direction = (preconditioned + direction * (product / previous)) * active
        change = np.zeros_like(right)
        change[active[:, 0]] = apply(direction[active[:, 0]])
        curvature = dot(direction, change)
        # With no curvature left, what remains of the residual is rounding in a null direction.
        active &= curvature > 1e-14 * dot(direction, direction * scale)
        step = product / np.where(active, curvature, np.inf)
        solution += step * direction
        residual -= step * change
        previous = product
    return None


def random_null_effects(factors: Sequence[Ints]) -> list[Floats]:
    """Return a random null vector of the dummies: effects that add up to 0 in every row."""
    rng = np.random.default_rng(0)
    effects = [rng.standard_normal(codes.max() + 1) for codes in factors]
    total = np.sum([effect[codes] for effect, codes in zip(effects, factors, strict=True)], axis=0)
    found = demean(total[None], factors, None, np.array([total @ total]))
    return [effect - subtracted[0] for effect, subtracted in zip(effects, found, strict=True)]


def _preconditioner(matrix: Any, leading: int) -> Callable[[Floats], Floats]:
    """Return a solver for S, or for an approximation to S if factoring it would cost too much.

    The approximation keeps the diagonal, and a maximum-weight spanning tree of the first `leading`
    levels (Vaidya's preconditioner). Their block must have no positive entry off its diagonal.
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
    return lambda residual: np.asarray(factor.solve(residual.T).T)


def _factoring_flops(matrix: Any) -> float:
    """Bound the cost by the matrix's envelope, with dense rows (such as years) ordered last."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size = matrix.shape[0]
    sparse_rows = np.flatnonzero(np.diff(matrix.indptr) <= 10 * math.sqrt(size))
    if not len(sparse_rows):
        return float(size) ** 3 / 3
    matrix = matrix[sparse_rows][:, sparse_rows]
    rank = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    bandwidths = rank - np.minimum.reduceat(rank[matrix.indices], matrix.indptr[:-1])
    dense = size - len(sparse_rows)
    return float(np.square(bandwidths + dense, dtype=float).sum() + dense**3 / 3)
