"""How the cells of one or more factors turn into design columns."""

from dataclasses import dataclass

import numpy as np

from formulareg.linalg import doubled
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.doubled import Doubled


@dataclass(frozen=True, eq=False)
class Coding:
    """A contrast matrix C, with a row for each cell and a column for each design column.

    Dummy coding, by far the most common, is held as `marked`: the cell in which each column is 1.
    Its matrix would take memory in cells². Any other coding is held as `matrix`.
    """

    cells: int
    marked: Ints | None = None
    matrix: Floats | None = None

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "Coding":
        """Choose the form that suits a contrast matrix."""
        cells, width = matrix.shape
        marked, columns = np.divmod(np.flatnonzero(matrix != 0), width)
        one_each = np.array_equal(columns, np.arange(width)) and (np.diff(marked) > 0).all()
        if one_each and (matrix[marked, columns] == 1).all():
            return cls(cells, marked=marked)
        return cls(cells, matrix=np.asarray(matrix, dtype=float))

    def crossed(self, other: "Coding") -> "Coding":
        """Return the coding of an interaction, in which this factor varies fastest."""
        cells = self.cells * other.cells
        if self.marked is not None and other.marked is not None:
            return Coding(cells, np.add.outer(other.marked * self.cells, self.marked).ravel())
        inner, outer = (coding.columns_at(np.arange(coding.cells)).T for coding in (self, other))
        return Coding(cells, matrix=np.kron(outer, inner).astype(float, copy=False))

    def same_as(self, other: "Coding") -> bool:
        """Tell whether both give the same columns."""
        pairs = (self.marked, other.marked), (self.matrix, other.matrix)
        return all(np.array_equal(np.asarray(ours), np.asarray(theirs)) for ours, theirs in pairs)

    def columns_at(self, codes: Ints) -> Floats:
        """Return the design columns, one to a row, for observations in these cells."""
        if self.matrix is not None:
            return self.matrix.T.take(codes, axis=1)
        assert self.marked is not None
        return np.equal.outer(self.marked, codes).astype(float)

    def by_cell(self, coefficients: Floats) -> Floats:
        """Return bCᵀ: the value in each cell, for coefficients b along the last axis."""
        if self.matrix is not None:
            return coefficients @ self.matrix.T
        values = np.zeros((*coefficients.shape[:-1], self.cells))
        values[..., self.marked] = coefficients
        return values

    def by_column(self, sums: Doubled, *, exact: bool) -> Doubled:
        """Return SC: the sums by design column, for a matrix S with a column for each cell."""
        if self.matrix is not None:
            if exact:
                return doubled.matmul(sums, self.matrix)
            return doubled.exactly(sums.high @ self.matrix)
        return Doubled(sums.high[:, self.marked], sums.low[:, self.marked])
