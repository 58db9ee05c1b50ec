"""Leverages and variances of rows, at a cost that does not grow with a factor's levels."""

from itertools import combinations_with_replacement

import numpy as np

from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Block, Layout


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
