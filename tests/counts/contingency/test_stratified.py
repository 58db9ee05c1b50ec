"""Tables within strata."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


def test_cmh_with_one_stratum_is_pearsons_test_but_for_a_factor(table):
    idle = [[1, 0], [0, 0]]  # a stratum of one
    result = fr.cmh_test(np.dstack([table, idle]))
    assert_allclose(result.statistic, 5.406007 * 59 / 60, rtol=1e-6)


def test_cmh_counts_only_comparisons_that_strata_allow(people):
    twice = pd.concat([people.assign(site=1), people.assign(site=2, group=people.group + "2")])
    result = fr.cmh_test(twice.group, twice.answer, strata=twice.site)
    assert result.df == 2
    assert_allclose(result.statistic, 2 * 5.406007 * 59 / 60, rtol=1e-6)


@pytest.mark.parametrize(
    ("strata", "message"), [(None, "strata"), ("grup", "Did you mean"), ("group", "besides")]
)
def test_cmh_needs_strata(table, strata, message):
    with pytest.raises(fr.DataError, match=message):
        fr.cmh_test(table, strata=strata)


def test_other_forms_of_strata(people):
    people["site"] = people.index % 3
    wanted = fr.cmh_test(people.group, people.answer, strata=people.site).statistic
    tables = [pd.crosstab(part.group, part.answer) for _, part in people.groupby("site")]
    for result in (
        fr.cmh_test([tables[0], tables[1].iloc[::-1], tables[2]]),
        fr.cmh_test([table.to_numpy() for table in tables]),
        fr.cmh_test(people.value_counts(), strata="site"),
        fr.cmh_test(people.group, people.answer, strata=people[["site"]]),
    ):
        assert_allclose(result.statistic, wanted)
    with pytest.warns(fr.FormularegWarning, match="strata come last"):
        fr.cmh_test([table.to_numpy().tolist() for table in tables])
