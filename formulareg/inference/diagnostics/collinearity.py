"""Generalised variance inflation factors (Fox and Monette, 1992)."""

import math

import numpy as np
import pandas as pd
from scipy import linalg

from formulareg.fitting.estimates import picking
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import wald
from formulareg.inference.hypotheses.terms import tested_terms
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import ResultFrame, result_frame

_LARGEST_LOG = 700  # beyond this, an exponential is near overflow


def vif(fit: Fit) -> ResultFrame:
    """Tabulate how much the other terms inflate the volume of each term's confidence region.

    That is 1 over the product of the squared cosines of the angles between a term's centred
    columns and their part that is orthogonal to all others.
    """
    constant = fit.working.constant_direction() if fit.working.has_constant else np.zeros(fit.rank)
    terms = tested_terms(fit)
    found = [_inflation(fit, term.columns, constant) for term in terms]
    columns = {
        "gvif": np.array([gvif for gvif, _ in found], dtype=float),
        "df": np.array([df for _, df in found], dtype=int),
    }
    frame = pd.DataFrame(columns, index=pd.Index([term.name for term in terms]))
    inflation = columns["gvif"] ** (0.5 / columns["df"].clip(min=1))
    note = (
        "Each standard error is larger by the factor in the last column than if its term were "
        "uncorrelated with the others. For a term with several columns, that is a typical factor."
    )
    shown = pd.DataFrame(columns | {"se inflated by": inflation}, frame.index)
    return result_frame(frame, "Variance inflation", notes=[note], shown=shown)


def _inflation(fit: Fit, columns: Ints, constant: Floats) -> tuple[float, int]:
    full_rank, df = fit.columns.intercept and fit.estimates.is_full_rank, len(columns)
    if full_rank and 2 * df > fit.rank:  # the other columns together have the same GVIF
        columns = np.setdiff1d(np.arange(1, fit.rank), columns)
    centred, partialled = fit.estimates.span(columns), fit.estimates.root[columns].T
    centred = centred - np.outer(constant, constant @ centred)
    if full_rank:
        if len(columns) <= 1:
            return max(float(np.vdot(centred, centred) * np.vdot(partialled, partialled)), 1.0), df
        # The inner products of the two sets are the identity, so their volumes give the angles.
        return _gvif(-_log_volume(centred) - _log_volume(partialled)), df
    centred, partialled = _orthonormal(centred), _orthonormal(_estimable(fit, columns))
    if np.linalg.norm(constant @ partialled) > 1e-8:  # the term's dummies hold the intercept
        partialled = partialled @ wald.complement((constant @ partialled)[None]).T
    if partialled.shape[1] < centred.shape[1] or not centred.shape[1]:
        return math.inf, centred.shape[1]
    return _gvif(_log_volume(partialled.T @ centred)), centred.shape[1]


def _gvif(log_cosines: float) -> float:
    return max(math.exp(-2 * log_cosines), 1.0) if log_cosines > -_LARGEST_LOG / 2 else math.inf


def _log_volume(vectors: Floats) -> float:
    return float(np.log(np.abs(linalg.lapack.dgeqrf(vectors)[0].diagonal())).sum())


def _estimable(fit: Fit, columns: Ints) -> Floats:
    """Return the estimable combinations of some coefficients, whitened, one to a column."""
    estimates = fit.estimates
    if estimates.is_full_rank:
        return estimates.root[columns].T
    found = estimates.restrictions(picking(columns, len(fit.columns.names)))
    return np.asarray((wald.estimable_combinations(found.cosines) @ found.whitened).T)


def _orthonormal(vectors: Floats) -> Floats:
    """Return orthonormal columns with the same span."""
    lengths = np.linalg.norm(vectors, axis=0)
    if not lengths.any():
        return vectors[:, :0]
    basis, sizes, _ = np.linalg.svd(vectors[:, lengths > 0] / lengths[lengths > 0], False)
    return np.asarray(basis[:, sizes > 1e-10])
