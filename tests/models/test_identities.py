"""Models that must agree with one another in special cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import censel
from worlds import figures, population

DATA = population()


def assert_same_fit(first, second):
    for field in ("estimate", "std_error"):
        assert_allclose(figures(first.coefficients, field), figures(second.coefficients, field), rtol=1e-6)


def test_tobit_with_nothing_censored_is_least_squares():
    result = censel.fit(DATA, censel.Tobit(formula="latent ~ x", left=-1e6))
    assert_allclose(result.estimates(), np.polyfit(DATA.x, DATA.latent, deg=1)[::-1])


def test_an_upper_limit_mirrors_a_lower_one():
    lower = censel.fit(DATA, censel.Tobit(formula="spend ~ x", left=0))
    upper = censel.fit(DATA, censel.Tobit(formula="-spend ~ x", right=0))
    assert_allclose(upper.estimates(), -np.array(lower.estimates()))


@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1e-12, 0), (1, 1e6)])
def test_the_outcomes_units_change_only_the_units_of_the_result(scale, shift):
    plain = censel.fit(DATA, censel.Tobit(formula="spend ~ x", left=0))
    moved = censel.fit(DATA.assign(spend=DATA.spend * scale + shift), censel.Tobit(formula="spend ~ x", left=shift))
    assert_allclose(figures(moved.coefficients, "std_error") / scale, figures(plain.coefficients, "std_error"), 1e-6)


def test_interval_rows_that_are_exact_or_open_are_a_tobit():
    data = DATA.assign(low=DATA.spend.where(DATA.spend > 0), high=DATA.spend)
    interval = censel.fit(data, censel.Interval(formula="~ x + region", lower="low", upper="high"))
    assert_same_fit(interval, censel.fit(data, censel.Tobit(formula="spend ~ x + region", left=0)))


def test_a_zero_under_a_logarithm_is_a_censored_row():
    data = DATA.assign(level=DATA.level.where(DATA.latent > 0, 0))
    logged = censel.fit(data, censel.Tobit(formula="log(level) ~ x", left=0))
    assert_same_fit(logged, censel.fit(data, censel.Tobit(formula="spend ~ x", left=0)))
    assert (logged.warnings, logged.diagnostics.censoring.limit_scale) == ([], "log(level)")


def test_a_scale_on_a_group_equals_a_tobit_for_each_group():
    result = censel.fit(DATA, censel.Tobit(formula="spend ~ x * flag", left=0, scale="~ flag"))
    groups = [censel.fit(group, censel.Tobit(formula="spend ~ x", left=0)) for _, group in DATA.groupby("flag")]
    assert result.log_likelihood == pytest.approx(sum(group.log_likelihood for group in groups))
    assert_allclose(np.exp(np.cumsum(result.estimates("scale"))), [g.coefficient("sigma").estimate for g in groups])


def test_a_hurdle_is_a_probit_and_a_model_for_the_positive_rows():
    probit = censel.fit(DATA, censel.Probit(formula="I(spend > 0) ~ z"))
    positive = DATA[DATA.spend > 0]
    truncated = censel.fit(positive, censel.Truncated(formula="spend ~ x", left=0))
    logged = censel.fit(positive, censel.OLS(formula="log(spend) ~ x"))
    for distribution, amounts, jacobian in (
        ("truncated_normal", truncated, 0),
        ("lognormal", logged, np.log(positive.spend).sum()),
    ):
        hurdle = censel.fit(DATA, censel.Hurdle(formula="spend ~ x", selection="~ z", distribution=distribution))
        assert hurdle.log_likelihood == pytest.approx(probit.log_likelihood + amounts.log_likelihood - jacobian)
        assert_allclose(hurdle.estimates() + hurdle.estimates("selection"), amounts.estimates() + probit.estimates())


def test_a_first_degree_series_in_the_mills_ratio_is_the_two_step():
    equations = {"formula": "log(pay) ~ x + flag", "selection": "works ~ x + z"}
    series = censel.fit(DATA, censel.SeriesSelection(**equations, degree=1), inference="robust")
    two_step = censel.fit(DATA, censel.Heckman(**equations, method="two_step"), inference="robust")
    assert_allclose(
        series.estimates()[1:] + series.std_errors()[1:], two_step.estimates()[1:] + two_step.std_errors()[1:]
    )
