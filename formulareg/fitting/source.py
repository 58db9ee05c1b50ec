"""Where a fit's rows are: all in memory, or in partitions that are read one at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, NoReturn, Protocol, TypeVar

from formulareg.design.rows import RowCounts
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError
from formulareg.linalg.cross_products import CrossProducts

Summary = TypeVar("Summary")


class Source(Protocol):
    """Rows that can be passed over."""

    def reduce(
        self, summarise: Callable[[Sample], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Summarise each sample of rows, none of which is empty, and merge the summaries."""

    def whole(self, purpose: str) -> Sample:
        """Return all the rows at once, or refuse `purpose` by name if they are not in one place."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """Rows that are all at hand."""

    sample: Sample

    def reduce(
        self, summarise: Callable[[Sample], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Summarise the one sample."""
        return summarise(self.sample)

    def whole(self, purpose: str) -> Sample:
        """Return the one sample."""
        return self.sample


@dataclass(frozen=True)
class Detached:
    """The source of a stored model that was fitted on Dask."""

    def reduce(self, summarise: object, merge: object) -> NoReturn:
        """Refuse, since there are no rows."""
        self.whole("A new covariance, an adjusted mean or a smeared mean")

    def whole(self, purpose: str) -> NoReturn:
        """Refuse, since there are no rows."""
        raise FormularegError(
            f"{purpose} needs the fitted rows, which a stored model does not keep for Dask data. "
            "Fit it again."
        )


@dataclass(frozen=True, eq=False)
class Transformed:
    """Another source's rows, each sample of which first goes through a function."""

    source: Source
    transform: Callable[[Sample], Sample]
    _whole: list[Sample] = field(default_factory=list)

    def reduce(
        self, summarise: Callable[[Sample], Summary], merge: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Summarise each transformed sample."""
        if isinstance(self.source, InMemory):
            return summarise(self.whole(""))
        return self.source.reduce(partial(_composed, summarise, self.transform), merge)

    def whole(self, purpose: str) -> Sample:
        """Return all the rows, which are transformed only once."""
        if not self._whole:
            self._whole.append(self.transform(self.source.whole(purpose)))
        return self._whole[0]


def _composed(
    summarise: Callable[[Sample], Summary], transform: Callable[[Sample], Sample], sample: Sample
) -> Summary:
    return summarise(transform(sample))


class FitData(NamedTuple):
    """What an estimator is given. `sums` are the plain cross-products, if reading found them."""

    design: Design
    source: Source
    row_counts: RowCounts
    weights_name: str | None
    sums: CrossProducts | None = None

    @classmethod
    def of(cls, sample: Sample, row_counts: RowCounts) -> "FitData":
        """Describe rows that are in memory."""
        return cls(sample.design, InMemory(sample), row_counts, sample.weights_name)

    @property
    def absorbs(self) -> bool:
        """Whether there are factors to absorb."""
        return isinstance(self.source, InMemory) and bool(self.source.sample.absorbed)
