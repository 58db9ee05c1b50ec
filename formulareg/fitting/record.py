"""What is kept of any fit: its rows, its columns and its solution, and the counts that follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np

from formulareg.data.dataset import GIVEN_WEIGHTS
from formulareg.design.columns import Columns
from formulareg.design.new_rows import depends_on_other_rows, differs_beside_fitted, encode_rows
from formulareg.design.rows import RowCounts
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError
from formulareg.fitting.absorb import Absorption
from formulareg.fitting.estimates import CLASSICAL, Covariance
from formulareg.fitting.source import Detached, InMemory, Source
from formulareg.linalg.arrays import Floats
from formulareg.linalg.solver import Solution


@dataclass(frozen=True, eq=False)
class FitRecord:
    """The part of a `Fit` that does not depend on how it was estimated.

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

    # The fitted rows

    def rows(self, purpose: str) -> Sample:
        """Return all the fitted rows, or refuse `purpose` by name if they are on Dask."""
        return self.source.whole(purpose)

    @property
    def rows_in_memory(self) -> Sample | None:
        """All the fitted rows, unless they are on Dask."""
        return self.rows("") if isinstance(self.source, InMemory) else None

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

    # The columns

    @cached_property
    def columns(self) -> Columns:
        """The columns that have a coefficient: the design's, less an absorbed intercept."""
        return self.absorption.columns(self.design) if self.absorption else self.design.columns

    def by_coefficient(self, matrix: Floats) -> Floats:
        """Turn rows of the design into combinations of the coefficients."""
        return matrix[:, matrix.shape[1] - len(self.columns.names) :]

    @property
    def has_constant(self) -> bool:
        """Whether the columns or the absorbed effects span the constant."""
        return self.solution.has_constant or self.absorption is not None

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

    def refuse_if_absorbed(self, purpose: str) -> None:
        """Refuse what needs a coefficient, or a leverage, for the absorbed levels."""
        if self.absorption:
            raise FormularegError(
                f"{purpose} is not available with absorb=, which estimates no variance for the "
                "absorbed effects. Put the factor in the formula instead, as in C(firm)."
            )

    # Degrees of freedom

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

    # New rows

    @property
    def new_columns(self) -> list[str]:
        """The columns that new rows may need."""
        return self.design.predictors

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
