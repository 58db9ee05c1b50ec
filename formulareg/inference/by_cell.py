"""When to work on factors of many levels by cell, at a cost that does not grow with them."""

from typing import TYPE_CHECKING

import numpy as np

from formulareg.design.sample import Sample
from formulareg.fitting.cells import cell_matrix, cell_table
from formulareg.fitting.fit import Fit
from formulareg.linalg.arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FEWEST_COLUMNS = 32  # with fewer, whitening a row is as fast as looking it up
MOST_INFLATION = 1e4  # tables magnify rounding by the columns' mean variance inflation


def suits(fit: Fit, sample: Sample) -> bool:
    """Tell whether tables would repay their making, and keep their digits."""
    fewest = max(FEWEST_COLUMNS, 4 * fit.columns.layout.height)
    return fewest <= fit.rank < len(sample) and is_well_conditioned(fit)


def is_well_conditioned(fit: Fit) -> bool:
    """Tell whether sums can be whitened as accurately as rows."""
    scaled = fit.solution.basis * fit.solution.lengths
    return bool(np.vdot(scaled, scaled) <= MOST_INFLATION * fit.rank)


def factored(fit: Fit, sample: Sample) -> tuple["csr_array", Floats]:
    """Return a sparse matrix with a row for each row, and the table that whitens it."""
    solution = fit.solution
    return cell_matrix(sample, solution.shift), cell_table(fit.columns.layout, solution.basis)
