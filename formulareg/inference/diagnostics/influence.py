"""What leaving out each row would do, from the leverages and with no refit."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from formulareg.design.rows import describe_rows
from formulareg.design.sample import Sample
from formulareg.errors import warn
from formulareg.fitting.fit import Fit
from formulareg.fitting.working import FULL_LEVERAGE
from formulareg.inference.hypotheses.linear import t_pvalues
from formulareg.linalg.arrays import Floats

_COLUMNS = pd.Index(
    ["leverage", "resid_standardized", "resid_studentized", "cooks_d", "dffits", "outlier_pvalue"]
)


class Deletion(NamedTuple):
    """Each row's leverage, 1 less that (NaN if 0), and its residual times its weight's root."""

    sample: Sample
    leverage: Floats
    free: Floats
    residuals: Floats


def deletion(fit: Fit, purpose: str) -> Deletion:
    """Find the leverages, or refuse `purpose` by name."""
    fit.refuse_if_absorbed(purpose)
    sample, leverage = fit.working.rows(purpose), fit.working.leverages
    free = 1 - leverage
    if leverage.max() > FULL_LEVERAGE:
        exact = leverage > FULL_LEVERAGE
        leverage, free[exact] = np.where(exact, 1, leverage), np.nan
    return Deletion(sample, leverage, free, fit.working.pearson_residuals)


def _studentize(fit: Fit, found: Deletion, inside: Floats, outside: Floats) -> None:
    """Write the residuals over their standard deviation, as found with and without each row."""
    df = fit.df_resid if fit.df_resid > 1 else math.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        np.multiply(found.free, math.nan if fit.is_perfect else fit.dispersion, out=inside)
        np.divide(found.residuals, np.sqrt(inside, out=inside), out=inside)
        left = np.subtract(df, np.square(inside, out=outside), out=outside)
        np.divide(df - 1, np.maximum(left, 0, out=left), out=outside)
        np.multiply(inside, np.sqrt(outside, out=outside), out=outside)


def influence(fit: Fit) -> pd.DataFrame:
    """Tabulate each row's leverage, residuals, influence and outlier test."""
    found = deletion(fit, "influence()")
    # Everything is worked in place, since fresh arrays would cost more than the arithmetic.
    values = np.empty((len(_COLUMNS), len(found.leverage)))
    values[0], (inside, outside, cooks, dffits, pvalues) = found.leverage, values[1:]
    _studentize(fit, found, inside, outside)
    odds = np.divide(found.leverage, found.free, out=dffits)
    np.multiply(np.square(inside, out=cooks), odds, out=cooks)
    cooks *= 1 / max(fit.rank, 1)
    np.multiply(outside, np.sqrt(odds, out=odds), out=dffits)

    # Bonferroni's bound is 1 for all but a few rows, and only those need a tail area.
    sizes, df = np.abs(outside, out=pvalues), fit.df_resid - 1
    untested = np.isnan(sizes)
    tests = len(sizes) - int(np.count_nonzero(untested))
    far = np.flatnonzero(sizes > -0.999 * special.stdtrit(df, 0.5 / max(tests, 1)))
    pvalues[:], pvalues[untested] = 1, np.nan
    pvalues[far] = np.minimum(tests * t_pvalues(outside[far], df), 1)
    return pd.DataFrame(values.T, found.sample.index, _COLUMNS.view(), copy=False)


def dfbetas(fit: Fit) -> pd.DataFrame:
    """Tabulate how far each row moves each coefficient, in standard errors."""
    found = deletion(fit, "dfbetas()")
    sample, weights = found.sample, found.sample.row_weights()
    inside, pull = np.empty((2, len(sample)))
    _studentize(fit, found, inside, pull)
    pull *= np.sqrt((1 if weights is None else weights) / found.free)
    root = (
        fit.estimates.root
        / np.where(fit.estimates.kept, np.linalg.norm(fit.estimates.root, axis=1), np.nan)[:, None]
    )
    values = np.empty((len(root), len(sample)))
    with np.errstate(invalid="ignore"):
        for rows, changes in fit.working.combine(sample, root):
            np.multiply(changes, pull[rows], out=values[:, rows])
    return pd.DataFrame(values.T, sample.index, fit.columns.index, copy=False)


def press(fit: Fit, purpose: str, *, quiet: bool = False) -> float:
    """Return the weighted sum of squared leave-one-out errors."""
    found = deletion(fit, purpose)
    errors = found.residuals / found.free
    total = float(errors @ errors)
    if math.isnan(total) and not quiet:
        rows = describe_rows(np.flatnonzero(np.isnan(errors)), found.sample.index)
        warn(f"{purpose} is NaN: the other rows cannot predict {rows} of leverage 1.")
    return total
