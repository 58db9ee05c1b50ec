"""The summary of a fitted curve."""

from collections.abc import Iterator

from formulareg.errors import listing
from formulareg.fitting.nonlinear.fit import NonlinearFit
from formulareg.render import Summary
from formulareg.reports.known_errors import error_facts, error_notes
from formulareg.reports.regression import criteria_facts, summarise


def summarise_curve(fit: NonlinearFit, alpha: float) -> Summary:
    """Report a curve. It has no R², since its sums of squares do not add up to the total."""
    facts = error_facts(fit) | criteria_facts(fit)
    return summarise(fit, alpha, facts, [*error_notes(fit), *_settings(fit)])


def _settings(fit: NonlinearFit) -> Iterator[str]:
    if fixed := [f"{name} = {value:.10g}" for name, value in fit.settings.fixed.items()]:
        yield f"Fixed, and not estimated: {listing(fixed, most=12, quote=False)}."
    if fit.start_failed:
        yield "The values in start= led to no minimum, so others were searched for."
