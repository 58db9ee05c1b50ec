"""Read a nonlinear formula and its rows, fit it, and add the covariance."""

from typing import Any

from formulareg.data.dataset import Dataset
from formulareg.data.partitions import is_dask
from formulareg.design.build import Roles, read_rows
from formulareg.errors import check_choice
from formulareg.fitting.covariance import CovarianceOptions
from formulareg.fitting.dask_rows import needs_all_rows
from formulareg.fitting.nonlinear.curve import Curve
from formulareg.fitting.nonlinear.fit import NonlinearFit, fit_curve
from formulareg.fitting.nonlinear.problem import parameters_of
from formulareg.fitting.nonlinear.settings import Settings
from formulareg.fitting.pipeline import finished
from formulareg.fitting.source import FitData
from formulareg.formula.curve import read_curve
from formulareg.formula.names import Namespace
from formulareg.progress import showing_progress


def estimate_curve(
    text: str,
    data: Any,
    settings: Settings,
    roles: Roles,
    covariance: CovarianceOptions,
    missing: str,
) -> NonlinearFit:
    """Fit a nonlinear formula to data in memory."""
    check_choice("missing", missing, ("drop", "raise"))
    if is_dask(data):
        raise needs_all_rows("nls()")
    table = Dataset(data if isinstance(text, str) else {})
    levels = [str(name) for name in table.index.names if name is not None]
    formula = read_curve(text, list(dict.fromkeys([*table.names, *levels])), settings.names)
    names = Namespace(formula, table)
    curve = Curve(formula, names)
    sample, row_counts = read_rows(names, covariance.added_to(roles), missing)
    settings.check(parameters_of(sample.design), formula.data_names)
    with showing_progress(len(sample), None):
        return finished(fit_curve(FitData.of(sample, row_counts), curve, settings), covariance)
