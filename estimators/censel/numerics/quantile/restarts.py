"""Places from which to look for a lower minimum of Powell's loss."""

import numpy as np

from censel.numerics.arrays import Array
from censel.numerics.jit import inlined, kernel
from censel.numerics.quantile.exchange import UNIDENTIFIED, Vertex, exchange, vertex_from
from censel.numerics.quantile.problem import Problem, add_rows, piece_at, project, slope_on, subset, uniform

# Steps along an edge fall into bins by the leading bits of their size, four bins to an octave.
BIN_SHIFT = 50
BINS = 128
# Each attempt has its own run of this many random numbers, which is more than any needs.
STREAM = 1 << 16


@kernel
def scan_edges(problem: Problem, vertex: Vertex, index: Array, spread: float, reach: float) -> Array:
    """The lowest point on the lines through a vertex's edges, and the lowest within ``reach`` of it.

    Each row of the result is b, then the change in the loss there. Summing the kinks
    in each bin gives the loss exactly at the ends of the bins, with no sorting.
    """
    design, lower, outcome, upper, fall, rise, _, _, _ = problem
    b, edges, basis = vertex
    terms, rows = design.shape
    slopes, gradient = np.empty(rows), np.zeros(terms)
    owners, gaps, jumps, kinks = np.empty(3 * rows, np.uint64), np.empty(3 * rows), np.empty(3 * rows), 0
    for i in range(rows):
        slopes[i] = slope_on(piece_at(index[i], lower[i], outcome[i], upper[i]), fall[i], rise[i])
        for place, jump in ((lower[i], -fall[i]), (outcome[i], fall[i] + rise[i]), (upper[i], -rise[i])):
            owners[kinks], gaps[kinks], jumps[kinks] = i, place - index[i], jump
            kinks += abs(place) < np.inf
    add_rows(design, slopes, gradient)

    last_bin = int(np.float64(256 * spread).view(np.int64)) >> BIN_SHIFT
    first_bin = last_bin - BINS + 1
    best, velocity = np.zeros((2, terms + 1)), slopes
    for slot in range(terms):
        if basis[slot] == UNIDENTIFIED:
            continue
        direction, length, along = edges[slot].copy(), 0.0, 0.0
        for j in range(terms):
            length += direction[j] ** 2
        for j in range(terms):
            direction[j] /= np.sqrt(length)
            along += direction[j] * gradient[j]
        project(design, direction, velocity)
        sums = np.zeros((2, BINS, 2))
        for kink in range(kinks):
            speed = velocity[owners[kink]]
            bits = int(np.float64(gaps[kink] / speed).view(np.int64))
            side = np.uint64(bits < 0)
            place = np.uint64(min(max(((bits & 0x7FFFFFFFFFFFFFFF) >> BIN_SHIFT) - first_bin, 0), BINS - 1))
            sums[side, place, 0] += jumps[kink] * abs(speed)
            sums[side, place, 1] += jumps[kink] * abs(gaps[kink])
        for sign in (1, -1):
            slope, offset = sign * along, 0.0
            for place in range(BINS - 1):
                slope += sums[int(sign < 0), place, 0]
                offset += sums[int(sign < 0), place, 1]
                step = np.int64((first_bin + place + 1) << BIN_SHIFT).view(np.float64)
                change = slope * step - offset
                for choice in range(1 + (step <= reach)):
                    if change < best[choice, terms]:
                        best[choice, terms] = change
                        for j in range(terms):
                            best[choice, j] = b[j] + sign * step * direction[j]
    return best


@inlined
def random_row(cumulative: Array, counter: int) -> int:
    """A row drawn by weight, so that weights act as repeated rows do."""
    target, low, high = uniform(counter) * cumulative[-1], 0, cumulative.size - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] < target else (low, middle)
    return low


@kernel
def random_start(problem: Problem, b: Array, uncensored: Array, level: Array, nudge: float, attempt: int) -> Vertex:
    """In turn: b nudged, b stretched about a limit, and a fit through a few uncensored rows.

    ``uncensored`` is the running total of those rows' weights, and ``level`` is the b that fits a constant 1.
    """
    vertex, counter = vertex_from(b), attempt * STREAM
    if attempt % 3 == 0:
        size = nudge * 50 ** uniform(counter)
        for j in range(b.size):
            vertex.b[j] += size * (2 * uniform(counter + 1 + j) - 1)
    elif attempt % 3 == 1:
        row, stretch = random_row(uncensored, counter), np.exp(3 * uniform(counter + 1) - 1)
        lower, upper = problem.lower[row], problem.upper[row]
        limit = lower if upper == np.inf or (lower > -np.inf and uniform(counter + 2) < 0.5) else upper
        for j in range(b.size):
            vertex.b[j] = stretch * b[j] + (1 - stretch) * level[j] * (limit if abs(limit) < np.inf else 0.0)
    else:
        rows, ones = np.empty(b.size, np.int64), np.empty(b.size)
        for j in range(b.size):
            rows[j], ones[j] = random_row(uncensored, counter + j), 1.0
        few = subset(problem, rows, ones, problem.linear)
        for j in range(b.size):
            few.lower[j], few.upper[j] = -np.inf, np.inf
        exchange(few, vertex)
    return vertex
