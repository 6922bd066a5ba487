"""Fit a quantile, with or without limits."""

from dataclasses import dataclass

import numpy as np

from censel.errors import EstimationError
from censel.numerics.arrays import Array, writable
from censel.numerics.quantile.descent import descend
from censel.numerics.quantile.exchange import UNIDENTIFIED, Vertex, vertex_from
from censel.numerics.quantile.problem import Problem, impose_limits, plain_problem
from censel.numerics.quantile.rows import Rows
from censel.numerics.quantile.search import SAME_LOSS, Effort, Trail, guard_radius, paired_z, search

# A distant minimum is a rival unless its paired z is below this.
RIVAL_Z = -2.0
MOST_RIVALS = 3


@dataclass(frozen=True)
class Rival:
    """Another local minimum. ``z`` compares its rows' losses with the estimate's, and is positive if it is lower."""

    b: Array
    z: float


@dataclass(frozen=True)
class CensoredFit:
    b: Array
    plain: Array  # the fit that ignores the limits
    hints: list[Array]  # where a resample's search should look
    starts: int
    starts_at_minimum: int
    rivals: list[Rival]


def fit_plain(rows: Rows, tau: float, start: Array | None = None) -> Array:
    """The exact quantile regression."""
    return through_outcomes(rows, solve_plain(rows, tau, start)[1])


def fit_censored(rows: Rows, tau: float, guarded: bool) -> CensoredFit:
    """Powell's estimate, from a search that starts at the plain quantile regression."""
    # Local minima multiply with the terms, and so does the guarded search's patience.
    patience = min(6 + 2 * len(rows.design), 48) if guarded else 200
    affordable = descents_within(rows, 1e9 if guarded else 2e10)
    effort = Effort(patience, min(max(affordable, 8 if guarded else 32), 25 * patience))
    problem, plain = solve_plain(rows, tau, None)
    trail = search_from(rows, problem, [plain.b], guarded, effort)
    reached = int(np.sum(np.abs(trail.losses - trail.loss) <= 10 * SAME_LOSS * rows.spread))

    b = through_outcomes(rows, trail.chosen)
    radius = max(guard_radius(problem, b @ rows.design, rows.spread), 1e-6 * rows.spread)
    rivals, hints = rivals_of(rows, problem, trail, radius), [b]
    if moves := [rival.b - b for rival in rivals if rival.z > 0 or not guarded]:
        # Resamples often have a minimum on the way to a rival, which a short search would miss.
        move = min(moves, key=lambda move: move @ move)
        hints.append(b + move * (min(1.0, radius / np.linalg.norm(move)) if guarded else 1.0))
    return CensoredFit(b, plain.b, hints, trail.losses.size, reached, rivals)


def refit_censored(rows: Rows, tau: float, guarded: bool, original: CensoredFit) -> Array:
    """Powell's estimate on a resample, by a shorter search that leans on what the original one found."""
    patience = min(descents_within(rows, 3e6), 3) if guarded else min(3 + descents_within(rows, 3e7), 9)
    problem, plain = solve_plain(rows, tau, original.plain)
    trail = search_from(rows, problem, [plain.b, *original.hints], guarded, Effort(patience, 8 + 8 * patience))
    return through_outcomes(rows, trail.chosen)


def descents_within(rows: Rows, operations: float) -> int:
    """Effort is budgeted in arithmetic, which unlike time is the same in every run."""
    terms, count = rows.design.shape
    return int(operations / (5 * count * terms + 7 * min(count, 45 * terms) * terms**2))


def solve_plain(rows: Rows, tau: float, start: Array | None) -> tuple[Problem, Vertex]:
    problem, vertex = descend_plain(rows, tau, start)
    if UNIDENTIFIED in vertex.basis:
        message = "Too few rows carry weight to tell the terms apart. Merge rare levels or remove terms."
        raise EstimationError("rank_deficient", ("model", "formula"), message)
    return problem, vertex


def descend_plain(rows: Rows, tau: float, start: Array | None) -> tuple[Problem, Vertex]:
    terms, count = rows.design.shape
    if start is None:
        start = np.zeros(terms)
        if count > 1000 * terms:
            few = np.arange(0, count, int(np.sqrt(count / terms) / 4) | 1)
            start = descend_plain(rows.take(few, rows.weights[few]), tau, None)[1].b
    problem, vertex = plain_problem(rows.design, rows.outcome, rows.weights, tau, rows.spread), vertex_from(start)
    require_finished(descend(problem, vertex, np.empty(count), 1.0))
    return problem, vertex


def search_from(rows: Rows, problem: Problem, starts: list[Array], guarded: bool, effort: Effort) -> Trail:
    impose_limits(problem, rows.outcome, writable(rows.lower), writable(rows.upper), rows.spread)
    trail = search(problem, np.array(starts), guarded, effort, rows.spread, rows.observations)
    require_finished(trail.loss)
    return trail


def require_finished(loss: float) -> None:
    if not np.isfinite(loss):
        raise EstimationError(
            "not_converged",
            ("model",),
            "Rounding error kept the quantile fit from reaching a minimum. "
            "Look for extreme values in the regressors or weights, and for terms that are nearly collinear.",
        )


def through_outcomes(rows: Rows, vertex: Vertex) -> Array:
    """The fit through the vertex's rows as they were before ties were broken."""
    slots = vertex.basis >= 0
    held = vertex.basis[slots]
    b: Array = vertex.b + (rows.outcome[held] - vertex.b @ rows.design[:, held]) @ vertex.edges[slots]
    return b


def rivals_of(rows: Rows, problem: Problem, trail: Trail, radius: float) -> list[Rival]:
    """Minima beyond the guard's radius of the estimate and of one another, that fit as well or better."""
    index = trail.chosen.b @ rows.design
    gaps = np.linalg.norm(trail.minima - trail.chosen.b, axis=1)
    lower = trail.losses < trail.loss - 10 * SAME_LOSS * rows.spread
    candidates = np.flatnonzero((lower | (gaps > radius)) & np.isfinite(trail.losses))
    rivals: list[Rival] = []
    for b in trail.minima[candidates[np.argsort(trail.losses[candidates], kind="stable")]]:
        if all(np.linalg.norm(b - rival.b) > radius for rival in rivals):
            z = paired_z(problem, index, b @ rows.design, rows.observations)
            if z < RIVAL_Z or len(rivals) == MOST_RIVALS:
                break
            rivals.append(Rival(b, z))
    return rivals
