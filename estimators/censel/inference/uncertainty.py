"""From a covariance or bootstrap draws to errors, intervals and Wald tests, for any quantity."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from censel.numerics.arrays import Array
from censel.results.tables import HypothesisTest

NORMAL_QUARTILE_RANGE = 2 * float(ndtri(0.75))


def critical_value(level: float, df: float | None) -> float:
    return float(ndtri((1 + level) / 2) if df is None else stdtrit(df, (1 + level) / 2))


def with_nulls(values: Array) -> list[Any]:
    """Numbers for a result, with None for any that is not finite."""
    finite = np.isfinite(values)
    listed: list[Any] = (values if finite.all() else np.where(finite, values, np.array(None))).tolist()
    return listed


@dataclass(frozen=True)
class Uncertainty:
    root: Array | None
    """R with R R' the natural parameters' covariance, or None if there is none.

    A square root loses half as many digits as the covariance would where a year and its square nearly cancel.
    """
    level: float
    df: float | None = None
    percentile: bool = False
    why_none: str = ""

    def infer(self, values: Array, gradients: Array | None, draws: Array | None) -> list[dict[str, Any]]:
        """The fields of ``Inferred`` for each value: from its draws if there are any, and else by the delta method."""
        if self.root is None or not len(values):
            return [{"estimate": value, "note": self.why_none} for value in with_nulls(values)]
        fields: dict[str, Array] = {"estimate": values}
        with np.errstate(all="ignore"):
            if draws is None:
                assert gradients is not None
                errors = np.sqrt(((gradients @ self.root) ** 2).sum(axis=1))
            else:
                errors = (draws - values).std(axis=0, ddof=1)
                shares = [(1 - self.level) / 2, (1 + self.level) / 2, 0.25, 0.75]
                low, high, first, third = np.quantile(draws, shares, axis=0, method="weibull")
                fields["quantile_std_error"] = (third - first) / NORMAL_QUARTILE_RANGE
            if draws is None or not self.percentile:
                reach = critical_value(self.level, self.df) * errors
                low, high = values - reach, values + reach
            statistics = np.where(errors > 0, values / errors, np.nan)
        fields.update(
            std_error=errors, statistic=statistics, p_value=self.p_value(statistics), conf_low=low, conf_high=high
        )
        rows = [dict(zip(fields, row, strict=True)) for row in with_nulls(np.array(list(fields.values())).T)]
        for row in rows:
            if row["std_error"] is None:
                row["note"] = "This quantity or its error is infinite or undefined on these rows."
            elif row["statistic"] is None:
                row["note"] = "The standard error is zero, so there is no test."
        return rows

    def p_value(self, statistics: Any) -> Any:
        return 2 * (ndtr(-np.abs(statistics)) if self.df is None else stdtr(self.df, -np.abs(statistics)))

    def wald(self, code: str, hypothesis: str, gaps: Array, gradients: Array) -> HypothesisTest:
        """Test that ``gaps`` are zero. Restrictions that repeat others count once."""
        test: dict[str, Any] = {"code": code, "hypothesis": hypothesis, "statistic": None, "df": None, "p_value": None}
        if self.root is None:
            return HypothesisTest(**test, note=self.why_none)
        spread = gradients @ self.root
        scales = np.sqrt((spread**2).sum(axis=1))
        if not scales.all():
            return HypothesisTest(**test, note="A restricted quantity has no sampling variance, so there is no test.")
        axes, sizes, _ = np.linalg.svd(spread / scales[:, None], full_matrices=False)
        rank = int((sizes > 1e-11 * sizes[0]).sum())
        standardised = gaps / scales
        along = standardised @ axes[:, :rank]
        if rank < len(gaps) and not np.allclose(axes[:, :rank] @ along, standardised, rtol=1e-6, atol=1e-6):
            note = "The restrictions contradict one another, or outnumber the clusters or bootstrap replicates."
            return HypothesisTest(**test, note=note)
        statistic = float(((along / sizes[:rank]) ** 2).sum())
        if not math.isfinite(statistic):
            return HypothesisTest(**test, note="The standard errors are too near zero for a test.")
        if self.df is None:
            test.update(statistic=statistic, df=rank, p_value=chdtrc(rank, statistic))
        else:
            test.update(statistic=statistic / rank, df=rank, p_value=fdtrc(rank, self.df, statistic / rank))
        return HypothesisTest(**test, denominator_df=self.df)
