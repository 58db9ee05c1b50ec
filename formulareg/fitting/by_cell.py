"""Work on factors of many levels by cell, at a cost that does not grow with the levels.

A row has one cell in each wide subterm. Its whitened form, which is as long as the model is wide,
is so the sum of a few rows of a fixed table, and that table can be applied after summing the rows.
"""

from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from formulareg.design.sample import Sample
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Block, Layout

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def cell_matrix(sample: Sample, shift: Floats) -> "csr_array":
    """Return the shifted rows, with a column for each dense column and for each cell."""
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
    """Return the table that whitens a `cell_matrix`."""
    tables = [group.coding.by_cell(basis[:, group.subterm.columns]) for group in layout.wide]
    return np.hstack([basis[:, layout.dense], *tables]).T


class CellForm:
    """A quadratic form in the working columns, held as tables by cell."""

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
        products = self.dense @ dense
        for group, table in self.mixed:
            products += table.take(codes[group.subterm.factors], axis=1) * values[group.row]
        result: Floats = np.einsum("ij,ij->j", products, dense)
        for first, second, table in self.wide:
            entries = table[codes[first.subterm.factors], codes[second.subterm.factors]]
            result += entries * values[first.row] * values[second.row]
        return result
