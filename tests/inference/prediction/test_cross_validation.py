"""Out-of-fold errors, against refits by hand."""

import numpy as np
import pytest

import formulareg as fr


@pytest.fixture(scope="module")
def wages():
    return fr.datasets.load("wages")


@pytest.mark.parametrize("weights", [None, "age"])
def test_a_fold_for_each_row_is_leave_one_out(wages, weights):
    model = fr.ols("log(wage) ~ education + sex", wages.iloc[::20], weights=weights)
    assert model.cross_validate(model.nobs).estimate["rmse"] == pytest.approx(model.loocv_rmse)


@pytest.mark.parametrize("options", [{}, {"absorb": "sex"}])
@pytest.mark.filterwarnings("ignore::formulareg.FormularegWarning")
def test_groups_stay_together_and_knots_are_learnt_in_each_fold(wages, options):
    formula = "wage ~ bs(age, df=5) + union"
    errors = np.concatenate(
        [
            rows.wage - fr.ols(formula, wages.drop(rows.index), **options).predict(rows)
            for _, rows in wages.groupby("occupation")
        ]
    )
    found = fr.ols(formula, wages, **options).cross_validate(6, groups="occupation")
    assert found.estimate.tolist() == pytest.approx([np.mean(errors**2) ** 0.5, abs(errors).mean()])
    clustered = fr.ols(formula, wages, cov_type="CR1", groups="occupation", **options)
    assert clustered.cross_validate(6).equals(found)


def test_a_row_with_a_level_of_its_own_is_left_out(wages):
    model = fr.ols("wage ~ sector", wages.assign(sector=wages.sector.mask(wages.index == 7, "z")))
    with pytest.warns(fr.FormularegWarning, match="1 row left out"):
        assert model.cross_validate(3).estimate.notna().all()


def test_the_seed_settles_the_folds(wages):
    model = fr.ols("wage ~ age", wages)
    first, same, other = (model.cross_validate(3, seed=seed).estimate["rmse"] for seed in (1, 1, 2))
    assert first == same != other


def test_glance_has_the_models_attributes(wages):
    model = fr.ols("wage ~ age", wages, absorb="sector")
    found = model.glance()
    assert {"nobs", "rsquared", "rsquared_within", "sigma", "f_pvalue", "aic"} <= {*found.index}
    assert found.to_dict() == {name: getattr(model, name) for name in found.index}
