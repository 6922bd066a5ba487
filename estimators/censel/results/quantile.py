"""Diagnostics of quantile models."""

from censel.schema import Schema


class QuantileDiagnostics(Schema):
    """The fit at one quantile."""

    tau: float
    objective: float
    """The mean check loss."""
