"""The within transformation: subtract from each column z its least-squares fit on some factors.

Let D₁ hold the dummies of the factor with most levels, D₂ those of the rest, and Nᵢⱼ = DᵢᵀWDⱼ.
N₁₁ is diagonal, so the first factor's effects are means, and can be eliminated. The others' effects
a solve Sa = D₂ᵀWz − N₂₁N₁₁⁻¹D₁ᵀWz, where S = N₂₂ − N₂₁N₁₁⁻¹N₁₂ is the Schur complement. That is
solved by preconditioned conjugate gradients (Golub and Van Loan, Matrix Computations).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from formulareg.errors import DataError
from formulareg.linalg.arrays import Floats, Ints, Mask, rows_in_order, sums_by_code

# The error that demeaning by one factor, or by several, may leave, relative to a column's length.
ERROR_OF_ONE, ERROR_OF_SEVERAL = 1e-10, 1e-9
QUICK_STEPS, QUICK_TOLERANCE = 40, 1e-12
# Slow progress means that a small residual can hide a large error, so ask for more.
MOST_STEPS, SLOW_TOLERANCE = 20_000, 1e-14
RIDGE = 1e-11
MOST_PAIRS = 5e7  # the most entries that S may have, if it is to be formed
MOST_FLOPS = 1e10  # the most that a complete factorisation of S may cost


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
    subtracted = np.empty(columns.shape[1])
    for codes, effect in zip(factors, effects, strict=True):
        for column, by_level in zip(columns, effect, strict=True):
            # With "clip", take() writes straight to `out`.
            column -= by_level.take(codes, out=subtracted, mode="clip")
    return effects


def level_effects(
    sums: Sequence[Floats],
    sizes: Sequence[Floats],
    factors: Sequence[Ints],
    weights: Floats | None,
    squares: Floats,
    order: Ints | None = None,
) -> list[Floats]:
    """Return the effects that `demean` subtracts, from each factor's DᵀWz and diagonal of DᵀWD.

    `order` is the rows in order of the first factor with most levels, if that is known.
    """
    sizes = [np.where(size > 0, size, 1) for size in sizes]  # a level with no weight has no effect
    effects = [total / size for total, size in zip(sums, sizes, strict=True)]
    if len(factors) > 1:
        largest, *others = sorted(range(len(factors)), key=lambda i: -len(sizes[i]))
        system = SchurComplement(
            [factors[i] for i in (largest, *others)], sizes[largest], weights, order
        )
        right = np.concatenate([sums[i].T for i in others]) - system.cross @ effects[largest].T
        solved = system.solve(right, np.concatenate([sizes[i] for i in others]), squares)
        effects[largest] -= system.means(solved).T
        ends = np.cumsum([len(sizes[i]) for i in others])
        for i, part in zip(others, np.split(solved, ends[:-1]), strict=True):
            effects[i] = np.ascontiguousarray(part.T)
    return effects


def pair_table(
    first: Ints, second: Ints, weights: Floats | None = None, order: Ints | None = None
) -> Any:
    """Return the sparse cross-tabulation D₁ᵀWD₂: the total weight of each pair of levels."""
    from scipy import sparse

    shape = int(first.max()) + 1, int(second.max()) + 1
    if shape[0] * shape[1] <= len(first):
        pairs = first.astype(np.intp) * shape[1] + second
        totals = np.bincount(pairs, weights, shape[0] * shape[1])
        return sparse.csr_matrix(totals.reshape(shape), dtype=float)
    # A pair may be entered more than once, which products allow; merging would cost more.
    rows = rows_in_order(first) if order is None else order
    values = np.ones(len(rows)) if weights is None else weights.take(rows)
    starts = np.append(0, np.cumsum(np.bincount(first)))
    return sparse.csr_matrix((values, second.astype(np.int32).take(rows), starts), shape)


class SchurComplement:
    """The matrix S. `cross` is N₂₁, `sizes` the diagonal of N₁₁, `between` N₂₂'s off-diagonal."""

    def __init__(
        self,
        factors: Sequence[Ints],
        sizes: Floats,
        weights: Floats | None,
        order: Ints | None = None,
    ) -> None:
        from scipy import sparse

        first, *others = factors
        self.sizes = sizes[:, None]
        tables: list[Any] = [pair_table(first, codes, weights, order) for codes in others]
        table: Any = tables[0] if len(tables) == 1 else sparse.hstack(tables, format="csr")
        self.cross: Any = table.T
        self.leading = tables[0].shape[1]
        self.between: Any = None
        if len(others) > 1:
            blocks = [
                [None if a is b else pair_table(a, b, weights) for b in others] for a in others
            ]
            self.between = sparse.bmat(blocks, format="csr")

    def means(self, effects: Floats) -> Floats:
        """Return N₁₁⁻¹N₁₂a: the mean of the other factors' effects in each level of the first."""
        return np.asarray(self.cross.T @ effects / self.sizes)

    def solve(self, right: Floats, diagonal: Floats, squares: Floats) -> Floats:
        """Solve Sa = `right`, given the `diagonal` of N₂₂."""
        from scipy import sparse

        scale = diagonal[:, None]

        def apply(effects: Floats) -> Floats:
            result = scale * effects - self.cross @ self.means(effects)
            return np.asarray(result if self.between is None else result + self.between @ effects)

        def jacobi(residual: Floats) -> Floats:
            return residual / scale

        goal = QUICK_TOLERANCE**2 * squares
        solution = _conjugate_gradients(apply, jacobi, right, scale, goal, QUICK_STEPS)
        if solution is None:
            goal = SLOW_TOLERANCE**2 * squares
            if (matrix := self.as_matrix(diagonal)) is None:
                solution = _conjugate_gradients(apply, jacobi, right, scale, goal, MOST_STEPS)
            else:
                # A constant can move between factors, so S is singular without a ridge.
                factored = _preconditioner(matrix + sparse.diags(RIDGE * diagonal), self.leading)
                solution = _conjugate_gradients(
                    matrix.dot, factored, right, scale, goal, MOST_STEPS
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

        self.cross.sum_duplicates()
        pairs = np.square(np.diff(self.cross.indptr), dtype=float).sum()
        if min(pairs, len(diagonal) ** 2) > MOST_PAIRS:
            return None
        matrix: Any = sparse.diags(diagonal)
        matrix = matrix - self.cross @ sparse.diags(1 / self.sizes[:, 0]) @ self.cross.T
        return sparse.csr_matrix(matrix if self.between is None else matrix + self.between)


def _conjugate_gradients(
    apply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right: Floats,
    scale: Floats,
    goal: Floats,
    most_steps: int,
) -> Floats | None:
    """Solve Sa = `right` for each column (Hestenes and Stiefel 1952); None if the steps run out."""

    def dot(a: Floats, b: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", a, b))

    solution, direction, residual = np.zeros_like(right), np.zeros_like(right), right.copy()
    active, previous = np.ones(len(goal), dtype=bool), np.ones(len(goal))
    for _ in range(most_steps):
        active &= dot(residual, residual / scale) > goal
        if not active.any():
            return solution
        preconditioned = precondition(residual)
        product = np.where(active, dot(residual, preconditioned), 1)
        direction = (preconditioned + direction * (product / previous)) * active
        change = apply(direction)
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
    return lambda residual: np.asarray(factor.solve(residual))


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
