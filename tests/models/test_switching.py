import numpy as np
import pytest

import censel
from worlds import population

SELECTION = "works ~ x + z"
MODEL = censel.Switching(formula="either ~ x + I(x ** 2) + flag + region", second="either ~ x", selection=SELECTION)


def test_each_regime_agrees_with_its_own_heckman_fit():
    """Each Heckman fit estimates the selection equation without the other regime, so the match is close, not exact."""
    data = population(20_000)
    switching = censel.fit(data, MODEL)
    first = censel.fit(data, censel.Heckman(formula=MODEL.formula, selection=SELECTION))
    second = censel.fit(data, censel.Heckman(formula=MODEL.second, selection="I(1 - works) ~ x + z"))

    pairs = [
        (switching.coefficient("x", "outcome"), first.coefficient("x").estimate),
        (switching.coefficient("sigma"), first.coefficient("sigma").estimate),
        (switching.coefficient("rho"), first.coefficient("rho").estimate),
        (switching.coefficient("x", "second"), second.coefficient("x").estimate),
        (switching.coefficient("sigma_second"), second.coefficient("sigma").estimate),
        (switching.coefficient("rho_second"), -second.coefficient("rho").estimate),
    ]
    assert all(abs(row.estimate - expected) < 0.3 * row.std_error for row, expected in pairs)
    probit = censel.fit(data, censel.Probit(formula=SELECTION))
    both = first.log_likelihood + second.log_likelihood - probit.log_likelihood
    assert switching.log_likelihood == pytest.approx(both, abs=1)


def test_intervals_cover_the_truth_of_both_regimes():
    truths = {("x", "outcome"): 0.8, ("x", "second"): 0.3, ("rho",): 0.5, ("rho_second",): -0.6, ("sigma_second",): 2}
    results = [censel.fit(population(1500, seed), MODEL) for seed in range(300)]
    for name, truth in truths.items():
        rows = [result.coefficient(*name) for result in results]
        assert np.mean([row.conf_low <= truth <= row.conf_high for row in rows]) == pytest.approx(0.95, abs=0.04)


def test_each_regime_needs_only_its_own_columns():
    data = population(600)
    sparse = data.assign(region=data.region.where(data.works), other=data.either.mask(data.works))
    result = censel.fit(sparse, MODEL.model_copy(update={"second": "other ~ x"}))
    assert result.coefficients == censel.fit(data, MODEL).coefficients
