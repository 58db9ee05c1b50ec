"""The design and the rows as the formula gives them, before any factor is absorbed."""

from formulareg.design.sample import Design, Sample
from formulareg.fitting.fit import Fit
from formulareg.linalg.arrays import Floats


def written_design(fit: Fit) -> Design:
    """Return the design that encodes new rows."""
    return fit.absorption.sample.design if fit.absorption else fit.design


def written_rows(fit: Fit, purpose: str) -> Sample:
    """Return the fitted rows, or refuse `purpose` by name if they are on Dask."""
    return fit.absorption.sample if fit.absorption else fit.rows(purpose)


def fitted_columns(fit: Fit, matrix: Floats) -> Floats:
    """Drop the intercept from rows of the written design, if it was absorbed."""
    return matrix[:, matrix.shape[1] - len(fit.columns.names) :]
