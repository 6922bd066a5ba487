"""The search among the local minima of Powell's loss.

The lowest minimum can be a wild one that fits a few rows and puts the rest
beyond a limit. A guard prevents that: the search moves to a lower minimum only
if it is near an anchor or significantly better than the one in hand.
"""

from typing import NamedTuple

import numpy as np

from censel.numerics.arrays import Array
from censel.numerics.jit import inlined, kernel, summing_kernel
from censel.numerics.quantile.descent import descend
from censel.numerics.quantile.exchange import Vertex, vertex_from
from censel.numerics.quantile.problem import JITTER, Problem, add_rows, row_loss, uniform
from censel.numerics.quantile.restarts import random_start, scan_edges

# Losses closer than this share of the outcome's spread are the same.
SAME_LOSS = 1e-10
SIGNIFICANT_Z = 3.0
# A minimum is near the anchor within this share of the anchor's distance from the limits.
NEAR = 0.5
# The anchor must be the minimum next to the start, so its descent takes no shortcuts below some 15,000 rows.
ANCHOR_CARE = 10.0


class Effort(NamedTuple):
    """The search ends after ``patience`` restarts in a row fail, or ``attempts`` descents in all."""

    patience: int
    attempts: int


class Trail(NamedTuple):
    """The minimum chosen, its loss, and the b and loss at which each descent ended."""

    chosen: Vertex
    loss: float
    minima: Array
    losses: Array


@summing_kernel
def paired_z(problem: Problem, index: Array, rival: Array, observations: float) -> float:
    """The mean of the rows' savings in loss from moving to ``rival``, over its standard error."""
    _, lower, outcome, upper, fall, rise, weights, _, _ = problem
    mean, square = 0.0, 0.0
    for i in range(index.size):
        saving = row_loss(index[i], lower[i], outcome[i], upper[i], fall[i], rise[i])
        saving -= row_loss(rival[i], lower[i], outcome[i], upper[i], fall[i], rise[i])
        mean += saving
        square += saving**2 / weights[i]
    return float(mean * np.sqrt(observations / max(square - mean**2, 1e-300)))


@summing_kernel
def guard_radius(problem: Problem, index: Array, spread: float) -> float:
    """A share of the fit's mean distance from the nearer limit, over the rows that have one."""
    _, lower, outcome, upper, fall, rise, weights, _, _ = problem
    gaps, total = 0.0, 0.0
    for i in range(index.size):
        floor = outcome[i] if fall[i] == 0 else lower[i]
        ceiling = outcome[i] if rise[i] == 0 else upper[i]
        gap = min(abs(index[i] - floor), abs(index[i] - ceiling))
        # A limit far outside the data stands for none.
        if gap < 1000 * spread:
            gaps += weights[i] * gap
            total += weights[i]
    return NEAR * gaps / total if total > 0 else np.inf


@inlined
def distance(b: Array, other: Array) -> float:
    """The RMS difference of two fits, as the design is white."""
    square = 0.0
    for j in range(b.size):
        square += (b[j] - other[j]) ** 2
    return float(np.sqrt(square))


@kernel
def search(problem: Problem, starts: Array, guarded: bool, effort: Effort, spread: float, observations: float) -> Trail:
    """Descend from the first of ``starts`` to the anchor, then from the rest, the edge lines and random restarts."""
    terms, rows = problem.design.shape
    level, uncensored, running = np.zeros(terms), np.empty(rows), 0.0
    add_rows(problem.design, problem.weights, level)
    for i in range(rows):
        running += problem.weights[i] * (problem.fall[i] > 0 and problem.rise[i] > 0)
        uncensored[i] = running
    nudge, same = 2 * spread / np.sqrt(observations), SAME_LOSS * spread

    minima, losses = np.empty((effort.attempts, terms)), np.empty(effort.attempts)
    index, trial_index, leads = np.empty(rows), np.empty(rows), np.empty((2, terms + 1))
    chosen = vertex_from(starts[0])
    anchor, radius, loss = chosen.b, np.inf, np.inf
    attempt, restarts, failures, lead = 0, 0, 0, 0
    while attempt < effort.attempts:
        if attempt < len(starts):
            trial = vertex_from(starts[attempt])
        elif lead < 2:
            if lead == 0:
                leads = scan_edges(problem, chosen, index, spread, radius)
            lead += 1
            if leads[lead - 1, terms] > -same or (lead == 2 and leads[0, terms] == leads[1, terms]):
                continue
            trial = vertex_from(leads[lead - 1, :terms])
        elif failures < effort.patience:
            restarts, failures = restarts + 1, failures + 1
            trial = random_start(problem, chosen.b, uncensored, level, nudge, restarts - 1)
        else:
            break
        for j in range(terms):
            # Many starts lie on kinks. Stepping off them keeps rounding from choosing the path.
            trial.b[j] += 0.02 * JITTER * spread * (uniform(j) - 0.5)
        losses[attempt] = descend(problem, trial, trial_index, ANCHOR_CARE if attempt == 0 else 1.0)
        for j in range(terms):
            minima[attempt, j] = trial.b[j]
        # Coming back to the same minimum says more than landing on a worse one.
        failures += guarded and failures > 0 and abs(losses[attempt] - loss) <= same
        if losses[attempt] < loss - same:
            near = loss < np.inf and distance(trial.b, anchor) <= radius
            if near or loss == np.inf or paired_z(problem, index, trial_index, observations) > SIGNIFICANT_Z:
                chosen, loss, failures, lead = trial, losses[attempt], 0, 0
                index, trial_index = trial_index, index
                if guarded and not near:
                    anchor, radius = chosen.b, guard_radius(problem, index, spread)
        attempt += 1
    return Trail(chosen, loss, minima[:attempt], losses[:attempt])
