"""Regression to the mean: how much of a selected group's change would have happened anyway."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.data.text_checks import refuse_disguised
from formulareg.data.variable import Variable
from formulareg.design.build import Roles, prepare
from formulareg.errors import DataError, check_choice
from formulareg.fitting.covariance import CovarianceOptions
from formulareg.fitting.fit import Fit
from formulareg.fitting.least_squares import fit_least_squares
from formulareg.fitting.pipeline import finished
from formulareg.fitting.source import FitData
from formulareg.linalg.batched import LEVERAGE_POWERS
from formulareg.model.linear import LinearModel
from formulareg.render import Displayable, Summary, Table, format_number, format_pvalue
from formulareg.render.formatting import format_level
from formulareg.reports.regression import model_facts, rows_left_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class RegressionToMean(Displayable):
    """A selected group's change, split by `regression_to_mean`.

    Attributes
    ----------
    correlation : float
        Between the two measurements, over all rows.
    observed_change, expected_change, effect : float
        The selected rows' mean change; the part expected with no treatment; and the rest.
    pvalue : float
        For the effect being 0.
    model : LinearModel
        The fit of ``after ~ before + selected``.
    data : DataFrame
        The rows used, as ``before``, ``after`` and ``selected``.
    columns : tuple of str
        The two measurements' own names.

    Examples
    --------
    >>> import formulareg as fr
    >>> sons = fr.datasets.load("galton").query("sex == 'male'")
    >>> result = fr.regression_to_mean(sons, "father", "child", selected=sons.father < 66)
    >>> round(result.observed_change, 2), round(result.expected_change, 2)
    (2.97, 2.28)
    """

    correlation: float
    observed_change: float
    expected_change: float
    effect: float
    pvalue: float
    model: LinearModel
    data: pd.DataFrame
    columns: tuple[str, str]

    def conf_int(self, alpha: float = 0.05) -> "pd.Series[float]":
        """Return the ``lower`` and ``upper`` ends of the effect's 1 − `alpha` interval.

        Examples
        --------
        >>> import formulareg as fr
        >>> sons = fr.datasets.load("galton").query("sex == 'male'")
        >>> result = fr.regression_to_mean(sons, "father", "child", selected=sons.father < 66)
        >>> result.conf_int().round(2).to_dict()
        {'lower': -0.33, 'upper': 1.72}
        """
        return self.model.conf_int(alpha).iloc[-1].rename("effect")

    def summary(self, alpha: float = 0.05) -> Summary:
        """Return the report on this result.

        Examples
        --------
        >>> import formulareg as fr
        >>> sons = fr.datasets.load("galton").query("sex == 'male'")
        >>> fr.regression_to_mean(sons, "father", "child", selected=sons.father < 66).summary()
        Regression to the mean
        ======================
        Change       from father to child
        Rows         465 used
        Selected     32
        Correlation  0.3913
        <BLANKLINE>
                                    mean change
        ---------------------------------------
        Observed                         2.972
        Expected with no treatment       2.275
        ---------------------------------------
        Effect                           0.6965
        ---------------------------------------
        <BLANKLINE>
        95% interval of the effect  -0.3265 to 1.719
        p                           0.182
        """
        fit, effect = self.model._fit, self.model.tidy(alpha).iloc[-1]
        facts = {"Change": f"from {self.columns[0]} to {self.columns[1]}", **model_facts(fit)}
        del facts["Formula"]
        facts["Selected"], facts["Correlation"] = int(self.data["selected"].sum()), self.correlation
        ends = f"{format_number(effect['lower'])} to {format_number(effect['upper'])}"
        parts = pd.DataFrame(
            {"mean change": [self.observed_change, self.expected_change, self.effect]},
            index=["Observed", "Expected with no treatment", "Effect"],
        )
        return Summary(
            "Regression to the mean",
            facts=facts,
            tables=[Table(parts, footer_rows=1)],
            closing_facts={
                f"{format_level(alpha)} interval of the effect": ends,
                "p": format_pvalue(effect["pvalue"]),
            },
            notes=rows_left_out(fit),
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the two measurements, with the selected rows' expected and observed means.

        Examples
        --------
        >>> import formulareg as fr
        >>> sons = fr.datasets.load("galton").query("sex == 'male'")
        >>> result = fr.regression_to_mean(sons, "father", "child", selected=sons.father < 66)
        >>> result.plot().get_xlabel()
        'father'
        """
        from formulareg.plots.selection import plot_reversion

        return plot_reversion(self.data, self.model.params, self.columns, ax)


def regression_to_mean(
    data: Any, before: Any, after: Any, *, selected: Any, cov_type: str = "nonrobust"
) -> RegressionToMean:
    """Split the selected rows' change into what regression to the mean gives, and an effect.

    Rows that were chosen for an extreme first measurement move back toward the mean with no
    treatment at all. The effect is the coefficient of ``selected`` in
    ``after ~ before + selected``, which takes the relation of the two to be a straight line.

    Parameters
    ----------
    data : DataFrame
        All rows, selected or not. Incomplete ones are left out and counted.
    before, after : str, Series or array
        The two measurements.
    selected : str, Series or array
        True for the rows that were chosen. A Series is matched by index.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3"}
        As for `ols`.

    Examples
    --------
    >>> import formulareg as fr
    >>> sons = fr.datasets.load("galton").query("sex == 'male'")
    >>> result = fr.regression_to_mean(sons, "father", "child", selected=sons.father < 66)
    >>> round(result.effect, 2), round(result.pvalue, 2)
    (0.7, 0.18)
    """
    check_choice("cov_type", cov_type, ("nonrobust", *LEVERAGE_POWERS))
    frame, columns = _read_measurements(data, before, after, selected)
    fit = fit_least_squares(FitData.of(*prepare(FORMULA, frame, Roles(), scope={})))
    _check_separable(fit)
    model = LinearModel(finished(fit, CovarianceOptions(cov_type)))
    used = frame.dropna().astype({"selected": bool})
    first, second = used["before"].to_numpy(), used["after"].to_numpy()
    observed = float((second - first)[used["selected"].to_numpy()].mean())
    with np.errstate(invalid="ignore"):
        correlation = float(np.corrcoef(first, second)[0, 1])
    effect, pvalue = float(model.params.iloc[-1]), float(model.pvalues.iloc[-1])
    return RegressionToMean(
        correlation, observed, observed - effect, effect, pvalue, model, used, columns
    )


FORMULA = "after ~ before + selected"


def _read_measurements(
    data: object, before: object, after: object, selected: object
) -> tuple[pd.DataFrame, tuple[str, str]]:
    """Return the columns that `FORMULA` reads, as numbers, and the two measurements' own names."""
    table = Dataset(data)
    first, second = table.variable(before, "before"), table.variable(after, "after")
    for variable in (first, second):
        refuse_disguised(variable)
        if variable.kind in ("label", "date"):
            raise DataError(f"{variable.name} holds {variable.kind}s, and must hold numbers.")
    flags = _flags(table.variable(selected, "selected"))
    columns = {"before": first.numbers, "after": second.numbers, "selected": flags}
    return pd.DataFrame(columns, table.index), (first.name, second.name)


def _flags(variable: Variable) -> np.ndarray:
    if variable.kind in ("boolean", "number"):
        flags = variable.numbers
        if ((flags == 0) | (flags == 1) | np.isnan(flags)).all():
            return flags
    raise DataError(
        "selected= must be True or False for each row, as in selected=data['before'] < 40."
    )


def _check_separable(fit: Fit) -> None:
    """Refuse a fit in which selection cannot be told from the first measurement."""
    if not fit.estimates.kept.all():
        raise DataError(
            "The effect cannot be told from regression to the mean. The data must hold both "
            "selected and unselected rows, whose first measurements vary."
        )
