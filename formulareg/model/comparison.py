"""Choosing among models: nested F tests, tables side by side, and a polynomial's degree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import pandas as pd

from formulareg.data.partitions import is_dask
from formulareg.design.build import Roles, prepare
from formulareg.errors import FormularegError, check_choice
from formulareg.fitting.dask_rows import needs_all_rows
from formulareg.fitting.estimate import finished, fit_sample
from formulareg.fitting.fit import Fit
from formulareg.inference.degree import choose_degree
from formulareg.inference.hypotheses.nested import nested_anova
from formulareg.model.linear import LinearModel
from formulareg.render import Displayable, Summary, format_label
from formulareg.reports.comparison import side_by_side
from formulareg.reports.selection import degree_summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Models = LinearModel | Iterable[LinearModel]


def _fits(models: tuple[object, ...], function: str) -> list[Fit]:
    """Return the records of models that were given one by one, or as one collection."""
    if len(models) == 1 and isinstance(models[0], Iterable):
        models = tuple(models[0].values() if isinstance(models[0], Mapping) else models[0])
    fits = [model._fit for model in models if isinstance(model, LinearModel)]
    if not fits or len(fits) < len(models):
        raise FormularegError(f"{function} takes models that ols() has fitted.")
    return fits


def anova(*models: Models) -> pd.DataFrame:
    """Test nested models, each against the next smaller, by the largest one's covariance.

    Parameters
    ----------
    *models : LinearModel
        Two or more, in any order. They must have the same rows, response and weights, and each
        must be a special case of the next larger, though it need not be written as one.

    Returns
    -------
    DataFrame
        A row for each model, smallest first: ``df_resid``, ``ssr``, ``df``, ``sum_sq``, ``F`` and
        ``pvalue``.

    Examples
    --------
    >>> import formulareg as fr
    >>> stamps = fr.datasets.load("stamps")
    >>> fr.anova(fr.ols("cents ~ year", stamps), fr.ols("cents ~ poly(year, 3)", stamps)).round(3)
                           df_resid     ssr   df  sum_sq      F  pvalue
    cents ~ year                 19  34.285  NaN     NaN    NaN     NaN
    cents ~ poly(year, 3)        17  33.506  2.0   0.779  0.198   0.823
    """
    fits = _fits(models, "anova()")
    if len(fits) < 2:
        raise FormularegError("anova() compares two or more models. For one, call model.anova().")
    return nested_anova(fits)


def compare(
    *models: Models | Mapping[str, LinearModel],
    names: Iterable[object] | None = None,
    stars: bool = False,
    digits: int = 4,
) -> Summary:
    """Set models side by side: estimates over standard errors, then N, R², AIC and covariance.

    Where the responses are different functions of one column, as ``y`` and ``log(y)`` are, AIC is
    put on that column's scale. A note says so if the models' rows differ.

    Parameters
    ----------
    *models : LinearModel
        Also one list of them, or one dict by name.
    names : list of str, optional
        The headings. By default, (1), (2) and so on.
    stars : bool
        Whether to mark p-values below 0.05, 0.01 and 0.001.
    digits : int
        The significant digits of estimates and standard errors.

    Examples
    --------
    >>> import formulareg as fr
    >>> wages = fr.datasets.load("wages")
    >>> fr.compare(fr.ols("wage ~ education", wages), fr.ols("wage ~ education + age", wages))
    Model comparison
    ================
                         (1)          (2)
                        wage         wage
    -------------------------------------
    Intercept      -0.7460      -5.534
                   (1.045)      (1.279)
    education       0.7505       0.8211
                   (0.07873)    (0.07705)
    age                          0.1050
                                (0.01718)
    -------------------------------------
    N             534          534
    R²              0.1459       0.2020
    Adjusted R²     0.1443       0.1990
    AIC          3182.4       3148.1
    Covariance     classical    classical
    -------------------------------------
    <BLANKLINE>
    Note: Standard errors are in parentheses.
    """
    fits = _fits(models, "compare()")
    if names is None:
        numbered = [f"({i + 1})" for i in range(len(fits))]
        names = models[0] if isinstance(models[0], Mapping) else numbered
    headings = [
        format_label(name) for name in (names if pd.api.types.is_list_like(names) else [names])
    ]
    if len(headings) != len(fits):
        raise FormularegError(f"names= must have one name for each of the {len(fits)} models.")
    if not (isinstance(digits, Integral) and 1 <= digits <= 17):
        raise FormularegError(f"digits must be a whole number from 1 to 17; got {digits!r}.")
    return side_by_side(fits, headings, stars=stars, digits=digits)


@dataclass(frozen=True, eq=False, repr=False)
class DegreeSelection(Displayable):
    """The polynomial that `select_degree` chose, and how each degree fared.

    Attributes
    ----------
    degree : int
        The best degree by the criterion.
    model : LinearModel
        Its fit.
    table : DataFrame
        By degree: ``rsquared``, ``rsquared_adj``, ``aic``, ``bic``, ``loocv_rmse``, and the
        ``pvalue`` of the F test against the degree below.
    criterion, variable : str
        What chose the degree, and the term whose degree it is.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.select_degree("y ~ x", fr.datasets.load("quadratic"), max_degree=3).model.formula
    'y ~ poly(x, 2)'
    """

    degree: int
    model: LinearModel
    table: pd.DataFrame
    criterion: str
    variable: str

    def summary(self) -> Summary:
        """Return the report on this choice.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.select_degree("cents ~ year", fr.datasets.load("stamps"), max_degree=4).summary()
        Polynomial degree
        =================
        Formula  cents ~ poly(year, 4)
        Rows     21 used
        Degree   4, by leave-one-out error
        <BLANKLINE>
        degree      R²  adjusted R²   AIC   BIC  LOOCV error         p
        ----------------------------------------------------------------------
        1       0.9918       0.9914  73.9  76.0        1.444  1.71e-20
        2       0.9919       0.9910  75.7  78.9        1.638  0.650
        3       0.9920       0.9906  77.4  81.6        2.111  0.487
        4       0.9959       0.9948  65.5  70.8        1.240  0.00136   chosen
        ----------------------------------------------------------------------
        <BLANKLINE>
        Note: Each p tests a degree against the one below.
        Note: The highest degree that was tried is the best; a higher one may be better.
        """
        return degree_summary(self.model._fit, self.table, self.degree, self.criterion)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the criterion by degree, and ring the degree that was chosen.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.select_degree("cents ~ year", fr.datasets.load("stamps")).plot().get_xlabel()
        'Degree in year'
        """
        from formulareg.plots.selection import plot_degrees

        fit = self.model._fit
        return plot_degrees(fit, self.table, self.degree, self.criterion, self.variable, ax)


def select_degree(
    formula: str,
    data: Any,
    *,
    max_degree: int | None = None,
    criterion: str = "loocv",
    weights: Any = None,
    missing: str = "drop",
) -> DegreeSelection:
    """Choose the degree of a polynomial in a formula's first term.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + group"``, in which ``x`` becomes ``poly(x, 1)``, ``poly(x, 2)``, ...
    data, weights, missing
        As for `ols`.
    max_degree : int, optional
        By default 6, or less if there are few rows or distinct values.
    criterion : {"loocv", "aic", "bic", "rsquared_adj"}
        By default, the least error in predicting each row from the others.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.select_degree("y ~ x", fr.datasets.load("quadratic"), max_degree=3).degree
    2
    """
    check_choice("missing", missing, ("drop", "raise"))
    if is_dask(data):
        raise needs_all_rows("select_degree()")

    def fit_formula(text: str) -> Fit:
        return fit_sample(*prepare(text, data, Roles(weights), missing=missing))

    choice = choose_degree(fit_formula, formula, max_degree, criterion)
    model = LinearModel(finished(choice.fit, "nonrobust", None))
    return DegreeSelection(choice.degree, model, choice.table, criterion, choice.variable)
