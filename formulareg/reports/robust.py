"""The summary of a robust regression."""

import math
from collections.abc import Iterator

from formulareg.errors import listing
from formulareg.fitting.rlm.fit import LOW_WEIGHT, RobustFit
from formulareg.inference.hypotheses import wald
from formulareg.render import Summary, format_label, format_number
from formulareg.reports.regression import exactness_notes, format_f, summarise

_MOST_NAMED = 20
_ENOUGH_ROWS = 20  # for each coefficient; with 10, the MM sandwich's 95% intervals cover about 90%


def summarise_robust(fit: RobustFit, alpha: float) -> Summary:
    """Report a robust regression, and name the rows that it set aside."""
    facts: dict[str, object] = {"Robust SD": f"{format_number(fit.scale)} on {fit.df_resid:,} df"}
    if not (fit.is_perfect or math.isnan((overall := wald.overall(fit)).statistic)):
        df = overall.df, overall.df_denominator
        facts["Wald F"] = format_f(overall.statistic, df, overall.pvalue)
    counts = fit.rows("summary()").counts_or_ones()[fit.set_aside]
    facts["Set aside"] = f"{counts.sum():,.0f} of {fit.nobs:,} rows"
    return summarise(fit, alpha, facts, _notes(fit))


def _notes(fit: RobustFit) -> Iterator[str]:
    if len(rows := fit.set_aside):
        labels = [format_label(label) for label in fit.rows("summary()").index[rows[:_MOST_NAMED]]]
        more = f" and {len(rows) - len(labels):,} more" * (len(rows) > len(labels))
        yield (
            f"Set aside, with robustness_weights below {LOW_WEIGHT[fit.method]:g}: index "
            f"{listing(labels, most=_MOST_NAMED, quote=False)}{more}."
        )
    else:
        yield from exactness_notes(fit)
    if fit.method == "huber":
        yield (
            "Rows with outlying predictors can still drag this fit, and its standard errors assume "
            'equal variances. method="mm" has neither weakness.'
        )
    elif fit.nobs < _ENOUGH_ROWS * fit.rank and not fit.is_perfect:
        yield (
            f"With fewer than {_ENOUGH_ROWS} rows for each coefficient, the standard errors tend "
            "to be too small."
        )
