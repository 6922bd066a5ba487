"""Rewrite the examples that /docs shows, and then openapi.json. Run by `make openapi`."""

import csv
import json
import re
from pathlib import Path

import censel
from censel_service.http.app import create_app

ROOT = Path(__file__).parents[1]
TOBIT = {"type": "tobit", "formula": "hours ~ educ + exper", "left": 0}


def mroz(*names):
    """Every tenth woman: enough to fit, and few enough to read."""
    with (ROOT / "examples" / "mroz.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))[::10]
    return {"columns": {name: [json.loads(row[name] or "null") for row in rows] for name in names}}


def examples():
    hours = mroz("hours", "educ", "exper")
    fitted = censel.fit(hours["columns"], TOBIT).model_dump(mode="json")
    bootstrap = {"type": "bootstrap", "replications": 199, "seed": 1}
    heckman = {
        "type": "heckman",
        "formula": "log(wage) ~ educ",
        "selection": "inlf ~ educ + exper",
        "method": "two_step",
    }
    bodies = {
        "fit": {
            "Tobit, with marginal effects": {"model": TOBIT, "effects": [{"target": "censored_mean"}], "data": hours},
            "Censored median": {"model": TOBIT | {"type": "cqr"}, "inference": bootstrap, "data": hours},
            "Heckman's two steps": {"model": heckman, "data": mroz("wage", "inlf", "educ", "exper")},
        },
        "predict": {
            "Expected hours": {
                "data": {"records": [{"educ": 12, "exper": 5}, {"educ": 16, "exper": 10}]},
                "targets": ["censored_mean", "uncensored_probability"],
                "fitted_model": fitted["fitted_model"],
            }
        },
        "compare": {"Tobit and its rivals": {"models": [TOBIT], "inference": bootstrap, "data": hours}},
        "simulate": {
            "Probit with selection": {
                "designs": [{"type": "probit_selection", "rows": 400, "rho": 0.4, "regressor_correlation": 0.8}],
                "replications": 50,
                "seed": 1,
            }
        },
        "report": {"A fit as Markdown": {"title": "Hours worked", "format": "markdown", "fits": [fitted]}},
        "create_job": {
            "A bootstrap": {"kind": "fit", "request": {"model": TOBIT, "inference": bootstrap, "data": hours}}
        },
    }
    return {
        operation: {title: {"value": body} for title, body in titled.items()} for operation, titled in bodies.items()
    }


def write(path, document):
    """Indented JSON, with each list of numbers on one line."""
    text = json.dumps(document, indent=2)
    text = re.sub(r"\[\n(?: +(?:[-+.\de]+|null),?\n)+ *\]", lambda found: json.dumps(json.loads(found[0])), text)
    path.write_text(text + "\n")


if __name__ == "__main__":
    write(ROOT / "service" / "censel_service" / "http" / "examples.json", examples())
    write(ROOT / "openapi" / "openapi.json", create_app().openapi())
