"""Average slopes, comparisons with a control, and cross-validation.

marginaleffects 0.6 needs Polars 1.
"""

import marginaleffects
import statsmodels.formula.api as smf
from scipy import stats

import formulareg as fr
from tests.benchmarks.harness import Case
from tests.benchmarks.workloads import numbers, with_factors

FORMULA = "y ~ x0 * a + I(x0**2) + x1 * x2"


def slopes(name, model, peer):
    for variable, kind in (("x0", "a number"), ("a", "a factor")):
        yield Case(
            f"`slopes()` of {kind}, {name}",
            lambda variable=variable: model.slopes(variable),
            "marginaleffects",
            lambda variable=variable: marginaleffects.avg_slopes(peer, variables=variable),
            10,
        )


def cases():
    frame = with_factors(numbers(10**6, 3), a=4)
    frame["a"] = frame.a.astype("category")  # as the peer requires
    yield from slopes("1M rows", fr.ols(FORMULA, frame), smf.ols(FORMULA, frame).fit())
    binary = frame.assign(y=(frame.y > frame.y.median()) * 1)
    peer = smf.logit(FORMULA, binary).fit(disp=False)
    yield from slopes("logit, 1M rows", fr.logit(FORMULA, binary), peer)
    yield Case(
        "`cross_validate()`, 1M rows", fr.ols(FORMULA, frame).cross_validate, limit_seconds=3
    )

    small = with_factors(numbers(200, 1), a=6)
    control, *others = (rows for _, rows in small.groupby("a").y)
    yield Case(
        "`ols(...).pairwise(ref=)`, 6 levels, with intervals",
        lambda: fr.ols("y ~ a", small).pairwise("a", ref=small.a.min()),
        "SciPy",
        lambda: stats.dunnett(*others, control=control).confidence_interval(),
        2,
    )
