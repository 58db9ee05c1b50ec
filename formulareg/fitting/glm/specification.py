"""What model was asked for, and how it reads the response, the trials and the offsets."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from formulareg.design.columns import RESPONSE
from formulareg.design.sample import Sample
from formulareg.errors import FormularegError, check_choice
from formulareg.fitting.glm.binomial import Binomial
from formulareg.fitting.glm.families import Family, Gamma, Gaussian, NegativeBinomial, Poisson
from formulareg.fitting.links import LINKS
from formulareg.linalg.arrays import Floats, Ints

FAMILIES: dict[str, type[Family]] = {
    "binomial": Binomial,
    "poisson": Poisson,
    "negative_binomial": Poisson,  # until θ has been estimated
    "gamma": Gamma,
    "gaussian": Gaussian,
    "quasibinomial": Binomial,
    "quasipoisson": Poisson,
}
OFFSETS = ("offset", "exposure")
_NAMES = {
    ("binomial", "logit"): "Logistic",
    ("binomial", "probit"): "Probit",
    ("binomial", "cloglog"): "Complementary log-log",
    ("binomial", "log"): "Log-binomial",
}


@dataclass(frozen=True, eq=False)
class Specification:
    """The options of `glm` that choose the likelihood, and what the rows have added to them.

    Attributes
    ----------
    trials
        The number of trials in every row, if that was given in place of a column.
    theta
        The negative binomial's θ; infinite for any other family.
    columns
        The names of the columns that hold the trials and offsets, by option.
    holds_shares
        Whether a binomial response holds shares of its trials, rather than counts.
    holds_counts
        Whether the response is whole numbers, if the family is one for counts.
    """

    family_name: str
    link_name: str
    method: str = "ml"
    trials: float = 1.0
    theta: float = math.inf
    columns: dict[str, str] = field(default_factory=dict)
    holds_shares: bool = False
    holds_counts: bool = True

    @classmethod
    def checked(cls, family: str, link: str | None, method: str) -> "Specification":
        """Refuse options that do not belong together."""
        check_choice("family", family, FAMILIES)
        links = FAMILIES[family].links
        link = links[0] if link is None else link
        check_choice(f"For the {family} family, link", link, links)
        check_choice("method", method, ("ml", "firth"))
        result = cls(family, link, method)
        if method == "firth" and not result.allows_firth:
            raise FormularegError(
                'method="firth" is for the binomial family with the logit, probit or cloglog link, '
                'and for the Poisson family with the log link. Choose one of those, or method="ml".'
            )
        return result

    @cached_property
    def family(self) -> Family:
        """The distribution with its link."""
        link = LINKS[self.link_name]
        if math.isfinite(self.theta):
            return NegativeBinomial(link, self.theta)
        return FAMILIES[self.family_name](link)

    @property
    def title(self) -> str:
        """The model's usual name."""
        family = self.family_name.replace("_", " ").replace("quasi", "quasi-").capitalize()
        name = _NAMES.get((self.family_name, self.link_name), family.replace("-p", "-P"))
        if self.link_name != self.family.links[0] and name == family:
            name += f" ({self.link_name} link)"
        return f"{name}{' (Firth)' * (self.method == 'firth')} regression"

    @property
    def is_binomial(self) -> bool:
        """Whether the response is successes in some trials."""
        return self.family_name in ("binomial", "quasibinomial")

    @property
    def is_quasi(self) -> bool:
        """Whether only the mean and the variance are modelled, so that there is no likelihood."""
        return self.family_name.startswith("quasi")

    @property
    def holds_counts_or_shares(self) -> bool:
        """Whether a discrete family's response is one that its distribution could have given."""
        return self.holds_counts or self.is_binomial

    @property
    def has_trials(self) -> bool:
        """Whether a row may hold more than one trial."""
        return "trials" in self.columns or self.trials > 1

    @property
    def fixes_the_spread(self) -> bool:
        """Whether the family sets a variance that the response could exceed, as 0 or 1 cannot."""
        if self.family_name == "poisson":
            return self.holds_counts
        return self.family_name == "binomial" and self.has_trials

    @property
    def has_bounded_predictor(self) -> bool:
        """Whether some values of η give a probability or an expected count that is out of range."""
        bounded = ("identity", "log") if self.is_binomial else ("identity",)
        return self.family.is_discrete and self.link_name in bounded

    @property
    def has_exact_curvature(self) -> bool:
        """Whether the observed information is always positive, and is all of the curvature."""
        if self.method == "firth" or self.has_bounded_predictor:
            return False
        return (self.family_name == "gaussian") == (self.link_name == "identity")

    @property
    def allows_firth(self) -> bool:
        """Whether Firth's penalty applies."""
        return self.family_name in ("binomial", "poisson") and not self.has_bounded_predictor

    def trials_of(self, sample: Sample, rows: slice | Ints = slice(None)) -> Floats | float:
        """Return the number of trials in the rows used."""
        column = sample.extras.get("trials")
        return self.trials if column is None else sample.used(column.numbers, rows)

    def response(self, sample: Sample, rows: slice | Ints = slice(None)) -> Floats:
        """Return the response on the scale of its mean: for a binomial model, as a share."""
        values = sample.numbers(RESPONSE, 0, rows)
        if self.holds_shares or not self.has_trials:
            return values
        return np.minimum(values / self.trials_of(sample, rows), 1)

    def weights(self, sample: Sample, rows: slice | Ints = slice(None)) -> Floats | float:
        """Return the prior weight of each row used: its weight times its count and its trials."""
        weights, trials = sample.row_weights(rows), self.trials_of(sample, rows)
        return trials if weights is None else weights * trials


def offsets_of(sample: Sample, rows: slice | Ints = slice(None)) -> Floats | float:
    """Return the offset plus the logarithm of the exposure, in the rows used."""
    total: Floats | float = 0.0
    if (offset := sample.extras.get("offset")) is not None:
        total = sample.used(offset.numbers, rows)
    if (exposure := sample.extras.get("exposure")) is not None:
        total = total + np.log(sample.used(exposure.numbers, rows))
    return total
