"""The base of every request and result."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Immutable, refuses unknown fields and non-finite numbers, and documents its fields from their docstrings."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )
