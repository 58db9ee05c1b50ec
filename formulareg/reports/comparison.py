"""Several models side by side, as in a paper."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from formulareg.errors import FormularegError, did_you_mean, listing
from formulareg.fitting.fit import Fit
from formulareg.inference.criteria import comparable_aic, plain_name
from formulareg.inference.hypotheses import linear
from formulareg.render import (
    Number,
    Summary,
    Table,
    format_label,
    format_name,
    format_number,
    format_pvalue,
)
from formulareg.render.formatting import CentredNumber, format_level
from formulareg.reports.comparison_footer import cautions, specification_rows, statistics_rows
from formulareg.reports.generalized import ratios

BRACKETS = {
    "se": "Standard errors are in parentheses.",
    "t": "Test statistics are in parentheses.",
    "p": "p-values are in parentheses.",
    "interval": "{level} confidence intervals are in brackets.",
}
_BETWEEN_FACTORS = re.compile(r":(?![^\[]*\])")  # a colon that is not in a level's label
_Key = tuple[str, ...]
_Rows = list[tuple[str, Sequence[object]]]


@dataclass(frozen=True)
class TableOptions:
    """The checked options of `compare`. `stars` holds the levels, the largest first."""

    keep: list[str] | None
    drop: list[str]
    rename: Mapping[str, object]
    stars: list[float]
    digits: int
    decimals: int | None
    brackets: str
    exponentiate: bool
    alpha: float
    stats: list[str] | None
    rows: Mapping[object, Sequence[object]]

    def number(self, value: float) -> Number:
        """Write an estimate, or what goes in its brackets."""
        return format_number(value, digits=self.digits, decimals=self.decimals)


class _Coefficient(NamedTuple):
    """A coefficient's name, its term, the data columns that it reads, and its two cells."""

    name: str
    term: str
    inputs: frozenset[str]
    cells: tuple[str, str | None]


def side_by_side(fits: Sequence[Fit], names: Sequence[str], options: TableOptions) -> Summary:
    """Set each fit's estimates over their standard errors, above its statistics."""

    def label(name: str) -> str:
        return format_name(_renamed(name, options.rename))

    criteria = comparable_aic(fits)
    by_fit = [_coefficients(fit, options) for fit in fits]
    # A coefficient has one row, however each model spells it. The first spelling is shown.
    every: dict[_Key, _Coefficient] = {}
    for coefficients in by_fit:
        every |= {key: one for key, one in coefficients.items() if key not in every}
    chosen = _chosen(every, options)
    body: _Rows = []
    for key in chosen:
        above, below = zip(
            *(o[key].cells if key in o else (None, None) for o in by_fit), strict=True
        )
        body += [(label(every[key].name), above), ("", below)]

    footer = [
        *statistics_rows(fits, criteria, options.stats),
        *specification_rows(fits, label),
        *((format_label(own), cells) for own, cells in options.rows.items()),
    ]
    responses = [fit.design.response.name for fit in fits]
    _check_renamed(options.rename, fits, [one.name for one in every.values()] + responses)
    frame = pd.DataFrame(
        [cells for _, cells in body + footer],
        index=[text for text, _ in body + footer],
        columns=pd.MultiIndex.from_arrays([list(names), list(map(label, responses))]),
        dtype=object,
    )
    table = Table(
        frame, digits=options.digits, footer_rows=len(footer), source="each model's tidy()"
    )
    notes = [*_legend(options, every, set(chosen)), *cautions(fits, names, criteria)]
    if options.exponentiate:
        kinds = " or ".join(dict.fromkeys(f"{fit.ratio_name}s" for fit in fits))
        notes.insert(0, f"Estimates other than an intercept are {kinds}.")
    return Summary("Model comparison", tables=[table], notes=notes)


def _key(name: str) -> _Key:
    """Return what all spellings of a name share: a:b is b:a, and np.log(x) is log(x)."""
    factors = _BETWEEN_FACTORS.split(plain_name(name))
    # Spaces matter in a level's label, and not in the expression before it.
    parts = (factor.partition("[") for factor in factors)
    return tuple(sorted(code.replace(" ", "") + bracket + level for code, bracket, level in parts))


def _coefficients(fit: Fit, options: TableOptions) -> dict[_Key, _Coefficient]:
    term_of = {j: term for term in fit.columns.terms for j in term.columns.tolist()}
    found: dict[_Key, _Coefficient] = {}
    if options.exponentiate:
        table: pd.DataFrame = ratios(fit, options.alpha)
    else:
        table = linear.coefficients(fit.estimates, options.alpha)
    aliased = set(fit.estimates.aliased)
    for j, (name, row) in enumerate(zip(fit.columns.names, table.itertuples(), strict=True)):
        factors = [factor for factor in term_of[j].factors if factor in fit.design.factors]
        inputs = frozenset(column for factor in factors for column in fit.design.inputs(factor))
        shared = _key(name)
        key = (name,) if shared in found else shared
        cells = ("aliased", None) if name in aliased else _cells(row, options)
        found[key] = _Coefficient(name, term_of[j].name, inputs, cells)
    return found


def _cells(row: Any, options: TableOptions) -> tuple[str, str | None]:
    if not math.isfinite(row.estimate):
        return "no estimate" if math.isnan(row.estimate) else options.number(row.estimate), None
    stars = "*" * sum(row.pvalue < level for level in options.stars)
    estimate = Number(options.number(row.estimate) + stars)
    if options.brackets == "interval":
        return estimate, CentredNumber(
            f"[{options.number(row.lower)}, {options.number(row.upper)}]"
        )
    if options.brackets == "p":
        inside = format_pvalue(row.pvalue, decimals=options.decimals)
    elif options.brackets == "t":
        inside = format_number(row.statistic, decimals=options.decimals or 2)
    else:
        inside = options.number(row.se)
    return estimate, Number(f"({inside})")


def _chosen(every: Mapping[_Key, _Coefficient], options: TableOptions) -> list[_Key]:
    """Return the coefficients to show, in order."""

    def matching(wanted: str, option: str) -> list[_Key]:
        found = [key for key, one in every.items() if _key(wanted) in (key, _key(one.term))]
        # A data column that is not itself a term stands for its transforms, as year for C(year).
        found = found or [key for key, one in every.items() if one.inputs == {wanted}]
        if not found:
            terms = list(dict.fromkeys(one.term for one in every.values()))
            near = did_you_mean(wanted, terms + [one.name for one in every.values()])
            raise FormularegError(
                f"{option}= names {wanted!r}, which is no term or coefficient of these models. "
                f"Their terms are {listing(terms)}.{near}"
            )
        return found

    if options.keep is None:
        kept = sorted(every, key=lambda key: key != ("Intercept",))
    else:
        kept = [key for wanted in options.keep for key in matching(wanted, "keep")]
    dropped = {key for unwanted in options.drop for key in matching(unwanted, "drop")}
    return [key for key in dict.fromkeys(kept) if key not in dropped]


def _renamed(name: str, rename: Mapping[str, object]) -> str:
    """Rename a whole name, or else each of its factors: sex[T.male] may become "Sex: male"."""
    new = {
        _key(spelling): format_label(label)
        for old, label in rename.items()
        for spelling in (f"`{old}`", old)
    }

    def factor_label(factor: str) -> str:
        code, _, level = factor.partition("[")
        if _key(factor) in new or _key(code) not in new:
            return new.get(_key(factor), factor)
        return f"{new[_key(code)]}: {level.removesuffix(']').removeprefix('T.')}"

    factors = _BETWEEN_FACTORS.split(name)
    labels = [factor_label(factor) for factor in factors]
    return new.get(_key(name), name if labels == factors else " × ".join(labels))


def _check_renamed(rename: Mapping[str, object], fits: Sequence[Fit], names: list[str]) -> None:
    names = names + [name for fit in fits if fit.absorption for name in fit.absorption.names]
    for old in rename:
        # No name holds a private-use character, so one that is renamed to it must change.
        if all(_renamed(name, {old: "\ue001"}) == name for name in names):
            raise FormularegError(
                f"rename= names {old!r}, which is no coefficient, factor or response of these "
                f"models.{did_you_mean(old, names)} They have {listing(dict.fromkeys(names))}."
            )


def _legend(
    options: TableOptions, every: Mapping[_Key, _Coefficient], shown: set[_Key]
) -> Iterator[str]:
    yield BRACKETS[options.brackets].format(level=format_level(options.alpha))
    if options.stars:
        levels = enumerate(options.stars, start=1)
        yield ", ".join(f"{'*' * count} p < {level:g}" for count, level in levels) + "."
    if hidden := [one for key, one in every.items() if key not in shown]:
        partly_shown = {every[key].term for key in shown}
        names = (one.name if one.term in partly_shown else one.term for one in hidden)
        labels = dict.fromkeys(_renamed(name, options.rename) for name in names)
        yield f"Estimated but not shown: {listing(labels, most=12, quote=False)}."
