"""One fit for each group, gathered into arrays with a row for each."""

import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from formulareg.design.sample import Design
from formulareg.errors import FormularegError, FormularegWarning, listing, plural
from formulareg.fitting.fit import Fit
from formulareg.fitting.groups import Groups, Members
from formulareg.inference import statistics
from formulareg.linalg.arrays import Floats, Ints

_TOO_FEW = "too few complete rows"
_LACKING = "a level is absent or a column is aliased"
_NO_ERRORS = "standard errors cannot be estimated"


@dataclass(frozen=True, eq=False)
class GroupEstimates:
    """Results by group. `problems` holds the groups that have a NaN, by its cause."""

    params: Floats
    bse: Floats
    nobs: Ints
    df: Floats
    rsquared: Floats
    problems: dict[str, list[int]]

    def notes(self, groups: Groups) -> list[str]:
        """Name the groups that have a NaN, and say why."""
        return [
            f"NaN in {plural(len(keys), 'group')} ({listing(keys)}): {cause}."
            for cause, found in self.problems.items()
            if len(keys := groups.keys.take(sorted(found)))
        ]


def estimate_groups(groups: Groups) -> GroupEstimates:
    """Fit in batches where that is accurate, and each other group on its own."""
    sample, count = groups.sample, len(groups.keys)
    working = sample.design.columns.working
    used = Members.of(sample.used(groups.codes), count)
    params, bse = np.full((2, count, len(working)), np.nan)
    df, rsquared = np.full((2, count), np.nan)
    result = GroupEstimates(params, bse, used.sizes, df, rsquared, defaultdict(list))
    pending = np.ones(count, dtype=bool)
    for chosen, batch in groups.batches(used) if groups.share_columns else ():
        present, good = batch.present[:, working], batch.accurate
        df_resid = used.sizes[chosen] - present.sum(axis=1)
        done = chosen[good]
        params[done] = np.where(present, batch.coefficients[:, working], np.nan)[good]
        bse[done] = np.sqrt(np.where(present, batch.variances[:, working], np.nan)[good])
        df[done], rsquared[done] = df_resid[good], batch.rsquared[good]
        result.problems[_LACKING] += chosen[good & ~present.all(axis=1)].tolist()
        result.problems[_TOO_FEW] += chosen[df_resid < 0].tolist()
        pending[chosen[good | (df_resid < 0)]] = False
    if pending.any():
        with warnings.catch_warnings(action="ignore", category=FormularegWarning):
            for group in np.flatnonzero(pending).tolist():
                if cause := _fit_alone(groups, group, result):
                    result.problems[cause].append(group)
    return result


def _fit_alone(groups: Groups, group: int, result: GroupEstimates) -> str | None:
    """Fill in one group's results, and return the cause of any NaN."""
    shared = groups.sample.design
    if not result.nobs[group]:
        return _TOO_FEW
    try:
        fit = groups.fit_one(groups.members[group])
    except FormularegError as error:
        return str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
    result.nobs[group] = fit.nobs
    if fit.nobs < len(fit.params):
        return _TOO_FEW
    position = {name: j for j, name in enumerate(shared.columns.names)}
    for own in _comparable(fit, shared):
        if (j := position.get(fit.columns.names[own])) is not None:
            result.params[group, j], result.bse[group, j] = fit.params[own], fit.bse[own]
    result.df[group], result.rsquared[group] = fit.df_tests, statistics.rsquared(fit)
    if np.isnan(result.params[group]).any():
        return _LACKING
    return _NO_ERRORS if np.isnan(result.bse[group]).any() else None


def _comparable(fit: Fit, shared: Design) -> list[int]:
    """Return a group's columns whose coefficients mean what they do in the other groups."""
    dummies = all(s.coding is None or s.coding.marked is not None for s in fit.columns.subterms)
    rebased = {
        name
        for name, own in fit.design.factors.items()
        if own.levels != shared.factors[name].levels
        and not (dummies and fit.columns.baselines.get(name) == shared.columns.baselines.get(name))
    }
    # A new baseline changes the terms that hold the factor, and every term within those.
    changed = [set(term.factors) for term in fit.columns.terms if rebased & set(term.factors)]
    return [
        column
        for term in fit.columns.terms
        if not any(set(term.factors) <= factors for factors in changed)
        for column in term.columns.tolist()
    ]
