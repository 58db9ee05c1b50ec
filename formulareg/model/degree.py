"""`select_degree`, and the choice that it returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from formulareg.data.partitions import is_dask
from formulareg.design.build import Roles, prepare
from formulareg.errors import check_choice
from formulareg.fitting.dask_rows import needs_all_rows
from formulareg.fitting.least_squares import LeastSquaresFit, fit_least_squares
from formulareg.fitting.pipeline import finished
from formulareg.fitting.source import FitData
from formulareg.inference.selection import choose_degree
from formulareg.model.linear import LinearModel
from formulareg.render import Displayable, Summary, Table
from formulareg.reports.regression import format_share, model_facts, rows_left_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADINGS = {
    "rsquared": "R²",
    "rsquared_adj": "adjusted R²",
    "aic": "AIC",
    "bic": "BIC",
    "loocv_rmse": "LOOCV error",
    "pvalue": "p",
}
_CRITERIA = {**_HEADINGS, "loocv": "leave-one-out error"}


@dataclass(frozen=True, eq=False, repr=False)
class DegreeSelection(Displayable):
    """The polynomial that `select_degree` chose, and how each degree fared.

    Attributes
    ----------
    degree : int
        The best degree by the criterion.
    model : LinearModel
        Its fit, whose `polynomial` has the coefficients of plain powers.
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
        degree    R²    adjusted R²  AIC   BIC   LOOCV error     p
        ----------------------------------------------------------------------
        1       0.9918    0.9914     73.9  76.0     1.444     2.68e-21
        2       0.9919    0.9910     75.7  78.9     1.638     0.730
        3       0.9920    0.9906     77.4  81.6     2.111     0.605
        4       0.9959    0.9948     65.5  70.8     1.240     0.00136   chosen
        ----------------------------------------------------------------------
        <BLANKLINE>
        Equation  cents = 351871943.852 − 707529.262397 year + 533.486239571 year² −
                  0.178775423704 year³ + 2.24653154541e-05 year⁴
        <BLANKLINE>
        Note: Each p tests a degree against the one below.
        Note: The highest degree that was tried is the best; a higher one may be better.
        """
        fit, equation = self.model._fit, self.model.equation()
        shown = self.table.rename(columns=_HEADINGS)
        for heading in ("R²", "adjusted R²"):
            shown[heading] = pd.Series(map(format_share, shown[heading]), shown.index, dtype=object)
        shown[""] = ["chosen" if one == self.degree else "" for one in self.table.index]
        notes = ["Each p tests a degree against the one below.", *rows_left_out(fit)]
        if self.degree == self.table.index[-1]:
            notes.append(
                "The highest degree that was tried is the best; a higher one may be better."
            )
        return Summary(
            "Polynomial degree",
            facts={**model_facts(fit), "Degree": f"{self.degree}, by {_CRITERIA[self.criterion]}"},
            tables=[Table(shown, decimals={"AIC": 1, "BIC": 1}, pvalues=["p"])],
            closing_facts={"Equation": str(equation)},
            notes=[*notes, *equation.notes],
        )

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

    def fit_formula(text: str) -> LeastSquaresFit:
        return fit_least_squares(FitData.of(*prepare(text, data, Roles(weights), missing=missing)))

    choice = choose_degree(fit_formula, formula, max_degree, criterion)
    model = LinearModel(finished(choice.fit))
    return DegreeSelection(choice.degree, model, choice.table, criterion, choice.variable)
