"""The command line's options."""

from argparse import ArgumentParser
from pathlib import Path

from censel_service import __version__

EXAMPLE = "example: censel {} mroz.csv 'hours ~ educ + age' --model tobit --left 0"
MODEL_OPTIONS = {
    "left": "the lower limit: a number or a column",
    "right": "the upper limit: a number or a column",
    "lower": "an interval model's column of lower bounds",
    "upper": "an interval model's column of upper bounds",
    "scale": "a Tobit's formula for log sigma",
    "selection": "the selection formula",
    "second": "a bivariate probit's second formula",
    "distribution": "a hurdle model's: lognormal or truncated_normal",
    "tau": "the quantile (0.5)",
    "search": "a censored quantile's: guarded or global",
    "method": "a Heckman model's: mle or two_step",
    "basis": "a series model's: index, propensity or mills",
    "degree": "a series model's (cross-validated)",
}
READ_OPTIONS = {
    "format": "csv, excel, parquet, arrow, stata or json (by the file's name)",
    "encoding": "such as cp1252 or utf-16 (utf-8)",
    "delimiter": "',', ';', '|' or tab",
    "decimal": "'.' or ','",
    "header_row": "the row that names the columns",
    "missing": "comma-separated words for a missing value",
    "sheet": "the name of a workbook's sheet",
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="censel", description="Regression for censored outcomes and selected samples.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    serve = commands.add_parser(
        "serve", help="run the HTTP service", epilog="These and all other settings are also CENSEL_* variables."
    )
    serve.set_defaults(module="serve")
    serve.add_argument("--host", help="the address to listen on (127.0.0.1)")
    serve.add_argument("--port", type=int, help="the port to listen on (8000)")
    serve.add_argument("--workers", type=int, help="how many requests run at once (one for each processor)")
    serve.add_argument("--data-dir", help="where datasets and jobs are kept (your user data folder)")

    fit = commands.add_parser("fit", help="estimate a model", epilog=EXAMPLE.format("fit"))
    _add_estimation_options(fit)
    after = fit.add_argument_group("after the fit (each may be repeated)")
    after.add_argument("--effects", action="append", metavar="TARGET", help="average marginal effects on a target")
    after.add_argument("--curve", action="append", nargs=2, metavar=("TARGET", "VARIABLE"), help="a curve to report")
    after.add_argument("--test", action="append", metavar="CODE", help="a specification test, such as normality_cm")
    after.add_argument("--hypothesis", action="append", metavar="TEXT", help="a linear hypothesis: 'educ = exper'")

    compare = commands.add_parser("compare", help="set a model beside its rivals", epilog=EXAMPLE.format("compare"))
    _add_estimation_options(compare)
    compare.add_argument("--target", help="the scale of effects and curves: latent or observed")
    compare.add_argument("--curve", action="append", metavar="VARIABLE", help="a curve to report; may be repeated")

    simulate = commands.add_parser("simulate", help="run a Monte Carlo study")
    simulate.add_argument("request", nargs="?", type=Path, help="a JSON body for POST /v1/simulations")
    simulate.add_argument(
        "--design", action="append", nargs="+", metavar=("TYPE", "NAME=VALUE"), help="a design; may be repeated"
    )
    simulate.add_argument("--replications", type=int)
    simulate.add_argument("--seed", type=int)
    simulate.add_argument("--data", dest="file", type=Path, help="the regressors, for a design that needs them")

    for command in (fit, compare, simulate):
        _add_shared_options(command)
    return parser


def _add_estimation_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, help="a CSV, TSV, Excel, Parquet, Arrow, Stata or JSON file")
    parser.add_argument("formula", nargs="?", help="such as 'hours ~ educ + age'")
    parser.add_argument("--request", type=Path, help="a JSON request body, to which the other options are added")
    model = parser.add_argument_group("model")
    model.add_argument("--model", metavar="TYPE", help="tobit, heckman, cqr, probit, ols and so on")
    for name, meaning in MODEL_OPTIONS.items():
        model.add_argument(f"--{name}", help=meaning)
    model.add_argument("--weights", nargs=2, metavar=("COLUMN", "KIND"), help="KIND is frequency or sampling")
    inference = parser.add_argument_group("inference")
    inference.add_argument("--inference", metavar="TYPE", help="classical, robust, cluster, bootstrap or none")
    inference.add_argument("--cluster", metavar="COLUMN", help="the column of cluster ids")
    inference.add_argument("--replications", type=int, help="for a bootstrap (499)")
    inference.add_argument("--seed", type=int, help="for a bootstrap")
    inference.add_argument("--interval", help="for a bootstrap: percentile or normal")


def _add_shared_options(parser: ArgumentParser) -> None:
    parser.set_defaults(module="local")
    output = parser.add_argument_group("output")
    output.add_argument("--confidence-level", type=float, metavar="LEVEL", help="for intervals (0.95)")
    output.add_argument("--json", action="store_true", help="print the whole result as JSON, not as tables")
    output.add_argument("--report", type=Path, metavar="PATH", help="also write a .html, .md, .tex or .csv report")
    reading = parser.add_argument_group("reading the data file")
    for name, meaning in READ_OPTIONS.items():
        reading.add_argument(f"--{name.replace('_', '-')}", help=meaning)
