"""Several models side by side, as in a paper."""

import math
import re
from collections.abc import Iterator, Sequence

import pandas as pd

from formulareg.errors import listing
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import linear
from formulareg.inference.selection import Criteria, comparable_aic, plain_name
from formulareg.render import Number, Summary, Table, format_number
from formulareg.reports.regression import format_share

_SHARES = {"rsquared": "R²", "rsquared_adj": "Adjusted R²", "rsquared_within": "Within R²"}
_STARS = (0.05, 0.01, 0.001)
_BETWEEN_FACTORS = re.compile(r":(?![^\[]*\])")  # a colon that is not in a level's label
_Entry = tuple[str, tuple[str, str | None]]


def side_by_side(fits: Sequence[Fit], names: Sequence[str], *, stars: bool, digits: int) -> Summary:
    """Set each fit's estimates over their standard errors, above its statistics."""
    criteria = comparable_aic(fits)
    cells = [_coefficients(fit, stars=stars, digits=digits) for fit in fits]
    labels: list[str] = []
    rows: list[Sequence[object]] = []
    # A coefficient has one row, however each model spells it. The first spelling is shown.
    spellings = {key: name for column in cells[::-1] for key, (name, _) in column.items()}
    every = dict.fromkeys(key for column in cells for key in column)
    for key in sorted(every, key=lambda key: spellings[key] != "Intercept"):
        labels += [spellings[key], ""]
        rows += zip(*(one[key][1] if key in one else (None, None) for one in cells), strict=True)
    footer = _footer(fits, criteria)
    responses = [fit.design.response.name for fit in fits]
    frame = pd.DataFrame(
        [*rows, *footer.values()],
        index=[*labels, *footer],
        columns=pd.MultiIndex.from_arrays([list(names), responses]),
        dtype=object,
    )
    table = Table(frame, footer_rows=len(footer), source="each model's tidy()")
    notes = _notes(fits, names, criteria, stars=stars)
    return Summary("Model comparison", tables=[table], notes=notes)


def _coefficients(fit: Fit, *, stars: bool, digits: int) -> dict[object, _Entry]:
    """Return each coefficient's name and its two cells, by a key that all spellings share."""
    table = linear.coefficients(fit.estimates, 0.05)
    entries: dict[object, _Entry] = {}
    for name, value, se, p in table[["estimate", "se", "pvalue"]].itertuples():
        marks = "*" * sum(p < level for level in _STARS) if stars else ""
        shown, error = (format_number(number, digits=digits) for number in (value, se))
        cells = Number(shown + marks), Number(f"({error})")
        key = tuple(sorted(_BETWEEN_FACTORS.split(plain_name(name))))  # a:b is b:a
        entries[name if key in entries else key] = (
            name,
            (("aliased", None) if math.isnan(value) else cells),
        )
    return entries


def _footer(fits: Sequence[Fit], criteria: Criteria) -> dict[str, Sequence[object]]:
    footer: dict[str, Sequence[object]] = {"N": [fit.nobs for fit in fits]}
    statistics = [fit.statistics() for fit in fits]
    for key, label in _SHARES.items():
        if any(key in found for found in statistics):
            footer[label] = [format_share(s[key]) if key in s else None for s in statistics]
    label = f"AIC (scale of {criteria.scale})" if criteria.scale else "AIC"
    footer[label] = [format_number(value, decimals=1) for value in criteria.aic]
    footer["Covariance"] = [
        fit.covariance.description if fit.covariance.meat is None else fit.covariance.kind
        for fit in fits
    ]
    if any(fit.weights_name for fit in fits):
        footer["Weights"] = [fit.weights_name and (fit.weights_column or "yes") for fit in fits]
    for name in dict.fromkeys(n for fit in fits if fit.absorption for n in fit.absorption.names):
        footer[f"Absorbs {name}"] = [
            "yes" if fit.absorption and name in fit.absorption.names else "no" for fit in fits
        ]
    return footer


def _notes(
    fits: Sequence[Fit], names: Sequence[str], criteria: Criteria, *, stars: bool
) -> Iterator[str]:
    def those(chosen: Sequence[bool]) -> str:
        return listing(
            [n for n, one in zip(names, chosen, strict=True) if one], most=8, quote=False
        )

    yield "Standard errors are in parentheses."
    if stars:
        yield ", ".join(f"{'*' * i} p < {level}" for i, level in enumerate(_STARS, start=1)) + "."
    described = [fit.covariance.description for fit in fits]
    detailed = (f.covariance.description for f in fits if f.covariance.kind in ("cluster", "HAC"))
    for description in dict.fromkeys(detailed):
        yield f"Covariance of {those([one == description for one in described])}: {description}."
    if not criteria.same_rows:
        yield "The models were fitted to different rows, so their R² and AIC cannot be compared."
    if not criteria.same_response:
        yield "The responses are different data, so their R² and AIC cannot be compared."
    if any(exact := [fit.is_exact for fit in fits]):
        yield f"The fit of {those(exact)} is exact, so it has no AIC and its tests mean nothing."
    if criteria.scale:
        yield (
            f"The responses differ, so each AIC is put on the scale of {criteria.scale} by the "
            "Jacobian of its transform. R² cannot be compared across responses."
        )
        undefined = [math.isnan(aic) and not e for aic, e in zip(criteria.aic, exact, strict=True)]
        if any(undefined):
            yield (
                f"AIC is NaN for {those(undefined)}, whose response is not a smooth one-to-one "
                f"function of {criteria.scale} in every row."
            )
    if any(uncentred := ["rsquared" in f.statistics() and not f.has_constant for f in fits]):
        yield f"With no intercept, the R² of {those(uncentred)} is uncentred."
