"""The frozen record of a fit, and the few things that each estimator supplies to it.

All inference, and every report and plot, is drawn from this record: from its `estimates`, from its
`working` regression, and from the methods that an estimator overrides.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import ClassVar, Self, TypeVar

import numpy as np

from formulareg.data.dataset import GIVEN_WEIGHTS
from formulareg.data.variable import NOWHERE
from formulareg.design.columns import Columns
from formulareg.design.new_rows import depends_on_other_rows, differs_beside_fitted, encode_rows
from formulareg.design.rows import RowCounts
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError, check_choice, listing
from formulareg.fitting.absorb import Absorption
from formulareg.fitting.estimates import CLASSICAL, Covariance, Estimates
from formulareg.fitting.links import IDENTITY, Link
from formulareg.fitting.source import Detached, FitData, InMemory, Source, Transformed
from formulareg.fitting.working import WorkingRegression
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.linalg.solver import Solution

AnyFit = TypeVar("AnyFit", bound="Fit")


@dataclass(frozen=True, eq=False)
class Fit(ABC):
    """A fitted model of any kind.

    Attributes
    ----------
    design, source
        The design and the rows as the user wrote them, whatever is absorbed or reweighted.
    solution
        The solver's record of the working regression. Nothing above ``fitting/`` reads it, but to
        store it.
    """

    design: Design
    source: Source
    solution: Solution
    row_counts: RowCounts
    weights_name: str | None = None
    covariance: Covariance = CLASSICAL
    absorption: Absorption | None = None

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
    resists_outliers: ClassVar[bool] = (
        False  # if so, it has its own covariance, and only Wald tests
    )

    @property
    def link(self) -> Link:
        """The link between the mean and the linear predictor."""
        return IDENTITY

    @property
    def ratio_name(self) -> str | None:
        """What exp() of a difference in the linear predictor is, if it is a ratio."""
        return {"log": "ratio", "logit": "odds ratio"}.get(self.link.name)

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
        squares, precisions = (self.observed(sample) - means) ** 2, sample.precisions()
        return squares if precisions is None else squares * precisions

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

    @cached_property
    def columns(self) -> Columns:
        """The columns that have a coefficient: the design's, less an absorbed intercept."""
        return self.absorption.columns(self.design) if self.absorption else self.design.columns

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

    def detached(self) -> Self:
        """Return the fit without its rows, as it can be sent to another process."""
        return replace(self, design=self.design.portable(), source=Detached())

    def with_rows(self, sample: Sample) -> Self:
        """Return the same fit, with its rows in another order or with further columns."""
        return replace(self, source=InMemory(sample))

    def expanded(self, purpose: str) -> Self:
        """Return the same fit with each row repeated as often as it is counted."""
        if not self.row_counts.counted:
            return self
        source = InMemory(self.rows(purpose).expanded(purpose))
        return replace(self, source=source, row_counts=replace(self.row_counts, counted=0))

    @property
    def weights_column(self) -> str | None:
        """The column that holds the weights, if they are a column of the data."""
        return None if self.weights_name == GIVEN_WEIGHTS else self.weights_name

    @property
    def has_sigma(self) -> bool:
        """Whether the weights are 1 / σ², for known standard deviations σ."""
        return self.row_counts.with_sigma > 0

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.row_counts.used

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return len(self.solution.basis)

    @property
    def parameters(self) -> int:
        """The number of coefficients and absorbed effects that were estimated."""
        return self.rank + (self.absorption.df if self.absorption else 0)

    @property
    def df_model(self) -> int:
        """The number of coefficients beside the constant."""
        return self.rank - self.solution.has_constant

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return max(self.nobs - self.parameters, 0)

    @property
    def nearly_aliased(self) -> list[str]:
        """The columns that have a coefficient, though earlier ones match them to seven digits."""
        solution, layout = self.solution, self.columns.layout
        kept, lengths = np.flatnonzero(solution.kept), solution.lengths
        means = solution.shift[layout.subterm_of] * lengths[layout.lower_order_of]
        # A column that merely lies far from 0, as times do, is close to none but the constant.
        limits = np.minimum(1e-7 * np.hypot(lengths, means), 1e-4 * lengths)[kept]
        close = kept[np.abs(solution.coordinates[np.arange(len(kept)), kept]) < limits]
        pairs, chosen = zip(self.columns.names, self.columns.working, strict=True), set(close)
        return [name for name, position in pairs if position in chosen]

    @property
    def has_constant(self) -> bool:
        """Whether the columns or the absorbed effects span the constant."""
        return self.solution.has_constant or self.absorption is not None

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

    def by_coefficient(self, matrix: Floats) -> Floats:
        """Turn rows of the design into combinations of the coefficients."""
        return matrix[:, matrix.shape[1] - len(self.columns.names) :]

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

    def rows(self, purpose: str) -> Sample:
        """Return all the fitted rows, or refuse `purpose` by name if they are on Dask."""
        return self.source.whole(purpose)

    @property
    def rows_in_memory(self) -> Sample | None:
        """All the fitted rows, unless they are on Dask."""
        return self.rows("") if isinstance(self.source, InMemory) else None

    def refuse_if_absorbed(self, purpose: str) -> None:
        """Refuse what needs a coefficient, or a leverage, for the absorbed levels."""
        if self.absorption:
            raise FormularegError(
                f"{purpose} is not available with absorb=, which estimates no variance for the "
                "absorbed effects. Put the factor in the formula instead, as in C(firm)."
            )

    @property
    def new_columns(self) -> list[str]:
        """The columns that new rows may need."""
        return self.design.predictors

    def refuse_if_curve(self, purpose: str) -> None:
        """Refuse what needs the mean to be a sum of terms."""
        if not self.has_linear_predictor:
            raise FormularegError(
                f"{purpose} has no meaning for a curve, which is not a sum of terms. Test its "
                "parameters with f_test() or fr.anova(smaller, larger); see them in cov_params()."
            )

    def encode(self, data: object) -> Sample:
        """Encode new rows as the fitted ones were. Incomplete ones are not among those used."""
        design = self.design
        is_array = isinstance(data, np.ndarray) and not data.dtype.names
        if is_array or isinstance(data, Real | str | list | tuple | range):
            columns = ", ".join(f"{name!r}: ..." for name in design.predictors[:8])
            raise FormularegError(
                f"New rows need their columns' names. Pass a frame, or a dict: {{{columns}}}."
            )
        name = self._not_by_row
        if name is None:
            new = encode_rows(design, data)
            if not (expression := differs_beside_fitted(new, self.rows_in_memory)):
                return new
            name = expression.name
        raise design.formula.error(
            design.formula.factors[name],
            f"{name} cannot be repeated on new data: it depends on more "
            "than its own row, or on a variable that has changed. Use center(x), standardize(x) "
            "or a summary such as x.median() in the formula, or make it a column before fitting.",
        )

    @cached_property
    def _not_by_row(self) -> str | None:
        if (sample := self.rows_in_memory) is None:  # partitions are checked as they are fitted
            return None
        expression = depends_on_other_rows(sample, sample.design.factors)
        return expression.name if expression else None


def group_means(values: Floats | float, groups: Ints, weights: Floats) -> Floats:
    """Return each group's weighted mean of a vector, or of each column of a matrix."""
    if np.ndim(values) == 2:
        return np.column_stack([group_means(one, groups, weights) for one in np.transpose(values)])
    if not groups.any():
        return np.array([np.sum(weights * values) / weights.sum()])
    return np.bincount(groups, weights * values) / np.bincount(groups, weights)
