"""The rows that a quantile is fitted to."""

from dataclasses import dataclass

import numpy as np

from censel.numerics.arrays import Array, Integers, Mask

# Enough rows to judge a scale by.
GLANCE = 1024


def weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """The inverse of the weighted distribution function, so that weights act as repeated values do."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    quantiles: Array = values[order[np.searchsorted(cumulative, levels * cumulative[-1] * (1 - 1e-12))]]
    return quantiles


def spread_of(outcome: Array, weights: Array) -> float:
    """A positive scale for the outcome that neither outliers nor a mass of ties can spoil."""
    half = np.array([0.5])
    for stride in (1 + outcome.size // GLANCE, 1):
        values, shares = outcome[::stride], weights[::stride]
        gaps = np.abs(values - weighted_quantiles(values, shares, half))
        if gaps.any():
            return float(weighted_quantiles(gaps, shares * (gaps > 0), half)[0])
    return abs(float(outcome[0])) or 1.0


@dataclass(frozen=True)
class Rows:
    """Rows of positive weight, with the outcome clipped to its limits."""

    design: Array  # (terms, rows), with orthogonal terms of mean square 1
    outcome: Array
    lower: Array  # -inf where there is none
    upper: Array
    weights: Array
    observations: float  # how many independent rows the weights are worth
    spread: float

    @classmethod
    def of(
        cls, design: Array, outcome: Array, lower: Array, upper: Array, weights: Array, observations: float
    ) -> "Rows":
        def plain(values: Array) -> Array:
            # Kernels are compiled afresh for a read-only or strided array.
            return np.require(values, np.float64, ["C", "W"])

        outcome = np.clip(outcome, lower, upper, dtype=np.float64)
        spread = spread_of(outcome, weights)
        rows = cls(plain(design), outcome, plain(lower), plain(upper), weights, float(observations), spread)
        return rows.weighted(plain(weights))

    def weighted(self, weights: Array) -> "Rows":
        """These rows under other weights, such as a bootstrap's counts."""
        if weights.all():
            return Rows(self.design, self.outcome, self.lower, self.upper, weights, self.observations, self.spread)
        kept = np.flatnonzero(weights > 0)
        return self.take(kept, weights[kept])

    def take(self, kept: Integers, weights: Array) -> "Rows":
        design, outcome = self.design.take(kept, axis=1), self.outcome[kept]
        return Rows(design, outcome, self.lower[kept], self.upper[kept], weights, self.observations, self.spread)

    def mean_loss(self, b: Array, tau: float) -> float:
        """The mean check loss of the outcome about the fit, clipped to the limits."""
        residuals = self.outcome - np.clip(b @ self.design, self.lower, self.upper)
        return float(self.weights @ np.maximum(tau * residuals, (tau - 1) * residuals) / self.weights.sum())

    def sides(self, b: Array) -> tuple[Mask, Mask]:
        """The rows fitted at or below their lower limit, and at or above their upper one."""
        index = b @ self.design
        rounding = 1e-8 * self.spread + 1e-13 * np.abs(index)
        return index <= self.lower + rounding, index >= self.upper - rounding

    def informative(self, b: Array) -> Mask:
        """The rows fitted strictly between their limits. Only they pin b down."""
        below, above = self.sides(b)
        return ~(below | above)

    def blind_directions(self, b: Array) -> Array:
        """As columns, the directions in which b can move without moving any informative row."""
        seen = self.design.compress(self.informative(b), axis=1)
        sizes, directions = np.linalg.eigh(seen @ seen.T)
        return directions[:, sizes <= 1e-12 * sizes[-1]]
