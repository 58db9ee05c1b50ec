"""Several models together: nested F tests, and tables side by side."""

from collections.abc import Iterable, Mapping
from numbers import Integral

import pandas as pd

from formulareg.errors import FormularegError
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses.nested import nested_anova
from formulareg.model.base import Model
from formulareg.render import Summary, format_label
from formulareg.reports.comparison import side_by_side

Models = Model | Iterable[Model]


def _fits(models: tuple[object, ...], function: str) -> list[Fit]:
    """Return the records of models that were given one by one, or as one collection."""
    if len(models) == 1 and isinstance(models[0], Iterable):
        models = tuple(models[0].values() if isinstance(models[0], Mapping) else models[0])
    fits = [model._fit for model in models if isinstance(model, Model)]
    if not fits or len(fits) < len(models):
        raise FormularegError(f"{function} takes models that ols() has fitted.")
    return fits


def anova(*models: Models) -> pd.DataFrame:
    """Test nested models, each against the next smaller, by the largest one's covariance.

    Parameters
    ----------
    *models : Model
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
    *models: Models | Mapping[str, Model],
    names: Iterable[object] | None = None,
    stars: bool = False,
    digits: int = 4,
) -> Summary:
    """Set models side by side: estimates over standard errors, then N, R², AIC and covariance.

    Where the responses are different functions of one column, as ``y`` and ``log(y)`` are, AIC is
    put on that column's scale. A note says so if the models' rows differ.

    Parameters
    ----------
    *models : Model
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
    Covariance    classical    classical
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
