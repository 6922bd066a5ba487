"""A fitted quantile among its rows: the loss, the rows that identify it, and the pieces of Powell's sandwich."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from censel.numerics.arrays import Array, Mask
from censel.numerics.linear_algebra import weighted_gram
from censel.numerics.quantile.rows import Rows, weighted_quantiles

# Enough residuals to choose a bandwidth from.
BANDWIDTH_SAMPLE = 32_768


def gaussian_kernel(gaps: Array, bandwidth: float) -> Array:
    heights: Array = np.exp(-0.5 * np.clip(gaps / bandwidth, -30, 30) ** 2) / (bandwidth * np.sqrt(2 * np.pi))
    return heights


def hall_sheather(tau: float, observations: float) -> float:
    """The half-width, in probability, of the window that is best for a 95% interval (Hall and Sheather 1988)."""
    z = ndtri(tau)
    shape = 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1)
    return float(np.cbrt(ndtri(0.975) ** 2 * shape / observations))


@dataclass(frozen=True)
class FittedQuantile:
    rows: Rows
    tau: float
    b: Array

    @cached_property
    def index(self) -> Array:
        return self.b @ self.rows.design

    @cached_property
    def rounding(self) -> float:
        """A fit this close to an outcome or a limit is on it."""
        return 1e-8 * self.rows.spread + 1e-13 * float(np.abs(self.b).sum())

    @cached_property
    def residuals(self) -> Array:
        fit = np.maximum(self.index, self.rows.lower)
        return np.subtract(self.rows.outcome, np.minimum(fit, self.rows.upper, out=fit), out=fit)

    @cached_property
    def below(self) -> Mask:
        """The rows fitted at or below their lower limit."""
        return self.index - self.rounding <= self.rows.lower

    @cached_property
    def above(self) -> Mask:
        return self.index + self.rounding >= self.rows.upper

    @cached_property
    def informative(self) -> Mask:
        """The rows fitted strictly between their limits. Only they pin b down."""
        return ~(self.below | self.above)

    @cached_property
    def interpolated(self) -> Mask:
        """The informative rows that the fit passes through."""
        return self.informative & (np.abs(self.residuals) <= self.rounding)

    def falls_below(self, other: "FittedQuantile") -> Mask:
        """The rows whose fit, between the limits, is lower than another's."""
        return self.residuals > other.residuals + self.rounding

    def share(self, marked: Mask) -> float:
        return float(self.rows.weights @ marked / self.rows.weights.sum())

    @cached_property
    def mean_loss(self) -> float:
        weights, positive = self.rows.weights, np.maximum(self.residuals, 0.0)
        over, under = weights @ positive, weights @ np.subtract(positive, self.residuals, out=positive)
        return float((self.tau * over + (1 - self.tau) * under) / weights.sum())

    def blind_directions(self) -> Array:
        """As columns, the directions in which b can move without moving any informative row."""
        sizes, directions = np.linalg.eigh(weighted_gram(self.rows.design, self.informative.astype(float)))
        blind: Array = directions[:, sizes <= 1e-12 * sizes[-1]]
        return blind

    def signs(self) -> Array:
        """The slope of each row's loss in its residual. A row on the fit takes the steeper side, to be safe."""
        negative = np.where(self.interpolated, self.tau < 0.5, self.residuals < 0)
        return self.informative * (self.tau - negative)

    def densities(self) -> Array | None:
        """Each row's term in a kernel estimate of the errors' density at zero, or None if the fit is exact.

        Censored outcomes count for nothing, and each kernel is rescaled by the part of
        it that lies between the limits. Rows on the fit are there by construction and
        say nothing of the density, so they get the average of the others.
        """
        rows, others = self.rows, self.informative & ~self.interpolated
        seen = others & (rows.outcome > rows.lower) & (rows.outcome < rows.upper)
        if not seen.any():
            return None
        sample = np.flatnonzero(seen)[:: 1 + int(seen.sum()) // BANDWIDTH_SAMPLE]
        window = min(2 * hall_sheather(self.tau, rows.observations * self.share(self.informative)), 0.8)
        bandwidth = weighted_quantiles(np.abs(self.residuals[sample]), rows.weights[sample], np.array([window]))[0]
        densities = seen * gaussian_kernel(self.residuals, bandwidth)
        down, up = (rows.lower - self.index) / bandwidth, (rows.upper - self.index) / bandwidth
        cut = np.flatnonzero(seen & ((down > -6) | (up < 6)))
        densities[cut] /= ndtr(up[cut]) - ndtr(down[cut])
        densities[self.interpolated] = rows.weights @ densities / (rows.weights @ others)
        return densities
