"""The Cochran-Mantel-Haenszel test: association within strata."""

import math

import numpy as np
import pandas as pd

from formulareg.counts.contingency.crosstab import Crosstab, TableResult
from formulareg.counts.contingency.mantel_haenszel import (
    breslow_day,
    common_odds_ratio,
    common_risk_ratio,
    general_association,
)
from formulareg.counts.contingency.read_strata import Strata, read_strata
from formulareg.counts.contingency.two_by_two import (
    LOG_SCALE,
    comparison,
    odds_ratio_row,
    orientation,
    ratio_frame,
    risk_ratio_row,
    wald_row,
)
from formulareg.counts.pvalues import chisquare
from formulareg.counts.pvalues.choice import PValueOptions, check_flag, from_tail
from formulareg.counts.result import CountResult
from formulareg.errors import DataError, check_choice, warn
from formulareg.linalg.arrays import Ints, Mask
from formulareg.render import ResultFrame, Summary, format_number, format_pvalue, result_frame


class HomogeneityResult(CountResult):
    """The result of `StratifiedResult.homogeneity`.

    Examples
    --------
    >>> import formulareg as fr
    >>> tables = [[[11, 4], [6, 9]], [[8, 7], [3, 12]]]
    >>> fr.cmh_test(tables, as_given=True).homogeneity().df
    1
    """

    def summary(self) -> Summary:
        """Report the test.

        Examples
        --------
        >>> import formulareg as fr
        >>> tables = [[[11, 4], [6, 9]], [[8, 7], [3, 12]]]
        >>> fr.cmh_test(tables, as_given=True).homogeneity().summary().title
        "Breslow-Day test, with Tarone's correction"
        """
        return self._summary({}, [], null="every stratum has the same odds ratio")


class StratifiedResult(TableResult):
    """The result of `cmh_test`. Its `observed` table is the sum over the strata.

    Examples
    --------
    >>> import formulareg as fr
    >>> tables = [[[11, 4], [6, 9]], [[8, 7], [3, 12]]]
    >>> fr.cmh_test(tables, as_given=True).n
    60
    """

    def __init__(self, strata: Strata, options: PValueOptions) -> None:
        informative = _is_informative(strata.tables)
        if not informative.any():
            raise DataError(
                "No stratum has counts in two rows and two columns, so nothing can be compared "
                "within strata. Use coarser strata."
            )
        notes = []
        if unused := np.count_nonzero(~informative):
            notes.append(
                f"Strata with counts in only one row or column, which add nothing: {unused:,}."
            )
        statistic, df, pvalue = general_association(strata.tables[informative], options)
        name = "Cochran-Mantel-Haenszel test"
        super().__init__(strata.pooled, name, "M²", statistic, df, pvalue, notes)
        self._strata = strata

    def odds_ratio(
        self, *, event: object = None, baseline: object = None, alpha: float = 0.05
    ) -> ResultFrame:
        """Estimate the odds ratio that 2 × 2 strata have in common, as Mantel and Haenszel do.

        Parameters
        ----------
        event, baseline, alpha
            As for `formulareg.odds_ratio`.

        Returns
        -------
        DataFrame
            An estimates frame; `se` is that of the logarithm (Robins-Breslow-Greenland).

        Examples
        --------
        >>> import formulareg as fr
        >>> tables = [[[11, 4], [6, 9]], [[8, 7], [3, 12]]]
        >>> result = fr.cmh_test(tables, as_given=True)
        >>> result.odds_ratio().estimate.round(3).item()
        4.333
        """
        table, tables = self._oriented(event, baseline)
        row = wald_row(*common_odds_ratio(tables), alpha)
        table = table.noting(*self._disagreement())
        return ratio_frame(table, "odds", row, "Mantel-Haenszel odds ratio", "Wald", alpha)

    def risk_ratio(
        self, *, event: object = None, baseline: object = None, alpha: float = 0.05
    ) -> ResultFrame:
        """Estimate the risk ratio that 2 × 2 strata have in common, as Mantel and Haenszel do.

        Parameters
        ----------
        event, baseline, alpha
            As for `formulareg.odds_ratio`.

        Returns
        -------
        DataFrame
            An estimates frame; `se` is that of the logarithm (Greenland-Robins).

        Examples
        --------
        >>> import formulareg as fr
        >>> tables = [[[11, 4], [6, 9]], [[8, 7], [3, 12]]]
        >>> result = fr.cmh_test(tables, as_given=True)
        >>> result.risk_ratio().estimate.round(3).item()
        2.111
        """
        table, tables = self._oriented(event, baseline)
        row = wald_row(*common_risk_ratio(tables), alpha)
        return ratio_frame(table, "risk", row, "Mantel-Haenszel risk ratio", "Wald", alpha)

    def by_stratum(
        self,
        *,
        measure: str = "odds",
        event: object = None,
        baseline: object = None,
        alpha: float = 0.05,
    ) -> ResultFrame:
        """Estimate each 2 × 2 stratum's own ratio.

        Parameters
        ----------
        measure : {"odds", "risk"}
            Whether each row is as `formulareg.odds_ratio` or `formulareg.risk_ratio` gives it.
        event, baseline, alpha
            As for those.

        Returns
        -------
        DataFrame
            An estimates frame by stratum, with each one's `n`.

        Examples
        --------
        >>> import formulareg as fr
        >>> tables = [[[11, 4], [6, 9]], [[8, 7], [3, 12]]]
        >>> result = fr.cmh_test(tables, as_given=True)
        >>> result.by_stratum().estimate.round(3).tolist()
        [4.125, 4.571]
        """
        check_choice("measure", measure, ("odds", "risk"))
        table, tables = self._oriented(event, baseline)
        estimate = odds_ratio_row if measure == "odds" else risk_ratio_row
        # Small strata repeat a few tables, whose exact intervals are slow.
        distinct, which = np.unique(tables, axis=0, return_inverse=True)
        blank = wald_row(math.nan, math.nan, alpha)
        rows = [
            estimate(cells, alpha, "auto")[0] if informative else blank
            for cells, informative in zip(distinct, _is_informative(distinct), strict=True)
        ]
        frame = pd.DataFrame(rows).iloc[which.ravel()].set_axis(self._strata.labels)
        frame["n"] = tables.sum(axis=(1, 2))
        notes = [LOG_SCALE]
        if not tables.all():
            kind = "an exact" if measure == "odds" else "a score"
            notes.append(
                f"A stratum with a count of zero has {kind} interval, or no ratio at all if a "
                "whole row or column is zero."
            )
        title, facts = (
            f"{measure.title()} ratio by stratum",
            {"Compares": comparison(table, measure)},
        )
        return result_frame(frame, title, facts=facts, notes=notes, alpha=alpha, statistic="z")

    def homogeneity(self) -> HomogeneityResult:
        """Test whether 2 × 2 strata have the same odds ratio: Breslow-Day, as Tarone corrected it.

        Examples
        --------
        >>> import formulareg as fr
        >>> tables = [[[11, 4], [6, 9]], [[8, 7], [3, 12]]]
        >>> result = fr.cmh_test(tables, as_given=True)
        >>> round(result.homogeneity().pvalue, 3)
        0.928
        """
        self._table.require_two_by_two("A test of equal odds ratios")
        if (found := self._homogeneity()) is None:
            raise DataError(
                "A test of equal odds ratios needs two strata with no empty row or column, and a "
                "common odds ratio that is neither 0 nor infinite. See by_stratum()."
            )
        result, is_reliable = found
        if not is_reliable:
            warn(f"{result.notes[0]} Use coarser strata.")
        return result

    def _homogeneity(self) -> tuple[HomogeneityResult, bool] | None:
        """Return the test, if it exists, and whether the strata are large enough to trust it."""
        tables = self._strata.tables[_is_informative(self._strata.tables)]
        ratio, _ = common_odds_ratio(tables)
        if len(tables) < 2 or ratio in (0, math.inf):
            return None
        (statistic, expected), df = breslow_day(tables, ratio), len(tables) - 1
        notes = [] if chisquare.cochran_holds(expected) else [chisquare.sparseness(expected)]
        name = "Breslow-Day test, with Tarone's correction"
        result = HomogeneityResult(name, "X²", statistic, df, from_tail(statistic, df), notes)
        return result, 10 * chisquare.falls_short(expected, 1) <= expected.size

    def _disagreement(self) -> list[str]:
        found = self._homogeneity()
        if found is None or not found[1] or found[0].pvalue >= 0.05:
            return []
        pvalue = format_pvalue(found[0].pvalue)
        return [
            f"The strata disagree: their odds ratios differ (Breslow-Day p = {pvalue}), so no one "
            "ratio describes them all. See by_stratum()."
        ]

    def _oriented(self, event: object, baseline: object) -> tuple[Crosstab, Ints]:
        rows, columns = orientation(self._table, event, baseline)
        return self._table.take(rows, columns), self._strata.tables[:, rows, columns]

    def summary(self) -> Summary:
        """Report the test and, for 2 × 2 strata, the common odds ratio.

        Examples
        --------
        >>> import formulareg as fr
        >>> tables = [[[11, 4], [6, 9]], [[8, 7], [3, 12]]]
        >>> fr.cmh_test(tables, as_given=True).summary().facts["Strata"]
        2
        """
        facts: dict[str, object] = {"n": self.n, "Strata": len(self._strata.tables)}
        if self._table.counts.shape == (2, 2):
            ratio = self.odds_ratio().iloc[0]
            estimate, lower, upper = map(format_number, ratio[["estimate", "lower", "upper"]])
            interval = "" if math.isnan(ratio["se"]) else f" (95% interval {lower} to {upper})"
            facts["Common odds ratio"] = estimate + interval
            facts["Compares"] = ratio.name
            for note in self._disagreement():
                facts["Caution"] = note
        tables = [self._observed_table("Observed, all strata together")]
        return self._summary(facts, tables, null=f"{self._table.independence} within each stratum")


def cmh_test(
    table: object,
    other: object = None,
    strata: object = None,
    *,
    data: object = None,
    counts: object = None,
    method: str = "auto",
    seed: int | None = 0,
    as_given: bool = False,
) -> StratifiedResult:
    """Test for association within strata (Cochran-Mantel-Haenszel, uncorrected).

    Parameters
    ----------
    table, other
        A crosstab with the strata as a level of its index; or two columns of observations; or an
        r × c × k array, with the strata last; or a list of tables, one for each stratum.
    strata : label, list or Series
        For a crosstab, the name of that level, or a list of names. For columns, a third column,
        or several.
    data, counts, method, seed, as_given
        As for `chisq_independence`. Only 2 × 2 strata can be enumerated.

    Returns
    -------
    StratifiedResult

    Examples
    --------
    >>> import pandas as pd
    >>> import formulareg as fr
    >>> birds = fr.datasets.load("penguins")
    >>> table = pd.crosstab([birds.species, birds.sex], birds.island)
    >>> fr.cmh_test(table, strata="species").df
    2
    """
    options = PValueOptions(method=method, seed=seed)
    check_flag("as_given", as_given)
    return StratifiedResult(read_strata(table, other, strata, data, counts, as_given), options)


def _is_informative(tables: Ints) -> Mask:
    """Mark the strata that have counts in two rows and in two columns."""
    rows, columns = tables.any(axis=2).sum(axis=1), tables.any(axis=1).sum(axis=1)
    return np.asarray((rows > 1) & (columns > 1))
