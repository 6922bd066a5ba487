"""Descent to a local minimum in a few passes over the rows, however many there are.

Vertex exchange runs on a sketch of the problem. The sketch keeps every row
near a kink, a thinner sample of rows in each further octave of distance, and a
linear term that makes its gradient exact. So it has the loss's shape close to
the current fit and roughly its curvature at every scale. Rounds end when only
rows that were kept as they are have crossed a kink, which proves the sketch's
minimum to be the problem's. The idea of folding distant rows into a linear
term is from Portnoy and Koenker (1997).
"""

import numpy as np

from censel.numerics.arrays import Array, Integers, Mask
from censel.numerics.jit import inlined, kernel
from censel.numerics.quantile.exchange import UNIDENTIFIED, Vertex, exchange
from censel.numerics.quantile.problem import (
    BLOCK,
    Problem,
    add_block,
    copy_into,
    piece_at,
    project,
    slope_on,
    subset,
    total_loss,
    uniform,
)
from censel.numerics.resampling import GOLDEN_TURN

OCTAVES = 2048
STRIDE = 7
# Sketching pays once the rows outnumber one octave's quota by this factor, and sooner if they overflow the cache.
WORTH_SKETCHING, WORTH_SKETCHING_UNCACHED = 20, 8
CACHED_CELLS = 400_000


@inlined
def nearest_kink(index: float, lower: float, outcome: float, upper: float, length: float) -> float:
    """How far b must move, at least, for a row to reach a kink."""
    return min(abs(index - outcome), abs(index - lower), abs(index - upper)) / length


@inlined
def octave_of(distance: float) -> int:
    return int(np.float64(distance).view(np.uint64) >> 52) & (OCTAVES - 1)


@kernel
def sketch(problem: Problem, index: Array, quota: float, seed: int, exact: Mask) -> tuple[Problem, Integers]:
    """A sketch about ``index`` and the rows in it. Those kept at their own weight are marked in ``exact``.

    Each octave keeps about ``quota`` rows, drawn by leverage so that rare dummies stay in.
    """
    design, lower, outcome, upper, fall, rise, weights, lengths, linear = problem
    rows = index.size
    # A sample tells well enough how full each octave is. One extreme row must not crowd out its neighbours.
    shares = np.zeros(OCTAVES)
    for row in range(0, rows, STRIDE):
        octave = octave_of(nearest_kink(index[row], lower[row], outcome[row], upper[row], lengths[row]))
        shares[octave] += weights[row] * min(lengths[row] ** 2, 8.0 * len(design)) * (STRIDE / quota)
    shares[0] = 0.0  # rows exactly on a kink are all kept

    kept, inflation, count = np.empty(rows, np.int64), np.empty(rows), 0
    folded, slopes, distances = linear.copy(), np.empty(BLOCK), np.empty(BLOCK)
    phase = np.uint64(uniform(seed) * 2.0**63)
    for first in range(0, rows, BLOCK):
        size, start = np.uint64(min(BLOCK, rows - first)), np.uint64(first)
        for place in range(size):
            i = start + place
            slopes[place] = slope_on(piece_at(index[i], lower[i], outcome[i], upper[i]), fall[i], rise[i])
            distances[place] = nearest_kink(index[i], lower[i], outcome[i], upper[i], lengths[i])
        for place in range(size):
            i = start + place
            leverage, share = weights[i] * lengths[i] ** 2, shares[np.uint64(octave_of(distances[place]))]
            exact[i] = leverage >= share
            phase += GOLDEN_TURN
            if np.int64(phase >> np.uint64(1)) * 2.0**-63 * share <= leverage:
                kept[count], inflation[count] = i, 1.0 if exact[i] else share / leverage
                slopes[place] *= 1 - inflation[count]
                count += 1
        add_block(design, first, slopes, folded)
    return subset(problem, kept[:count], inflation, folded), kept


@kernel
def sketch_held(problem: Problem, exact: Mask, before: Array, after: Array, basis: Integers) -> bool:
    """Whether every row that crossed or stopped on a kink was in the sketch at its own weight."""
    _, lower, outcome, upper, _, _, _, _, _ = problem
    misses = 0
    for i in range(before.size):
        left = piece_at(before[i], lower[i], outcome[i], upper[i])
        misses += (not exact[i]) & (left != piece_at(after[i], lower[i], outcome[i], upper[i]))
    for row in basis:
        misses += row == UNIDENTIFIED or not exact[row]
    return misses == 0


@kernel
def descend(problem: Problem, vertex: Vertex, index: Array, care: float) -> float:
    """Move ``vertex`` to a local minimum, set ``index`` to its fit, and return its loss (infinite on failure).

    A rough sketch can step over a low ridge into another basin. ``care`` multiplies the sketches' size.
    """
    b, _, basis = vertex
    terms, rows = problem.design.shape
    quota = care * (3 * terms + (0.5 + terms / 80) * np.sqrt(rows))
    if rows > (WORTH_SKETCHING if rows * terms < CACHED_CELLS else WORTH_SKETCHING_UNCACHED) * quota:
        centre, before, exact = b.copy(), np.empty(rows), np.empty(rows, np.bool_)
        project(problem.design, b, before)
        loss, rounds = total_loss(problem, before), 0
        while rows > 4 * quota:
            rounds += 1
            part, kept = sketch(problem, before, quota, rounds, exact)
            reached = exchange(part, vertex)
            project(problem.design, b, index)
            new_loss = total_loss(problem, index)
            for slot in range(terms):
                if basis[slot] >= 0:
                    basis[slot] = kept[basis[slot]]
            if reached and sketch_held(problem, exact, before, index, basis):
                return new_loss
            quota *= 2.0 if not (reached and new_loss < loss) else 1.25 if rounds > 4 else 1.0
            for _halving in range(6):
                if new_loss < loss:
                    loss = new_loss
                    copy_into(centre, b)
                    copy_into(before, index)
                    break
                for j in range(terms):
                    b[j] = (b[j] + centre[j]) / 2
                for i in range(rows):
                    index[i] = (index[i] + before[i]) / 2
                new_loss = total_loss(problem, index)
            copy_into(b, centre)
    reached = exchange(problem, vertex)
    project(problem.design, b, index)
    return total_loss(problem, index) if reached else np.inf
