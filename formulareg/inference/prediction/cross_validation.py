"""Cross-validation: the error in predicting each fold of the rows from a fit to the others."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.data.dataset import Dataset
from formulareg.design.build import prepare_subset, with_groups
from formulareg.design.columns import RESPONSE
from formulareg.design.new_rows import encode_rows
from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError, check_whole, plural, quietly, warn
from formulareg.fitting.fit import Fit
from formulareg.fitting.source import FitData
from formulareg.inference.effects.scales import scale_notes
from formulareg.inference.effects.variables import not_by_row, not_by_row_error
from formulareg.inference.hypotheses import linear
from formulareg.linalg.arrays import Floats, Ints, times_root_weights
from formulareg.render import ResultFrame, result_frame

MOST_FOLDS = 10_000


def cross_validate(fit: Fit, folds: int, groups: object, seed: int) -> ResultFrame:
    """Tabulate the out-of-fold errors. A group, or else a cluster, stays within one fold."""
    sample = fit.rows("cross_validate()")
    for key in not_by_row(fit, fit.design.factors):
        raise not_by_row_error(fit.design, key, "rows that are held out cannot be predicted")
    if groups is not None:
        sample = with_groups(sample, groups)
    elif len(fit.covariance.clusters) != 1:
        sample = replace(sample, groups=())
    sample = sample.expanded("cross_validate()").subset()
    if len(sample.groups) > 1:
        raise FormularegError("cross_validate() takes one column for groups=.")
    units = np.arange(len(sample))
    if sample.groups:
        units = pd.factorize(sample.codes(sample.groups[0]))[0]
    count, unit = int(units.max()) + 1, "group" if sample.groups else "row"
    reason = f", since there are {plural(count, unit)} and the limit is {MOST_FOLDS:,}"
    check_whole("folds", folds, 2, min(count, MOST_FOLDS), reason=reason)
    check_whole("seed", seed, 0)
    fold_of_row = (np.random.default_rng(seed).permutation(count) % folds)[units]
    losses = np.full((3, len(sample)), np.nan)
    for fold in range(folds):
        _fill_losses(losses, fit, sample, np.flatnonzero(fold_of_row == fold))

    together = f", each with whole groups of {sample.groups[0].name}" if sample.groups else ""
    notes = [
        f"Each of {folds:,} random folds (seed {seed}){together} is predicted by a fit to the "
        "others, which learns every transform anew.",
        *scale_notes(fit, "response"),
        f"The standard errors take the {unit}s as independent, and are only a guide.",
    ]
    predicted = ~np.isnan(losses[0])
    if not predicted.all():
        cause = "the other folds lack a level, or a combination of values, that is needed"
        if not predicted.any():
            raise DataError(f"No row can be predicted: {cause}. Choose other groups or terms.")
        notes.append(f"{plural(np.count_nonzero(~predicted), 'row')} left out: {cause}.")
        warn(notes[-1])
    frame = _mean_losses(losses[:, predicted], pd.factorize(units[predicted])[0])
    frame = frame.drop("deviance") if fit.has_normal_errors else frame
    facts, shown = linear.table_facts(fit), frame[["estimate", "se"]]
    return result_frame(frame, "Cross-validated error", notes=notes, facts=facts, shown=shown)


def _fill_losses(losses: Floats, fit: Fit, sample: Sample, held_out: Ints) -> None:
    """Write the held-out rows' squared errors, absolute errors and deviances, where they exist."""
    with quietly():
        trained = fit.refit(FitData.of(*prepare_subset(sample, held_out, whole=fit.design)))
        for key, factor in fit.design.factors.items():
            if factor.categorical and not factor.learned:
                known = set(trained.design.factors[key].levels)
                is_known = np.array([level in known for level in factor.levels])
                held_out = held_out[is_known[sample.values[key][held_out]]]
        if not len(held_out):
            return
        rows = sample.subset(held_out)
        table = Dataset.of(rows.variables | {v.name: v for v in rows.absorbed}, rows.all_index)
        new = replace(encode_rows(trained.design, table), extras=rows.extras, weights=rows.weights)
        if fit.design.response.learned:  # as for standardize(y)
            rows = encode_rows(trained.design, table, [RESPONSE])
    predictor, estimable = trained.means(new)
    rows = replace(new, values={RESPONSE: rows.values[RESPONSE]})
    means = np.where(estimable, trained.link.inverse(predictor + trained.offsets(rows)), np.nan)
    errors = trained.observed(rows) - means
    if fit.has_normal_errors:
        errors = times_root_weights(errors, rows.precisions())
    losses[:, rows.used(held_out)] = errors**2, np.abs(errors), trained.deviance_of(rows, means)


def _mean_losses(losses: Floats, units: Ints) -> pd.DataFrame:
    """Return an estimates frame of the mean losses, which has no tests and no intervals."""
    means, count = losses.mean(axis=1), int(units.max()) + 1
    with np.errstate(divide="ignore", invalid="ignore"):
        totals = np.array([np.bincount(units, loss) for loss in losses - means[:, None]])
        se = np.sqrt((totals**2).sum(axis=1) * count / (count - 1)) / len(units)
        means[0] = math.sqrt(means[0])
        se[0] /= 2 * means[0]
    return linear.estimates_frame(means, se, math.nan, pd.Index(["rmse", "mae", "deviance"]))
