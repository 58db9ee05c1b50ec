"""A design with wide factors as two matrices, whose product is its whitened rows.

A row has one cell in each wide subterm. Its whitened form, which is as long as the model is wide,
is a few rows of a fixed table, and that table can be applied after summing over the rows.
"""

from typing import TYPE_CHECKING

import numpy as np

from formulareg.design.sample import Sample
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Layout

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
