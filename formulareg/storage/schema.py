"""What is stored of a model: each kind of record, under a fixed tag and with fixed keys.

Tags and keys belong to the format, and stay as they are when classes and attributes are renamed.
A new tag needs no new format, nor does a new key whose attribute has a default, since an older
file then gets the default. Any other change needs a new format number and a migration.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from formulareg.design.columns import Columns, Term
from formulareg.design.factor import Factor
from formulareg.design.rows import RowCounts
from formulareg.design.sample import Design, Sample
from formulareg.errors import FormularegError
from formulareg.fitting.absorb import Absorption
from formulareg.fitting.estimates import Covariance
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.fitting.glm.likelihood import Likelihood
from formulareg.fitting.glm.measures import Measures
from formulareg.fitting.glm.separation import Separation
from formulareg.fitting.glm.specification import Specification
from formulareg.fitting.groups import GroupEstimates, Groups
from formulareg.fitting.least_squares import LeastSquaresFit
from formulareg.fitting.nonlinear.fit import NonlinearFit
from formulareg.fitting.nonlinear.settings import Settings
from formulareg.fitting.rlm.fit import RobustFit
from formulareg.fitting.satterthwaite import ScoreMoments
from formulareg.fitting.source import Detached, InMemory
from formulareg.formula.names import NotStored
from formulareg.formula.transforms import Recurrence
from formulareg.linalg.blocks import Coding, Subterm
from formulareg.linalg.doubled import Doubled
from formulareg.linalg.solver import Solution


class Record(NamedTuple):
    """A class, and the attribute that is stored under each key."""

    kind: type
    attributes: dict[str, str]


def _record(kind: type, keys: str = "", /, **renamed: str) -> Record:
    """Describe a record. Each of `keys` is also its attribute's name; others are key=attribute."""
    return Record(kind, {key: key for key in keys.split()} | renamed)


def _fit(kind: type, keys: str = "", /, **renamed: str) -> Record:
    """Describe an estimator's fit, by the keys that it has beyond those of every fit."""
    shared = "design source solution row_counts weights_name covariance absorption"
    return _record(kind, f"{shared} {keys}", **renamed)


RECORDS = {
    # The kinds of model
    "least squares": _fit(LeastSquaresFit),
    "least squares by group": _record(Groups, "codes keys cov_type maxlags", rows="sample"),
    "nonlinear least squares": _fit(NonlinearFit, "settings start_failed"),
    "robust linear": _fit(RobustFit, "method seed scale robustness"),
    "generalised linear": _fit(
        GeneralizedFit,
        "likelihood average_response separation constant_rows",
        measures="known_measures",
    ),
    # Their likelihood
    "likelihood": _record(Likelihood, "specification shift separating"),
    "family and link": _record(
        Specification,
        "method trials theta columns holds_shares holds_counts",
        family="family_name",
        link="link_name",
    ),
    "separation": _record(Separation, "rows kept null limits"),
    "deviances": _record(
        Measures, "deviance null_deviance pearson_chi2 saturated weight spread_statistic spread_df"
    ),
    # Their estimates
    "parameter settings": _record(Settings, "start fixed bounds seed"),
    "solution": _record(
        Solution,
        "shift kept coefficients variances residual basis coordinates null lengths ssr "
        "centered_tss rounding_squares has_constant precision null_error",
    ),
    "double-double": _record(Doubled, "high low"),
    "covariance": _record(
        Covariance,
        "kind description meat clusters undefined notes maxlags fixed_b_df moments "
        "effective_clusters",
    ),
    "moments of the scores": _record(ScoreMoments, "own loadings", link="coupling"),
    "absorbed effects": _record(
        Absorption, "names levels effects df df_is_bound centered_tss demeaned"
    ),
    "estimates by group": _record(GroupEstimates, "params bse nobs df rsquared problems"),
    # Their rows
    "rows in memory": _record(InMemory, rows="sample"),
    "no rows": _record(Detached),
    "rows": _record(
        Sample,
        "design positions values variables weights absorbed extras excluded",
        index="all_index",
        clusters="groups",
    ),
    "row counts": _record(
        RowCounts, "used dropped weightless missing log_weights singletons counted with_sigma"
    ),
    # Their design
    "design": _record(Design, "formula response factors prototypes constants columns"),
    "factor": _record(Factor, "name kind learned width levels origin"),
    "orthogonal polynomials": _record(Recurrence, "size centre levels steps"),
    "not stored": _record(NotStored, "reason"),
    "columns": _record(Columns, "names terms working subterms products crossings baselines"),
    "term": _record(Term, "name factors columns"),
    "subterm": _record(Subterm, "columns lower_order numeric coding", crossing="factors"),
    "contrasts": _record(Coding, "cells marked matrix"),
}


def build(tag: str, stored: dict[str, Any]) -> Any:
    """Make a record from its values by key."""
    kind, attributes = RECORDS[tag]
    if unknown := stored.keys() - attributes:
        raise newer_release(repr(min(unknown)))
    return kind(**{attributes[key]: value for key, value in stored.items()})


def newer_release(unknown: str) -> FormularegError:
    """Make the error for something in a stored model that this release does not know."""
    return FormularegError(
        f"This model was stored by a newer release of formulareg: it uses {unknown}, which this "
        "release cannot read. Upgrade formulareg to open it."
    )


def needed_categories(design: Design, rows: Sample | None) -> dict[str, pd.Index]:
    """Return the categories that new rows are given, for each column that is computed with.

    They are those of the fitted rows, unless a result may depend on the others, as those of
    ``grade > "B"`` and ``grade.cat.codes`` do.
    """
    needed: dict[str, pd.Index] = {}
    has_function = any(map(callable, design.constants.values()))
    for name, by_position in sorted(_computed_with(design), key=lambda pair: pair[1]):
        if isinstance(empty := design.prototypes[name].data, pd.Categorical):
            if rows is None or by_position or has_function or empty.ordered:
                needed[name] = empty.categories
            else:
                needed[name] = rows.variables[name].data.remove_unused_categories().categories
    return needed


def _computed_with(design: Design) -> Iterator[tuple[str, bool]]:
    """Yield each column that an expression computes with, and whether it may read its codes."""
    for expression in (design.formula.response, *design.formula.factors.values()):
        for name in () if expression.bare else expression.names:
            if name.label in design.prototypes:
                yield name.label, not expression.attributes.isdisjoint(("cat", "codes"))
