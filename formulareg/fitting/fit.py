"""`Fit`: the few things that each estimator supplies, and what follows from them.

All inference, and every report and plot, is drawn from a fit's `estimates`, from its `working`
regression, and from the methods here. Their defaults are those of least squares.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np

from formulareg.data.variable import NOWHERE
from formulareg.design.sample import Sample
from formulareg.errors import FormularegError, check_choice, listing
from formulareg.fitting.estimates import Estimates
from formulareg.fitting.links import IDENTITY, Link
from formulareg.fitting.record import FitRecord
from formulareg.fitting.source import FitData, Transformed
from formulareg.fitting.working import WorkingRegression
from formulareg.linalg.arrays import Floats, Ints, Mask, group_means, times_weights

AnyFit = TypeVar("AnyFit", bound="Fit")


class Fit(FitRecord, ABC):
    """A fitted model of any kind."""

    # What an estimator must supply

    @property
    @abstractmethod
    def title(self) -> str:
        """The estimator's name, as the heading of a summary."""

    @property
    @abstractmethod
    def log_likelihood(self) -> float:
        """The log-likelihood at the estimates; NaN if there is none."""

    @abstractmethod
    def statistics(self) -> dict[str, float]:
        """Return the estimator's own measures of fit, by their public names."""

    @abstractmethod
    def refit(self, data: FitData) -> "Fit":
        """Fit other rows, or another design, in the same way, with the classical covariance."""

    # What an estimator overrides where it differs from least squares

    has_linear_predictor: ClassVar[bool] = True  # whether the mean is a function of X b
    has_normal_errors: ClassVar[bool] = True  # whether a new observation has a prediction interval
    resists_outliers: ClassVar[bool] = False  # if so, it has its own covariance and only Wald tests

    @property
    def link(self) -> Link:
        """The link between the mean and the linear predictor."""
        return IDENTITY

    @property
    def ratio_name(self) -> str | None:
        """What exp() of a difference in the linear predictor is, if it is a ratio."""
        return {"log": "ratio", "logit": "odds ratio"}.get(self.link.name)

    @property
    def is_discrete(self) -> bool:
        """Whether the likelihood is a probability, rather than a density."""
        return False

    @property
    def is_binomial(self) -> bool:
        """Whether the mean is the probability of a success."""
        return False

    @property
    def is_separated(self) -> bool:
        """Whether the likelihood has no maximum, so that some estimates are infinite."""
        return False

    @property
    def offset_columns(self) -> dict[str, str]:
        """The names of any offset and exposure, by option."""
        return {}

    def offsets(self, sample: Sample) -> Floats | float:
        """Return the known part of each row's linear predictor; 0 if the sample has none."""
        return 0.0

    def average(self, sample: Sample, groups: Ints, weights: Floats, link: Link) -> Floats:
        """Return each group's weighted mean of `link`'s inverse of X b + offset, `linearised`."""
        if link is IDENTITY:
            gradient = self.by_coefficient(sample.column_means(groups, weights))
            return np.column_stack([gradient, group_means(self.offsets(sample), groups, weights)])
        predictor = self.means(sample)[0] + self.offsets(sample)
        gradient = sample.column_means(groups, weights, times=link.derivative(predictor))
        return self.linearised(group_means(link.inverse(predictor), groups, weights), gradient)

    def working_rows(self, sample: Sample) -> Sample:
        """Give fitted rows the columns, response and weights of the working regression."""
        return self.absorption.demeaned_rows(sample) if self.absorption else sample

    def observed(self, sample: Sample) -> Floats:
        """Return the response on the scale of its mean."""
        return sample.response()

    def deviance_of(self, sample: Sample, means: Floats) -> Floats:
        """Return the deviance of one observation in each row, if these were the means."""
        return times_weights((self.observed(sample) - means) ** 2, sample.precisions())

    def fitted_of(self, sample: Sample) -> Floats:
        """Return the fitted means of some of the fitted rows."""
        return sample.response() - self.residuals_of(sample)

    @property
    def fitted(self) -> Floats:
        """`fitted_of` all the fitted rows, which must be in memory."""
        return self.rows("fittedvalues").response() - self.residuals

    def residuals_of(self, sample: Sample) -> Floats:
        """Return the response less its fitted mean, in some of the fitted rows."""
        return self.working.residuals_of(self.working_rows(sample))

    @property
    def residuals(self) -> Floats:
        """`residuals_of` all the fitted rows, which must be in memory."""
        return self.working.residuals

    @property
    def pearson_residuals(self) -> Floats:
        """The residuals of all the fitted rows, scaled to have one variance."""
        return self.working.pearson_residuals

    @property
    def set_aside(self) -> Ints:
        """The positions, among the rows used, of the outliers that were given little weight."""
        return NOWHERE

    def means(self, sample: Sample) -> tuple[Floats, Mask]:
        """Return new rows' means on the link's scale, less offsets, and which are estimable."""
        if self.absorption:
            return self.absorption.predictions(self.solution, self.rows("predict()"), sample)
        return self.working.predictions(sample, self.estimates)

    def fill_means(self, sample: Sample, out: Floats, *, fitted_rows: bool) -> None:
        """Write the rows' `means` and, below them, their variances."""
        if self.covariance.meat is not None:
            self.working.fill_predictions(sample, out, self.estimates)
            return
        if fitted_rows:
            out[:] = self.working.fitted_predictions
        else:
            self.working.fill_predictions(sample, out, None)
        out[1] *= self.estimates.dispersion

    def least_ssr(self, means: Floats, sample: Sample) -> float:
        """Return the least sum of squares that this model leaves of other `means` in its rows."""
        return float(sample.row_weights_or_ones() @ self.working.unexplained(sample, means) ** 2)

    def profile(self, position: int) -> Callable[[float], float]:
        """Return the rise in the deviance, by the value at which one coefficient is held.

        The others are fitted again; it is NaN where they cannot be.
        """
        raise FormularegError(
            'method="profile" is for glm() and nls(). For this model, call conf_int() without it.'
        )

    @property
    def bounds(self) -> Floats:
        """The coefficients' lower bounds, and below them the upper."""
        return np.outer([-np.inf, np.inf], np.ones(len(self.columns.names)))

    @property
    def profile_df(self) -> float:
        """The degrees of freedom of the critical value at which a profile is cut."""
        return self.estimates.df

    def cautions(self) -> Iterator[str]:
        """Yield what the user is warned of, and told again in the summary: here, any aliasing."""
        if self.rank == (width := len(self.columns.names)) or not self.estimates.aliased:
            return
        names = listing(self.estimates.aliased, most=8, quote=False)
        if width > self.nobs:
            cause = f"There are more columns ({width:,}) than rows ({self.nobs:,})"
        else:
            others = "earlier ones or the absorbed effects" if self.absorption else "earlier ones"
            cause = f"Some columns are combinations of {others}"
        yield f"{cause}, so these are aliased and have no coefficient: {names}."

    @property
    def known_dispersion(self) -> float | None:
        """The dispersion, if the model or ``sigma=`` fixes it. Tests are then normal."""
        return 1.0 if self.has_sigma else None

    @property
    def dispersion(self) -> float:
        """The variance of an error of weight 1."""
        if self.known_dispersion is not None:
            return self.known_dispersion
        return self.solution.ssr / self.df_resid if self.df_resid > 0 else math.nan

    # What follows from those

    @cached_property
    def estimates(self) -> Estimates:
        """The coefficients with their covariance."""
        df = self.df_resid if self.known_dispersion is None else math.inf
        if self.covariance.clusters and self.df_resid:
            df = min(self.covariance.clusters) - 1
        if self.covariance.fixed_b_df and self.df_resid:
            df = min(df, self.covariance.fixed_b_df)
        return Estimates(self.columns, self.solution, self.dispersion, df, self.covariance)

    @cached_property
    def working(self) -> WorkingRegression:
        """The weighted least-squares problem that gives scores and leverages."""
        source = Transformed(self.source, self.detached().working_rows)
        return WorkingRegression(source, self.columns, self.solution)

    @property
    def is_perfect(self) -> bool:
        """Whether the dispersion is estimated from residuals that are no more than rounding."""
        return self.known_dispersion is None and self.solution.ssr <= self.solution.rounding_squares

    @property
    def is_exact(self) -> bool:
        """Whether nothing is left from which to estimate the dispersion, or a likelihood."""
        return self.is_perfect or math.isnan(self.dispersion)

    @property
    def likelihood_parameters(self) -> int:
        """The number of parameters that AIC and BIC count: by default, not the dispersion."""
        return self.parameters

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return 2 * self.likelihood_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Schwarz's criterion."""
        return math.log(self.nobs) * self.likelihood_parameters - 2 * self.log_likelihood

    def linearised(self, values: Floats, gradient: Floats) -> Floats:
        """Write functions of the coefficients as gᵀb + c, with a row [g, c] for each.

        The gradient g gives a function's variance, by the delta method. Differences and contrasts
        of such functions are the same differences and contrasts of their rows.
        """
        return np.column_stack([gradient, values - self.estimates.combine(gradient).estimate])

    def link_for(self, scale: str) -> Link:
        """Return the link whose inverse takes the linear predictor to the scale asked for."""
        check_choice("scale", scale, ("response", "link"))
        return self.link if scale == "response" else IDENTITY

    def refuse_if_curve(self, purpose: str) -> None:
        """Refuse what needs the mean to be a sum of terms."""
        if not self.has_linear_predictor:
            raise FormularegError(
                f"{purpose} has no meaning for a curve, which is not a sum of terms. Test its "
                "parameters with f_test() or fr.anova(smaller, larger); see them in cov_params()."
            )
