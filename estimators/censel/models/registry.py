"""Every model. Adding one here gives it a place in the library, the service and the OpenAPI document."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypeAliasType

from censel.models.bivariate_probit import BivariateProbit
from censel.models.cqr import CQR
from censel.models.heckman import Heckman
from censel.models.hurdle import Hurdle
from censel.models.interval import Interval
from censel.models.ols import OLS
from censel.models.probit import Probit
from censel.models.probit_selection import ProbitSelection
from censel.models.quantile import Quantile
from censel.models.series_selection import SeriesSelection
from censel.models.switching import Switching
from censel.models.tobit import Tobit
from censel.models.truncated import Truncated

__all__ = [
    "CQR", "OLS", "BivariateProbit", "Heckman", "Hurdle", "Interval", "ModelSpec", "Probit", "ProbitSelection",
    "Quantile", "SeriesSelection", "Switching", "Tobit", "Truncated",
]  # fmt: skip

ModelSpec = TypeAliasType(
    "ModelSpec",
    Annotated[
        OLS
        | Probit
        | Tobit
        | Truncated
        | Interval
        | Hurdle
        | Quantile
        | CQR
        | Heckman
        | SeriesSelection
        | ProbitSelection
        | BivariateProbit
        | Switching,
        Field(discriminator="type"),
    ],
)
