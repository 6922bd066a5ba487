"""Simulate CLAD: the RMSE of both searches, and the coverage of the default and Powell intervals.

    python benchmarks/clad_coverage.py [--samples 500] [--workers 1]

The latent outcome is a + x1 + x2 + e, with independent standard normal regressors, censored at zero.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import censel

ERRORS = {
    "t(3)": lambda rng, x1: rng.standard_t(3, x1.size),
    "heteroskedastic": lambda rng, x1: rng.normal(size=x1.size) * np.exp(0.5 * x1),
}
HEADINGS = (
    "Rows", "Censored", "Errors", "RMSE, guarded", "RMSE, global", "Coverage, default", "Least of three",
    "Coverage, robust", "No interval",
)  # fmt: skip


class Design(NamedTuple):
    rows: int
    censored: float
    errors: str


def draw(rng, rows, errors):
    """The regressors, and the latent outcome less its intercept."""
    x1, x2 = rng.normal(size=(2, rows))
    return x1, x2, x1 + x2 + ERRORS[errors](rng, x1)


@cache
def intercept(design):
    """The value that censors the design's share of outcomes."""
    return -np.quantile(draw(np.random.default_rng(0), 1_000_000, design.errors)[2], design.censored)


def errors_and_hits(data, truth, search, inference):
    """Each coefficient's error, and whether its interval holds the truth. NaN stands for no answer."""
    model = censel.CQR(formula="y ~ x1 + x2", left=0, search=search)
    try:
        rows = censel.fit(data, model, inference=inference).coefficients
    except censel.EstimationError:
        return np.full((2, len(truth)), np.nan)
    estimate, low, high = np.array([(row.estimate, row.conf_low, row.conf_high) for row in rows], dtype=float).T
    return estimate - truth, np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))


def one_sample(design, seed):
    x1, x2, latent = draw(np.random.default_rng([seed, design.rows]), design.rows, design.errors)
    truth = np.array([intercept(design), 1.0, 1.0])
    fit = partial(errors_and_hits, {"x1": x1, "x2": x2, "y": np.maximum(truth[0] + latent, 0)}, truth)
    guarded_errors, default_hits = fit("guarded", {"type": "bootstrap", "seed": seed})
    return guarded_errors, fit("global", "none")[0], default_hits, fit("guarded", "robust")[1]


def summary(design, samples):
    guarded_errors, global_errors, default_hits, robust_hits = np.transpose(samples, (1, 0, 2))
    return (
        f"{design.rows:,}",
        f"{design.censored:.0%}",
        design.errors,
        *(f"{np.sqrt(np.nanmean(errors**2)):.3f}" for errors in (guarded_errors, global_errors)),
        f"{np.nanmean(default_hits):.1%}",
        f"{np.nanmean(default_hits, axis=0).min():.1%}",
        f"{np.nanmean(robust_hits):.1%}",
        f"{np.isnan(default_hits[:, 0]).mean():.1%}",
    )


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=500, help="for each design")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    print_row(HEADINGS)
    print_row(["---"] * len(HEADINGS))
    with ProcessPoolExecutor(arguments.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        for design in map(Design._make, product((200, 1000), (0.3, 0.6), ERRORS)):
            samples = pool.map(partial(one_sample, design), range(arguments.samples), chunksize=10)
            print_row(summary(design, list(samples)))


if __name__ == "__main__":
    main()
