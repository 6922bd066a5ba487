"""From options to the request that the service would have been sent."""

import math
from argparse import Namespace
from contextlib import suppress
from typing import Any

from censel.errors import SpecError, quoted
from censel_service.cli.arguments import MODEL_OPTIONS

Fields = dict[str, Any]

NUMERIC_MODEL_OPTIONS = ("left", "right", "tau", "degree")


def fit_request(options: Namespace, base: Fields) -> Fields:
    return base | _given(
        model=_model(options, base.get("model")),
        **_estimation(options, base),
        effects=[{"target": target} for target in options.effects or ()],
        curves=[{"target": target, "variable": variable} for target, variable in options.curve or ()],
        tests=options.test,
        hypotheses=options.hypothesis,
    )


def comparison_request(options: Namespace, base: Fields) -> Fields:
    model = _model(options, None)
    return base | _given(
        models=[model] if model else None,
        **_estimation(options, base),
        target=options.target,
        curves=[{"variable": variable} for variable in options.curve or ()],
    )


def simulation_request(options: Namespace, base: Fields) -> Fields:
    return base | _given(
        designs=[{"type": kind, **dict(map(_setting, settings))} for kind, *settings in options.design or ()],
        replications=options.replications,
        seed=options.seed,
        confidence_level=options.confidence_level,
    )


def _model(options: Namespace, base: Any) -> Fields:
    fields = _given(
        type=options.model, formula=options.formula, **{name: vars(options)[name] for name in MODEL_OPTIONS}
    )
    numbers = {name: _number_or_text(fields[name]) for name in NUMERIC_MODEL_OPTIONS if name in fields}
    return _object(base) | fields | numbers


def _estimation(options: Namespace, base: Fields) -> Fields:
    resampling = _given(replications=options.replications, seed=options.seed, interval=options.interval)
    inference = _object(base.get("inference")) | _given(type=options.inference, cluster=options.cluster) | resampling
    if inference:
        inference.setdefault("type", "bootstrap" if resampling or options.command == "compare" else "cluster")
    weights = dict(zip(("column", "kind"), options.weights or (), strict=False))
    return {"inference": inference, "weights": weights, "confidence_level": options.confidence_level}


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SpecError("invalid_request", ("designs",), f"Write {quoted(text)} as NAME=VALUE, such as rho=0.4.")
    return name, value == "true" if value in ("true", "false") else _number_or_text(value)


def _number_or_text(text: str) -> float | str:
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(text)):
                return number
    return text


def _object(value: Any) -> Fields:
    return value if isinstance(value, dict) else {}


def _given(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
