"""Diagnostics of quantile models. Shares are weighted, and counts are of rows."""

from censel.schema import Schema


class CensoredRegion(Schema):
    """The rows whose fitted quantile is at or beyond one limit."""

    rows: int
    censored_share: float
    """The share of them that are censored at that limit."""
    least_share: float
    """What the model implies that share is at least: tau at a lower limit, and 1 - tau at an upper one."""


class PowellDiagnostics(Schema):
    """The search for Powell's estimate, and the rows that it rests on."""

    starts: int
    starts_at_minimum: int
    """How many of the descents ended at the reported objective."""
    informative_rows: int
    """The rows fitted strictly between their limits. Only they identify the coefficients."""
    informative_share: float
    below_left: CensoredRegion | None
    """Null when no row is fitted there."""
    above_right: CensoredRegion | None


class QuantileDiagnostics(Schema):
    """The fit at one quantile."""

    tau: float
    objective: float
    """The mean check loss."""
    interpolated_rows: int
    """The rows that the fit passes through: one for each term, and more where outcomes are tied."""
    crossing_share: float | None
    """The share of rows whose fit is below their fit at the next lower tau. Null at the lowest."""
    powell: PowellDiagnostics | None = None
    """For `cqr` only."""
