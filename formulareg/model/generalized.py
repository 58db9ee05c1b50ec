"""`glm`, `logit`, `probit` and `poisson`."""

import re
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from formulareg.design.build import Roles
from formulareg.errors import FormularegError, warn
from formulareg.fitting import pipeline
from formulareg.fitting.covariance import CovarianceOptions
from formulareg.fitting.glm.fit import fit_glm
from formulareg.fitting.glm.specification import Specification
from formulareg.model.generalized_result import GeneralizedLinearModel
from formulareg.reports.generalized import (
    has_survey_weights,
    overdispersion_note,
    trials_note,
    weights_note,
)


def glm(
    formula: str,
    data: Any,
    *,
    family: str,
    link: str | None = None,
    trials: Any = None,
    event: Any = None,
    offset: Any = None,
    exposure: Any = None,
    method: str = "ml",
    weights: Any = None,
    counts: Any = None,
    cov_type: str = "nonrobust",
    groups: Any = None,
    maxlags: int | None = None,
    time: Any = None,
    panel: Any = None,
    absorb: Any = None,
    missing: str = "drop",
    progress: bool | None = None,
) -> GeneralizedLinearModel:
    """Fit a generalised linear model by maximum likelihood.

    If an estimate does not exist, as when a predictor separates the outcomes, a warning names it
    and it is shown as infinite or NaN. A fit that does not converge raises `DataError`.

    Parameters
    ----------
    formula, data
        As for `ols`.
    family : str
        ``"binomial"``, ``"poisson"``, ``"negative_binomial"``, ``"gamma"``, ``"gaussian"``,
        ``"quasibinomial"`` or ``"quasipoisson"``. The last two estimate the dispersion.
    link : {"logit", "probit", "cloglog", "log", "identity", "inverse"}, optional
        By default logit for the binomial families, identity for the Gaussian, and otherwise log.
    trials : str, Series, array or int, optional
        For a binomial response that is a count or a share of successes, the number of trials.
    event : optional
        Which of a binomial response's two values is modelled. By default 1, True or "yes".
    offset : str, Series or array, optional
        A known part of the linear predictor.
    exposure : str, Series or array, optional
        The time or population at risk, whose logarithm is an offset. It needs the log or the
        cloglog link.
    method : {"ml", "firth"}
        Maximum likelihood, or Firth's penalised likelihood, whose estimates are always finite.
    weights : str, Series or array, optional
        Each row's weight in the likelihood. For survey weights, also pass a robust `cov_type`.
    counts, cov_type, groups, maxlags, time, panel, missing, progress
        As for `ols`.
    absorb : str, Series, array or a list of them, optional
        As for `ols`. Levels in which the outcome never varies are left out, and counted.

    Returns
    -------
    GeneralizedLinearModel

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.glm("wage ~ education + sex", fr.datasets.load("wages"), family="gamma")
    >>> model.tidy(exponentiate=True)[["estimate", "lower", "upper"]].round(3)
                 estimate  lower  upper
    Intercept       2.651  2.129  3.301
    sex[T.male]     1.287  1.183  1.401
    education       1.085  1.067  1.102
    """
    specification = Specification.checked(family, link, method)
    _check_options(specification, trials, event, exposure, absorb)
    if isinstance(offset, str) and (logged := re.fullmatch(r"(?:np\.)?log\((.+)\)", offset)):
        raise FormularegError(
            f"offset= takes a column, not an expression. Pass exposure={logged[1]!r}, whose "
            "logarithm is the offset, or pass the offset as a Series."
        )
    if isinstance(trials, Real):
        specification, trials = replace(specification, trials=float(trials)), None
    extras = {"counts": counts, "trials": trials, "offset": offset, "exposure": exposure}
    is_binary = specification.is_binomial and trials is None and not specification.has_trials
    fit = pipeline.estimate(
        partial(fit_glm, specification),
        formula,
        data,
        Roles(weights, absorb=absorb, extras=extras, is_binary=is_binary, event=event),
        CovarianceOptions(cov_type, groups, maxlags, time, panel),
        missing=missing,
        progress=progress,
    )
    model = GeneralizedLinearModel(fit)
    notes = [trials_note(fit), overdispersion_note(fit)]
    for note in filter(None, [*notes, weights_note(fit) if has_survey_weights(fit) else None]):
        warn(note)
    return model


def _check_options(
    specification: Specification, trials: object, event: object, exposure: object, absorb: object
) -> None:
    if not specification.is_binomial and (trials is not None or event is not None):
        raise FormularegError(
            'trials= and event= are for family="binomial". For counts out of a time or a '
            "population at risk, pass exposure=."
        )
    if trials is not None and event is not None:
        raise FormularegError("With trials=, the response counts the events. Leave out event=.")
    if isinstance(trials, Real) and not (float(trials) >= 1 and float(trials).is_integer()):
        raise FormularegError(f"trials must be a whole number from 1, or a column; got {trials!r}.")
    if exposure is not None and specification.link_name not in ("log", "cloglog"):
        raise FormularegError(
            "exposure= needs the log or the cloglog link. Pass offset= for a known part of the "
            "linear predictor, or trials= for the number of trials."
        )
    if absorb is not None and specification.method == "firth":
        raise FormularegError(
            'method="firth" needs each row\'s leverage, which absorb= does not find. Put the '
            "factor in the formula instead, as in C(firm)."
        )


def _glm_with(
    formula: str, data: Any, options: dict[str, Any], **fixed: Any
) -> GeneralizedLinearModel:
    for option, value in fixed.items():
        if options.get(option, value) != value:
            raise FormularegError(f"Here the {option} is {value!r}. For another, call glm().")
    return glm(formula, data, **options | fixed)


def logit(formula: str, data: Any, **options: Any) -> GeneralizedLinearModel:
    """Fit a logistic regression: `glm` with the binomial family and the logit link.

    Examples
    --------
    >>> import formulareg as fr
    >>> model = fr.logit("sex ~ body_mass_g + species", fr.datasets.load("penguins"), event="male")
    >>> model.params.round(4)
    Intercept              -27.1319
    species[T.Chinstrap]    -0.2559
    species[T.Gentoo]      -10.1778
    body_mass_g              0.0074
    dtype: float64
    """
    return _glm_with(formula, data, options, family="binomial", link="logit")


def probit(formula: str, data: Any, **options: Any) -> GeneralizedLinearModel:
    """Fit a probit regression: `glm` with the binomial family and the probit link.

    Examples
    --------
    >>> import formulareg as fr
    >>> fr.probit("I(wage > 10) ~ education", fr.datasets.load("wages")).params.round(3).tolist()
    [-3.083, 0.194]
    """
    return _glm_with(formula, data, options, family="binomial", link="probit")


def poisson(formula: str, data: Any, **options: Any) -> GeneralizedLinearModel:
    """Fit a Poisson regression: `glm` with the Poisson family and, by default, the log link.

    Under a robust `cov_type`, the response may be any number from 0 up.

    Examples
    --------
    >>> import formulareg as fr
    >>> data = {"claims": [12, 30], "years": [400, 500], "age": ["old", "young"]}
    >>> model = fr.poisson("claims ~ age", data, exposure="years")
    >>> model.tidy(exponentiate=True)["estimate"].round(3).tolist()
    [0.03, 2.0]
    """
    return _glm_with(formula, data, options, family="poisson")
