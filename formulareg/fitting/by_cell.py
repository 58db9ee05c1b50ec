"""Products with a design that has factors of many levels, with no dummies formed.

A cell is one combination of factors' levels, and a row has one cell in each such term. So X = S T,
where the sparse S has a column for each cell and T holds the contrasts. Work on S costs the same
for any number of levels, and T is applied to the result.
"""

from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from formulareg.design.sample import Sample
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Block, Layout
from formulareg.linalg.threads import combined_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def cell_matrix(sample: Sample, shift: Floats) -> "csr_array":
    """Return S, with a column for each dense column and for each cell."""
    from scipy import sparse

    layout = sample.design.columns.layout
    starts = np.cumsum([len(layout.dense), *(group.coding.cells for group in layout.wide)])
    values = np.empty((len(sample), layout.height))
    cells = np.tile(np.arange(layout.height), (len(sample), 1))
    for rows, block in sample.blocks(shift):
        values[rows] = block.values.T
        for group, start in zip(layout.wide, starts, strict=False):
            cells[rows, group.row] = start + block.codes[group.subterm.factors]
    ends = np.arange(len(sample) + 1) * layout.height
    return sparse.csr_array((values.ravel(), cells.ravel(), ends), (len(sample), starts[-1]))


def cell_table(layout: Layout, basis: Floats) -> Floats:
    """Return T R⁻¹, which turns a `cell_matrix` into whitened rows."""
    tables = [group.coding.by_cell(basis[:, group.subterm.columns]) for group in layout.wide]
    return np.hstack([basis[:, layout.dense], *tables]).T


class QuadraticForm:
    """The form xᵀA x for rows x of the working columns, with A held as tables by cell."""

    def __init__(self, layout: Layout, matrix: Floats) -> None:
        dense = matrix[layout.dense]
        self.dense = dense[:, layout.dense]
        self.mixed = [(g, 2 * g.coding.by_cell(dense[:, g.subterm.columns])) for g in layout.wide]
        self.wide = []
        for first, second in combinations_with_replacement(layout.wide, 2):
            part = matrix[np.ix_(second.subterm.columns, first.subterm.columns)]
            table = second.coding.by_cell(first.coding.by_cell(part).T)
            self.wide.append((first, second, table if first is second else 2 * table))

    def __call__(self, block: Block) -> Floats:
        """Return its value in each row."""
        values, codes = block.values, block.codes
        dense = values[: len(self.dense)]
        products = combined_rows(self.dense, dense)
        for group, table in self.mixed:
            products += table.take(codes[group.subterm.factors], axis=1) * values[group.row]
        result: Floats = np.einsum("ij,ij->j", products, dense)
        for first, second, table in self.wide:
            entries = table[codes[first.subterm.factors], codes[second.subterm.factors]]
            result += entries * values[first.row] * values[second.row]
        return result
