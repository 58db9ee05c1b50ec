"""`ols_by`, and the fits that it returns."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from formulareg import storage
from formulareg.data.grouping import group_codes
from formulareg.data.partitions import is_dask
from formulareg.design.build import Roles, prepare
from formulareg.design.new_rows import check_unchanged
from formulareg.errors import FormularegError, check_choice, did_you_mean, warn
from formulareg.fitting.covariance import SERIAL, CovarianceOptions
from formulareg.fitting.covariance.times import with_time
from formulareg.fitting.dask_rows import needs_all_rows
from formulareg.fitting.groups import GroupEstimates, Groups, estimate_groups
from formulareg.inference.hypotheses import linear
from formulareg.linalg.arrays import Floats
from formulareg.model.linear import LinearModel
from formulareg.render import Displayable, Summary, Table


def ols_by(
    formula: str,
    data: Any,
    by: Any,
    *,
    weights: Any = None,
    cov_type: str = "nonrobust",
    groups: Any = None,
    maxlags: int | None = None,
    time: Any = None,
    panel: Any = None,
    missing: str = "drop",
) -> "GroupedModels":
    """Fit the same formula to each group of rows.

    Each group's results are those of its own `ols` fit. A group that has too few rows gets NaN, as
    do the coefficients that need a level which a group lacks; a warning names such groups.

    Parameters
    ----------
    formula, data, weights, cov_type, groups, maxlags, time, panel, missing
        As for `ols`. The data must be in memory.
    by : str, Series, array or a list of them
        What defines the groups. Rows where it is missing are left out.

    Returns
    -------
    GroupedModels

    Examples
    --------
    >>> import formulareg as fr
    >>> penguins = fr.datasets.load("penguins")
    >>> fr.ols_by("body_mass_g ~ flipper_length_mm", penguins, by="species").nobs
    species
    Adelie       151
    Chinstrap     68
    Gentoo       123
    Name: nobs, dtype: int64
    """
    check_choice("missing", missing, ("drop", "raise"))
    covariance = CovarianceOptions(cov_type, groups, maxlags, time, panel)
    if is_dask(data):
        raise needs_all_rows("ols_by()")
    roles = covariance.added_to(Roles(weights, by=by))
    sample, row_counts = prepare(formula, data, roles, missing=missing)
    assert sample.source
    if not (variables := sample.source.variables(by, "by")):
        raise FormularegError("by= must name the column, or columns, that define the groups.")
    if covariance.kind in SERIAL:
        sample = with_time(sample, covariance.kind)
    divided = Groups(sample, *group_codes(variables), covariance.kind, maxlags)
    results = estimate_groups(divided)
    if notes := results.notes(divided):
        warn(" ".join(notes))
    return GroupedModels(divided, results, row_counts.dropped)


class GroupedModels(Displayable):
    """One fit for each group, as returned by `ols_by`. ``fits[key]`` is a group's `LinearModel`.

    Attributes
    ----------
    n_dropped : int
        The number of rows left out for a missing value.

    Examples
    --------
    >>> import formulareg as fr
    >>> data = {"g": list("aaabbb"), "x": [1, 2, 4, 1, 2, 4], "y": [3, 1, 4, 6, 2, 8]}
    >>> fits = fr.ols_by("y ~ x", data, by="g")
    >>> fits.params.round(6)
       Intercept    x
    g
    a        1.5  0.5
    b        3.0  1.0
    >>> round(fits["b"].rsquared, 6)
    0.25
    """

    def __init__(self, groups: Groups, results: GroupEstimates, n_dropped: int) -> None:
        self._groups, self._results, self.n_dropped = groups, results, n_dropped

    def __getstate__(self) -> dict[str, Any]:
        return storage.to_state(
            groups=self._groups, estimates=self._results, dropped=self.n_dropped
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts = storage.from_state(state)
        self._groups, self._results = parts["groups"], parts["estimates"]
        self.n_dropped = parts["dropped"]

    def __len__(self) -> int:
        return len(self._groups.keys)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._groups.keys)

    def __getitem__(self, key: Hashable) -> LinearModel:
        keys = self._groups.keys
        position = keys.get_loc(key) if key in keys else None
        if not isinstance(position, int | np.integer):
            raise KeyError(f"There is no group {key!r}.{did_you_mean(key, keys[:10_000])}")
        check_unchanged(self._groups.sample)
        return LinearModel(self._groups.fit_one(position))

    def _by_column(self, values: Floats) -> pd.DataFrame:
        columns = self._groups.sample.design.columns.index
        return pd.DataFrame(values, self._groups.keys.view(), columns, copy=True)

    def _by_group(self, values: Any, name: str) -> "pd.Series[Any]":
        return pd.Series(values, self._groups.keys.view(), name=name, copy=True)

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a row for each group."""
        return self._by_column(self._results.params)

    @property
    def bse(self) -> pd.DataFrame:
        """The coefficients' standard errors."""
        return self._by_column(self._results.bse)

    @property
    def pvalues(self) -> pd.DataFrame:
        """The two-sided p-value for each coefficient being 0."""
        statistic = linear.t_values(self._results.params, self._results.bse)
        return self._by_column(linear.t_pvalues(statistic, self._results.df))

    @property
    def nobs(self) -> "pd.Series[int]":
        """The number of rows used in each group."""
        return self._by_group(self._results.nobs, "nobs")

    @property
    def rsquared(self) -> "pd.Series[float]":
        """Each group's R²."""
        return self._by_group(self._results.rsquared, "rsquared")

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return every coefficient, indexed by group and term, with its test and its interval.

        Examples
        --------
        >>> import formulareg as fr
        >>> data = {"g": list("aaabbb"), "x": [1, 2, 4, 1, 2, 4], "y": [3, 1, 4, 6, 2, 8]}
        >>> fr.ols_by("y ~ x", data, by="g").tidy().loc["b", ["estimate", "se"]].round(2)
                   estimate    se
        term
        Intercept       3.0  4.58
        x               1.0  1.73
        """
        results, keys = self._results, self._groups.keys
        terms = self._groups.sample.design.columns.index
        group, term = np.divmod(np.arange(results.params.size), len(terms))
        outer: Any = keys if isinstance(keys, pd.MultiIndex) else pd.MultiIndex.from_arrays([keys])
        levels: Any = [*outer.levels, terms]
        codes: Any = [*(level[group] for level in outer.codes), term]
        index = pd.MultiIndex(levels, codes, names=[*keys.names, "term"])
        params, bse = results.params.ravel(), results.bse.ravel()
        df = np.broadcast_to(results.df, results.params.shape).ravel()
        return linear.estimates_frame(params, bse, df, index, alpha=alpha)

    def summary(self) -> Summary:
        """Return a report of each group's coefficients, rows and R².

        Examples
        --------
        >>> import formulareg as fr
        >>> data = {"g": list("aaabbb"), "x": [1, 2, 4, 1, 2, 4], "y": [3, 1, 4, 6, 2, 8]}
        >>> fr.ols_by("y ~ x", data, by="g").summary().facts
        {'Formula': 'y ~ x', 'Groups': 2, 'Rows used': 6, 'Rows dropped': 0}
        """
        facts = {
            "Formula": self._groups.sample.design.formula.text,
            "Groups": len(self),
            "Rows used": int(self._results.nobs.sum()),
            "Rows dropped": self.n_dropped,
        }
        frame = pd.concat(
            [self.params, self.nobs.rename("Rows"), self.rsquared.rename("R²")], axis=1
        )
        notes = self._results.notes(self._groups)
        return Summary(
            "Linear models by group",
            facts=facts,
            tables=[Table(frame, source="tidy()")],
            notes=notes,
        )
