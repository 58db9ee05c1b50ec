"""Several models together: nested F tests, and tables side by side."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pandas as pd

from formulareg.errors import FormularegError, check_choice, check_whole
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.inference.hypotheses.likelihood_ratio import nested_deviances
from formulareg.inference.hypotheses.nested import nested_anova
from formulareg.model.base import Model
from formulareg.render import Summary, format_label
from formulareg.reports.comparison import BRACKETS, TableOptions, side_by_side

Models = Model | Iterable[Model]
_MOST_DIGITS = 17  # that a float64 holds


def _fits(models: tuple[object, ...], function: str) -> list[Fit]:
    """Return the records of models that were given one by one, or as one collection."""
    if len(models) == 1 and isinstance(models[0], Iterable):
        models = tuple(models[0].values() if isinstance(models[0], Mapping) else models[0])
    fits = [model._fit for model in models if isinstance(model, Model)]
    if not fits or len(fits) < len(models):
        raise FormularegError(f"{function} takes models that ols(), glm() or the like has fitted.")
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
        ``pvalue``. For `glm`, likelihood-ratio tests: ``df_resid``, ``deviance``, ``statistic``,
        ``df`` and ``pvalue``. For `rlm`, Wald tests, with no sums of squares.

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
    if len({fit.resists_outliers for fit in fits}) > 1:
        raise FormularegError("anova() cannot mix rlm() with other models. Fit all with rlm().")
    is_generalized = any(isinstance(fit, GeneralizedFit) for fit in fits)
    return nested_deviances(fits) if is_generalized else nested_anova(fits)


def compare(
    *models: Models | Mapping[str, Model],
    names: Iterable[object] | None = None,
    keep: str | Iterable[str] | None = None,
    drop: str | Iterable[str] | None = None,
    rename: Mapping[str, object] | None = None,
    stars: bool | Iterable[float] = False,
    digits: int = 4,
    decimals: int | None = None,
    brackets: str = "se",
    exponentiate: bool = False,
    alpha: float = 0.05,
    stats: str | Iterable[str] | None = None,
    rows: Mapping[Any, Any] | None = None,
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
    keep, drop : str or list of str, optional
        The terms or coefficients to show, in this order, and those to hide. A note names what is
        estimated but not shown.
    rename : dict, optional
        New labels for coefficients, factors and responses.
    stars : bool or list of float
        The levels below which a p-value gains a star. True stands for 0.05, 0.01 and 0.001.
    digits, decimals : int
        The significant digits of estimates and standard errors, or else their decimal places.
    brackets : {"se", "t", "p", "interval"}
        What stands under each estimate.
    exponentiate : bool
        For generalised linear models, show odds, rate or other ratios, as ``tidy`` does.
    alpha : float
        Intervals have level 1 − `alpha`.
    stats : list of str, optional
        The statistics to show, by their names in `Model.glance`.
    rows : dict, optional
        Rows of your own, each with a value for every model: ``{"Controls": ["no", "yes"]}``.

    Examples
    --------
    >>> import formulareg as fr
    >>> wages = fr.datasets.load("wages")
    >>> fr.compare(fr.ols("wage ~ education", wages), fr.ols("wage ~ education + age", wages))
    Model comparison
    ================
                    (1)        (2)
                   wage       wage
    ---------------------------------
    Intercept    -0.7460    -5.534
                 (1.045)    (1.279)
    education     0.7505     0.8211
                 (0.07873)  (0.07705)
    age                      0.1050
                            (0.01718)
    ---------------------------------
    N               534        534
    R²            0.1459     0.2020
    Adjusted R²   0.1443     0.1990
    AIC           3182.4     3148.1
    Covariance   classical  classical
    ---------------------------------
    <BLANKLINE>
    Note: Standard errors are in parentheses.
    """
    fits = _fits(models, "compare()")
    if names is None:
        numbered = [f"({i + 1})" for i in range(len(fits))]
        names = models[0] if isinstance(models[0], Mapping) else numbered
    headings = [format_label(name) for name in _listed(names)]
    if len(headings) != len(fits):
        raise FormularegError(f"names= must have one name for each of the {len(fits)} models.")
    check_whole("digits", digits, 1, _MOST_DIGITS)
    if decimals is not None:
        check_whole("decimals", decimals, 0, _MOST_DIGITS)
    check_choice("brackets", brackets, tuple(BRACKETS))
    options = TableOptions(
        keep=None if keep is None else _names(keep),
        drop=[] if drop is None else _names(drop),
        rename={str(old): new for old, new in _mapping("rename", rename).items()},
        stars=_star_levels(stars),
        digits=digits,
        decimals=decimals,
        brackets=brackets,
        exponentiate=exponentiate,
        alpha=alpha,
        stats=None if stats is None else _names(stats),
        rows={key: _own_row(key, row, len(fits)) for key, row in _mapping("rows", rows).items()},
    )
    return side_by_side(fits, headings, options)


def _listed(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _names(given: Any) -> list[str]:
    return [str(name) for name in _listed(given)]


def _mapping(option: str, given: object) -> dict[Any, Any]:
    if given is not None and not isinstance(given, Mapping | pd.Series):
        raise FormularegError(f"{option}= takes a dict; got {type(given).__name__}.")
    return {} if given is None else dict(given.items())


def _star_levels(stars: Any) -> list[float]:
    if not pd.api.types.is_list_like(stars) and stars in (True, False, None):
        return [0.05, 0.01, 0.001] if stars else []
    levels = _listed(stars)
    is_valid = all(isinstance(level, Real) and 0 < float(level) <= 0.5 for level in levels)
    if not is_valid or isinstance(stars, Mapping):
        raise FormularegError(
            f"stars= takes True, or levels of at most 0.5, as in [0.1, 0.05, 0.01]; got {stars!r}."
        )
    return sorted(set(map(float, levels)), reverse=True)


def _own_row(label: object, values: Any, models: int) -> list[object]:
    if not pd.api.types.is_list_like(values):
        return [values] * models
    if isinstance(values, Mapping | set) or len(cells := list(values)) != models:
        raise FormularegError(
            f"The row {label!r} must be a list with one value for each of the {models} models."
        )
    return cells
