"""A fitted generalised linear model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from formulareg.design.sample import Sample
from formulareg.fitting.estimates import Estimates
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.checks import overview, with_new_offsets
from formulareg.fitting.glm.irls import maximise
from formulareg.fitting.glm.likelihood import MOVED, Likelihood
from formulareg.fitting.glm.measures import Measures, measure
from formulareg.fitting.glm.passes import Passes, Solved
from formulareg.fitting.glm.separation import (
    LimitingEstimates,
    Separation,
    describe_separation,
    limits_of_new_rows,
    separation_note,
    without_constant_levels,
)
from formulareg.fitting.glm.specification import OFFSETS, Specification, offsets_of
from formulareg.fitting.glm.submodels import Submodels
from formulareg.fitting.links import Link
from formulareg.fitting.source import FitData, InMemory
from formulareg.linalg.arrays import Floats, Mask, times_weights

# Overdispersion is clear if the variance is this many times the model's, with so small a p-value.
CLEAR_RATIO, CLEAR_PVALUE = 1.2, 0.001


def fit_glm(specification: Specification, data: FitData) -> "GeneralizedFit":
    """Fit rows by maximum likelihood, with the classical covariance and no warnings."""
    seen, constant_rows = overview(data, specification), 0
    if data.absorbs:
        data, constant_rows = without_constant_levels(data, seen.specification)
    likelihood = Likelihood(seen.specification, seen.shift)
    passes, first, last = maximise(Passes(data, likelihood), seen.average)
    separation = describe_separation(passes, first, last) if passes.likelihood.separating else None
    fit = GeneralizedFit(
        data.design,
        data.source,
        last.solution,
        data.row_counts,
        data.weights_name,
        absorption=last.absorption,
        likelihood=passes.likelihood,
        average_response=seen.average,
        separation=separation,
        constant_rows=constant_rows,
    )
    return fit if isinstance(data.source, InMemory) else replace(fit, known_measures=fit.measures)


@dataclass(frozen=True, eq=False, kw_only=True)
class GeneralizedFit(Fit):
    """A generalised linear model. Its `solution` is that of the last working regression.

    Attributes
    ----------
    constant_rows
        The number of rows left out because the outcome never varies in their absorbed level.
    known_measures
        The `measures` of a fit on Dask, whose rows are not stored.
    """

    likelihood: Likelihood
    average_response: float
    separation: Separation | None = None
    constant_rows: int = 0
    known_measures: Measures | None = None

    has_normal_errors = False

    @property
    def specification(self) -> Specification:
        """The family, the link and the other options."""
        return self.likelihood.specification

    @property
    def title(self) -> str:
        """The model's usual name."""
        return self.specification.title

    @property
    def link(self) -> Link:
        """The link between the mean and the linear predictor."""
        return self.specification.family.link

    @property
    def ratio_name(self) -> str | None:
        """What exp() of a coefficient is, if it is a ratio."""
        if self.link.name == "log" and self.is_discrete:
            return "risk ratio" if self.is_binomial else "rate ratio"
        return "hazard ratio" if self.link.name == "cloglog" else super().ratio_name

    @property
    def is_discrete(self) -> bool:
        """Whether the likelihood is a probability, rather than a density."""
        return self.specification.family.is_discrete

    @property
    def is_binomial(self) -> bool:
        """Whether the mean is the probability of a success."""
        return self.specification.is_binomial

    @property
    def is_separated(self) -> bool:
        """Whether the likelihood has no maximum."""
        return self.separation is not None

    def refit(self, data: FitData) -> "GeneralizedFit":
        """Fit other rows, or another design, with the same family."""
        return fit_glm(replace(self.specification, theta=math.inf), data)

    # The rows

    @cached_property
    def passes(self) -> Passes:
        """The fitted rows with their likelihood."""
        data = FitData(self.design, self.source, self.row_counts, self.weights_name)
        return Passes(data, self.likelihood)

    @cached_property
    def solved(self) -> Solved:
        """The solution, as vectors of parameters."""
        layout = self.design.columns.layout
        return Solved.of(self.solution, self.absorption, layout, self.likelihood.shift)

    def working_rows(self, sample: Sample) -> Sample:
        """Give fitted rows the response and the weights of the last step of Fisher scoring."""
        root = self.solved.basis if self.specification.method == "firth" else None
        regression = self.likelihood.working(self.solved.parameters, root)
        return super().working_rows(self.likelihood.regression_rows(regression, sample))

    @property
    def offset_columns(self) -> dict[str, str]:
        """The names of any offset and exposure, by option."""
        columns = self.specification.columns
        return {option: columns[option] for option in OFFSETS if option in columns}

    def offsets(self, sample: Sample) -> Floats | float:
        """Return the offset plus the logarithm of the exposure."""
        return offsets_of(sample)

    def observed(self, sample: Sample) -> Floats:
        """Return the response; for a binomial model, as a share of the trials."""
        return self.specification.response(sample)

    def fitted_of(self, sample: Sample) -> Floats:
        """Return the fitted means of some of the fitted rows."""
        eta = np.empty(len(sample))
        for block in self.likelihood.observations(sample):
            eta[block.rows] = block.limiting_eta(self.solved.parameters)
        return self.link.inverse(eta)

    @property
    def fitted(self) -> Floats:
        """`fitted_of` all the fitted rows, which must be in memory."""
        return self.fitted_of(self.rows("fittedvalues"))

    def residuals_of(self, sample: Sample) -> Floats:
        """Return the response less its fitted mean."""
        return self.observed(sample) - self.fitted_of(sample)

    @property
    def residuals(self) -> Floats:
        """`residuals_of` all the fitted rows, which must be in memory."""
        return self.observed(self.rows("resid")) - self.fitted

    def deviance_of(self, sample: Sample, means: Floats) -> Floats:
        """Return the deviance of one observation in each row, if these were the means."""
        family, trials = self.specification.family, self.specification.trials_of(sample)
        deviances = family.deviance(self.observed(sample), means) * trials
        return times_weights(deviances, sample.precisions())

    def encode(self, data: object) -> Sample:
        """Encode new rows, with their offsets."""
        return with_new_offsets(super().encode(data), self.specification)

    @property
    def new_columns(self) -> list[str]:
        """The columns that new rows may need: the predictors and the offsets."""
        columns = self.specification.columns
        return [*super().new_columns, *columns, *columns.values()]

    def means(self, sample: Sample) -> tuple[Floats, Mask]:
        """Return new rows' linear predictors, less offsets. They are infinite if separated."""
        values, estimable = super().means(sample)
        if self.separation is None:
            return values, estimable
        limits = limits_of_new_rows(self, self.likelihood, self.separation, sample)
        if self.link.name == "log":  # an infinite mean is no prediction
            limits = np.minimum(limits, 0)
        return np.where(limits, np.copysign(np.inf, limits), values), estimable | (limits != 0)

    def fill_means(self, sample: Sample, out: Floats, *, fitted_rows: bool) -> None:
        """Write the rows' `means` and, below them, their variances; NaN if they are infinite."""
        super().fill_means(sample, out, fitted_rows=fitted_rows)
        if self.separation:
            out[0] = self.means(sample)[0]
            out[1, np.isinf(out[0])] = np.nan

    @property
    def has_infinite_effects(self) -> bool:
        """Whether separation leaves some absorbed effects with no estimate."""
        size = self.design.columns.layout.size
        return any((np.abs(one[size:]) > MOVED).any() for one in self.likelihood.separating)

    # The estimates

    @property
    def known_dispersion(self) -> float | None:
        """1 for the binomial, Poisson and negative binomial families."""
        return (
            1.0
            if self.specification.family.is_discrete and not self.specification.is_quasi
            else None
        )

    @property
    def dispersion(self) -> float:
        """The known dispersion, or else `pearson_ratio`."""
        return self.known_dispersion or self.pearson_ratio

    @property
    def pearson_ratio(self) -> float:
        """Pearson's χ² over its degrees of freedom."""
        return self.solution.ssr / self.informative_df if self.informative_df > 0 else math.nan

    @property
    def informative_df(self) -> int:
        """The residual degrees of freedom of the rows that separation does not fit exactly."""
        if not self.separation:
            return self.df_resid
        return max(self.nobs - self.separation.rows - super().parameters, 0)

    @cached_property
    def estimates(self) -> Estimates:
        """The coefficients with their covariance; under separation, those of the limiting fit."""
        plain = super().estimates
        if self.separation is None:
            return plain
        df = min(plain.df, self.informative_df) if self.known_dispersion is None else plain.df
        return LimitingEstimates.of(replace(plain, df=df), self.separation)

    @property
    def _lost_to_separation(self) -> int:
        return int(self.separation.kept.sum()) - self.rank if self.separation else 0

    @property
    def parameters(self) -> int:
        """The number of coefficients and absorbed effects, finite or not."""
        return super().parameters + self._lost_to_separation

    @property
    def df_model(self) -> int:
        """The number of coefficients beside the constant, finite or not."""
        return super().df_model + self._lost_to_separation

    @cached_property
    def submodels(self) -> Submodels:
        """Fits of the same rows under restrictions on the coefficients."""
        return Submodels.of(self.passes, self.solved, self.columns, self.average_response)

    def profile(self, position: int) -> Callable[[float], float]:
        """Return the rise in the deviance, by the value at which one coefficient is held."""
        return partial(self.submodels.rise_at, position)

    @property
    def profile_df(self) -> float:
        """Infinite: as in R, a profile is cut at the normal critical value for every family."""
        return math.inf

    # Measures of fit

    @cached_property
    def measures(self) -> Measures:
        """The deviance and the other sums that take a further pass over the rows."""
        return self.known_measures or measure(
            self.passes, self.solved, self.average_response, has_constant=self.has_constant
        )

    @property
    def pseudo_rsquared(self) -> float:
        """The share of the null deviance that the model explains."""
        null = self.measures.null_deviance
        return 1 - self.measures.deviance / null if null > 0 else math.nan

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood; NaN for a quasi family."""
        if self.is_exact and not self.specification.is_quasi:
            return math.inf
        return self.measures.log_likelihood(self.specification, self.row_counts)

    @property
    def likelihood_parameters(self) -> int:
        """The `parameters` and, as in R, any dispersion or θ."""
        return self.parameters + (self.specification.family_name not in ("binomial", "poisson"))

    def statistics(self) -> dict[str, float]:
        """Return the deviances, Pearson's χ², the pseudo R² and any θ."""
        statistics = {
            "deviance": self.measures.deviance,
            "null_deviance": self.measures.null_deviance,
            "pearson_chi2": self.measures.pearson_chi2,
            "pseudo_rsquared": self.pseudo_rsquared,
        }
        if self.specification.family_name == "negative_binomial":
            statistics["theta"] = self.specification.theta
        return statistics

    # What the user must know

    @property
    def is_overdispersed(self) -> bool:
        """Whether counts clearly vary more than their family allows."""
        return (
            self.specification.fixes_the_spread
            and self.pearson_ratio > CLEAR_RATIO
            and self.measures.spread_pvalue < CLEAR_PVALUE
        )

    def cautions(self) -> Iterator[str]:
        """Yield any aliasing and separation, and say if θ is infinite."""
        yield from super().cautions()
        specification = self.specification
        if isinstance(self.estimates, LimitingEstimates):
            yield separation_note(self.estimates, specification, absorbs=bool(self.absorption))
        if specification.family_name == "negative_binomial" and math.isinf(specification.theta):
            yield "The counts are not overdispersed, so θ is infinite: this is the Poisson fit."
